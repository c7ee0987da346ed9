"""Reads what a spec depends on, and has `core` judge it."""

import asyncio
from collections.abc import Iterable
from http import HTTPStatus

from sandboxrun.api.base import Object
from sandboxrun.api.sandbox_class import Retention
from sandboxrun.controllers import kube
from sandboxrun.controllers.store import uid_of
from sandboxrun.controllers.view import View
from sandboxrun.core import classes, fitting, names
from sandboxrun.core.lifecycle import Admitted
from sandboxrun.core.plans import plan_run
from sandboxrun.core.pod_builder import Installation, build_template
from sandboxrun.core.references import Reference, Referenced, Unread, references_of
from sandboxrun.core.runs import Run
from sandboxrun.core.verdicts import RefusedError


class Admission:
    def __init__(self, api: kube.Api, view: View, namespace: str, runner_image: str) -> None:
        self.installation = Installation(namespace, runner_image, canary_ip="")
        self._api, self._view = api, view
        self._parsed: dict[str, tuple[int, classes.SandboxClass]] = {}
        view.classes.listeners.append(lambda old, new: self._forget(old) if old and not new else None)

    async def locate_canary(self) -> None:
        namespace = self.installation.namespace
        if not (service := await self._api.get(kube.SERVICES, namespace, names.CANARY)):
            raise kube.ApiError(f"GET {kube.SERVICES.path(namespace, names.CANARY)}", HTTPStatus.NOT_FOUND, "")
        self.installation = Installation(namespace, self.installation.runner_image, service["spec"]["clusterIP"])

    async def admit(self, run: Run) -> Admitted:
        """Raises RefusedError."""
        fitting.require_room(run.stored)
        chosen, referenced = await asyncio.gather(
            self.fresh_class(run.class_name), self.read_references(run.namespace, references_of(run.spec))
        )
        plan = plan_run(run.uid, run.spec, chosen, referenced)
        return Admitted(plan, build_template(plan.shape, self.installation))

    async def fresh_class(self, name: str) -> classes.SandboxClass:
        """From the API server, as watches of two kinds keep no order: an edit must bind the very next run."""
        if not (stored := await self._api.get(kube.CLASSES, "", name)):
            known = {known["metadata"]["name"] for known in self._view.classes.all()}
            raise classes.unknown_class(name, known - {name})
        chosen = self.parse(self._view.classes.put(stored))
        if chosen.spec.runtime_class_name not in self._view.runtime_class_names():
            await self._view.runtime_classes.reload()
        classes.require_runtime(chosen, self._view.runtime_class_names())
        return chosen

    def parse(self, stored: Object) -> classes.SandboxClass:
        uid, generation = uid_of(stored), stored["metadata"]["generation"]
        if uid not in self._parsed or self._parsed[uid][0] != generation:
            self._parsed[uid] = generation, classes.usable_class(stored)
        return self._parsed[uid][1]

    def retention(self, class_name: str) -> Retention:
        """Runs expire even when their class is gone or broken."""
        for stored in self._view.classes.all():
            if stored["metadata"]["name"] == class_name:
                try:
                    return self.parse(stored).spec.ttl
                except RefusedError:
                    break
        return Retention()

    async def read_references(self, namespace: str, references: Iterable[Reference]) -> Referenced:
        # One at a time: a spec can name a hundred objects of a megabyte each.
        objects = {reference: await self._read(namespace, reference) for reference in sorted(references)}
        return Referenced(namespace, self.installation.namespace, objects)

    async def _read(self, namespace: str, reference: Reference) -> Object | Unread:
        kind, name = reference
        try:
            return await self._api.get(kube.Resource("", "v1", f"{kind.lower()}s"), namespace, name) or Unread.MISSING
        except kube.ApiError as error:
            if error.status == HTTPStatus.FORBIDDEN:
                return Unread.FORBIDDEN
            raise

    def _forget(self, stored: Object) -> None:
        self._parsed.pop(uid_of(stored), None)
