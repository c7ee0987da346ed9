"""The SDK's entry."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING, Self, Unpack

from sandboxrun.client.calls.run_status import result_of
from sandboxrun.client.calls.runs import carry_out
from sandboxrun.client.errors import InvalidRequestError, SandboxError
from sandboxrun.client.kube.cluster import BRIEF_PATIENCE_SECONDS, REQUEST_ANNOTATION, SESSIONS, Cluster, is_made_by
from sandboxrun.client.kube.kubeconfig import find_target
from sandboxrun.client.line import Line, Progress
from sandboxrun.client.options import (
    LocalPath,
    RunOptions,
    SessionOptions,
    ShapeOptions,
    as_bytes,
    given,
    new_name,
    run_manifest,
    session_manifest,
)
from sandboxrun.client.results import RunResult
from sandboxrun.common.constants import KIB, Object

if TYPE_CHECKING:
    from sandboxrun.client.session import Session

MAX_INLINE_STDIN = 128 * KIB
STREAMING_OPTIONS = ("upload", "download", "on_stdout", "on_stderr")
# A session that was made for one run outlives a killed client by this long.
SHORT_SESSION_IDLE_SECONDS = 60


def _inline_stdin(stdin: object) -> str | None:
    """The text, where a spec can carry it."""
    if isinstance(stdin, str | bytes) and len(data := as_bytes(stdin)) <= MAX_INLINE_STDIN:
        with suppress(UnicodeDecodeError):
            return data.decode()
    return None


def plan_run(code: str | None, options: Object) -> tuple[Object | None, Object, bool]:
    """The session to make for a run if it needs one, the run, and whether its data is streamed."""
    text = _inline_stdin(options.get("stdin", ""))
    work = options | {"stdin": text or None}
    if text is not None and not any(options.get(name) for name in STREAMING_OPTIONS):
        return None, run_manifest(code, work), False
    in_kernel = options.get("display") or ("session_name" in options and not options.get("standalone"))
    if text is None and code is not None and in_kernel:
        message = "A notebook cell takes no stdin that is large, binary or still open. Run the code standalone."
        raise InvalidRequestError("Invalid", message)
    if "session_name" in options:
        return None, run_manifest(code, work), True
    shape = {name: work.pop(name) for name in ShapeOptions.__annotations__ if name in work}
    life = {"language": options.get("language"), "idle_timeout_seconds": SHORT_SESSION_IDLE_SECONDS}
    session = session_manifest(None, shape | life)
    work |= {name: shape.get(name) for name in ("labels", "owner")} | {"session_name": session["metadata"]["name"]}
    work["standalone"] = (code is not None and not options.get("display")) or None
    return session, run_manifest(code, work), True


class Client:
    """Finds its cluster and namespace as kubectl does. It may be used from several threads.

    `progress` is told what a call is waiting for, and "" when the wait is over.
    """

    def __init__(
        self,
        namespace: str | None = None,
        *,
        context: str | None = None,
        kubeconfig: LocalPath | None = None,
        progress: Progress | None = None,
    ) -> None:
        self._cluster = Cluster(find_target(kubeconfig, context), namespace)
        self._progress: Progress = progress or (lambda _: None)

    @property
    def namespace(self) -> str:
        return self._cluster.namespace

    def run(self, code: str | None = None, **options: Unpack[RunOptions]) -> RunResult:
        """Run code or a `command` as a SandboxRun, and wait for its ending. An interruption cancels it."""
        settings = given(options, RunOptions)
        session, run, streamed = plan_run(code, settings)
        if not streamed:
            return result_of(carry_out(self._cluster, run, self._progress))
        from sandboxrun.client.calls.streamed_runs import check_transfers, repeat_earlier, run_streamed

        check_transfers(settings)
        if "name" in settings and (earlier := repeat_earlier(self._cluster, run, settings, self._progress)):
            return earlier
        seconds = settings.get("start_timeout_seconds")
        with self._temporary(session, seconds) if session else closing(self._find(settings["session_name"])) as line:
            return run_streamed(line, run, settings, self._progress)

    @contextmanager
    def session(self, name: str | None = None, **options: Unpack[SessionOptions]) -> Iterator["Session"]:
        """A session for the length of a `with` block. It is deleted however the block is left."""
        with self._temporary(session_manifest(name, given(options, SessionOptions))) as line:
            yield _session(line)

    def create_session(self, name: str | None = None, **options: Unpack[SessionOptions]) -> "Session":
        """A session that stays until it is deleted, idle or too old."""
        return _session(self._create(session_manifest(name, given(options, SessionOptions))))

    def get_session(self, name: str) -> "Session":
        return _session(self._find(name))

    def close(self) -> None:
        self._cluster.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _find(self, name: str) -> Line:
        return Line(self._cluster, self._cluster.get(SESSIONS, name), self._progress)

    def _create(self, manifest: Object, seconds: int | None = None) -> Line:
        """Returns a session that is ready, or leaves none behind."""
        manifest["metadata"]["annotations"] = {REQUEST_ANNOTATION: new_name("request")}
        try:
            line = Line(self._cluster, self._cluster.create(self._cluster.path(SESSIONS), manifest), self._progress)
            line.await_ready(seconds)
        except BaseException:
            self._remove(manifest)
            raise
        return line

    @contextmanager
    def _temporary(self, manifest: Object, seconds: int | None = None) -> Iterator[Line]:
        line = self._create(manifest, seconds)
        try:
            yield line
        finally:
            with closing(line):
                self._remove(manifest)

    def _remove(self, manifest: Object) -> None:
        """Only the session that this manifest made. One that cannot be reached now ends when it is idle."""
        with suppress(SandboxError):
            stored = self._cluster.get(SESSIONS, manifest["metadata"]["name"], BRIEF_PATIENCE_SECONDS)
            if is_made_by(stored, manifest):
                self._cluster.delete(SESSIONS, manifest["metadata"]["name"], stored["metadata"]["uid"])


def _session(line: Line) -> "Session":
    # Only here, as a plain run has no use for all that it imports.
    from sandboxrun.client.session import Session

    return Session(line)
