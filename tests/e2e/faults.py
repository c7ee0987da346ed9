"""Ways to break the cluster from outside, so that the product needs no hooks for tests."""

import json
from contextlib import contextmanager

from dev import replicas
from dev.replicas import SIGNAL_BY_WORD
from tests.e2e.harness import SYSTEM, KubectlError, Namespace, eventually, existing, kubectl, manifest, unique

system = Namespace(SYSTEM)
OPERATOR = "deployment/sandboxrun-operator"
AS_OPERATOR = f"--as=system:serviceaccount:{SYSTEM}:sandboxrun-operator"
TO_OPERATOR = f"--serviceaccount={SYSTEM}:sandboxrun-operator"


def send_signal(space, target, word, name):
    space.kubectl("exec", target, "--", "python", "-c", SIGNAL_BY_WORD, word, name)


def pods_of(deployment):
    return system.list("pods", f"app.kubernetes.io/name={deployment.partition('/')[2]}")


@contextmanager
def scaled_to_zero(deployment):
    system.kubectl("scale", deployment, "--replicas=0")
    try:
        system.kubectl(
            "delete", "pods", "--grace-period=1", f"--selector=app.kubernetes.io/name={deployment.partition('/')[2]}"
        )
        eventually(lambda: not pods_of(deployment))
        yield
    finally:
        system.kubectl("scale", deployment, "--replicas=2")
        system.kubectl("rollout", "status", deployment, "--timeout=120s")


@contextmanager
def copy_of_pod(deployment, **container):
    """Without labels, so that no Service or Deployment counts it."""
    name, spec = unique("copy"), system.get("deployment", deployment)["spec"]["template"]["spec"]
    spec["containers"][0] |= container
    system.create(manifest("v1", "Pod", name, spec=spec))
    try:
        system.wait(name, "jsonpath={.status.phase}=Running", kind="pod")
        yield name
    finally:
        system.kubectl("delete", "pod", name, "--grace-period=1", "--ignore-not-found")


@contextmanager
def operator_killed():
    """Frozen first, so that it cannot react to SIGTERM, and SIGKILL is what ends it."""
    for pod in sorted(replicas.pods(), key=replicas.leader().__ne__):
        replicas.send_signal(pod, "SIGSTOP")
    with scaled_to_zero(OPERATOR):
        yield
        # Spares each test the wait for the Lease to expire, which the soak and tests/controllers cover.
        system.patch("lease", replicas.OPERATOR, {"spec": {"holderIdentity": ""}})


@contextmanager
def admission_rule(space, group, resource, expression, is_active, operations=("CREATE", "UPDATE")):
    """Refuse the writes in a namespace for which a CEL expression is false."""
    name, api = unique("rule"), "admissionregistration.k8s.io/v1"
    rule = {"apiGroups": [group], "apiVersions": ["*"], "operations": operations, "resources": [resource]}
    selector = {"matchLabels": {"kubernetes.io/metadata.name": space.name}}
    policy = {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": selector},
        "validations": [{"expression": expression, "reason": "Forbidden", "message": "held by the test"}],
    }
    with existing(
        manifest(api, "ValidatingAdmissionPolicy", name, spec=policy),
        manifest(
            api, "ValidatingAdmissionPolicyBinding", name, spec={"policyName": name, "validationActions": ["Deny"]}
        ),
    ):
        eventually(is_active)
        yield


@contextmanager
def status_refused(space, condition, example):
    """Refuse the status writes for which a CEL condition on `status` holds, such as the example."""
    decoy = space.submit(code="", className="no-such-class")
    space.ending(decoy)

    def is_active():
        try:
            patch = json.dumps({"status": example})
            space.kubectl(
                "patch", "sandboxrun", decoy, "--subresource=status", "--type=merge", "--dry-run=server", "-p", patch
            )
        except KubectlError as error:
            return "held by the test" in str(error)
        return False

    with admission_rule(
        space, "sandboxrun.dev", "sandboxruns/status", f"![object.status].exists(status, {condition})", is_active
    ):
        yield


def deletion_refused(space, pod):
    def is_active():
        try:
            space.kubectl("delete", "pod", pod, "--dry-run=server")
        except KubectlError as error:
            return "held by the test" in str(error)
        return False

    return admission_rule(space, "", "pods", f"oldObject.metadata.name != '{pod}'", is_active, ["DELETE"])


def phase_refused(space, phase):
    return status_refused(space, f"has(status.phase) && status.phase == '{phase}'", {"phase": phase})


def operator_log():
    return system.kubectl("logs", replicas.leader())


def await_refused_write(name):
    eventually(lambda: f"{name}/status: 403" in operator_log())


def can_operator(*request):
    try:
        return kubectl("auth", "can-i", AS_OPERATOR, *request).strip() == "yes"
    except KubectlError:
        return False
