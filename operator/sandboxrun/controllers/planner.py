"""Reads the class and the objects that a spec depends on, and has `core` turn them into a plan or a refusal."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from http import HTTPStatus

from sandboxrun import kube
from sandboxrun.api.network import NetworkMode
from sandboxrun.api.pool import PoolSpec
from sandboxrun.api.sandbox_class import Retention, Timeouts
from sandboxrun.api.shape import Mount, Shape
from sandboxrun.common.constants import CANARY, MIB, Object
from sandboxrun.common.cutting import encoded_size
from sandboxrun.controllers.caches import Caches
from sandboxrun.core.pool.plans import PoolPlan, plan_pool
from sandboxrun.core.run import output_budget
from sandboxrun.core.run.lifecycle import DEFAULT_TIMEOUTS, Planned
from sandboxrun.core.run.plans import RunPlan, plan_run, plan_run_in_session
from sandboxrun.core.run.runs import Run
from sandboxrun.core.sandbox.pod_builder import Installation, build_template
from sandboxrun.core.scheduling import tenancy
from sandboxrun.core.session.plans import SessionPlan, plan_session
from sandboxrun.core.session.sessions import Session
from sandboxrun.core.spec import classes
from sandboxrun.core.spec.references import Reference, Referenced, Unread, claims_of, credentials_of, references_of
from sandboxrun.core.verdicts import RefusedError
from sandboxrun.kube.cache import namespace_of, uid_of

MAX_REFERENCED_BYTES = 16 * MIB


class NoProxyKeysError(kube.ApiError):
    def __init__(self) -> None:
        super().__init__("GET the proxy's keys", 0, "not there yet")


class Planner:
    def __init__(self, api: kube.Api, caches: Caches, namespace: str, runner_image: str) -> None:
        self.installation = Installation(namespace, runner_image, canary_ip="")
        self.expects_proxy = False
        self._api, self._caches = api, caches
        self._parsed: dict[str, tuple[int, classes.SandboxClass]] = {}
        self._retentions: dict[str, Retention] = {}
        self._timeouts: dict[str, Timeouts] = {}
        self._readers = asyncio.Semaphore(4)
        caches.classes.listeners.append(self._on_class)

    async def locate_canary(self) -> None:
        namespace = self.installation.namespace
        if not (service := await self._api.get(kube.SERVICES, namespace, CANARY)):
            raise kube.ApiError(f"GET {kube.SERVICES.path(namespace, CANARY)}", HTTPStatus.NOT_FOUND, "")
        self.installation = replace(self.installation, canary_ip=service["spec"]["clusterIP"])

    async def plan_run(self, run: Run) -> Planned:
        """Raises RefusedError."""
        output_budget.require_room(run.stored)
        chosen, referenced = await asyncio.gather(
            self.fresh_class(run.class_name), self.read_references(run.namespace, references_of(run.spec))
        )
        return self._plan(run, chosen, referenced)

    async def plan_from_cache(self, run: Run) -> Planned | None:
        """Plans with the cached class. No code may start on this plan until `confirm` has read the class afresh."""
        with suppress(RefusedError):
            if stored := self._caches.class_named(run.class_name):
                output_budget.require_room(run.stored)
                referenced = await self.read_references(run.namespace, references_of(run.spec))
                return self._plan(run, self.parse(stored), referenced)
        return None

    async def confirm(self, planned: Planned) -> bool:
        chosen = planned.plan.shape.sandbox_class
        with suppress(RefusedError, kube.ApiError):
            return await self.fresh_class(chosen.name) is chosen
        return False

    def _plan(self, run: Run, chosen: classes.SandboxClass, referenced: Referenced) -> Planned:
        tenancy.tenant_of(run.namespace, chosen)
        plan = plan_run(run.uid, run.spec, chosen, referenced)
        return Planned(plan, build_template(plan.shape, self._installation_for(run.spec)))

    def _installation_for(self, shape: Shape) -> Installation:
        """Raises NoProxyKeysError in mode Proxy until the proxy's keys exist. Other sandboxes do not wait."""
        wants_proxy = shape.network and shape.network.effective_mode == NetworkMode.PROXY
        if wants_proxy and self.expects_proxy and not self.installation.proxy:
            raise NoProxyKeysError
        return self.installation

    async def plan_session(self, session: Session) -> SessionPlan:
        """Raises RefusedError."""
        references = claims_of(session.spec.mounts or []) | credentials_of(session.spec.network)
        referenced = await self.read_references(session.namespace, references)
        chosen = await self.fresh_class(session.class_name)
        tenancy.tenant_of(session.namespace, chosen)
        return plan_session(session, chosen, referenced, self._installation_for(session.spec))

    async def plan_run_in_session(self, run: Run, session: Session) -> RunPlan:
        """Raises RefusedError. The Pod exists already, so the cached class will do."""
        output_budget.require_room(run.stored)
        chosen = await self.known_class(session.class_name)
        referenced = await self.read_references(run.namespace, references_of(run.spec))
        tenancy.tenant_of(run.namespace, chosen)
        return plan_run_in_session(run, session.spec, chosen, referenced)

    async def plan_pool(self, stored: Object, spec: PoolSpec) -> PoolPlan:
        """Raises RefusedError."""
        referenced = await self.read_references(namespace_of(stored), claims_of(spec.mounts or []))
        chosen = await self.fresh_class(spec.chosen_class)
        tenancy.tenant_of(namespace_of(stored), chosen)
        return plan_pool(spec, chosen, referenced, self._installation_for(spec))

    async def check_mounts(self, namespace: str, mounts: Sequence[Mount]) -> None:
        """Raises RefusedError if an owner has taken an offer back."""
        (await self.read_references(namespace, claims_of(mounts))).check_mounts(mounts)

    async def known_class(self, name: str) -> classes.SandboxClass:
        stored = self._caches.class_named(name)
        return self.parse(stored) if stored else await self.fresh_class(name)

    async def fresh_class(self, name: str) -> classes.SandboxClass:
        """Reads from the API server: an edit must bind the very next run, and watches of two kinds keep no order."""
        if not (stored := await self._api.get(kube.CLASSES, "", name)):
            known = {known["metadata"]["name"] for known in self._caches.classes.all()}
            raise classes.unknown_class(name, known - {name})
        chosen = self.parse(self._caches.classes.put(stored) or stored)
        if chosen.spec.runtime_class_name not in self._caches.runtime_class_names():
            await self._caches.runtime_classes.reload_all()
        classes.require_runtime(chosen, self._caches.runtime_class_names())
        return chosen

    def parse(self, stored: Object) -> classes.SandboxClass:
        uid, generation = uid_of(stored), stored["metadata"]["generation"]
        if uid not in self._parsed or self._parsed[uid][0] != generation:
            self._parsed[uid] = generation, classes.usable_class(stored)
        return self._parsed[uid][1]

    def retention(self, class_name: str) -> Retention:
        """A class that is broken or deleted must not shorten the life of stored results."""
        return self._retentions.get(class_name) or Retention()

    def timeouts(self, class_name: str) -> Timeouts:
        return self._timeouts.get(class_name) or DEFAULT_TIMEOUTS

    async def read_references(self, namespace: str, references: Iterable[Reference]) -> Referenced:
        """Bounds bytes and concurrency: a spec can name hundreds of large objects, and many specs can come at once."""
        objects, room = {}, MAX_REFERENCED_BYTES
        if not (references := sorted(references)):
            return Referenced(namespace, self.installation.namespace, {})
        async with self._readers:
            for reference in references:
                objects[reference] = found = await self._read(namespace, reference)
                if (room := room - (0 if isinstance(found, Unread) else encoded_size(found))) < 0:
                    raise RefusedError(
                        f"spec.env and spec.files name objects of over {MAX_REFERENCED_BYTES} bytes in all."
                        " Name fewer, or use spec.mounts."
                    )
        return Referenced(namespace, self.installation.namespace, objects)

    async def _read(self, namespace: str, reference: Reference) -> Object | Unread:
        kind, name = reference
        try:
            return await self._api.get(kube.Resource("", "v1", f"{kind.lower()}s"), namespace, name) or Unread.MISSING
        except kube.ApiError as error:
            if error.status == HTTPStatus.FORBIDDEN:
                return Unread.FORBIDDEN
            raise

    def _on_class(self, old: Object | None, new: Object | None) -> None:
        if new:
            self._retentions[new["metadata"]["name"]] = Retention.model_validate(new["spec"].get("ttl", {}))
            self._timeouts[new["metadata"]["name"]] = Timeouts.model_validate(new["spec"].get("timeouts", {}))
        elif old:
            self._parsed.pop(uid_of(old), None)
