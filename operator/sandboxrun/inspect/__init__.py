"""A sandbox provider for Inspect, which finds it by the name `sandboxrun`. It needs the extra `inspect`."""

from sandboxrun.inspect.config import SandboxRunConfig

__all__ = ["SandboxRunConfig"]
