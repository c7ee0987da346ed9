"""Serves Tekton's CustomRuns of the kind SandboxRun."""

from datetime import datetime
from http import HTTPStatus

from sandboxrun import kube
from sandboxrun.api.run_status import Reason
from sandboxrun.common.constants import Object
from sandboxrun.controllers.caches import Caches
from sandboxrun.core.run import custom_runs
from sandboxrun.core.run.custom_runs import CustomRun, InvalidError
from sandboxrun.core.run.runs import has_ended
from sandboxrun.kube.cache import Cache, namespace_of, uid_of
from sandboxrun.kube.clock import now
from sandboxrun.kube.reflector import Reflector
from sandboxrun.kube.work_queue import WorkQueue

CUSTOM_RUNS = kube.Resource("tekton.dev", "v1beta1", "customruns")
DELETED = {"reason": Reason.SANDBOX_LOST, "message": "The SandboxRun was deleted."}


class CustomRunController:
    def __init__(self, api: kube.Api, caches: Caches) -> None:
        self.queue = WorkQueue(self._reconcile)
        self._api, self._runs = api, caches.runs
        self._cache = Cache(api, CUSTOM_RUNS, caches.namespaces, slim=custom_runs.slim)
        self.reflector = Reflector(api, self._cache)
        self._owners: dict[str, str] = {}
        self._cache.listeners.append(lambda old, new: self.queue.add(uid_of(new or old or {})))
        self._runs.listeners.append(self._on_run)

    def _on_run(self, old: Object | None, new: Object | None) -> None:
        if not new or has_ended(new):
            self.queue.add(self._owners.pop(uid_of(new or old or {}), ""))

    async def _reconcile(self, uid: str) -> datetime | None:
        if not (stored := self._cache.get(uid)) or not custom_runs.is_open(stored):
            return None
        custom = CustomRun(stored)
        try:
            outcome = await (self._follow(custom) if custom.run_uid else self._begin(custom))
        except InvalidError as error:
            outcome = custom_runs.failed(custom, error.reason, error.message, now())
        if not isinstance(outcome, dict):
            return outcome
        try:
            self._cache.put(await self._api.patch(CUSTOM_RUNS, stored, {"/status": outcome}, "/status"))
        except kube.ApiError as error:
            await self._cache.recover(stored, error)
        return None

    async def _begin(self, custom: CustomRun) -> Object:
        namespace = namespace_of(custom.stored)
        if custom.cancelled:
            # An operator before us may have created the run, and died before it said so.
            if not (run := await self._api.get(kube.RUNS, namespace, custom.run_name)):
                return custom_runs.failed(custom, custom_runs.CANCELLED, "Cancelled before it began.", now())
        else:
            run = await self._create(namespace, custom_runs.build_run(custom))
        if uid_of(custom.stored) not in (owner["uid"] for owner in run["metadata"].get("ownerReferences", [])):
            raise InvalidError(f"The name {custom.run_name} is taken by a SandboxRun of somebody else's.")
        self._runs.put(run)
        return custom_runs.running(custom, uid_of(run), now())

    async def _create(self, namespace: str, manifest: Object) -> Object:
        try:
            return await self._api.create(kube.RUNS, namespace, manifest, strict=True)
        except kube.ApiError as error:
            if error.is_refusal or error.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
                raise InvalidError(error.message) from None
            existing = error.status == HTTPStatus.CONFLICT and await self._api.get(
                kube.RUNS, namespace, manifest["metadata"]["name"]
            )
            if not existing:
                raise
            return existing

    async def _follow(self, custom: CustomRun) -> Object | datetime | None:
        """Returns the next status, or the time of the next reconcile."""
        run = self._runs.get(custom.run_uid)
        self._owners[custom.run_uid] = uid_of(custom.stored)
        if not run or namespace_of(run) != namespace_of(custom.stored) or has_ended(run):
            # The cache keeps no output.
            run = await self._api.get(kube.RUNS, namespace_of(custom.stored), custom.run_name)
            ending = run["status"] if run and uid_of(run) == custom.run_uid else DELETED | {"completionTime": ""}
            if not run or "completionTime" in ending:
                self._owners.pop(custom.run_uid, None)
                return custom_runs.after_attempt(custom, ending, now())
            run = self._runs.put(run) or run
        deadline = custom.deadline()
        if not custom.cancelled and not (deadline and now() >= deadline):
            return deadline
        if not run["spec"].get("cancel"):
            self._runs.put(await self._api.patch(kube.RUNS, run, {"/spec/cancel": True}))
        return None
