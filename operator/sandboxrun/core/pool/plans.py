"""Resolves a pool against its class, and matches runs and sessions with pools."""

import hashlib
import json
from dataclasses import dataclass

from sandboxrun.api.pool import PoolSpec
from sandboxrun.common.constants import WORKSPACE
from sandboxrun.core.sandbox.pod_builder import BACKSTOP_MARGIN_SECONDS, Installation, PodTemplate, build_template
from sandboxrun.core.spec.classes import SandboxClass
from sandboxrun.core.spec.references import Referenced
from sandboxrun.core.spec.shapes import ResolvedShape, is_plain_python, resolve_shape
from sandboxrun.core.verdicts import RefusedError
from sandboxrun.protocol.runner import PrepareRequest


@dataclass(frozen=True)
class PoolPlan:
    shape: ResolvedShape
    template: PodTemplate
    request: PrepareRequest
    # A hash of the interpreter, preloads and deadline. A Pod with another hash is outdated.
    warmup_hash: str
    backstop_seconds: int


@dataclass(frozen=True, repr=False)
class Demand:
    """What a run or a session needs of a Pod."""

    shape: ResolvedShape
    template: PodTemplate
    # The start timeout, and then the run's timeout or the session's lifetime.
    start_seconds: int
    seconds: int
    command: list[str]
    # The code. None for a session, whose code is not known yet and so may use any preload.
    code: bytes | None

    @property
    def backstop_seconds(self) -> int:
        return self.start_seconds + self.seconds + BACKSTOP_MARGIN_SECONDS


def plan_pool(spec: PoolSpec, chosen: SandboxClass, referenced: Referenced, installation: Installation) -> PoolPlan:
    shape = resolve_shape(spec, spec.language, chosen)
    referenced.check_mounts(shape.mounts)
    is_python = is_plain_python(shape.language)
    if spec.preload and not is_python:
        raise RefusedError(
            "spec.preload needs a language whose command is plain python. Change spec.language, or remove it."
        )
    request = PrepareRequest(
        interpreter=[*shape.language.command, shape.language.file_name] if is_python else [],
        preload=spec.preload or [],
        env=shape.environment,
        trust=shape.trust,
        working_dir=WORKSPACE,
    )
    longest_use = max(chosen.spec.timeouts.max_seconds, chosen.spec.sessions.default_lifetime_seconds)
    backstop = spec.max_age_seconds + longest_use + BACKSTOP_MARGIN_SECONDS
    digest = hashlib.sha256(json.dumps([request.interpreter, request.preload, backstop]).encode()).hexdigest()[:20]
    return PoolPlan(shape, build_template(shape, installation), request, digest, backstop)


def preference(pool: PoolPlan, demand: Demand) -> tuple[bool, int, int]:
    """A sort key for pools of the right shape. The greatest has the interpreter and preloads that the code uses."""
    interpreter, code = pool.request.interpreter, demand.code
    usable = demand.command[: len(interpreter)] == interpreter
    wanted = sum(code is None or module.partition(".")[0].encode() in code for module in pool.request.preload)
    return usable and bool(interpreter), wanted if usable else 0, -len(pool.request.preload)


def misfit(pool: PoolPlan, demand: Demand) -> str:
    """Why a pool did not serve."""
    ours, theirs = demand.shape, pool.shape
    differences = {
        "className": ours.sandbox_class.name != theirs.sandbox_class.name,
        "image": ours.image != theirs.image,
        "resources": ours.allowance.amounts != theirs.allowance.amounts,
        "mounts": ours.mounts != theirs.mounts,
        "storage": ours.storage_claim is not None,
        "privileges": ours.privileges != theirs.privileges,
        "network": ours.network != theirs.network,
    }
    if fields := [f"spec.{field}" for field, differs in differences.items() if differs]:
        return f"differs in {' and '.join(fields)}"
    return (
        "had no Pod ready"
        if pool.template.hash == demand.template.hash
        else "is being rebuilt after a change of its class"
    )
