"""Decides the steps from a Ready session to a suspended one. With privileges, its runner first saves a snapshot."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sandboxrun.api.run_status import Reason
from sandboxrun.api.session import SessionStatus
from sandboxrun.core.run.lifecycle import Wait
from sandboxrun.core.sandbox.sandboxes import Sandbox, find_loss
from sandboxrun.core.session import sessions
from sandboxrun.core.session.sessions import Session
from sandboxrun.core.verdicts import Waiting, plain

SAVING = Waiting(Reason.SAVING, "Saving what differs from the image.")
SUSPENDING = Waiting(Reason.SUSPENDING, "Waiting for the Pod to go.")
IDLE = Waiting(Reason.IDLE_TIMEOUT, "The session was idle. Waiting for the Pod to go.")
# How long a suspend may keep the Pod: for the snapshot, and after a failure for the user's decision.
SAVE_PATIENCE = timedelta(minutes=10)


@dataclass(frozen=True)
class Save:
    """Tell the runner to save a snapshot. It acts on each ID once, and holds all work still until an empty one."""

    save_id: str
    until: datetime


def begin(session: Session, now: datetime) -> SessionStatus:
    return sessions.saving(session, SAVING, None, now) if session.keeps_snapshots else without_pod(session, None, now)


def without_pod(session: Session, error: str | None, now: datetime) -> SessionStatus:
    """Takes the Pod out of the status first, so that its deletion is not taken for a loss."""
    return sessions.pending(session, SUSPENDING if session.suspend else IDLE, now, snapshot_error=error)


def while_saving(
    session: Session, sandbox: Sandbox | None, now: datetime, *, is_wanted: bool
) -> SessionStatus | Save | Wait:
    status = session.status
    loss = find_loss(sandbox, status.sandbox)
    is_wanted = is_wanted or bool(
        sandbox and sandbox.channel and sandbox.channel.state and sandbox.channel.state.attached
    )
    if not (loss or session.suspend) and (is_wanted or not session.is_acknowledged):
        return sessions.ready_again(session, now)
    began = next(each.last_transition_time for each in status.conditions or [] if each.type == "Ready")
    channel = sandbox.channel if sandbox else None
    # The runner is not believed for longer than the session's lifetime.
    deadline = min(max(began, channel.last_outage_at if channel else began) + SAVE_PATIENCE, status.expiry_time or now)
    state, save_id = channel.state if channel else None, f"{status.observed_generation} {began.isoformat()}"
    is_done = state is not None and state.save_id == save_id and not state.saving
    error = status.snapshot_error or (plain(state.save_error) if state and is_done else "") or None
    if is_done and not error:
        return without_pod(session, None, now)
    if loss or now >= deadline:
        return without_pod(session, error or (loss.message if loss else "it was not saved in time"), now)
    if not error:
        return Save(save_id, deadline) if session.is_acknowledged else sessions.saving(session, SAVING, None, now)
    if not session.suspend:
        return without_pod(session, error, now)
    failed = sessions.saving(session, _failure(error), error, now)
    return Wait(deadline) if failed == status else failed


def _failure(error: str) -> Waiting:
    return Waiting(
        Reason.SNAPSHOT_FAILED,
        f"No snapshot was saved: {error}. Set spec.suspend to false to go on in the same Pod. Otherwise the Pod goes"
        " 10 minutes after the suspend, and the claim keeps /workspace, HOME and the snapshot before.",
    )
