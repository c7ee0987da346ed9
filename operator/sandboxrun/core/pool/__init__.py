"""Decisions about SandboxPools."""
