"""Each fence, tried as the account that it fences."""

import json
from copy import deepcopy

import pytest

from sandboxrun.core.sandbox.canary import PORTS_POLICY, build_ports_policy
from sandboxrun.core.sandbox.pod_builder import ROOT_CAPABILITIES, ROOT_SECURITY
from tests.e2e.faults import AS_OPERATOR, system
from tests.e2e.harness import (
    API_VERSION,
    KubectlError,
    Namespace,
    eventually,
    existing,
    kubectl,
    manifest,
    shell,
    unique,
)

RUNNER, CONTAINER = "/.sandboxrun/runner", "sandboxrun-sandbox"
POLICY = "networkpolicy/sandboxrun-none"


@pytest.fixture(scope="module")
def space():
    """Without Pod Security, so that only our own policies refuse."""
    with Namespace.temporary("privileged") as made:
        yield made


@pytest.fixture(scope="module")
def sandbox(space):
    return space.get("pod", space.session_in(space.session("kept"), "Ready")["sandbox"]["podName"])


@pytest.fixture(scope="module")
def foreign(space, python_image):
    pod = space.start_pod(python_image, "sleep", "600")
    space.wait(pod, "condition=Ready", kind="pod")
    return pod


@pytest.fixture(scope="module")
def editor(space):
    return space.account("edit")


def refused_by(policy, space, *command, stdin=""):
    with pytest.raises(KubectlError, match=f"ValidatingAdmissionPolicy 'sandboxrun-{policy}'"):
        space.kubectl(*command, stdin=stdin)


def copy_of(sandbox, pod_fields=None, container_fields=None):
    spec = deepcopy(sandbox["spec"])
    del spec["nodeName"]
    spec["containers"][0] |= container_fields or {}
    volumes = spec["volumes"] + (pod_fields or {}).get("volumes", [])
    spec |= (pod_fields or {}) | {"volumes": volumes}
    return json.dumps(manifest("v1", "Pod", "copy", sandbox["metadata"]["labels"], spec=spec))


HARDENED = {"allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]}}
NO_SANDBOXES = {
    "privileged": ({}, {"securityContext": HARDENED | {"privileged": True, "allowPrivilegeEscalation": True}}),
    "capability": ({}, {"securityContext": HARDENED | {"capabilities": {"drop": ["ALL"], "add": ["SYS_ADMIN"]}}}),
    "root": ({}, {"securityContext": HARDENED | {"runAsNonRoot": False, "runAsUser": 0}}),
    "secret volume": ({"volumes": [{"name": "v", "secret": {"secretName": "s"}}]}, {}),
    "projected secret": ({"volumes": [{"name": "v", "projected": {"sources": [{"secret": {"name": "s"}}]}}]}, {}),
    "secret variable": ({}, {"env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}]}),
    "all of a secret": ({}, {"envFrom": [{"secretRef": {"name": "s"}}]}),
    "host path": ({"volumes": [{"name": "v", "hostPath": {"path": "/"}}]}, {}),
    "host network": ({"hostNetwork": True}, {}),
    "host processes": ({"hostPID": True}, {}),
    "token": ({"automountServiceAccountToken": True}, {}),
    "no runtime": ({"runtimeClassName": None}, {}),
    "another command": ({}, {"command": ["sh"]}),
    "another container": ({}, {"name": "main"}),
}


def test_the_operator_may_create_a_sandbox(space, sandbox):
    assert "created" in space.kubectl(AS_OPERATOR, "create", "--dry-run=server", "-f-", stdin=copy_of(sandbox))


@pytest.mark.parametrize("change", NO_SANDBOXES.values(), ids=NO_SANDBOXES)
def test_the_operator_may_create_no_other_pod(space, sandbox, change):
    pod = copy_of(sandbox, *change)
    refused_by("operator-new-pods", space, AS_OPERATOR, "create", "--dry-run=server", "-f-", stdin=pod)


def test_the_operator_may_start_root_only_in_a_listed_runtime_and_within_the_baseline(space, sandbox):
    def as_root(runtime, *more, user=0):
        security = {"securityContext": {"runAsUser": user, "seccompProfile": {"type": "RuntimeDefault"}}}
        rights = ROOT_SECURITY | {"capabilities": {"drop": ["ALL"], "add": [*ROOT_CAPABILITIES, *more]}}
        return copy_of(sandbox, security | {"runtimeClassName": runtime}, {"securityContext": rights})

    create = (AS_OPERATOR, "create", "--dry-run=server", "-f-")
    assert "created" in space.kubectl(*create, stdin=as_root("gvisor"))
    refused_by("operator-new-pods", space, *create, stdin=as_root("gvisor", "NET_ADMIN"))
    with existing(manifest("node.k8s.io/v1", "RuntimeClass", runtime := unique("runc"), handler="runc")):
        refused_by("operator-root-pods", space, *create, stdin=as_root(runtime))
        # Without the Pod's own user, the image's could be root.
        for user in (None, 1000):
            refused_by("operator-new-pods", space, *create, stdin=as_root(runtime, user=user))


def test_the_operator_cannot_touch_or_enter_a_foreign_pod(space, foreign):
    refused_by("operator-own-pods", space, AS_OPERATOR, "label", "pod", foreign, "a=b")
    refused_by("operator-own-pods", space, AS_OPERATOR, "delete", "pod", foreign)
    refused_by("operator-exec", space, AS_OPERATOR, "exec", foreign, "--", "true")
    refused_by("operator-exec", space, AS_OPERATOR, "exec", foreign, "--", RUNNER, "bridge")


def test_the_operator_cannot_open_its_own_sandbox(space, sandbox):
    name = sandbox["metadata"]["name"]
    refused_by("operator-exec", space, AS_OPERATOR, "exec", name, "--", "true")
    refused_by("operator-own-pods", space, AS_OPERATOR, "set", "image", f"pod/{name}", f"{CONTAINER}=other")
    refused_by("operator-own-pods", space, AS_OPERATOR, "label", "pod", name, "sandboxrun.dev/network-")
    for spec in ({"egress": [{}]}, {"ingress": [{}]}, {"podSelector": {"matchLabels": None}}):
        replace = json.dumps([{"op": "add", "path": f"/spec/{key}", "value": value} for key, value in spec.items()])
        refused_by("operator-policies", space, AS_OPERATOR, "patch", POLICY, "--type=json", "-p", replace)


def test_the_operator_may_open_only_the_canarys_two_ports(space):
    def create(where, name=PORTS_POLICY, **spec):
        policy = manifest("networking.k8s.io/v1", "NetworkPolicy", name, spec=build_ports_policy("")["spec"] | spec)
        return where.kubectl(AS_OPERATOR, "create", "--dry-run=server", "-f-", stdin=json.dumps(policy))

    assert "created" in create(system)
    for where, change in (
        (space, {}),
        (system, {"name": "other"}),
        (system, {"podSelector": {}}),
        (system, {"ingress": [{}]}),
        (system, {"ingress": [{"ports": [{"port": 7001}]}]}),
        (system, {"ingress": [{"ports": [{"port": 7001}, {"port": 7002, "endPort": 9000}]}]}),
        (system, {"policyTypes": ["Ingress", "Egress"], "egress": [{}]}),
    ):
        with pytest.raises(KubectlError, match="ValidatingAdmissionPolicy 'sandboxrun-operator-policies'"):
            create(where, **change)


def test_the_operator_cannot_claim_a_chosen_volume_or_pin_others_pods(space):
    request = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "volumeName": "theirs"}
    for forbidden in (
        manifest("v1", "PersistentVolumeClaim", "sandbox-1", spec=request),
        manifest("policy/v1", "PodDisruptionBudget", "sandboxrun-busy", spec={"selector": {}, "minAvailable": 9}),
    ):
        refused_by("operator-other-objects", space, AS_OPERATOR, "create", "-f-", stdin=json.dumps(forbidden))


def test_the_operator_cannot_make_itself_a_token():
    token = manifest("v1", "Secret", "sandboxrun-proxy-ca", type="kubernetes.io/service-account-token")
    token["metadata"]["annotations"] = {"kubernetes.io/service-account.name": "sandboxrun-seed"}
    create = ("create", "--dry-run=server", "-f-")
    refused_by("operator-other-objects", system, AS_OPERATOR, *create, stdin=json.dumps(token))


def test_an_editor_cannot_relabel_or_change_a_sandbox(space, sandbox, editor):
    name = sandbox["metadata"]["name"]
    for change in (
        ("label", "pod", name, "sandboxrun.dev/sandbox-"),
        ("label", "pod", name, "sandboxrun.dev/network=loopback", "--overwrite"),
        ("label", "pod", name, "sandboxrun.dev/pool-uid=1"),
        ("label", "pod", name, "app=web"),
        ("annotate", "pod", name, "sandboxrun.dev/class-"),
        ("set", "image", f"pod/{name}", f"{CONTAINER}=other"),
        ("patch", "pod", name, "--type=merge", "-p", '{"metadata": {"ownerReferences": null}}'),
    ):
        refused_by("sandboxes", space, editor, *change)
    assert "annotated" in space.kubectl(editor, "annotate", "pod", name, "note=fine")


def test_an_editor_cannot_pose_as_a_sandbox_and_keeps_its_own_pods(space, sandbox, foreign, editor):
    refused_by("sandboxes", space, editor, "create", "-f-", stdin=copy_of(sandbox))
    refused_by("sandboxes", space, editor, "label", "pod", foreign, "sandboxrun.dev/sandbox=true")
    assert "labeled" in space.kubectl(editor, "label", "pod", foreign, "a=b")


def test_an_editor_cannot_remove_or_open_our_policies(space, sandbox, editor):
    refused_by("policies", space, editor, "delete", POLICY)
    refused_by(
        "policies",
        space,
        editor,
        "delete",
        "--raw",
        f"/apis/networking.k8s.io/v1/namespaces/{space.name}/networkpolicies",
    )
    refused_by("policies", space, editor, "patch", POLICY, "--type=merge", "-p", '{"spec": {"egress": [{}]}}')
    owner = {"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "1"}]}}
    refused_by("policies", space, editor, "patch", POLICY, "--type=merge", "-p", json.dumps(owner))
    squatter = manifest("networking.k8s.io/v1", "NetworkPolicy", "sandboxrun-loopback", spec={"podSelector": {}})
    refused_by("policies", space, editor, "create", "-f-", stdin=json.dumps(squatter))
    assert space.output(code="print(1)", sessionName="kept") == "1\n"


def test_a_user_can_only_attach(space, sandbox, foreign):
    user = space.account("sandboxrun-user")
    for pod, command in ((foreign, ["true"]), (sandbox["metadata"]["name"], [RUNNER, "bridge"])):
        # kubectl would first read the Pod, which this role may not.
        query = "&".join(f"command={word}" for word in command)
        path = f"/api/v1/namespaces/{space.name}/pods/{pod}/exec?stdout=true&container={CONTAINER}&{query}"
        refused_by("attach", space, user, "get", "--raw", path)


def test_the_roles_aggregate(space):
    def may(account, request):
        try:
            return bool(space.kubectl(account, "auth", "can-i", *request.split()))
        except KubectlError:
            return False

    requests = ("list sbr", "watch sbs", "create sbr", "create sbp", "patch sbr --subresource=status", "patch sbc")
    for role, allowed in (("view", 2), ("edit", 4), ("admin", 4)):
        account = space.account(role)
        assert [request for request in requests if may(account, request)] == list(requests[:allowed])


def test_a_namespace_with_live_sandboxes_deletes_cleanly():
    with Namespace.temporary() as doomed:
        doomed.create(manifest(API_VERSION, "SandboxPool", "warm", spec={"resources": {"memory": "200Mi"}}))
        doomed.running(doomed.submit(**shell("sleep 600", timeoutSeconds=600)))
        doomed.full("warm")
        eventually(lambda: doomed.list("poddisruptionbudgets"))
    eventually(lambda: not kubectl("get", "namespace", doomed.name, "--ignore-not-found"))


def test_the_operator_may_create_its_lease():
    lease = manifest("coordination.k8s.io/v1", "Lease", "sandboxrun-operator")
    # The name is checked last, so this refusal shows that RBAC and the fences let the request through.
    with pytest.raises(KubectlError, match="AlreadyExists"):
        system.kubectl(AS_OPERATOR, "create", "--dry-run=server", "-f-", stdin=json.dumps(lease))
