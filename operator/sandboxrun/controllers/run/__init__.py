"""The SandboxRun controller."""
