"""Our NetworkPolicy for each mode, and others' policies that open a sandbox."""

from collections.abc import Iterable, Mapping

from sandboxrun.api.constants import Object
from sandboxrun.api.shape import NetworkMode
from sandboxrun.core import names
from sandboxrun.core.pod_builder import network_labels
from sandboxrun.core.verdicts import listed


def policy_name(mode: NetworkMode) -> str:
    return f"sandboxrun-{mode.lower()}"


def build_policy(mode: NetworkMode, operator_namespace: str) -> Object:
    """Nothing comes in, and nothing goes out but to one port of the canary."""
    canary = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": operator_namespace}},
        "podSelector": {"matchLabels": names.CANARY_LABELS},
    }
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": policy_name(mode), "labels": names.MANAGED_BY},
        "spec": {
            "podSelector": {"matchLabels": network_labels(mode)},
            "policyTypes": ["Ingress", "Egress"],
            "egress": [{"to": [canary], "ports": [{"protocol": "TCP", "port": names.CANARY_ALLOWED_PORT}]}],
        },
    }


def stamp(policy: Object, mode: NetworkMode) -> str:
    """Recorded on each Pod. It never comes back after a change, even one that is undone."""
    return f"{mode}/{policy['metadata']['uid']}/{policy['metadata']['generation']}"


def selects(selector: Object, labels: Mapping[str, str]) -> bool:
    def holds(term: Object) -> bool:
        found = labels.get(term["key"]) in term["values"] if term.get("values") else term["key"] in labels
        return found == (term["operator"] in ("In", "Exists"))

    equal = all(labels.get(key) == value for key, value in (selector.get("matchLabels") or {}).items())
    return equal and all(map(holds, selector.get("matchExpressions") or []))


def describe_clashes(policies: Iterable[Object], labels: Mapping[str, str], mode: NetworkMode) -> str | None:
    """Policies add up, so any other that selects a sandbox and allows traffic opens it."""
    clashing = [
        policy["metadata"]["name"]
        for policy in policies
        if policy["metadata"]["name"] != policy_name(mode)
        and selects(policy["spec"].get("podSelector") or {}, labels)
        and any(policy["spec"].get(direction.lower()) for direction in policy["spec"]["policyTypes"])
    ]
    if not clashing:
        return None
    return (
        f"NetworkPolicy {listed(clashing)} selects sandboxes and allows traffic. Exempt them with this in its"
        f" podSelector: matchExpressions: [{{key: {names.SANDBOX_LABEL}, operator: DoesNotExist}}]"
    )


def stamped_mode(pod: Object) -> NetworkMode | None:
    name = pod["metadata"].get("annotations", {}).get(names.POLICY_ANNOTATION, "").partition("/")[0]
    return next((mode for mode in NetworkMode if mode == name), None)


def find_breach(pod: Object, policies: list[Object]) -> str | None:
    """Why what was proven about a Pod's network no longer holds."""
    labels, mode = pod["metadata"].get("labels", {}), stamped_mode(pod)
    if mode is None or not network_labels(mode).items() <= labels.items():
        return "The labels or annotations that tie the Pod to its NetworkPolicy were changed."
    if pod["metadata"]["annotations"][names.POLICY_ANNOTATION] not in (stamp(policy, mode) for policy in policies):
        return f"NetworkPolicy {policy_name(mode)}, which isolated the Pod, was changed or deleted."
    # Without IP sockets, the code cannot use what another policy allows.
    return None if mode == NetworkMode.NONE else describe_clashes(policies, labels, mode)
