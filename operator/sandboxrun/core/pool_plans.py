"""Resolves a pool against its class, and matches runs with pools."""

import hashlib
import json
import posixpath
import re
from dataclasses import dataclass

from sandboxrun.api.pool import PoolSpec
from sandboxrun.api.runner import PrepareRequest
from sandboxrun.core.classes import SandboxClass
from sandboxrun.core.lifecycle import Admitted
from sandboxrun.core.names import WORKSPACE
from sandboxrun.core.pod_builder import BACKSTOP_MARGIN_SECONDS, Installation, PodTemplate, build_template
from sandboxrun.core.references import Referenced
from sandboxrun.core.shapes import ResolvedShape, resolve_shape
from sandboxrun.core.verdicts import RefusedError

# Flags such as -I and -S would keep Python from loading the hook that holds it.
PLAIN_PYTHON = re.compile(r"python[\d.]*( -[uBOb]+)*")


@dataclass(frozen=True)
class PoolPlan:
    shape: ResolvedShape
    template: PodTemplate
    request: PrepareRequest
    # Changes with whatever, beyond its shape, would make a Pod unlike a new one.
    warmup_hash: str
    backstop_seconds: int


def plan_pool(spec: PoolSpec, chosen: SandboxClass, referenced: Referenced, installation: Installation) -> PoolPlan:
    shape = resolve_shape(spec, spec.language, chosen)
    referenced.check_mounts(shape.mounts)
    program, *flags = shape.language.command
    is_python = PLAIN_PYTHON.fullmatch(" ".join([posixpath.basename(program), *flags]))
    if spec.preload and not is_python:
        raise RefusedError(
            "spec.preload needs a language whose command is plain python. Change spec.language, or remove it."
        )
    request = PrepareRequest(
        interpreter=[*shape.language.command, shape.language.file_name] if is_python else [],
        preload=spec.preload or [],
        env=shape.environment,
        working_dir=WORKSPACE,
    )
    backstop = spec.max_age_seconds + chosen.spec.timeouts.max_seconds + BACKSTOP_MARGIN_SECONDS
    digest = hashlib.sha256(json.dumps([request.interpreter, request.preload, backstop]).encode()).hexdigest()[:20]
    return PoolPlan(shape, build_template(shape, installation), request, digest, backstop)


def preference(pool: PoolPlan, run: Admitted) -> tuple[bool, int, int]:
    """Among pools of a run's shape, the greatest is the one whose head start the run is likeliest to use."""
    request, interpreter = run.plan.request, pool.request.interpreter
    usable = request.command[: len(interpreter)] == interpreter
    code = request.files[0].content if request.files else b""
    wanted = sum(module.partition(".")[0].encode() in code for module in pool.request.preload)
    return usable and bool(interpreter), wanted if usable else 0, -len(pool.request.preload)


def misfit(pool: PoolPlan, run: Admitted) -> str:
    """Why a pool did not serve a run."""
    ours, theirs = run.plan.shape, pool.shape
    differences = {
        "className": ours.sandbox_class.name != theirs.sandbox_class.name,
        "image": ours.image != theirs.image,
        "resources": ours.allowance.amounts != theirs.allowance.amounts,
        "mounts": ours.mounts != theirs.mounts,
        "network": ours.network != theirs.network,
    }
    if fields := [f"spec.{field}" for field, differs in differences.items() if differs]:
        return f"differs in {' and '.join(fields)}"
    return (
        "had no Pod ready"
        if pool.template.hash == run.template.hash
        else "is being rebuilt after a change of its class"
    )
