"""The SandboxSession controller."""
