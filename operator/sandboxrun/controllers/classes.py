"""Keeps each SandboxClass's Ready condition up to date."""

from sandboxrun import kube
from sandboxrun.api.sandbox_class import ClassStatus
from sandboxrun.common.constants import Object
from sandboxrun.controllers.caches import Caches
from sandboxrun.controllers.planner import Planner
from sandboxrun.core.conditions import condition
from sandboxrun.core.spec.classes import require_runtime
from sandboxrun.core.verdicts import RefusedError
from sandboxrun.kube.cache import uid_of
from sandboxrun.kube.clock import now
from sandboxrun.kube.work_queue import WorkQueue


class ClassController:
    def __init__(self, api: kube.Api, caches: Caches, planner: Planner) -> None:
        self.queue = WorkQueue(self._reconcile)
        self._api, self._caches, self._planner = api, caches, planner
        for cache in (caches.classes, caches.runtime_classes):
            cache.listeners.append(self._review_all)

    def _review_all(self, _old: Object | None, _new: Object | None) -> None:
        for stored in self._caches.classes.all():
            self.queue.add(uid_of(stored))

    async def _reconcile(self, uid: str) -> None:
        if not (stored := self._caches.classes.get(uid)):
            return
        before = ClassStatus.model_validate(stored.get("status", {}))
        reason, message = self._judge(stored)
        ready = condition(before.conditions, "Ready", reason == "Usable", reason, now(), message)
        status = ClassStatus(observed_generation=stored["metadata"]["generation"], conditions=[ready])
        if status != before:
            try:
                self._caches.classes.put(await self._api.write_status(kube.CLASSES, stored, status))
            except kube.ApiError as error:
                await self._caches.classes.recover(stored, error)

    def _judge(self, stored: Object) -> tuple[str, str]:
        reason = "Invalid"
        try:
            chosen = self._planner.parse(stored)
            reason = "RuntimeClassMissing"
            require_runtime(chosen, self._caches.runtime_class_names())
        except RefusedError as error:
            return reason, error.failure.message
        skipped = [proof for proof, skip in chosen.spec.unsafe_skip_proofs.to_object().items() if skip]
        return "Usable", f"Code starts without these proofs: {', '.join(skipped)}." if skipped else ""
