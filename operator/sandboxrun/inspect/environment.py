"""Commands and files in one sample's session."""

import errno
import os
import posixpath
import shlex
from typing import Literal, overload

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxConnection,
    SandboxEnvironment,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
)

from sandboxrun import AsyncClient, AsyncSession, NotFoundError, NotStartedError, RunResult, SandboxLostError
from sandboxrun.common.constants import RUNNER, Object
from sandboxrun.inspect.config import SandboxRunConfig

NOT_EXECUTABLE = 126
# This system's number for each of Linux's. A read-only image is a lack of permission to Inspect.
FILE_ERRORS = {1: errno.EPERM, 2: errno.ENOENT, 13: errno.EACCES, 20: errno.ENOTDIR, 21: errno.EISDIR, 30: errno.EACCES}


class _Tail:
    """The end of a stream."""

    def __init__(self, most: int) -> None:
        self._most, self.data = most, bytearray()

    def __call__(self, piece: bytes) -> None:
        self.data += piece
        del self.data[: max(len(self.data) - self._most, 0)]

    def __str__(self) -> str:
        return self.data.decode(errors="replace")


class SessionEnvironment(SandboxEnvironment):
    def __init__(self, client: AsyncClient, session: AsyncSession, config: SandboxRunConfig) -> None:
        super().__init__()
        self.client, self.session, self._config = client, session, config
        self._has_root = session.resource["spec"].get("privileges", "None") != "None"

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        """A command is never repeated. Of longer output, the end is kept."""
        stdout, stderr = (_Tail(SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE) for _ in range(2))
        options: Object = {"working_dir": self._resolve(cwd or "."), "env": self._config.env | (env or {})}
        options |= {"stdin": input or b"", "timeout_seconds": (timeout and max(int(timeout), 1)) or None}
        try:
            result = await self._run(cmd, user, on_stdout=stdout, on_stderr=stderr, **options)
        except NotStartedError as error:
            return ExecResult(success=False, returncode=1, stdout="", stderr=error.message)
        if result.reason == "TimedOut":
            raise SandboxTimeoutError(
                f"The command was ended after {timeout} s.", f"{stdout}{stderr}", reason="command"
            )
        if result.reason == "CommandNotFound" and result.exit_code == NOT_EXECUTABLE:
            raise PermissionError(f"{cmd[0]}: {result.message}")
        remarks = result.message if result.reason in ("CommandNotFound", "OutOfMemory") else " ".join(result.hints)
        code = 137 if result.exit_code is None else result.exit_code
        return ExecResult(success=result.ok, returncode=code, stdout=str(stdout), stderr=f"{stderr}{remarks}")

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        await self._copy("write", file, user, stdin=contents)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        content, most = bytearray(), SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        too_large = OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)

        def keep(piece: bytes) -> None:
            content.extend(piece)
            if len(content) > most:
                raise too_large

        await self._copy("read", file, user, on_stdout=keep)
        return content.decode() if text else bytes(content)

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        who = ["--user", name] if (name := user or self._config.user) and self._has_root else []
        place = [] if self.client.url else ["--namespace", self.client.namespace]
        command = ["sandboxrun", *place, "exec", "-it", *who, self.session.name, "--", "bash", "--login"]
        return SandboxConnection(type="sandboxrun", command=shlex.join(command), container=self.session.name)

    def default_polling_interval(self) -> float:
        return 0.5

    def _resolve(self, path: str) -> str:
        return posixpath.join(self._config.working_dir, path)

    async def _run(self, command: list[str], user: str | None, **options: object) -> RunResult:
        """Raises NotStartedError only if the session lives, and this command could not start."""
        if (user := user or self._config.user) and not self._has_root:
            raise SandboxUserUnsupportedError(f"To run as {user}, the sandbox needs the privileges Root.")
        try:
            return await self.session.exec(command, user=user, **options)  # type: ignore[arg-type]
        except (NotStartedError, SandboxLostError, NotFoundError) as error:
            if error.reason == "StartFailed":
                raise
            raise SandboxUnavailableError(error.message) from None

    async def _copy(self, direction: str, file: str, user: str | None, **streams: object) -> None:
        """The runner copies as a command of the user's, so that the user's rights apply in any image."""
        try:
            result = await self._run(
                [RUNNER, "file", direction, self._resolve(file)], user, timeout_seconds=600, **streams
            )
        except NotStartedError as error:
            raise SandboxUserUnsupportedError(error.message) from None
        if result.reason == "TimedOut":
            raise SandboxTimeoutError(f"{file} could not be copied in time.", reason="command")
        if number := FILE_ERRORS.get(result.exit_code or 0):
            raise OSError(number, os.strerror(number), file)
        if not result.ok:
            raise OSError(f"{file} could not be copied. {result.stderr.strip()} {result.message}")
