"""Our NetworkPolicy for each mode, and others' policies that open a sandbox."""

from collections.abc import Iterable, Mapping

from sandboxrun.api.network import NetworkMode
from sandboxrun.common.clashes import REMEDY, clashing, network_labels, policy_name
from sandboxrun.common.constants import CANARY, CANARY_ALLOWED_PORT, MANAGED_BY, PROXY, PROXY_PORT, Object
from sandboxrun.core import names
from sandboxrun.core.verdicts import listed


def build_policy(mode: NetworkMode, operator_namespace: str) -> Object:
    """Nothing comes in, and nothing goes out but to one port of the canary, and in mode Proxy of the proxy."""
    ports = {CANARY: CANARY_ALLOWED_PORT} | ({PROXY: PROXY_PORT} if mode == NetworkMode.PROXY else {})
    home = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": operator_namespace}}}
    egress = [
        {
            "to": [home | {"podSelector": {"matchLabels": {"app.kubernetes.io/name": name}}}],
            "ports": [{"protocol": "TCP", "port": port}],
        }
        for name, port in ports.items()
    ]
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": policy_name(mode), "labels": MANAGED_BY},
        "spec": {
            "podSelector": {"matchLabels": network_labels(mode)},
            "policyTypes": ["Ingress", "Egress"],
            "egress": egress,
        },
    }


def stamp(policy: Object, mode: NetworkMode) -> str:
    """Identifies one version of a policy, and is recorded on each Pod. Even an undone change gives a new one."""
    return f"{mode}/{policy['metadata']['uid']}/{policy['metadata']['generation']}"


def describe_clashes(policies: Iterable[Object], labels: Mapping[str, str], mode: NetworkMode) -> str | None:
    found = clashing(policies, labels, mode)
    return f"NetworkPolicy {listed(found)} selects sandboxes and allows traffic. {REMEDY}" if found else None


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
