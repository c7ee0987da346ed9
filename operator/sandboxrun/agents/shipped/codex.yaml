description: OpenAI's Codex CLI
install:
  - npm install --global @openai/codex && codex --version
  # Its built-in provider wants a stored login. This one takes the key and the address from the environment.
  - |
    mkdir -p ~/.local/bin && cat > ~/.local/bin/codex-with-key <<'END' && chmod +x ~/.local/bin/codex-with-key
    #!/bin/sh
    exec codex -c model_provider=key -c model_providers.key.name=OpenAI -c model_providers.key.env_key=OPENAI_API_KEY \
      -c "model_providers.key.base_url=${OPENAI_BASE_URL:-https://api.openai.com/v1}" \
      -c check_for_update_on_startup=false -c analytics.enabled=false "$@"
    END
credentials:
  - {env: OPENAI_API_KEY, secretName: openai}
passEnv: [OPENAI_BASE_URL]
command: codex-with-key --dangerously-bypass-approvals-and-sandbox
unattended: codex-with-key exec --dangerously-bypass-approvals-and-sandbox --skip-git-repo-check
