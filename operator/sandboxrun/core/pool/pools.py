"""Decides which of a pool's Pods to prepare, remove and add."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto

from sandboxrun.api.pool import PoolSpec, PoolStatus
from sandboxrun.api.run_status import Reason
from sandboxrun.common.constants import Object
from sandboxrun.core.conditions import condition
from sandboxrun.core.names import POOL_UID_LABEL, SHAPE_ANNOTATION
from sandboxrun.core.pool.plans import PoolPlan
from sandboxrun.core.sandbox import pod_status
from sandboxrun.core.sandbox.ownership import warmup_hash_of
from sandboxrun.core.sandbox.sandboxes import Sandbox, needs_new_proof, obstacle
from sandboxrun.core.verdicts import Failure, Waiting, plain

PRELOAD_PATIENCE = timedelta(minutes=5)
# A Pod that dies this soon after it was made counts as failed, so its pool does not churn.
INFANCY = timedelta(seconds=10)
# Without room for a replacement, an old Pod is deleted first. This interval gives its replacement time to start.
MAKE_WAY_INTERVAL = timedelta(seconds=20)
FIRST_BACKOFF = timedelta(seconds=5)
LONGEST_BACKOFF = timedelta(minutes=5)


class Stage(Enum):
    STARTING = auto()
    PROVEN = auto()
    READY = auto()
    # The Pod has the pool's earlier shape, and so is never handed out.
    STALE = auto()
    # The Pod never became ready, and the next may well fail too.
    FAILED = auto()
    DEAD = auto()


@dataclass(frozen=True)
class Member:
    pod: Object
    stage: Stage
    # The Pod is too old, or has other preloads. It serves runs until its replacement is ready.
    outdated: bool = False
    problem: Failure | Waiting | None = None
    look_again: datetime | None = None


def assess(sandbox: Sandbox, plan: PoolPlan, spec: PoolSpec, now: datetime) -> Member:
    pod, channel = sandbox.pod, sandbox.channel
    annotations = pod["metadata"].get("annotations", {})
    young = now - pod_status.created_at(pod) < INFANCY
    if breach := sandbox.breach:
        return Member(pod, Stage.FAILED if young else Stage.DEAD, problem=Failure(Reason.ISOLATION_UNVERIFIED, breach))
    if pod_status.is_on_lost_node(pod):
        return Member(pod, Stage.DEAD)
    if annotations.get(SHAPE_ANNOTATION) != plan.template.hash:
        return Member(pod, Stage.STALE, outdated=True)
    if needs_new_proof(sandbox):
        return Member(pod, Stage.DEAD)
    expiry = pod_status.created_at(pod) + timedelta(seconds=spec.max_age_seconds)
    other_warmup = warmup_hash_of(pod) != plan.warmup_hash
    state = channel.state if channel else None
    problem = obstacle(sandbox, plan.template, plan.shape.sandbox_class.spec.unsafe_skip_proofs, now)
    problem = problem or _preload_problem(sandbox, now)
    if isinstance(problem, Failure):
        blameless = other_warmup or (channel is not None and channel.was_warm and not young)
        return Member(pod, Stage.DEAD if blameless else Stage.FAILED, problem=problem)
    if not problem and state and state.warmup == "ready":
        return Member(pod, Stage.READY, other_warmup or now >= expiry, look_again=expiry if now < expiry else None)
    # After a restart of the operator, a running Pod is kept until its runner has said whether it is ready.
    unheard = pod_status.is_running(pod) and not (channel and channel.connected and channel.node_boot_id is not None)
    if other_warmup and not unheard:
        return Member(pod, Stage.DEAD)
    return Member(
        pod, Stage.STARTING if problem else Stage.PROVEN, problem=problem, look_again=problem.until if problem else None
    )


def _preload_problem(sandbox: Sandbox, now: datetime) -> Failure | Waiting | None:
    channel = sandbox.channel
    if not channel or not channel.state or not channel.first_heard_at or channel.state.warmup in ("", "ready"):
        return None
    until = channel.first_heard_at + PRELOAD_PATIENCE
    if channel.state.warmup == "preparing" and now < until:
        return Waiting(Reason.STARTING, "Waiting for the preloads.", until)
    cause = plain(channel.state.warmup_error) or "it did not finish in 5 minutes"
    return Failure(Reason.PRELOAD_FAILED, f"The preload failed: {cause}. Check spec.preload and spec.image.")


@dataclass(frozen=True)
class Changes:
    remove: list[Member]
    add: int


def decide_changes(members: Sequence[Member], replicas: int, pace: int, *, short_of_room: bool = False) -> Changes:
    """`pace` is how many Pods may be starting at once. Replacing goes one Pod beyond `replicas`, and no further."""
    by_age = sorted(members, key=lambda member: pod_status.created_at(member.pod))
    remove = [member for member in by_age if member.stage in (Stage.FAILED, Stage.DEAD)]
    stale = [member for member in by_age if member.stage == Stage.STALE]
    outdated = [member for member in by_age if member.stage == Stage.READY and member.outdated]
    ready = [member for member in by_age if member.stage == Stage.READY and not member.outdated]
    starting = [member for member in by_age if member.stage in (Stage.STARTING, Stage.PROVEN)]

    def drop(group: list[Member], count: int) -> None:
        remove.extend(group[: max(0, count)])
        del group[: max(0, count)]

    drop(starting, len(ready) + len(starting) - replicas)
    drop(ready, len(ready) - replicas)
    drop(outdated, len(ready) + len(outdated) - replicas)
    add = max(0, min(replicas - len(ready) - len(starting), pace - len(starting)))
    if outdated:
        add = min(add, max(0, replicas + 1 - len(ready) - len(starting) - len(outdated)))
    drop(stale, len(ready) + len(starting) + len(outdated) + len(stale) + add - replicas)
    if short_of_room:
        drop(stale or outdated, 1)
    return Changes(remove, add)


def backoff(failures: int) -> timedelta:
    return min(LONGEST_BACKOFF, FIRST_BACKOFF * (1 << min(failures - 1, 10)))


def pool_status(
    stored: Object, members: Sequence[Member], problem: Failure | Waiting | None, now: datetime
) -> PoolStatus:
    wanted, previous = stored["spec"]["replicas"], PoolStatus.model_validate(stored.get("status", {})).conditions
    ready = sum(member.stage == Stage.READY for member in members)
    settled = len(members) == wanted == sum(member.stage == Stage.READY and not member.outdated for member in members)
    stalled = isinstance(problem, Failure) and not settled
    reason, message = "Filling", f"{ready} of {wanted} Pods are ready."
    if problem and not settled and problem.reason != Reason.STARTING:
        reason, message = problem.reason, problem.message
    elif ready >= wanted:
        reason = "Full" if wanted else "ScaledToZero"
    return PoolStatus(
        observed_generation=stored["metadata"]["generation"],
        replicas=len(members),
        ready_replicas=ready,
        selector=f"{POOL_UID_LABEL}={stored['metadata']['uid']}",
        conditions=[
            condition(previous, "Ready", reason == "Full", reason, now, message),
            condition(previous, "Reconciling", not settled and not stalled, reason, now),
            condition(previous, "Stalled", stalled, reason, now, message if stalled else ""),
        ],
    )
