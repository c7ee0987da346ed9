"""A runner that speaks the real frames, and follows a script in place of running code.

A run's code is its script: steps joined by `;`. They are `print TEXT`, `sleep SECONDS`, `exit CODE`, `wait NAME`, which
waits for `Node.signal(NAME)`, and `freeze`, which stops the runner as `kill -STOP 1` does. `case` reports the next
case of a batch, which has printed its input.
"""

import asyncio
from dataclasses import dataclass, field

from sandboxrun.protocol.frames import OFFSET, Decoder, Frame, Kind
from sandboxrun.protocol.runner import CaseReport, OpenRequest, PrepareRequest, RunnerResult, RunnerState, StartRequest
from tests.controllers.fakes.loop import spawn

PRELOAD_SECONDS = 0.3
SAVE_SECONDS = 30


@dataclass
class Record:
    """What a runner keeps of its latest run."""

    stdout: bytes = b""
    result: RunnerResult | None = None
    batch: object = None
    cases: list = field(default_factory=list)
    cancelled: asyncio.Event = field(default_factory=asyncio.Event)


class ScriptedRunner:
    def __init__(self, node, pod):
        self.node, self.pod = node, pod
        instance = pod["metadata"]["uid"].replace("-", "")
        self.state = RunnerState(
            instance=instance, boot_id="guest", network="proven", filtered=True, isolates=node.runners_isolate
        )
        self.latest, self.served = Record(), set()
        self.connections, self.tasks = [], []
        self.is_frozen = False

    def update(self, **state):
        self.state = self.state.model_copy(update=state)
        for connection in self.connections:
            connection.report()

    def stop(self):
        self.is_frozen = True
        for task in self.tasks:
            task.cancel()
        self.hang_up()

    def hang_up(self):
        for connection in list(self.connections):
            connection.close()

    def handle(self, frame):
        if self.is_frozen or frame.kind in self.node.lost_frames:
            return
        is_unused = not (self.state.run_uid or self.state.session_uid)
        match frame.kind:
            case Kind.START:
                self._start(StartRequest.model_validate_json(frame.payload))
            case Kind.PREPARE if is_unused and not self.state.warmup:
                self.update(warmup="preparing")
                self.tasks.append(spawn(self._preload(PrepareRequest.model_validate_json(frame.payload).preload)))
            case Kind.OPEN if is_unused:
                self.update(session_uid=OpenRequest.model_validate_json(frame.payload).session_uid)
            case Kind.SAVE if not frame.payload:
                self.update(save_id="", saving=False, save_error="")
            case Kind.SAVE if frame.payload.decode() != self.state.save_id:
                self.update(save_id=frame.payload.decode(), saving=True, save_error="")
                self.tasks.append(spawn(self._save()))
            case Kind.CANCEL if frame.payload.decode() == self.state.run_uid:
                self.latest.cancelled.set()
            case Kind.EXIT:
                self.node.stop_container(self.pod, 0)

    async def _save(self):
        await asyncio.sleep(SAVE_SECONDS)
        self.node.saves.append(self.node.save_error)
        self.update(saving=False, save_error=self.node.save_error)

    async def _preload(self, modules):
        await asyncio.sleep(PRELOAD_SECONDS)
        if "missing" in modules:
            self.update(warmup="failed", warmup_error="No module named 'missing'")
        else:
            self.update(warmup="ready")

    def _start(self, request):
        """The real runner's rules: a run starts once, and a new run of a session cancels the one before it."""
        if request.run_uid in self.served:
            return
        assert request.instance == self.state.instance, "a request for another runner"
        assert self.state.session_uid or not self.served, "a second run for a Pod that is no session's"
        self.served.add(request.run_uid)
        self.node.starts.append(request.run_uid)
        self.latest.cancelled.set()
        self.latest = Record(batch=request.batch)
        self.update(run_uid=request.run_uid, started=True, busy=True)
        self.tasks.append(spawn(self._supervise(request, self.latest)))

    async def _supervise(self, request, record):
        script = request.source.text if request.source else request.files[0].content
        code, cancel = spawn(self._follow(script.decode(), record)), spawn(record.cancelled.wait())
        self.tasks += [code, cancel]
        await asyncio.wait([code, cancel], timeout=request.limits.timeout_seconds, return_when=asyncio.FIRST_COMPLETED)
        outcome = "exited" if code.done() else "cancelled" if cancel.done() else "timedOut"
        result = RunnerResult(run_uid=request.run_uid, outcome=outcome, exit_code=code.result() if code.done() else 137)
        code.cancel()
        cancel.cancel()
        if not self.is_frozen:
            record.result = result
            self.update(busy=self.state.busy and record is not self.latest)

    async def _follow(self, script, record):
        for step in script.split(";"):
            match step.split():
                case ["print", text]:
                    record.stdout += f"{text}\n".encode()
                    self.update()
                case ["sleep", seconds]:
                    await asyncio.sleep(float(seconds))
                case ["wait", name]:
                    await self.node.signals[name].wait()
                case ["exit", code]:
                    return int(code)
                case ["case"]:
                    stdout = record.batch.cases[index := len(record.cases)].stdin
                    result = RunnerResult(run_uid="", outcome="exited", exit_code=0, stdout_bytes=len(stdout))
                    record.cases.append(CaseReport(index=index, result=result, stdout=stdout))
                    self.update()
                case ["freeze"]:
                    self.is_frozen = True
                case _:
                    raise AssertionError(f"unknown step: {step}")
        return 0


class Connection:
    """One `pods/exec` to a runner. It passes through the API server, and so stalls and breaks with it."""

    def __init__(self, runner, travel):
        self._runner, self._travel = runner, travel
        self._to_operator, self._decoder = asyncio.Queue(), Decoder()
        self._told_record = self._told_state = self._told_result = None
        self._told_bytes = self._told_cases = 0
        runner.connections.append(self)
        self.report()

    def report(self):
        """A new connection is told everything."""
        state, record = self._runner.state, self._runner.latest
        if self._runner.is_frozen:
            return
        if record is not self._told_record:
            self._told_record, self._told_state, self._told_bytes, self._told_result = record, None, 0, None
            self._told_cases = 0
        frames = [Frame.of(Kind.STATE, state)] if state != self._told_state else []
        if news := record.stdout[self._told_bytes :]:
            frames.append(Frame(Kind.STDOUT, OFFSET.pack(self._told_bytes) + news))
        frames += [Frame.of(Kind.CASE, each) for each in record.cases[self._told_cases :]]
        self._told_cases = len(record.cases)
        if record.result is not self._told_result:
            frames.append(Frame.of(Kind.RESULT, record.result))
        self._told_state, self._told_bytes, self._told_result = state, len(record.stdout), record.result
        if frames:
            self._to_operator.put_nowait(b"".join(frame.encode() for frame in frames))

    def close(self):
        if self in self._runner.connections:
            self._runner.connections.remove(self)
            self._to_operator.put_nowait(None)

    async def send(self, data):
        if await self._travel() and self in self._runner.connections:
            for frame in self._decoder.feed(data):
                self._runner.handle(frame)
        else:
            self.close()

    async def __aiter__(self):
        while (data := await self._to_operator.get()) and await self._travel():
            yield data
