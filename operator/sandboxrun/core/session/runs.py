"""Decides the next step of an unfinished run that has a `sessionName`."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sandboxrun.api.run_status import Phase, Reason
from sandboxrun.api.session import SessionPhase
from sandboxrun.core.run import lifecycle
from sandboxrun.core.run.lifecycle import Finish, Redial, ReportWait, SendCancel, Wait
from sandboxrun.core.run.runs import Run
from sandboxrun.core.sandbox import pod_status
from sandboxrun.core.sandbox.sandboxes import Channel, Sandbox, find_loss
from sandboxrun.core.scheduling.queue import Rank
from sandboxrun.core.session.sessions import Session
from sandboxrun.core.verdicts import Failure, Waiting, quoted
from sandboxrun.protocol.runner import RunnerResult

# Most waits are shorter than the write that would report them.
UNREPORTED_WAIT = timedelta(seconds=1)


@dataclass(frozen=True)
class Send:
    """Plan the run, write Running, and only then send the code."""


@dataclass(frozen=True)
class Place:
    """Where a run stands in its session's queue."""

    first: bool
    since: datetime
    start_timeout_seconds: int


@dataclass(frozen=True)
class Contender:
    """An unfinished run of a session."""

    uid: str
    rank: Rank
    # Its `status.startTime`. Empty unless it is Running.
    start_time: str
    has_turn: bool


Action = Wait | ReportWait | Send | SendCancel | Redial | Finish


def whose_turn(runs: Sequence[Contender]) -> str:
    """The UID of the one run that may use the session's runner, which keeps the output of its latest run alone.

    A run keeps its turn even if one of earlier rank arrives. After a restart, the turn is that of the Running run.
    Two are Running only if a dead leader's write landed late, and then the later one is the one that was sent.
    """
    if begun := [run for run in runs if run.has_turn or run.start_time]:
        return max(begun, key=lambda run: (run.has_turn, run.start_time)).uid
    return min(runs, key=lambda run: run.rank).uid if runs else ""


def decide(run: Run, session: Session | None, sandbox: Sandbox | None, place: Place, now: datetime) -> Action:
    if run.status.phase == Phase.RUNNING:
        return _while_running(run, session, sandbox, place, now)
    if ending := lifecycle.ending_before_start(run, place.start_timeout_seconds, now):
        return ending
    if session is None or session.status.phase == SessionPhase.ENDED:
        reason = Reason.SANDBOX_LOST if run.status.phase else Reason.REJECTED
        return Finish(Failure(reason, f"{_fate(run, session)} The code had not started."))
    deadline = lifecycle.start_deadline(run, place.start_timeout_seconds)
    if not (awaited := _awaited(session, sandbox, place)):
        return Send()
    if now < place.since + UNREPORTED_WAIT:
        return Wait(min(deadline, place.since + UNREPORTED_WAIT))
    return ReportWait(Waiting(Reason.QUEUED, f"Waiting for {awaited}."), deadline)


def _fate(run: Run, session: Session | None) -> str:
    named = f"SandboxSession {quoted(run.session_name)}"
    if session is None:
        return f"{named} was deleted." if run.status.phase else f"spec.sessionName: there is no {named}."
    if session.status.phase == SessionPhase.ENDED:
        return f"{named} has ended: {session.status.message}"
    if session.is_suspended_by_loss:
        return f"{named} has lost its Pod: {session.status.message}"
    return f"{named} was suspended or replaced."


def _awaited(session: Session, sandbox: Sandbox | None, place: Place) -> str | None:
    if session.suspend or session.is_suspended_by_loss:
        return "the session to be resumed"
    channel = sandbox and sandbox.channel
    usable = session.status.phase == SessionPhase.READY and not find_loss(sandbox, session.status.sandbox)
    if not (usable and channel and channel.connected):
        return "the session to be ready"
    return None if place.first else "the runs before it in the session"


def _while_running(run: Run, session: Session | None, sandbox: Sandbox | None, place: Place, now: datetime) -> Action:
    channel = sandbox and sandbox.channel
    if channel and channel.result:
        return Finish(channel.result)
    if run.cancelled and (session is None or sandbox is None or pod_status.is_deleting(sandbox.pod)):
        return Finish(Failure(Reason.CANCELLED, "Cancelled while the code ran."))
    # Giving up on a run deletes its Pod, which would cut the snapshot short.
    if session is None or not (session.status.phase == SessionPhase.READY or session.is_saving):
        if session and channel and not find_loss(sandbox, run.status.sandbox) and (last_try := _last_try(channel, now)):
            return last_try
        memory = session is not None and session.status.reason == Reason.OUT_OF_MEMORY
        return Finish(Failure(Reason.OUT_OF_MEMORY if memory else Reason.SANDBOX_LOST, _fate(run, session)))
    if (loss := find_loss(sandbox, run.status.sandbox)) or not channel:
        return Finish(loss or Failure(Reason.SANDBOX_LOST, _fate(run, session)))
    if channel.state and channel.state.run_uid != run.uid and not channel.requested_at:
        # The operator died between writing Running and sending the code.
        is_overdue = now >= channel.last_outage_at + timedelta(seconds=place.start_timeout_seconds)
        unsent = Finish(RunnerResult(run_uid=run.uid, outcome="notStarted", error=lifecycle.UNSENT))
        return unsent if run.cancelled or is_overdue else Send()
    return lifecycle.await_result(run, channel, now)


def _last_try(channel: Channel, now: datetime) -> Redial | Wait | None:
    """The session is over, but its Pod may hold a result from while the operator or the API server was away."""
    if not channel.redialled_at:
        return Redial()
    deadline = max(channel.redialled_at, channel.last_outage_at) + lifecycle.REDIAL_GRACE
    return Wait(deadline) if now < deadline else None
