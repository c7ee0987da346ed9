"""A SandboxSession as the operator remembers it, and its status at each phase."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from sandboxrun.api.kinds import SESSION
from sandboxrun.api.run_status import NEVER_STARTED, Reason, SandboxInfo
from sandboxrun.api.session import SessionPhase, SessionSpec, SessionStatus
from sandboxrun.common.constants import Object
from sandboxrun.core.conditions import condition
from sandboxrun.core.verdicts import Failure, Waiting, parse_spec
from sandboxrun.core.workloads import Workload

NATURAL_ENDS = (Reason.IDLE_TIMEOUT, Reason.LIFETIME_EXCEEDED)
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
    def claim_name(self) -> str | None:
        return f"sandbox-{self.uid}" if "storage" in self.stored["spec"] else None

    @property
    def pending_since(self) -> datetime | None:
        found = (each for each in self.status.conditions or [] if (each.type, each.status) == ("Reconciling", "True"))
        return next((each.last_transition_time for each in found), None)


def pending(session: Session, waiting: Waiting, now: datetime) -> SessionStatus:
    return _status(session, SessionPhase.PENDING, waiting.reason, waiting.message, now)


def ready(session: Session, sandbox: SandboxInfo, idle_seconds: int, lifetime: int, now: datetime) -> SessionStatus:
    fields = {
        "sandbox": sandbox,
        "start_time": session.status.start_time or now,
        "expiry_time": now + timedelta(seconds=lifetime),
        "idle_timeout_seconds": idle_seconds,
    }
    return _status(session, SessionPhase.READY, Reason.READY, "The sandbox is ready.", now, fields)


def suspended(session: Session, now: datetime) -> SessionStatus:
    message = "The files are kept. Set spec.suspend to false to resume."
    return _status(session, SessionPhase.SUSPENDED, Reason.SUSPENDED, message, now)


def suspended_by_loss(session: Session, loss: Failure, now: datetime) -> SessionStatus:
    advice = (
        f"The files are kept. Resume with `sandboxrun session resume {session.name}`,"
        " or set spec.suspend to true and then to false."
    )
    return _status(session, SessionPhase.SUSPENDED, loss.reason, f"{loss.message[:3600]} {advice}", now)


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
    failed = reason not in NATURAL_ENDS if phase == SessionPhase.ENDED else reason in (*NEVER_STARTED, *POD_LOSSES)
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
        **{"start_time": session.status.start_time} | (fields or {}),
    )
