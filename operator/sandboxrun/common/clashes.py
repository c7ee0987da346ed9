"""Finds NetworkPolicies that are not ours and open a sandbox. The operator and `sandboxrun doctor` share this rule."""

from collections.abc import Iterable, Mapping

from sandboxrun.common.constants import NETWORK_LABEL, SANDBOX_LABEL, Object

REMEDY = (
    f"Exempt them with this in its podSelector: matchExpressions: [{{key: {SANDBOX_LABEL}, operator: DoesNotExist}}]"
)


def policy_name(mode: str) -> str:
    return f"sandboxrun-{mode.lower()}"


def network_labels(mode: str) -> dict[str, str]:
    return {SANDBOX_LABEL: "true", NETWORK_LABEL: mode.lower()}


def selects(selector: Object, labels: Mapping[str, str]) -> bool:
    def holds(term: Object) -> bool:
        found = labels.get(term["key"]) in term["values"] if term.get("values") else term["key"] in labels
        return found == (term["operator"] in ("In", "Exists"))

    equal = all(labels.get(key) == value for key, value in (selector.get("matchLabels") or {}).items())
    return equal and all(map(holds, selector.get("matchExpressions") or []))


def clashing(policies: Iterable[Object], labels: Mapping[str, str], mode: str) -> list[str]:
    """Names the other policies that select a sandbox and allow traffic. Policies add up, so each of them opens it."""
    return [
        policy["metadata"]["name"]
        for policy in policies
        if policy["metadata"]["name"] != policy_name(mode)
        and selects(policy["spec"].get("podSelector") or {}, labels)
        and any(policy["spec"].get(direction.lower()) for direction in policy["spec"]["policyTypes"])
    ]
