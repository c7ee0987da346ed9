"""Inspect imports this through the package's entry point."""

from inspect_ai.util import sandboxenv

from sandboxrun.inspect.provider import SandboxRunEnvironment

sandboxenv(name="sandboxrun")(SandboxRunEnvironment)
