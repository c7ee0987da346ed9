"""Each row names a promise, of a session or of a run in one."""

from dataclasses import replace

import pytest

from sandboxrun.api.run_status import Reason
from sandboxrun.api.sandbox_class import Retention, Timeouts
from sandboxrun.core.run import lifecycle, statuses
from sandboxrun.core.sandbox.canary import CanaryState
from sandboxrun.core.session import lifecycle as session_lifecycle
from sandboxrun.core.session import runs as session_runs
from sandboxrun.core.session import sessions, suspension
from sandboxrun.core.session.plans import plan_session
from sandboxrun.core.session.sessions import Session
from sandboxrun.core.spec.references import Referenced
from sandboxrun.core.verdicts import Failure, RefusedError
from sandboxrun.protocol.frames import OFFSET, Frame, Kind, ProtocolError
from sandboxrun.protocol.transcript import Transcript
from tests.unit.samples import (
    INSTALLATION,
    T0,
    at,
    edited,
    heard,
    in_state,
    new_run,
    plan_for,
    proven_sandbox,
    result,
    sandbox_class,
    started,
    state,
)

STORAGE = {"size": "1Gi"}


def session(status=None, **spec):
    return Session(
        {"metadata": new_run().metadata | {"uid": "s"}, "spec": spec, "status": status.to_object() if status else {}}
    )


def plan(planned, objects=None):
    return plan_session(planned, sandbox_class(), Referenced("team", "system", objects or {}), INSTALLATION)


PLAN = plan(session())
PROVEN = proven_sandbox(plan_for(new_run()))
OPEN = heard(PROVEN, state=state(session_uid="s"))
INFO = statuses.sandbox_info(OPEN.pod, PLAN.demand.shape, "one")
READY = sessions.with_image(sessions.ready(session(), INFO, 60, 3600, T0), OPEN.pod)
ENDED = sessions.ended(session(READY), Failure(Reason.IDLE_TIMEOUT, "Idle."), T0)
SUSPENDING = sessions.pending(session(READY, storage=STORAGE), suspension.SUSPENDING, T0)
RESUMING = sessions.pending(session(READY, storage=STORAGE), session_lifecycle.RESUMING, T0)
KILLED = in_state(OPEN, terminated={"reason": "OOMKilled", "exitCode": 128})

SESSION_CASES = {
    "an unproven sandbox is not opened": (
        session(),
        heard(PROVEN, state=state(boot_id="host")),
        0,
        0,
        "IsolationUnverified",
    ),
    "a proven one is": (session(), PROVEN, 0, 0, session_lifecycle.Open),
    "unless a closed canary could have faked the proof": (
        session(),
        heard(replace(PROVEN, canary=CanaryState(closed_since=T0, reopened_at=at(1))), proven_at=T0),
        0,
        1,
        session_lifecycle.RemovePod,
    ),
    "and is ready once it says so": (session(), OPEN, 0, 0, "Ready"),
    "work keeps it": (session(READY), OPEN, 50, 100, lifecycle.Wait),
    "idleness ends it": (session(READY), OPEN, 0, 60, "IdleTimeout"),
    "but not while we were deaf": (session(READY), heard(OPEN, last_outage_at=at(59)), 0, 60, lifecycle.Wait),
    "age ends it in spite of work": (session(READY), OPEN, 3600, 3600, "LifetimeExceeded"),
    "a lost Pod is not replaced": (session(READY), None, 0, 1, "SandboxLost"),
    "nor is a breached one kept": (session(READY), replace(OPEN, policies=[]), 0, 1, "SandboxLost"),
    "a memory kill is named": (session(READY), KILLED, 0, 1, "OutOfMemory"),
    "suspending is on record first": (session(READY, storage=STORAGE, suspend=True), OPEN, 0, 1, "Suspending"),
    "a quick resume does not keep the old Pod": (
        session(SUSPENDING, storage=STORAGE),
        OPEN,
        0,
        1,
        session_lifecycle.RemovePod,
    ),
    "a resume never times out": (session(RESUMING, storage=STORAGE), None, 0, 10**6, session_lifecycle.ProvidePod),
    "an ended session frees its Pod": (session(ENDED), OPEN, 0, 1, session_lifecycle.RemovePod),
    "and expires": (session(ENDED), None, 0, 3600, lifecycle.Expire),
    "unless its files would go": (session(ENDED, storage=STORAGE), None, 0, 10**6, lifecycle.Wait),
}


@pytest.mark.parametrize(
    ("subject", "sandbox", "active", "seconds", "expected"), SESSION_CASES.values(), ids=SESSION_CASES
)
def test_the_next_step_of_a_session(subject, sandbox, active, seconds, expected):
    action = session_lifecycle.decide(subject, PLAN, sandbox, at(0), at(active), Retention(), Timeouts(), at(seconds))
    assert (action.status.reason if isinstance(action, session_lifecycle.Write) else type(action)) == expected


NEW = new_run(sessionName="job")
LIVE = started(NEW)
SENT = heard(OPEN, state=state(run_uid="run-uid"), requested_at=T0)
RUN_CASES = {
    "the first in line is sent": (NEW, READY, OPEN, True, 0, session_runs.Send),
    "the second is not": (NEW, READY, OPEN, False, 0, lifecycle.Wait),
    "and says so if it takes a while": (NEW, READY, OPEN, False, 1, lifecycle.ReportWait),
    "until its start timeout": (NEW, READY, OPEN, False, 101, "StartTimedOut"),
    "nothing is sent to a breached sandbox": (NEW, READY, replace(OPEN, policies=[]), True, 0, lifecycle.Wait),
    "an ended session refuses it": (NEW, ENDED, None, True, 0, "Rejected"),
    "code that never left is sent after a crash": (
        LIVE,
        READY,
        heard(OPEN, state=state(run_uid="old")),
        True,
        0,
        session_runs.Send,
    ),
    "code that did is not": (LIVE, READY, heard(OPEN, state=state(run_uid="run-uid")), True, 0, lifecycle.Wait),
    "it may wait for a client's run": (LIVE, READY, SENT, True, 100, lifecycle.Wait),
    "a result outranks the session's end": (LIVE, ENDED, heard(SENT, result=result()), True, 0, "exited"),
    "otherwise the runner is asked once more": (LIVE, ENDED, SENT, True, 0, lifecycle.Redial),
    "and then the end is a loss": (LIVE, ENDED, heard(SENT, redialled_at=T0), True, 3, "SandboxLost"),
    "a cancel outranks the session's deletion": (edited(LIVE, cancel=True), None, None, True, 0, "Cancelled"),
}


@pytest.mark.parametrize(
    ("run", "status", "sandbox", "first", "seconds", "expected"), RUN_CASES.values(), ids=RUN_CASES
)
def test_the_next_step_of_a_run_in_a_session(run, status, sandbox, first, seconds, expected):
    action = session_runs.decide(
        run, status and session(status), sandbox, session_runs.Place(first, T0, 100), at(seconds)
    )
    cause = action.cause if isinstance(action, lifecycle.Finish) else None
    assert (getattr(cause, "reason", None) or getattr(cause, "outcome", type(action))) == expected


def test_a_failed_resume_keeps_the_session_and_tells_those_who_wait():
    failure = Failure(Reason.IMAGE_PULL_FAILED, "No image.")
    status = session_lifecycle.failed_start(session(RESUMING, storage=STORAGE), failure, T0).status
    assert (status.phase, [each.type for each in status.conditions if each.status == "True"]) == (
        "Pending",
        ["Stalled"],
    )


def test_storage_is_bounded_and_never_changes_the_owner_of_a_mounted_claim():
    with pytest.raises(RefusedError):
        plan(session(storage={"size": "11Gi"}))
    claims = {("PersistentVolumeClaim", "data"): {"metadata": {"labels": {"sandboxrun.dev/use": "read"}}}}
    alone, beside = (
        plan(session(storage=STORAGE)),
        plan(session(storage=STORAGE, mounts=[{"claimName": "data", "path": "/data"}]), claims),
    )
    assert [each.demand.template.spec["securityContext"].get("fsGroup") for each in (alone, beside)] == [1000, None]


def test_only_a_sessions_runner_may_speak_of_another_run_and_none_of_it_counts():
    earlier = [
        Frame.of(Kind.STATE, state(run_uid="earlier", started=True, session_uid="s")),
        Frame(Kind.STDOUT, OFFSET.pack(0) + b"theirs"),
        Frame.of(Kind.RESULT, result(run_uid="earlier")),
    ]
    transcript = Transcript()
    transcript.expect("run-uid", "one", LIVE.status.limits)
    with pytest.raises(ProtocolError):
        transcript.take(earlier[0])
    transcript.shared = True
    for frame in earlier:
        transcript.take(frame)
    assert (transcript.started, transcript.result, transcript.stdout.captured().total) == (False, None, 0)
