"""Asks drains and autoscalers to spare the Pods that serve somebody."""

from sandboxrun.common.constants import MANAGED_BY, SANDBOX_LABEL, Object
from sandboxrun.core.names import POOL_UID_LABEL

BUDGET = "sandboxrun-busy"
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
IDLE_ANNOTATIONS = {SAFE_TO_EVICT: "true"}
BUSY_ANNOTATIONS = {SAFE_TO_EVICT: "false", "karpenter.sh/do-not-disrupt": "true"}
# The budget needs an integer minAvailable, since the Pods' owners have no scale subresource.
MORE_THAN_ANY_NAMESPACE_HAS = 1_000_000


def build_budget() -> Object:
    selector = {
        "matchLabels": {SANDBOX_LABEL: "true"},
        "matchExpressions": [{"key": POOL_UID_LABEL, "operator": "DoesNotExist"}],
    }
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": BUDGET, "labels": MANAGED_BY},
        "spec": {
            "selector": selector,
            "minAvailable": MORE_THAN_ANY_NAMESPACE_HAS,
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
        },
    }
