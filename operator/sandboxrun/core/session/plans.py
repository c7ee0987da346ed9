"""Resolves a session against its class."""

from dataclasses import dataclass, replace

from sandboxrun.api.quantity import byte_count
from sandboxrun.common.constants import MANAGED_BY, WORKSPACE, Object
from sandboxrun.common.images import pinned
from sandboxrun.core.egress import grants
from sandboxrun.core.names import USE_LABEL
from sandboxrun.core.pool.plans import Demand
from sandboxrun.core.run.plans import check_seconds, default_limits
from sandboxrun.core.sandbox.ownership import owned_by
from sandboxrun.core.sandbox.pod_builder import Installation, build_template
from sandboxrun.core.session.sessions import Session
from sandboxrun.core.spec.classes import SandboxClass
from sandboxrun.core.spec.references import Referenced
from sandboxrun.core.spec.shapes import resolve_shape, runner_language
from sandboxrun.core.verdicts import RefusedError
from sandboxrun.protocol.runner import OpenRequest


@dataclass(frozen=True)
class SessionPlan:
    demand: Demand
    request: OpenRequest
    idle_seconds: int
    lifetime_seconds: int


def plan_session(
    session: Session, chosen: SandboxClass, referenced: Referenced, installation: Installation
) -> SessionPlan:
    spec, bounds = session.spec, chosen.spec.sessions
    shape = replace(resolve_shape(spec, spec.language, chosen), storage_claim=session.claim_name)
    if session.keeps_snapshots and (base := session.status.base_image):
        # The class's image, or what a tag stands for, may have changed since the snapshot.
        shape = replace(shape, image=pinned(base.name, base.id) or base.name)
    referenced.check_mounts(shape.mounts)
    grants.check_network(spec.network, chosen, referenced)
    idle = spec.idle_timeout_seconds or bounds.default_idle_seconds
    lifetime = spec.lifetime_seconds or min(bounds.default_lifetime_seconds, bounds.max_lifetime_seconds)
    check_seconds("lifetimeSeconds", lifetime, bounds.max_lifetime_seconds, chosen)
    if spec.storage and not 0 < byte_count(spec.storage.size) <= byte_count(bounds.max_storage):
        raise RefusedError(
            f"spec.storage.size is {spec.storage.size}. {chosen} allows more than 0, up to {bounds.max_storage}."
        )
    languages = {name: runner_language(each) for name, each in chosen.spec.languages.items()}
    request = OpenRequest(
        session_uid=session.uid,
        env=shape.environment | grants.placeholders(spec.network),
        trust=shape.trust,
        working_dir=WORKSPACE,
        languages=languages,
        default_language=spec.language or chosen.spec.default_language,
        limits=default_limits(shape),
        resumed=session.status.start_time is not None,
    )
    command = [*shape.language.command, shape.language.file_name]
    start_seconds = chosen.spec.timeouts.default_start_seconds
    demand = Demand(shape, build_template(shape, installation), start_seconds, lifetime, command, code=None)
    return SessionPlan(demand, request, idle, lifetime)


def build_claim(session: Session) -> Object | None:
    """The claim is offered to the namespace, which shares the session anyway. A run can so fetch its files later."""
    if not (storage := session.spec.storage):
        return None
    metadata = owned_by(session) | {"name": session.claim_name, "labels": MANAGED_BY | {USE_LABEL: "write"}}
    spec: Object = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": storage.size}}}
    if storage.storage_class_name:
        spec["storageClassName"] = storage.storage_class_name
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}
