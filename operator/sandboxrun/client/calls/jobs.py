"""Builds the job that a session's runner is asked to run, from a call's options."""

import posixpath
from collections.abc import Sequence

from sandboxrun.client.errors import InvalidRequestError
from sandboxrun.client.manifests import in_base64
from sandboxrun.common.constants import WORKSPACE, Object


def build_command(command: str | Sequence[str], options: Object) -> Object:
    if not command:
        raise InvalidRequestError("Invalid", "The command is empty.")
    return build_job(options | {"command": ["sh", "-c", command] if isinstance(command, str) else command})


def build_job(options: Object) -> Object:
    working_dir = _under(WORKSPACE, options.get("working_dir", ""))
    timeout, variables = options.get("timeout_seconds"), dict(options.get("env", {}))
    if timeout is not None and not (isinstance(timeout, int) and 0 < timeout < 2**31):
        raise InvalidRequestError(
            "Invalid", f"timeout_seconds is {timeout}. Use a whole number from 1, or leave it out."
        )
    command = [*options.get("command", []), *options.get("args", [])]
    if any("\0" in word for word in [*command, *variables, *variables.values()]) or any(
        not name or "=" in name for name in variables
    ):
        raise InvalidRequestError("Invalid", "No argument or variable can hold a NUL, and no variable's name a '='.")
    return {
        "command": command,
        "env": variables,
        "workingDir": working_dir,
        "files": [
            {"path": _under(working_dir, path), "content": in_base64(content)}
            for path, content in options.get("files", {}).items()
        ],
        "outputs": list(options.get("outputs", [])),
        "limits": {"timeoutSeconds": timeout or 0},
    } | ({"user": str(options["user"])} if "user" in options else {})


def _under(folder: str, path: str) -> str:
    """A path in the sandbox. The runner knows what `~` stands for."""
    return path if path == "~" or path.startswith("~/") else posixpath.join(folder, path)
