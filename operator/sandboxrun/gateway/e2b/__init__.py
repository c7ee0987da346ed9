"""The protocol of E2B's SDKs, over sessions. docs/e2b.md says what it covers."""
