"""Each row names a promise."""

from dataclasses import replace

import pytest

from sandboxrun.api.run_status import Reason
from sandboxrun.api.sandbox_class import Retention
from sandboxrun.core.names import RUN_UID_LABEL, WARMUP_ANNOTATION
from sandboxrun.core.run import lifecycle as step
from sandboxrun.core.run import statuses
from sandboxrun.core.run.runs import Run, slim
from sandboxrun.core.sandbox.ownership import kept_by_pool, owned_by
from sandboxrun.core.verdicts import Failure, Waiting
from sandboxrun.protocol.runner import Captured
from tests.unit.samples import (
    T0,
    at,
    changed,
    edited,
    heard,
    in_state,
    new_run,
    plan_for,
    proven_sandbox,
    result,
    started,
    state,
    with_status,
)

NEW = new_run()
OTHER = Run({"metadata": {"name": "other", "uid": "other-uid"}})
PLAN = plan_for(NEW)
READY = proven_sandbox(PLAN)
WAITING = with_status(
    NEW, statuses.pending(NEW, Waiting(Reason.STARTING, ""), statuses.sandbox_info(READY.pod, PLAN.plan.shape), T0)
)
LIVE = started(NEW)
RESUMED = heard(READY, state=state(run_uid="run-uid", started=True))
BUSY = heard(RESUMED, requested_at=at(0.1), started_at=at(0.2))
SILENT = heard(BUSY, redialled_at=at(62.2))
UNOPENED = heard(SILENT, redialling=True)
DONE_POD = heard(BUSY, result=result())


def ended(run, stdout):
    return Run(slim(with_status(run, statuses.ended(run, result(), stdout, Captured(), T0)).stored))


def deleting(sandbox):
    return changed(sandbox, lambda pod: pod["metadata"].update(deletionTimestamp="now"))


def warm(sandbox, owner):
    metadata = owner | {"labels": sandbox.pod["metadata"]["labels"] | owner["labels"]}
    metadata["annotations"] = sandbox.pod["metadata"]["annotations"] | {WARMUP_ANNOTATION: "hash"}
    metadata["labels"].pop(RUN_UID_LABEL)
    return changed(sandbox, lambda pod: pod["metadata"].update(metadata))


DONE, CUT = ended(LIVE, Captured()), ended(LIVE, Captured(b"a", b"z", 26))

POOLS = kept_by_pool(OTHER.stored, "", PLAN.template)
CASES = {
    "a new run is admitted first": (NEW, None, None, 0, step.MakePlan),
    "an admitted run gets a Pod": (NEW, PLAN, None, 0, step.ProvidePod),
    "a proven sandbox gets the code": (WAITING, PLAN, READY, 0, step.Begin),
    "a claim that never landed is taken back": (
        LIVE,
        None,
        warm(READY, POOLS),
        0,
        step.ForgetPod,
    ),
    "so is one that another run won": (LIVE, None, warm(DONE_POD, owned_by(OTHER)), 0, step.ForgetPod),
    "a resumed run never gets an outmoded Pod": (LIVE, plan_for(NEW, user={"uid": 7}), READY, 0, Reason.SANDBOX_LOST),
    "a claim that landed stands": (LIVE, PLAN, warm(READY, owned_by(NEW)), 0, step.Begin),
    "an unproven sandbox gets no code": (
        WAITING,
        PLAN,
        heard(READY, state=state(network="open", filtered=False)),
        9,
        step.ReportWait,
    ),
    "a Pod lost before the start is not replaced": (WAITING, PLAN, None, 0, Reason.SANDBOX_LOST),
    "a Pod of an older class is": (WAITING, plan_for(NEW, user={"uid": 7}), READY, 0, step.ReplacePod),
    "and the new one waits for its name": (NEW, PLAN, deleting(READY), 0, step.Wait),
    "a late sandbox starts nothing": (WAITING, PLAN, READY, 1801, Reason.START_TIMED_OUT),
    "a run that cannot be admitted still ends": (new_run(startTimeoutSeconds=5), None, None, 6, Reason.START_TIMED_OUT),
    "a cancelled run never starts": (edited(WAITING, cancel=True), PLAN, READY, 0, Reason.CANCELLED),
    "a live run is left alone": (LIVE, None, BUSY, 62, step.Wait),
    "an overdue result is asked for afresh": (LIVE, None, BUSY, 63, step.Redial),
    "a kubelet that is slow to open it is waited for": (LIVE, None, UNOPENED, 100, step.Wait),
    "silence is no timeout if no new channel opened": (LIVE, None, UNOPENED, 108, "SandboxLost"),
    "our own clock ends it": (LIVE, None, SILENT, 66, Reason.TIMED_OUT),
    "a late word of the start buys little time": (LIVE, None, heard(SILENT, started_at=at(70)), 76, Reason.TIMED_OUT),
    "a result beats the deadline": (LIVE, None, DONE_POD, 9999, result()),
    "a result beats a cancel": (edited(LIVE, cancel=True), None, DONE_POD, 0, result()),
    "a lost Pod is not replaced": (LIVE, PLAN, None, 0, Reason.SANDBOX_LOST),
    "only OOMKilled is out of memory": (
        LIVE,
        None,
        in_state(BUSY, terminated={"reason": "OOMKilled"}),
        0,
        Reason.OUT_OF_MEMORY,
    ),
    "137 is not": (LIVE, None, in_state(BUSY, terminated={"reason": "Error", "exitCode": 137}), 0, Reason.SANDBOX_LOST),
    "a container's 0 is no success": (LIVE, None, in_state(BUSY, terminated={"exitCode": 0}), 0, Reason.SANDBOX_LOST),
    "a lost policy ends the run": (LIVE, None, replace(BUSY, policies=[]), 0, Reason.SANDBOX_LOST),
    "so does a broken protocol": (LIVE, None, heard(BUSY, fault="garbage"), 0, Reason.SANDBOX_LOST),
    "code that never arrived is sent again": (LIVE, PLAN, READY, 0, step.Begin),
    "but not twice by one operator": (LIVE, PLAN, heard(READY, requested_at=at(1)), 2, step.Wait),
    "nor after a cancel": (edited(LIVE, cancel=True), PLAN, READY, 0, step.SendCancel),
    "code that did arrive is not": (LIVE, PLAN, RESUMED, 0, step.Wait),
    "a returning operator listens first": (
        LIVE,
        None,
        heard(READY, state=None, connected=False, last_outage_at=at(500)),
        501,
        step.Wait,
    ),
    "but not for ever": (
        LIVE,
        None,
        heard(READY, state=None, connected=False, last_outage_at=at(500), redialled_at=at(512)),
        516,
        Reason.SANDBOX_LOST,
    ),
    "a cancel that is ignored is enforced": (
        edited(LIVE, cancel=True),
        None,
        heard(BUSY, cancelled_at=at(1), redialled_at=at(3)),
        6,
        Reason.CANCELLED,
    ),
    "an ended run frees its Pod": (DONE, None, DONE_POD, 0, step.DeletePod),
    "cut output stops the runner": (CUT, None, DONE_POD, 0, step.StopRunner),
    "and keeps the Pod for its log": (CUT, None, in_state(DONE_POD, terminated={}), 60, step.Wait),
    "unless it runs on": (CUT, None, DONE_POD, 10, step.DeletePod),
    "an ended run is kept until its TTL": (DONE, None, None, 3599, step.Wait),
    "and no longer": (DONE, None, None, 3600, step.Expire),
    "an edit is acknowledged": (edited(DONE, ttlSecondsAfterFinished=-1), None, None, 0, step.Acknowledge),
    "-1 keeps it": (ended(edited(LIVE, ttlSecondsAfterFinished=-1), Captured()), None, None, 10**8, step.Wait),
    "an edited TTL stays in bounds": (
        ended(edited(LIVE, ttlSecondsAfterFinished=10**7), Captured()),
        None,
        None,
        10**6,
        step.Expire,
    ),
}


@pytest.mark.parametrize(("run", "admitted", "sandbox", "seconds", "expected"), CASES.values(), ids=CASES)
def test_next_action(run, admitted, sandbox, seconds, expected):
    action = step.decide(run, admitted, sandbox, Retention(), at(seconds))
    if isinstance(action, step.Finish):
        assert (action.cause.reason if isinstance(action.cause, Failure) else action.cause) == expected
    else:
        assert type(action) is expected


def test_an_ended_run_is_remembered_without_its_code_or_output():
    remembered = repr(ended(LIVE, Captured(b"the output", b"", 10)).stored)
    assert "the output" not in remembered
    assert "print" not in remembered
