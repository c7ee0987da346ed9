"""Decisions about SandboxRuns."""
