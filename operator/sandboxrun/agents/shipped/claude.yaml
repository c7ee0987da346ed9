description: Claude Code
install:
  - npm install --global @anthropic-ai/claude-code && claude --version
  # Its first start would otherwise ask for a login.
  - |
    test -e ~/.claude.json || echo '{"hasCompletedOnboarding": true}' > ~/.claude.json
credentials:
  - {env: ANTHROPIC_API_KEY, secretName: anthropic}
  - {env: ANTHROPIC_AUTH_TOKEN, secretName: anthropic-token}
  - {env: CLAUDE_CODE_OAUTH_TOKEN, secretName: claude-code}
env:
  # Lets it skip its permission prompts as root.
  IS_SANDBOX: "1"
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
passEnv: [ANTHROPIC_BASE_URL, ANTHROPIC_MODEL]
command: claude --dangerously-skip-permissions
unattended: claude --dangerously-skip-permissions --print
