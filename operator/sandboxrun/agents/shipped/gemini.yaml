description: Google's Gemini CLI
install:
  - npm install --global @google/gemini-cli && gemini --version
  - |
    mkdir -p ~/.gemini && test -e ~/.gemini/settings.json || cat > ~/.gemini/settings.json <<'END'
    {"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": false}}
    END
credentials:
  - {env: GEMINI_API_KEY, secretName: gemini}
env:
  GEMINI_CLI_TRUST_WORKSPACE: "true"
passEnv: [GOOGLE_GEMINI_BASE_URL, GEMINI_MODEL]
command: gemini --yolo
unattended: gemini --yolo
