"""A SandboxSession as the operator remembers it, and its status at each phase."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from sandboxrun.api.kinds import SESSION
from sandboxrun.api.run_status import NEVER_STARTED, Reason, SandboxInfo
from sandboxrun.api.session import BaseImage, SessionPhase, SessionSpec, SessionStatus
from sandboxrun.common.constants import Object
from sandboxrun.core.conditions import condition
from sandboxrun.core.sandbox import pod_status
from sandboxrun.core.verdicts import Failure, Waiting, parse_spec
from sandboxrun.core.workloads import Workload

NATURAL_ENDS = (Reason.IDLE_TIMEOUT, Reason.LIFETIME_EXCEEDED)
READY = "The sandbox is ready."
POD_LOSSES = (Reason.OUT_OF_MEMORY, Reason.SANDBOX_LOST)


@dataclass(frozen=True, repr=False)
class Session(Workload):
    kind = SESSION

    @cached_property
    def spec(self) -> SessionSpec:
        return parse_spec(SessionSpec, self.stored["spec"])

    @cached_property
    def status(self) -> SessionStatus:
        return SessionStatus.model_validate(self.stored.get("status", {}))

    @property
    def suspend(self) -> bool:
        return bool(self.stored["spec"].get("suspend"))

    @property
    def outlives_its_pod(self) -> bool:
        return bool(self.stored["spec"].get("onPodLoss") == "Suspend")

    @property
    def is_suspended_by_loss(self) -> bool:
        return self.status.phase == SessionPhase.SUSPENDED and self.status.reason in POD_LOSSES

    @property
    def is_suspended_for_idleness(self) -> bool:
        """Also true while its Pod is still going."""
        return self.status.reason == Reason.IDLE_TIMEOUT and self.status.phase != SessionPhase.ENDED

    @property
    def keeps_snapshots(self) -> bool:
        return self.claim_name is not None and self.stored["spec"].get("privileges", "None") != "None"

    @property
    def is_saving(self) -> bool:
        """True from the start of a suspend until the Pod is given up. The session can still be taken back."""
        return self.status.reason in (Reason.SAVING, Reason.SNAPSHOT_FAILED)

    @property
    def is_acknowledged(self) -> bool:
        return bool(self.status.observed_generation == self.metadata["generation"])

    @property
    def claim_name(self) -> str | None:
        return f"sandbox-{self.uid}" if "storage" in self.stored["spec"] else None

    @property
    def pending_since(self) -> datetime | None:
        found = (each for each in self.status.conditions or [] if (each.type, each.status) == ("Reconciling", "True"))
        return next((each.last_transition_time for each in found), None)


def pending(session: Session, waiting: Waiting, now: datetime, **fields: object) -> SessionStatus:
    return _status(session, SessionPhase.PENDING, waiting.reason, waiting.message, now, fields)


def saving(session: Session, waiting: Waiting, error: str | None, now: datetime) -> SessionStatus:
    return pending(session, waiting, now, snapshot_error=error, **_of_its_pod(session))


def ready_again(session: Session, now: datetime) -> SessionStatus:
    """For a suspend that was taken back while the session still had its Pod."""
    return _status(session, SessionPhase.READY, Reason.READY, READY, now, _of_its_pod(session))


def _of_its_pod(session: Session) -> Object:
    return {name: getattr(session.status, name) for name in ("sandbox", "expiry_time", "idle_timeout_seconds")}


def with_image(status: SessionStatus, pod: Object) -> SessionStatus:
    """Adds the Pod's image to a Ready status, once the kubelet has told its ID."""
    if not (status.sandbox and (image_id := pod_status.image_id(pod))):
        return status
    image = BaseImage(name=pod["spec"]["containers"][0]["image"], id=image_id)
    sandbox = status.sandbox.model_copy(update={"image_id": image_id})
    return status.model_copy(update={"base_image": image, "sandbox": sandbox})


def ready(session: Session, sandbox: SandboxInfo, idle_seconds: int, lifetime: int, now: datetime) -> SessionStatus:
    fields = {
        "sandbox": sandbox,
        "start_time": session.status.start_time or now,
        "expiry_time": now + timedelta(seconds=lifetime),
        "idle_timeout_seconds": idle_seconds,
    }
    return _status(session, SessionPhase.READY, Reason.READY, READY, now, fields)


def suspended(session: Session, now: datetime) -> SessionStatus:
    reason, advice = Reason.SUSPENDED, "Set spec.suspend to false to resume."
    if not session.suspend:
        reason, advice = Reason.IDLE_TIMEOUT, "The session was idle, and its next use wakes it."
    return _status(session, SessionPhase.SUSPENDED, reason, f"{_what_is_kept(session)} {advice}", now)


def _what_is_kept(session: Session, *, is_lost: bool = False) -> str:
    if session.keeps_snapshots and (is_lost or session.status.snapshot_error):
        return "/workspace and HOME are kept. All other files are as the last saved snapshot has them."
    return "The files are kept."


def how_to_resume(session: Session) -> str:
    """For a session that has no working Pod, though `spec.suspend` is not set."""
    return f"Resume with `sandboxrun session resume {session.name}`, or set spec.suspend to true and then to false."


def suspended_by_loss(session: Session, loss: Failure, now: datetime) -> SessionStatus:
    advice = f"{_what_is_kept(session, is_lost=True)} {how_to_resume(session)}"
    return _status(session, SessionPhase.SUSPENDED, loss.reason, f"{loss.message[:3500]} {advice}", now)


def ended(session: Session, cause: Failure, now: datetime) -> SessionStatus:
    kept = session.claim_name and session.status.start_time
    note = f" Its files stay on the claim {session.claim_name} until it is deleted." if kept else ""
    fields = {"completion_time": now, "sandbox": session.status.sandbox}
    return _status(session, SessionPhase.ENDED, cause.reason, cause.message[:3800] + note, now, fields)


def _status(
    session: Session, phase: SessionPhase, reason: Reason, message: str, now: datetime, fields: Object | None = None
) -> SessionStatus:
    previous = session.status.conditions
    # A resume that failed stays Pending.
    failures = (*NEVER_STARTED, *POD_LOSSES, Reason.SNAPSHOT_FAILED)
    failed = reason not in NATURAL_ENDS if phase == SessionPhase.ENDED else reason in failures
    kept = {name: getattr(session.status, name) for name in ("start_time", "base_image", "snapshot_error")}
    return SessionStatus(
        observed_generation=session.metadata["generation"],
        phase=phase,
        reason=reason,
        message=message,
        claim_name=session.claim_name,
        denied_hosts=session.status.denied_hosts,
        conditions=[
            condition(previous, "Ready", phase == SessionPhase.READY, reason, now),
            condition(previous, "Finished", phase == SessionPhase.ENDED, reason, now),
            condition(previous, "Reconciling", phase == SessionPhase.PENDING and not failed, reason, now),
            condition(previous, "Stalled", failed, reason, now, message if failed else ""),
        ],
        **kept | (fields or {}),
    )
