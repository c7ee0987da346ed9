"""Decides the next step of a session from what is observed."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sandboxrun.api.run_status import Reason
from sandboxrun.api.sandbox_class import Retention, Timeouts
from sandboxrun.api.session import SessionPhase, SessionStatus
from sandboxrun.common.images import digest_of
from sandboxrun.core.run.lifecycle import Acknowledge, Expire, MakePlan, Wait
from sandboxrun.core.run.statuses import sandbox_info
from sandboxrun.core.sandbox import pod_status
from sandboxrun.core.sandbox.ownership import is_warm
from sandboxrun.core.sandbox.sandboxes import Sandbox, find_loss, is_outmoded, is_unfit, needs_new_proof, obstacle
from sandboxrun.core.session import sessions, suspension
from sandboxrun.core.session.plans import SessionPlan
from sandboxrun.core.session.sessions import Session
from sandboxrun.core.session.suspension import Save
from sandboxrun.core.verdicts import Failure, Waiting

RESUMING = Waiting(Reason.STARTING, "Resuming.")


@dataclass(frozen=True)
class Write:
    status: SessionStatus
    # Without a time, the next step is due at once.
    until: datetime | None = None


@dataclass(frozen=True)
class ProvidePod:
    plan: SessionPlan
    until: datetime


@dataclass(frozen=True)
class Open:
    """Tell the runner to serve a session."""

    plan: SessionPlan
    until: datetime


@dataclass(frozen=True)
class RemovePod:
    pass


Action = Wait | MakePlan | Write | ProvidePod | Open | Save | RemovePod | Acknowledge | Expire


def decide(
    session: Session,
    plan: SessionPlan | None,
    sandbox: Sandbox | None,
    first_seen: datetime,
    last_active: datetime,
    retention: Retention,
    timeouts: Timeouts,
    now: datetime,
    *,
    has_runs: bool = False,
) -> Action:
    phase, has_pod = session.status.phase, sandbox is not None and not pod_status.is_deleting(sandbox.pod)
    if phase == SessionPhase.ENDED:
        return RemovePod() if has_pod else _after_ending(session, retention, now)
    if session.deleting:
        return _end(session, Failure(Reason.CANCELLED, "The session was deleted."), now)
    if phase == SessionPhase.READY:
        return (
            Write(suspension.begin(session, now))
            if session.suspend
            else _while_ready(session, sandbox, last_active, now)
        )
    if session.is_saving:
        step = suspension.while_saving(session, sandbox, now, is_wanted=has_runs)
        return Write(step) if isinstance(step, SessionStatus) else step
    if session.suspend or (session.is_suspended_for_idleness and session.is_acknowledged and not has_runs):
        return _towards_suspended(session, sandbox, now)
    if phase == SessionPhase.SUSPENDED or session.status.reason in (Reason.SUSPENDING, Reason.IDLE_TIMEOUT):
        return RemovePod() if has_pod else _while_suspended(session, now)
    seconds = plan.demand.start_seconds if plan else timeouts.default_start_seconds
    # A resume has no deadline, since an ending would cut the session off from its files.
    since = now if session.status.start_time else session.pending_since or first_seen
    if now >= (deadline := since + timedelta(seconds=seconds + 1)):
        message = f"Not ready within {seconds} s. {session.status.message or ''}".strip()
        return _end(session, Failure(Reason.START_TIMED_OUT, message), now)
    return _while_pending(session, plan, sandbox, deadline, now) if plan else MakePlan(deadline)


def needs_scheduler(action: Action) -> bool:
    """Whether the session still wants its place in the queue, or its Pod's start slot."""
    if isinstance(action, Write):
        return action.status.reason == Reason.STARTING
    return isinstance(action, MakePlan | ProvidePod)


def is_resume_overdue(session: Session, failing_since: datetime, timeouts: Timeouts, now: datetime) -> bool:
    """Whether a resume whose requests keep failing should be reported as stalled, so that clients stop waiting."""
    is_overdue = now - failing_since >= timedelta(seconds=timeouts.default_start_seconds)
    return session.status.start_time is not None and (is_overdue or session.status.reason == Reason.START_TIMED_OUT)


def failed_start(session: Session, failure: Failure, now: datetime) -> Write:
    """A failed resume does not end the session: it has files, and the cause may be mended."""
    if not session.status.start_time:
        return _end(session, failure, now)
    # The cause comes last, since it may end in a command to copy.
    advice = f"The resume failed. Mend its cause first. {sessions.how_to_resume(session)}"
    waiting = Waiting(failure.reason, f"{advice} {failure.message[:3500]}")
    return Write(sessions.pending(session, waiting, now), now + timedelta(minutes=1))


def _end(session: Session, cause: Failure, now: datetime) -> Write:
    return Write(sessions.ended(session, cause, now))


def _towards_suspended(session: Session, sandbox: Sandbox | None, now: datetime) -> Action:
    error = session.status.snapshot_error
    status = suspension.without_pod(session, error, now) if sandbox else sessions.suspended(session, now)
    if status != session.status:
        return Write(status)
    return RemovePod() if sandbox and not pod_status.is_deleting(sandbox.pod) else Wait()


def _while_pending(
    session: Session, plan: SessionPlan, sandbox: Sandbox | None, deadline: datetime, now: datetime
) -> Action:
    if sandbox is None:
        return ProvidePod(plan, deadline)
    if pod_status.is_deleting(sandbox.pod):
        return Wait(deadline)
    shape, template = plan.demand.shape, plan.demand.template
    if is_outmoded(sandbox, template) or needs_new_proof(sandbox):
        return RemovePod()
    state = sandbox.channel and sandbox.channel.state
    match obstacle(sandbox, template, shape.sandbox_class.spec.unsafe_skip_proofs, now):
        case Failure() as failure:
            return RemovePod() if is_warm(sandbox.pod) else failed_start(session, failure, now)
        case Waiting() as waiting:
            return Write(sessions.pending(session, waiting, now), min(deadline, waiting.until or deadline))
        case _ if state and state.session_uid == session.uid:
            info = sandbox_info(sandbox.pod, shape, state.instance)
            status = sessions.ready(session, info, plan.idle_seconds, plan.lifetime_seconds, now)
            return Write(sessions.with_image(status, sandbox.pod))
        case _ if is_unfit(sandbox):
            return RemovePod()
        case _:
            return _wrong_image(session, sandbox, deadline, now) or Open(plan, deadline)


def _wrong_image(session: Session, sandbox: Sandbox, deadline: datetime, now: datetime) -> Wait | Write | None:
    """A snapshot is restored only onto the image that it was taken from."""
    if not session.keeps_snapshots:
        return None
    if not (image_id := pod_status.image_id(sandbox.pod)):
        return Wait(deadline)
    if (base := session.status.base_image) and digest_of(base.id) != digest_of(image_id):
        message = f"The snapshot belongs to the image {base.id}, and {base.name} is now {image_id}. Bring it back."
        return failed_start(session, Failure(Reason.START_FAILED, message), now)
    return None


def _while_suspended(session: Session, now: datetime) -> Action:
    """`spec.suspend` is not set. The operator never writes a spec, so after a Pod's loss any edit asks to resume."""
    if session.is_suspended_by_loss and session.is_acknowledged:
        return Wait()
    return Write(sessions.pending(session, RESUMING, now))


def _while_ready(session: Session, sandbox: Sandbox | None, last_active: datetime, now: datetime) -> Action:
    status = session.status
    if loss := find_loss(sandbox, status.sandbox):
        if session.outlives_its_pod:
            return Write(sessions.suspended_by_loss(session, loss, now))
        return _end(session, loss, now)
    expiry = status.expiry_time or now
    if now >= expiry:
        message = "The session reached its lifetime. Raise spec.lifetimeSeconds for a longer one."
        return _end(session, Failure(Reason.LIFETIME_EXCEEDED, message), now)
    # While we could not hear the runner, a client may have been at work.
    since = max(last_active, sandbox.channel.last_outage_at) if sandbox and sandbox.channel else last_active
    idle_end = since + timedelta(seconds=status.idle_timeout_seconds or 0)
    if now >= idle_end and session.stored["spec"].get("idleAction") == "Suspend":
        return Write(suspension.begin(session, now))
    if now >= idle_end:
        message = f"The session was idle for {status.idle_timeout_seconds} s (spec.idleTimeoutSeconds)."
        return _end(session, Failure(Reason.IDLE_TIMEOUT, message), now)
    if sandbox and (complete := sessions.with_image(status, sandbox.pod)) != status:
        return Write(complete)
    if not session.is_acknowledged:
        return Acknowledge()
    is_held = sandbox and sandbox.channel and sandbox.channel.state and sandbox.channel.state.save_id
    return Save("", min(expiry, idle_end)) if is_held else Wait(min(expiry, idle_end))


def _after_ending(session: Session, retention: Retention, now: datetime) -> Action:
    if not session.is_acknowledged:
        return Acknowledge()
    if session.claim_name and session.status.start_time:
        # Keep the session: deleting it would delete its claim, and so its files.
        return Wait()
    expiry = (session.status.completion_time or now) + timedelta(seconds=retention.default_seconds)
    return Expire() if now >= expiry else Wait(expiry)
