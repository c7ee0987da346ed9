"""The one place that interprets what Kubernetes says about a Pod."""

import math
import re
from datetime import datetime, timedelta

from sandboxrun.api.quantity import byte_count, millicores
from sandboxrun.api.run_status import Reason
from sandboxrun.common.constants import CONTAINER, Object
from sandboxrun.core.sandbox.tampering import tampered
from sandboxrun.core.verdicts import Failure, Waiting, plain, quoted

PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError")
START_FAILURES = ("CreateContainerConfigError", "RunContainerError")
# The kubelet's own rate limit, which a burst of runs meets and then passes.
PASSING_PULL_FAILURE = "QPS exceeded"
# Our own Pods pass this policy of the chart's, so its refusal means that a webhook changed one.
POD_FENCE, POD_FENCE_LEAD = "sandboxrun-operator-new-pods", "The operator may create only sandboxes. This Pod has "
ROOT_FENCE = "sandboxrun-operator-root-pods"
LONGEST_DELETION = timedelta(seconds=30)
MISSING_HANDLER = ("no runtime for", "failed to find runtime handler")
# SIGKILL, and the code of gVisor's shim for a sandbox that vanished. The shim can miss that the cause was memory.
KILLED_EXIT_CODES = (137, 128)
# The runner's own exit on SIGTERM.
TERMINATED_EXIT_CODE = 143
# The exit of a sandbox with root whose files are far over its disk.
DISK_EXIT_CODE = 122


def _container(pod: Object) -> Object:
    return next(iter(pod.get("status", {}).get("containerStatuses") or []), {})


def _containers(pod: Object) -> list[Object]:
    return [*(pod.get("status", {}).get("initContainerStatuses") or []), _container(pod)]


def is_sandbox(pod: Object) -> bool:
    """Goes by the container's name, which cannot change. A label could be put on somebody else's Pod."""
    return any(container["name"] == CONTAINER for container in pod["spec"]["containers"])


def image_id(pod: Object) -> str | None:
    return _container(pod).get("imageID") or None


def addresses(pod: Object) -> list[str]:
    return [each["ip"] for each in pod.get("status", {}).get("podIPs", [])]


def created_at(pod: Object) -> datetime:
    return datetime.fromisoformat(pod["metadata"]["creationTimestamp"])


def is_deleting(pod: Object) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def is_about_to_go(pod: Object, now: datetime) -> bool:
    """Whether the Pod was deleted a moment ago. On a dead node, a deleted Pod stays for long."""
    return is_deleting(pod) and now - datetime.fromisoformat(pod["metadata"]["deletionTimestamp"]) < LONGEST_DELETION


def has_stopped(pod: Object) -> bool:
    return "terminated" in _container(pod).get("state", {}) or pod.get("status", {}).get("phase") in (
        "Succeeded",
        "Failed",
    )


def is_running(pod: Object) -> bool:
    return "running" in _container(pod).get("state", {}) and not is_deleting(pod) and not has_stopped(pod)


def is_on_lost_node(pod: Object) -> bool:
    """Kubernetes marks the Pods of a node that is not ready in this way, minutes before it evicts them."""
    met = {each["type"]: each["status"] for each in pod.get("status", {}).get("conditions", [])}
    unready = (met.get("Ready"), met.get("ContainersReady")) == ("False", "True")
    return unready and not pod["spec"].get("readinessGates")


def is_about_to_run(pod: Object) -> bool:
    """The kubelet starts the container right after the init container, and reports that up to a second later."""
    inits = pod.get("status", {}).get("initContainerStatuses") or [{}]
    installed = all(init.get("state", {}).get("terminated", {}).get("exitCode") == 0 for init in inits)
    return installed and not is_deleting(pod) and not has_stopped(pod)


def _termination(container: Object) -> Object:
    return dict(container.get("state", {}).get("terminated", {}))


def _disruptions(pod: Object) -> list[Object]:
    return [each for each in pod.get("status", {}).get("conditions", []) if each["type"] == "DisruptionTarget"]


def _was_removed(pod: Object) -> bool:
    """Whether the Pod was deleted, or ended by its node."""
    return is_deleting(pod) or (has_stopped(pod) and bool(pod["status"].get("reason") or _disruptions(pod)))


def was_killed_for_memory(pod: Object) -> bool:
    """Trusts only the runtime's reason: the code can make its container exit with any number."""
    ended = _termination(_container(pod))
    # A container that outlived the kill of one process is called OOMKilled however it ends later.
    outlived = ended.get("exitCode") == TERMINATED_EXIT_CODE and _was_removed(pod)
    return ended.get("reason") == "OOMKilled" and not outlived


def _cause_hint(ended: Object) -> str:
    if ended.get("exitCode") == DISK_EXIT_CODE:
        return "The likely cause is its limit of disk (spec.resources.disk)."
    if ended.get("reason") != "Error" or ended.get("exitCode") not in KILLED_EXIT_CODES:
        return ""
    return "The likely cause is its memory limit (spec.resources.memory), although the runtime did not say so."


def describe_loss(pod: Object) -> str | None:
    """What became of a Pod that can no longer serve."""
    if _was_removed(pod):
        cause = next(iter(_disruptions(pod)), pod.get("status", {}))
        detail = f" ({cause['reason']}: {plain(cause.get('message', ''))})" if cause.get("reason") else ""
        return f"The Pod was {'deleted' if is_deleting(pod) else 'ended by its node'}{detail}."
    if _container(pod).get("restartCount"):
        return "The Pod's container was restarted."
    if has_stopped(pod):
        ended = _termination(_container(pod))
        stopped = f"The sandbox stopped (container exit code {ended.get('exitCode')}) without a result."
        return f"{stopped} {_cause_hint(ended)}".strip()
    return None


def start_failure(pod: Object, warning: str) -> Failure | None:
    """`warning` is the Pod's latest Warning event, the only place where some causes show."""
    if any(text in warning for text in MISSING_HANDLER):
        return Failure(
            Reason.START_FAILED,
            f"The node lacks the runtime of RuntimeClass {quoted(pod['spec']['runtimeClassName'])}. An admin must"
            f" install it, or place sandboxes with the class's spec.pod.nodeSelector. {plain(warning)}",
        )
    if was_killed_for_memory(pod):
        return Failure(Reason.START_FAILED, "The sandbox ran out of memory as it started. Raise spec.resources.memory.")
    for container in _containers(pod):
        waiting, ended = (container.get("state", {}).get(key, {}) for key in ("waiting", "terminated"))
        detail = plain(waiting.get("message") or ended.get("message") or "")
        if waiting.get("reason") in PULL_FAILURES and PASSING_PULL_FAILURE not in detail:
            return Failure(
                Reason.IMAGE_PULL_FAILED,
                f"The image {quoted(container['image'])} could not be pulled. Check spec.image, and the class's"
                f" spec.pod.imagePullSecrets. {detail}",
            )
        if waiting.get("reason") in START_FAILURES or (ended.get("exitCode") and not is_deleting(pod)):
            cause = waiting.get("reason") or f"{ended.get('reason')}, exit code {ended['exitCode']}"
            hint = "" if _was_removed(pod) else _cause_hint(ended)
            sentences = (f"Container {container['name']} did not start ({cause}).", hint, detail)
            return Failure(Reason.START_FAILED, " ".join(filter(None, sentences)))
    loss = describe_loss(pod)
    return Failure(Reason.SANDBOX_LOST, f"{loss} The code had not started.") if loss else None


def describe_wait(pod: Object, warning: str) -> Waiting:
    for condition in pod.get("status", {}).get("conditions", []):
        if condition["type"] == "PodScheduled" and condition["status"] == "False":
            return Waiting(Reason.UNSCHEDULABLE, f"Waiting for a node: {plain(condition.get('message', ''))}")
    return Waiting(Reason.STARTING, f"Waiting for the Pod to start and prove its isolation. {plain(warning)}".strip())


def _outgrows_quota(message: str) -> bool:
    """Whether the Pod would not fit even if the quota were unused."""
    amounts = re.search(r"requested: (\S+), used: \S+, limited: (\S+)", message)
    if not amounts:
        return False
    requested, limited = (dict(re.findall(r"([^,=]+)=([^,]+)", part)) for part in amounts.groups())
    return any(_amount(requested[name]) > _amount(limited[name]) for name in requested.keys() & limited.keys())


def _amount(quantity: str) -> float:
    try:
        return millicores(quantity) / 1000 if quantity.endswith("m") else byte_count(quantity)
    except ValueError:
        # Our parser lacks only the units above terabytes.
        return math.inf


def explain_refusal(message: str, part: str = "Pod") -> Waiting | Failure:
    """Why the API server would not create a Pod. A full quota passes; anything else will not."""
    if "exceeded quota" in message or "status unknown for quota" in message:
        # The rest gives amounts, which change with every Pod, and each change would be a write.
        quota = plain(message.partition("quota: ")[2].partition(",")[0])
        if _outgrows_quota(message):
            advice = f"Waiting for the ResourceQuota {quota} to be raised, as this sandbox alone is over it."
            return Waiting(Reason.QUOTA_EXCEEDED, advice, holds_up_others=False)
        return Waiting(Reason.QUOTA_EXCEEDED, f"Waiting for room in the ResourceQuota {quota}.")
    if f"ValidatingAdmissionPolicy '{POD_FENCE}'" in message:
        return tampered(plain(message.partition("denied request: ")[2].removeprefix(POD_FENCE_LEAD).rstrip(".")))
    if f"ValidatingAdmissionPolicy '{ROOT_FENCE}'" in message:
        return Failure(Reason.REJECTED, f"spec.privileges: {plain(message.partition('denied request: ')[2])}")
    if (level := re.search(r'violates PodSecurity "(\w+)', message)) and "runAsUser=0" in message:
        return Failure(
            Reason.REJECTED,
            f"spec.privileges: this namespace enforces the Pod Security level {level[1]}, which forbids root. An admin"
            " can allow it: kubectl label --overwrite namespace NAME pod-security.kubernetes.io/enforce=baseline",
        )
    if "serviceaccount" in message and "not found" in message:
        return Waiting(Reason.STARTING, "Waiting for the namespace's default service account.")
    fields = "spec.resources or spec.mounts" if part == "Pod" else "spec.storage"
    return Failure(
        Reason.REJECTED,
        f"The cluster refused the sandbox's {part}: {plain(message, 1500)}. Adjust {fields} to fit, or ask an admin.",
    )
