"""Closed unless proven."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandboxrun.api.sandbox_class import SkippedProofs
from sandboxrun.core.sandbox import policies
from sandboxrun.core.sandbox.ownership import run_uid_of
from sandboxrun.core.sandbox.sandboxes import obstacle
from sandboxrun.core.verdicts import Failure, Waiting
from tests.unit.samples import at, changed, heard, in_state, new_run, plan_for, proven_sandbox, state

CLAIM = {("PersistentVolumeClaim", "data"): {"metadata": {"labels": {"sandboxrun.dev/use": "read"}}}}
PLAIN = plan_for(new_run())
FULL = plan_for(
    new_run(
        image="golang:1", network={"mode": "Loopback"}, mounts=[{"claimName": "data", "subPath": "in", "path": "/data"}]
    ),
    CLAIM,
)
READY = proven_sandbox(FULL)


def judge(sandbox, seconds=60, **skipped):
    return obstacle(sandbox, FULL.template, SkippedProofs(**skipped), at(seconds))


@pytest.mark.parametrize(("name", "admitted"), [("plain", PLAIN), ("injected", FULL)])
def test_any_change_to_the_pod_shows_in_review(name, admitted):
    pod = proven_sandbox(admitted).pod
    del pod["status"], pod["metadata"]["creationTimestamp"]
    assert pod == json.loads((Path(__file__).parent / f"golden/{name}-pod.json").read_text())


@given(
    boot_id=st.sampled_from(["", "host", "guest"]),
    node_boot_id=st.sampled_from([None, "", "host"]),
    network=st.sampled_from(["untried", "unreachable", "open", "proven", "skipped"]),
    filtered=st.booleans(),
    kernel_skipped=st.booleans(),
    network_skipped=st.booleans(),
)
def test_code_starts_only_with_every_proof(boot_id, node_boot_id, network, filtered, kernel_skipped, network_skipped):
    sandbox = heard(READY, node_boot_id=node_boot_id, state=state(boot_id=boot_id, network=network, filtered=filtered))
    own_kernel = (boot_id, node_boot_id) == ("guest", "host") or (kernel_skipped and node_boot_id is not None)
    isolated = network == "proven" or (network == "skipped" and network_skipped)
    verdict = judge(sandbox, kernel=kernel_skipped, network=network_skipped)
    assert verdict is None if own_kernel and isolated and filtered else isinstance(verdict, Failure)


def container(pod):
    return pod["spec"]["containers"][0]


TAMPERINGS = {
    "runtimeClassName": lambda pod: pod["spec"].pop("runtimeClassName"),
    "hostNetwork": lambda pod: pod["spec"].update(hostNetwork=True),
    "initContainers (mesh)": lambda pod: pod["spec"]["initContainers"].append({"name": "mesh"}),
    "ephemeralContainers": lambda pod: pod["spec"].update(ephemeralContainers=[{"name": "debug"}]),
    "source in scratch": lambda pod: pod["spec"]["volumes"][0].update(emptyDir=None, hostPath={"path": "/"}),
    "source in claim-0": lambda pod: pod["spec"]["volumes"][1]["persistentVolumeClaim"].update(claimName="other"),
    "command": lambda pod: container(pod)["command"].append("--canary="),
    "lifecycle": lambda pod: container(pod).update(lifecycle={"postStart": {"exec": {"command": ["sh"]}}}),
    "volumeMounts": lambda pod: container(pod)["volumeMounts"][-1].pop("readOnly"),
    "securityContext in": lambda pod: container(pod)["securityContext"]["capabilities"].update(add=["SYS_ADMIN"]),
    "runAsUser": lambda pod: container(pod)["securityContext"].update(runAsUser=0, runAsNonRoot=False),
    "another securityContext.": lambda pod: pod["spec"]["securityContext"].update(runAsUser=0),
    "no limits": lambda pod: container(pod).update(resources={}),
    "labels": lambda pod: pod["metadata"]["labels"].pop("sandboxrun.dev/network"),
    "annotations": lambda pod: pod["metadata"]["annotations"].clear(),
}


@pytest.mark.parametrize(("words", "change"), TAMPERINGS.items(), ids=TAMPERINGS)
def test_a_changed_pod_is_unverified(words, change):
    verdict = judge(changed(READY, change))
    assert verdict.reason == "IsolationUnverified"
    assert words in verdict.message


def test_what_platforms_commonly_change_is_accepted():
    def change(pod):
        container(pod).update(image="mirror.test/golang:1", env=[{"name": "A", "value": "b"}])
        pod["metadata"]["labels"]["topology.kubernetes.io/zone"] = "a"
        pod["spec"]["securityContext"]["seLinuxOptions"] = {"level": "s0"}
        pod["spec"]["volumes"][0]["emptyDir"]["sizeLimit"] = "128Mi"

    assert judge(changed(READY, change)) is None


@pytest.mark.parametrize(
    ("waiting", "kind", "reason"),
    [
        ({"reason": "ContainerCreating"}, Waiting, "Starting"),
        ({"reason": "ErrImagePull", "message": "pull QPS exceeded"}, Waiting, "Starting"),
        ({"reason": "ErrImagePull", "message": "not found"}, Failure, "ImagePullFailed"),
        ({"reason": "CreateContainerConfigError"}, Failure, "StartFailed"),
    ],
)
def test_a_container_that_waits(waiting, kind, reason):
    verdict = judge(replace(in_state(READY, waiting=waiting), channel=None))
    assert (type(verdict), verdict.reason) == (kind, reason)


def test_a_policy_that_was_changed_and_put_back_is_still_a_breach():
    (policy,) = READY.policies
    assert replace(READY, policies=[policy | {"metadata": policy["metadata"] | {"generation": 3}}]).breach


@pytest.mark.parametrize(
    ("spec", "clashes"),
    [
        ({"egress": [{}]}, True),
        ({"ingress": [{}]}, True),
        ({}, False),
        ({"egress": [{}], "policyTypes": ["Ingress"]}, False),
        ({"egress": [{}], "podSelector": {"matchLabels": {"app": "web"}}}, False),
        (
            {
                "egress": [{}],
                "podSelector": {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["web"]}]},
            },
            True,
        ),
        (
            {
                "egress": [{}],
                "podSelector": {"matchExpressions": [{"key": "app", "operator": "In", "values": ["web"]}]},
            },
            False,
        ),
        (
            {
                "egress": [{}],
                "podSelector": {"matchExpressions": [{"key": "sandboxrun.dev/sandbox", "operator": "Exists"}]},
            },
            True,
        ),
    ],
)
def test_which_policies_open_a_sandbox(spec, clashes):
    theirs = {"metadata": {"name": "theirs"}, "spec": {"policyTypes": ["Ingress", "Egress"], **spec}}
    assert (
        bool(policies.describe_clashes([theirs, *READY.policies], FULL.template.labels, FULL.plan.shape.network))
        == clashes
    )


def test_a_label_does_not_make_a_strangers_pod_ours():
    assert run_uid_of(READY.pod) == "run-uid"
    assert run_uid_of(changed(READY, lambda pod: container(pod).update(name="web")).pod) == ""
