"""Objects as the API server would hold them, built by the product's own functions."""

from copy import deepcopy
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from sandboxrun.core.run import statuses
from sandboxrun.core.run.lifecycle import Planned
from sandboxrun.core.run.plans import plan_run
from sandboxrun.core.run.runs import Run
from sandboxrun.core.sandbox import policies
from sandboxrun.core.sandbox.ownership import owned_by
from sandboxrun.core.sandbox.pod_builder import Installation, build_pod, build_template
from sandboxrun.core.sandbox.sandboxes import Channel, Sandbox
from sandboxrun.core.spec.classes import usable_class
from sandboxrun.core.spec.references import Referenced
from sandboxrun.protocol.runner import RunnerResult, RunnerState

T0 = datetime(2030, 1, 1, tzinfo=UTC)
INSTALLATION = Installation("sandboxrun-system", "example.test/runner:1", "10.96.0.7")
LANGUAGES = {
    "python": {"image": "example.test/python:1", "command": ["python"], "fileName": "main.py", "runnerIncluded": True},
    "shell": {"image": "example.test/python:1", "command": ["sh"], "fileName": "main.sh", "runnerIncluded": True},
}


def at(seconds):
    return T0 + timedelta(seconds=seconds)


def sandbox_class(**spec):
    return usable_class(
        {"metadata": {"name": "default"}, "spec": {"runtimeClassName": "gvisor", "languages": LANGUAGES, **spec}}
    )


def new_run(**spec):
    metadata = {
        "namespace": "team",
        "name": "job",
        "uid": "run-uid",
        "generation": 1,
        "creationTimestamp": T0.isoformat(),
    }
    return Run({"metadata": metadata, "spec": spec if "command" in spec else {"code": "print(1)", **spec}})


def with_status(run, status):
    return Run(run.stored | {"status": status.to_object()})


def edited(run, **spec):
    return Run(run.stored | {"spec": run.stored["spec"] | spec, "metadata": run.metadata | {"generation": 2}})


def plan_for(run, objects=None, **class_spec):
    plan = plan_run(
        run.uid, run.spec, sandbox_class(**class_spec), Referenced("team", "sandboxrun-system", objects or {})
    )
    return Planned(plan, build_template(plan.shape, INSTALLATION))


def state(**fields):
    return RunnerState(**{"instance": "one", "boot_id": "guest", "network": "proven", "filtered": True} | fields)


def result(outcome="exited", **fields):
    return RunnerResult(**{"run_uid": "run-uid", "outcome": outcome, "exit_code": 0} | fields)


def proven_sandbox(admitted):
    mode = admitted.plan.shape.network
    policy = policies.build_policy(mode, INSTALLATION.namespace)
    policy["metadata"] |= {"uid": "policy-uid", "generation": 1}
    metadata = {"name": "sandbox", "uid": "pod-uid", "creationTimestamp": T0.isoformat()} | owned_by(new_run())
    pod = build_pod(admitted.template, metadata, policies.stamp(policy, mode), 100)
    channel = Channel(last_outage_at=T0, connected=True, first_heard_at=T0, node_boot_id="host", state=state())
    return in_state(Sandbox(pod, [policy], channel), running={})


def changed(sandbox, change):
    pod = deepcopy(sandbox.pod)
    change(pod)
    return replace(sandbox, pod=pod)


def in_state(sandbox, **container_state):
    status = {
        "containerStatuses": [{"name": "sandbox", "image": "image", "imageID": "sha256:1", "state": container_state}]
    }
    return changed(sandbox, lambda pod: pod.update(status=status))


def heard(sandbox, **fields):
    return replace(sandbox, channel=replace(sandbox.channel, **fields))


def started(run):
    admitted = plan_for(run)
    info = statuses.sandbox_info(proven_sandbox(admitted).pod, admitted.plan.shape, "one")
    return with_status(run, statuses.running(run, info, admitted.plan.request.limits, T0, T0))
