from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox

from sandboxrun import NotFoundError, SandboxError, Session, TransferError
from sandboxrun.common.constants import MIB

# deepagents' word for each of Linux's error numbers.
FILE_ERRORS = {1: "permission_denied", 2: "file_not_found", 13: "permission_denied", 20: "invalid_path"}
FILE_ERRORS |= {21: "is_directory", 30: "permission_denied", 36: "invalid_path"}
TIMEOUT_EXIT = 124
# bash where the image has it, as models write for that.
SHELL = 'exec 2>&1; command -v bash >/dev/null && exec bash -c "$1"; exec sh -c "$1"'


class SandboxRunBackend(BaseSandbox):
    """Runs an agent's commands and file tools in a session. The session stays the caller's to delete.

    `timeout_seconds` is for a command that names none. Output beyond `max_output_bytes` is cut in the middle.
    """

    def __init__(self, session: Session, *, timeout_seconds: int = 120, max_output_bytes: int = 2 * MIB) -> None:
        self._session, self._timeout_seconds, self._max_output_bytes = session, timeout_seconds, max_output_bytes

    @property
    def id(self) -> str:
        return self._session.name

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """A timeout of 0 means none."""
        seconds, half = self._timeout_seconds if timeout is None else timeout, self._max_output_bytes // 2
        head, tail, total = bytearray(), bytearray(), 0

        def keep(piece: bytes) -> None:
            nonlocal total
            total, room = total + len(piece), half - len(head)
            head.extend(piece[:room])
            tail.extend(piece[room:])
            del tail[: max(len(tail) - half, 0)]

        limit = {"timeout_seconds": seconds} if seconds else {}
        result = self._session.exec(["sh", "-c", SHELL, "sh", command], on_stdout=keep, on_stderr=keep, **limit)  # type: ignore[arg-type]
        gap = b"\n[%d bytes are left out]\n" % left if (left := total - len(head) - len(tail)) else b""
        remarks = " ".join(result.hints) if result.reason in ("Completed", "NonZeroExit") else result.message
        if result.reason == "TimedOut":
            remarks = f"The command was ended after its timeout of {seconds} s."
        output = (head + gap + tail).decode(errors="replace") + (f"\n{remarks}" if remarks else "")
        return ExecuteResponse(output, TIMEOUT_EXIT if result.reason == "TimedOut" else result.exit_code, bool(gap))

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [FileUploadResponse(path, self._upload(path, content)) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return list(map(self._download, paths))

    def _upload(self, path: str, content: bytes) -> str | None:
        if not _is_valid(path):
            return "invalid_path"
        try:
            self._session.write(path, content)
        except (NotFoundError, TransferError) as error:
            return _word_for(error)
        return None

    def _download(self, path: str) -> FileDownloadResponse:
        if not _is_valid(path):
            return FileDownloadResponse(path, error="invalid_path")
        try:
            return FileDownloadResponse(path, self._session.read(path))
        except (NotFoundError, TransferError) as error:
            return FileDownloadResponse(path, error=_word_for(error))


def _is_valid(path: str) -> bool:
    return path.startswith("/") and "\0" not in path


def _word_for(error: SandboxError) -> str:
    """A session that is gone is no fault of one file's."""
    if isinstance(error, NotFoundError) and error.errno is None:
        raise error
    return FILE_ERRORS.get(error.errno or 0, error.message)
