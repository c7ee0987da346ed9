"""The parts of `sandboxrun agent`."""
