"""What the NetworkPolicies that select the canary do to the network proof.

kindnet judges a packet only if one of its ends is in its set of selected Pods. A blocked dial to a canary that no
policy selects therefore shows that the sandbox is in that set. A blocked dial to a selected canary does not.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from sandboxrun.common.clashes import selects
from sandboxrun.common.constants import CANARY, CANARY_ALLOWED_PORT, CANARY_DENIED_PORT, MANAGED_BY, Object

PORTS_POLICY = f"{CANARY}-ports"
CANARY_LABELS = {"app.kubernetes.io/name": CANARY}
BOTH_PORTS = {"ports": [{"protocol": "TCP", "port": port} for port in (CANARY_ALLOWED_PORT, CANARY_DENIED_PORT)]}
# kindnet rebuilds its set at most once a second, and tries again a second after a failure.
SETTLING_TIME = timedelta(seconds=3)


@dataclass(frozen=True)
class CanaryState:
    # None while a policy selects a canary Pod, and while we cannot tell.
    unselected_since: datetime | None = None
    # The last time that policies isolated a canary Pod and none opened both ports. They could stop the denied dial.
    closed_since: datetime | None = None
    reopened_at: datetime | None = None
    # False while our watches on the canary are down, as the rest may then be out of date.
    is_watched: bool = True

    @property
    def is_closed(self) -> bool:
        return self.closed_since is not None and self.reopened_at is None

    def settled_at(self, proven_at: datetime) -> datetime:
        """When a proof begins to cover all of the sandbox's traffic. kindnet's set lags behind a removed policy."""
        if self.unselected_since and self.unselected_since + SETTLING_TIME <= proven_at:
            return proven_at
        return proven_at + SETTLING_TIME

    def was_closed_between(self, begin: datetime, end: datetime) -> bool:
        """Counts the canary as closed for a while after it was reopened, since plug-ins apply policies late."""
        if self.closed_since is None or end < self.closed_since:
            return False
        return self.reopened_at is None or begin < self.reopened_at + SETTLING_TIME


def first_state(policies: Sequence[Object]) -> CanaryState:
    """What a new replica can tell of the past: the canary was closed until our policy was made."""
    for metadata in (policy["metadata"] for policy in policies if policy["metadata"]["name"] == PORTS_POLICY):
        made_at = datetime.fromisoformat(metadata["creationTimestamp"])
        return CanaryState(closed_since=datetime.min.replace(tzinfo=UTC), reopened_at=made_at)
    return CanaryState()


def next_state(before: CanaryState, pods: Sequence[Object], policies: Sequence[Object], now: datetime) -> CanaryState:
    unselected = bool(pods) and not any(_selecting(pod, policies) for pod in pods)
    state = replace(before, unselected_since=(before.unselected_since or now) if unselected else None)
    if _is_closed(pods, policies) == before.is_closed:
        return state
    return replace(state, reopened_at=now) if before.is_closed else replace(state, closed_since=now, reopened_at=None)


def needs_ports_policy(pods: Sequence[Object], policies: Sequence[Object]) -> bool:
    """True only where other policies close the canary. Ours selects the canary too, which slows down the proof."""
    others = [policy for policy in policies if policy["metadata"]["name"] != PORTS_POLICY]
    return _is_closed(pods or [{"metadata": {"labels": CANARY_LABELS}}], others)


def build_ports_policy(service_uid: str) -> Object:
    """The canary's Service owns it, so that an uninstall removes it."""
    owner = {"apiVersion": "v1", "kind": "Service", "name": CANARY, "uid": service_uid}
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": PORTS_POLICY, "labels": MANAGED_BY, "ownerReferences": [owner]},
        "spec": {"podSelector": {"matchLabels": CANARY_LABELS}, "policyTypes": ["Ingress"], "ingress": [BOTH_PORTS]},
    }


def _selecting(pod: Object, policies: Sequence[Object]) -> list[Object]:
    labels = pod["metadata"].get("labels", {})
    return [policy["spec"] for policy in policies if selects(policy["spec"].get("podSelector") or {}, labels)]


def _is_closed(pods: Sequence[Object], policies: Sequence[Object]) -> bool:
    for pod in pods:
        isolating = [spec for spec in _selecting(pod, policies) if "Ingress" in spec["policyTypes"]]
        if isolating and not any(rule in ({}, BOTH_PORTS) for spec in isolating for rule in spec.get("ingress") or []):
            return True
    return False
