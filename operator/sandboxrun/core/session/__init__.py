"""Decisions about SandboxSessions, and about the runs in them."""
