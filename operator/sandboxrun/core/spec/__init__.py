"""Checks a spec against its SandboxClass and the objects that it names."""
