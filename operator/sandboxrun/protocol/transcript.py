"""What a runner has told us, over any number of connections, checked and bounded. No I/O."""

from typing import TypeVar

from pydantic import ValidationError

from sandboxrun.api.base import MAX_INTEGER, Model
from sandboxrun.api.run_status import Limits
from sandboxrun.protocol.cases import MAX_BATCH_BYTES
from sandboxrun.protocol.frames import OFFSET, Frame, Kind, ProtocolError
from sandboxrun.protocol.runner import Captured, CaseReport, RunnerResult, RunnerState

Message = TypeVar("Message", bound=Model)


class Stream:
    """The first and the last half of a limit, by our own count and not by the runner's word."""

    def __init__(self, limit: int) -> None:
        self._head_size = limit // 2
        self._tail_size = limit - self._head_size
        self._head = bytearray()
        self._tail = bytearray()
        self._total = 0

    def add(self, offset: int, data: bytes) -> None:
        """A new connection replays what we have, and a fast writer leaves gaps."""
        if offset + len(data) > MAX_INTEGER:
            raise ProtocolError("output at an impossible offset")
        if offset > self._total:
            self._head_size, self._total = len(self._head), offset
            self._tail.clear()
        data = data[self._total - offset :]
        self._total += len(data)
        room = self._head_size - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: max(0, len(self._tail) - self._tail_size)]

    def captured(self) -> Captured:
        return Captured(bytes(self._head), bytes(self._tail), self._total)


class Transcript:
    def __init__(self) -> None:
        self.state: RunnerState | None = None
        self.result: RunnerResult | None = None
        # True of a session's runner, which also speaks of the run before ours.
        self.shared = False
        self.instance = ""
        self.run_uid = ""
        # Set before the code exists, and for good, so the code cannot claim that it never ran.
        self.started = False
        self.stdout = self.stderr = Stream(0)
        self.cases: list[CaseReport] = []
        self._outputs_bytes = self._case_count = self._case_bytes = 0

    def expect(self, run_uid: str, instance: str, limits: Limits, case_count: int = 0) -> None:
        """From here on, output and a result are welcome: for this run, from this instance."""
        self.run_uid, self.instance, self._outputs_bytes = run_uid, instance, limits.outputs_bytes
        self.result, self.started = None, False
        self.cases, self._case_count, self._case_bytes = [], case_count, 0
        self.stdout, self.stderr = Stream(limits.stdout_bytes), Stream(limits.stderr_bytes)

    def take(self, frame: Frame) -> None:
        if frame.kind == Kind.STATE:
            self._take_state(_parse(RunnerState, frame))
        elif self.shared and not (self.state and self.state.run_uid == self.run_uid):
            return
        elif self.state is None or not self.run_uid:
            raise ProtocolError("the output of a run that was not asked for")
        elif self.result is not None:
            return
        elif frame.kind == Kind.RESULT:
            self._take_result(_parse(RunnerResult, frame))
        elif frame.kind == Kind.CASE:
            self._take_case(_parse(CaseReport, frame), len(frame.payload))
        elif frame.kind in (Kind.STDOUT, Kind.STDERR) and len(frame.payload) >= OFFSET.size:
            stream = self.stdout if frame.kind == Kind.STDOUT else self.stderr
            stream.add(OFFSET.unpack_from(frame.payload)[0], frame.payload[OFFSET.size :])
        else:
            raise ProtocolError(f"an unknown or short frame of kind {frame.kind}")

    def _take_state(self, state: RunnerState) -> None:
        if self.instance not in ("", state.instance):
            raise ProtocolError("the ID of another runner, so its container has restarted")
        if state.run_uid not in ("", self.run_uid) and not self.shared:
            raise ProtocolError("word that it serves another run")
        self.state, self.instance = state, state.instance
        self.started |= state.started and state.run_uid == self.run_uid

    def _take_case(self, report: CaseReport, size: int) -> None:
        """A new connection replays the cases that we have."""
        if report.index >= self._case_count or report.index > len(self.cases):
            raise ProtocolError("the result of a case out of turn")
        if report.index == len(self.cases):
            self._case_bytes += size
            if self._case_bytes > MAX_BATCH_BYTES:
                raise ProtocolError("more output of cases than the cap allows")
            self.cases.append(report)

    def _take_result(self, result: RunnerResult) -> None:
        if result.run_uid != self.run_uid:
            raise ProtocolError("the result of another run")
        if (result.outcome == "notStarted") == self.started or (result.exit_code is None) == self.started:
            raise ProtocolError("a result that contradicts its earlier word")
        files = result.outputs + result.figures
        displayed = sum(len(each.content) for bundle in result.results for each in bundle.formats)
        if displayed + sum(len(file.content) for file in files) > self._outputs_bytes:
            raise ProtocolError("more output files than the cap allows")
        if any(len(file.content) != (0 if file.omitted else file.size) for file in files):
            raise ProtocolError("an output file of the wrong size")
        if any(bundle.figure > len(result.figures) for bundle in result.results):
            raise ProtocolError("a result whose figure is missing")
        self.result = result


def _parse(model: type[Message], frame: Frame) -> Message:
    try:
        return model.model_validate_json(frame.payload)
    except ValidationError:
        raise ProtocolError(f"a malformed frame of kind {frame.kind}") from None
