description: OpenCode
install:
  - npm install --global opencode-ai && opencode --version
# Its list of models.
hosts: [models.dev]
credentials:
  - {env: ANTHROPIC_API_KEY, secretName: anthropic}
  - {env: OPENAI_API_KEY, secretName: openai}
  - {env: GOOGLE_GENERATIVE_AI_API_KEY, secretName: gemini}
  - {env: OPENROUTER_API_KEY, secretName: openrouter}
env:
  OPENCODE_DISABLE_AUTOUPDATE: "1"
  OPENCODE_PERMISSION: '{"*": "allow"}'
passEnv: [ANTHROPIC_BASE_URL, OPENAI_BASE_URL]
command: opencode
unattended: opencode run
