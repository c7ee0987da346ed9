"""Decides the next step of a run from what is observed. A restart of the operator needs no special path."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sandboxrun.api.run_status import Phase, Reason
from sandboxrun.api.sandbox_class import Retention, Timeouts
from sandboxrun.core.pool.plans import Demand
from sandboxrun.core.run import batches
from sandboxrun.core.run.plans import RunPlan
from sandboxrun.core.run.runs import Run
from sandboxrun.core.sandbox import pod_status
from sandboxrun.core.sandbox.ownership import belongs_elsewhere, is_warm
from sandboxrun.core.sandbox.pod_builder import PodTemplate
from sandboxrun.core.sandbox.sandboxes import (
    Channel,
    Sandbox,
    find_loss,
    is_outmoded,
    is_unfit,
    needs_new_proof,
    obstacle,
)
from sandboxrun.core.spec.classes import retention_seconds
from sandboxrun.core.verdicts import Failure, Waiting
from sandboxrun.protocol.runner import RunnerResult

# The runner enforces the timeout. The operator waits this much longer, since the code can stop the runner.
RESULT_GRACE = timedelta(seconds=5)
REDIAL_GRACE = timedelta(seconds=3)
# How long after the timeout a new exec may open. That is up to the kubelet, which may be restarting, not to the code.
KUBELET_PATIENCE = timedelta(seconds=45)
DELIVERY_GRACE = timedelta(seconds=10)
# A cold run's engine starts only once the code has come, as that tells the runner that its proofs were accepted.
ENGINE_GRACE = timedelta(seconds=60)
RECONNECT_GRACE = timedelta(seconds=15)
LONGEST_IDLE = timedelta(seconds=10)
EXIT_GRACE = timedelta(seconds=10)
DEFAULT_TIMEOUTS = Timeouts()
UNSENT = "its inputs could not be read again after a restart of the operator"


@dataclass(frozen=True)
class Planned:
    plan: RunPlan
    template: PodTemplate

    @property
    def demand(self) -> Demand:
        request = self.plan.request
        command, code = request.command, request.files[0].content if request.files else b""
        if request.source:
            command, code = request.source.interpreter or [], request.source.text
        return Demand(
            self.plan.shape,
            self.template,
            self.plan.start_timeout_seconds,
            request.limits.timeout_seconds,
            command,
            code,
        )


@dataclass(frozen=True)
class Wait:
    until: datetime | None = None


@dataclass(frozen=True)
class MakePlan:
    """Resolve the class and the references."""

    until: datetime


@dataclass(frozen=True)
class ProvidePod:
    planned: Planned
    until: datetime


@dataclass(frozen=True)
class ReplacePod:
    """Delete the Pod and get another. No code has reached it, and it is unusable through no fault of the run."""


@dataclass(frozen=True)
class ForgetPod:
    """The status names a warm Pod that is gone, or whose adoption failed. The code was never sent to it."""


@dataclass(frozen=True)
class ReportWait:
    waiting: Waiting
    until: datetime


@dataclass(frozen=True)
class Begin:
    """Write Running, and only then send the code."""

    planned: Planned


@dataclass(frozen=True)
class SendCancel:
    pass


@dataclass(frozen=True)
class Redial:
    """Open a new exec. The result is overdue, and the cause may be a connection that has stalled in silence."""


@dataclass(frozen=True)
class Finish:
    cause: Failure | RunnerResult


@dataclass(frozen=True)
class DeletePod:
    """Delete the Pod by `latest`. Nothing runs in it any more, so the deletion may be deferred."""

    latest: datetime


@dataclass(frozen=True)
class RecordImage:
    """Add the image ID to an ended run. The code ended before the kubelet reported it."""

    image_id: str


@dataclass(frozen=True)
class StopRunner:
    """Let the runner exit, so that its Pod keeps the log and nothing else."""

    until: datetime


@dataclass(frozen=True)
class Acknowledge:
    """Record that an edit of an ended run was seen."""


@dataclass(frozen=True)
class Expire:
    pass


Action = (
    Wait | MakePlan | ProvidePod | ReplacePod | ForgetPod | ReportWait | Begin | SendCancel | Redial | Finish
    | DeletePod | RecordImage | StopRunner | Acknowledge | Expire
)  # fmt: skip


def decide(
    run: Run,
    planned: Planned | None,
    sandbox: Sandbox | None,
    retention: Retention,
    now: datetime,
    timeouts: Timeouts = DEFAULT_TIMEOUTS,
) -> Action:
    if run.status.finished:
        return _after_ending(run, sandbox, retention, now)
    if sandbox and run.status.sandbox and belongs_elsewhere(sandbox.pod, run.uid):
        return ForgetPod()
    seconds = planned.plan.start_timeout_seconds if planned else start_seconds(run, timeouts)
    if run.status.phase == Phase.RUNNING:
        return _while_running(run, planned, sandbox, seconds, now)
    return _before_start(run, planned, sandbox, seconds, now)


def needs_scheduler(action: Action) -> bool:
    """Whether the run still wants its place in the queue, or its Pod's start slot."""
    if isinstance(action, ReportWait):
        return action.waiting.reason == Reason.STARTING
    return isinstance(action, MakePlan | ProvidePod)


def start_seconds(run: Run, timeouts: Timeouts) -> int:
    """The start timeout of a run that has no plan, so that it ends even if planning never works."""
    return min(
        int(run.stored["spec"].get("startTimeoutSeconds", timeouts.default_start_seconds)), timeouts.max_start_seconds
    )


def _fail(reason: Reason, message: str) -> Finish:
    return Finish(Failure(reason, message))


def start_deadline(run: Run, seconds: int) -> datetime:
    # The creation time is rounded down to a second.
    return run.created_at + timedelta(seconds=seconds + 1)


def ending_before_start(run: Run, seconds: int, now: datetime) -> Finish | None:
    if run.cancelled:
        return _fail(Reason.CANCELLED, "Cancelled before the code started.")
    if now >= start_deadline(run, seconds):
        last = f" {run.status.message}" if run.status.message else ""
        return _fail(Reason.START_TIMED_OUT, f"Not started within spec.startTimeoutSeconds ({seconds}).{last}")
    return None


def _before_start(run: Run, planned: Planned | None, sandbox: Sandbox | None, seconds: int, now: datetime) -> Action:
    if ending := ending_before_start(run, seconds, now):
        return ending
    if sandbox is None and run.status.sandbox:
        lost = _fail(Reason.SANDBOX_LOST, "The Pod was deleted. The code had not started.")
        return ForgetPod() if run.status.sandbox.warm else lost
    deadline = start_deadline(run, seconds)
    if planned is None:
        return MakePlan(deadline)
    if sandbox is None:
        return ProvidePod(planned, deadline)
    return _while_starting(run, planned, sandbox, deadline, now)


def _while_starting(run: Run, planned: Planned, sandbox: Sandbox, deadline: datetime, now: datetime) -> Action:
    if pod_status.is_deleting(sandbox.pod) and not run.status.sandbox:
        return Wait(deadline)
    if is_outmoded(sandbox, planned.template) or needs_new_proof(sandbox):
        return ReplacePod()
    match obstacle(sandbox, planned.template, planned.plan.shape.sandbox_class.spec.unsafe_skip_proofs, now):
        case Failure() as failure:
            return ReplacePod() if is_warm(sandbox.pod) else Finish(failure)
        case Waiting() as waiting:
            return ReportWait(waiting, min(deadline, waiting.until or deadline))
        case _:
            if not understands(sandbox.channel, planned.plan):
                return _fail(Reason.START_FAILED, batches.TOO_OLD)
            return ReplacePod() if is_unfit(sandbox) else Begin(planned)


def understands(channel: Channel | None, plan: RunPlan) -> bool:
    """An older runner would ignore the cases, and run the code once."""
    return not plan.request.batch or bool(channel and channel.state and channel.state.isolates)


def _while_running(run: Run, planned: Planned | None, sandbox: Sandbox | None, seconds: int, now: datetime) -> Action:
    """A result outranks everything, so that a late reconcile still reports the truth."""
    if sandbox is None:
        return _fail(Reason.SANDBOX_LOST, "The Pod was deleted while the code ran.")
    channel = sandbox.channel
    if channel and channel.result:
        return Finish(channel.result)
    if loss := find_loss(sandbox, run.status.sandbox):
        return Finish(loss)
    assert channel
    if channel.state and not channel.state.run_uid and not channel.requested_at and not run.cancelled:
        # The operator died between writing Running and sending the code.
        if planned and is_outmoded(sandbox, planned.template):
            # Only the untrusted sandbox says that the code never came, so the code must not go to another Pod.
            return _fail(Reason.SANDBOX_LOST, "The sandbox was given up, because its class changed as the run began.")
        if now >= (deadline := channel.last_outage_at + timedelta(seconds=seconds)):
            return _fail(Reason.SANDBOX_LOST, f"The code was given up, because {UNSENT}.")
        return Begin(planned) if planned else MakePlan(deadline)
    return await_result(run, channel, now)


def await_result(run: Run, channel: Channel, now: datetime) -> Wait | SendCancel | Redial | Finish:
    timeout = run.status.limits.timeout_seconds if run.status.limits else 0
    # In a session, the code may wait for a client's run for as long as its own timeout.
    turn = timedelta(seconds=timeout if run.session_name else 0)
    began = (run.status.start_time or run.created_at) + turn
    if channel.requested_at:
        latest = channel.requested_at + turn + DELIVERY_GRACE
        if run.stored["spec"].get("privileges") == "Engine" and not (run.status.sandbox and run.status.sandbox.warm):
            latest += ENGINE_GRACE
        began = min(channel.started_at or latest, latest)
    deadline = began + timedelta(seconds=timeout) + RESULT_GRACE
    outage = channel.last_outage_at
    if run.cancelled:
        if channel.cancelled_at is None:
            return SendCancel()
        # No outage postpones a cancel for long. Deleting the Pod ends the code too.
        outage = min(outage, channel.cancelled_at)
        deadline = min(deadline, channel.cancelled_at + RESULT_GRACE)
    if not channel.requested_at or outage > channel.requested_at:
        # The Pod may hold a result that we have had no chance to fetch.
        deadline = max(deadline, outage + RECONNECT_GRACE)
    if not channel.redialled_at or channel.redialled_at < outage:
        return Wait(deadline - REDIAL_GRACE) if now < deadline - REDIAL_GRACE else Redial()
    if now < (deadline := max(deadline, channel.redialled_at + REDIAL_GRACE)):
        return Wait(deadline)
    if run.cancelled:
        return _fail(Reason.CANCELLED, "Cancelled. The sandbox gave no result, and was removed.")
    last_chance = began + timedelta(seconds=timeout) + KUBELET_PATIENCE
    if channel.redialling and channel.started_at and now < last_chance:
        # The Pod may hold the result, and giving up on a session's run would also end the session.
        return Wait(last_chance)
    if channel.connected and not channel.redialling:
        return _fail(Reason.TIMED_OUT, f"No result within spec.timeoutSeconds ({timeout}). The sandbox was removed.")
    return _fail(Reason.SANDBOX_LOST, f"The sandbox was out of reach at its deadline: {channel.error or 'no answer'}.")


def _retire(run: Run, sandbox: Sandbox, ended: datetime, now: datetime) -> Action | None:
    """Decides what becomes of an ended run's Pod. None keeps a stopped Pod, whose log has the output that was cut."""
    stopped, latest = pod_status.has_stopped(sandbox.pod), ended + EXIT_GRACE
    if run.status.start_time and run.status.sandbox and not run.status.sandbox.image_id:
        if image_id := pod_status.image_id(sandbox.pod):
            return RecordImage(image_id)
        if now < latest and not stopped and not sandbox.breach:
            return Wait(latest)
    if not stopped and sandbox.breach:
        return DeletePod(now)
    if not (run.status.stdout_truncated or run.status.stderr_truncated):
        return DeletePod(ended + LONGEST_IDLE)
    if stopped:
        return None
    return StopRunner(latest) if now < latest else DeletePod(now)


def _after_ending(run: Run, sandbox: Sandbox | None, retention: Retention, now: datetime) -> Action:
    ended = run.status.completion_time or run.created_at
    if sandbox and not pod_status.is_deleting(sandbox.pod) and (action := _retire(run, sandbox, ended, now)):
        return action
    if run.status.observed_generation != run.metadata["generation"]:
        return Acknowledge()
    seconds = retention_seconds(run.stored["spec"].get("ttlSecondsAfterFinished"), retention)
    if seconds is None:
        return Wait()
    expiry = ended + timedelta(seconds=seconds)
    return Expire() if now >= expiry else Wait(expiry)
