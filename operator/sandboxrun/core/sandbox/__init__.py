"""Builds a sandbox's Pod and NetworkPolicy, and judges their state."""
