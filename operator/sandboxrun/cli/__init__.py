"""The `sandboxrun` command, a thin layer over the SDK."""
