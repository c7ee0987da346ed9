"""The channel to a sandbox's runner."""
