"""Tells the proxy what a sandbox may do. Only the leader listens, and only the proxy can connect."""

import asyncio
import logging
from http import HTTPStatus

from aiohttp import web

from sandboxrun import kube
from sandboxrun.api.network import NetworkMode
from sandboxrun.api.run_status import Phase
from sandboxrun.api.session import SessionPhase
from sandboxrun.common.constants import Object
from sandboxrun.controllers.context import Context
from sandboxrun.controllers.egress.keys import Keys
from sandboxrun.core.egress import grants
from sandboxrun.core.run.runs import Run
from sandboxrun.core.sandbox import pod_status
from sandboxrun.core.sandbox.ownership import workload_uid_of
from sandboxrun.core.scheduling import tenancy
from sandboxrun.core.session.sessions import Session
from sandboxrun.core.spec.references import Reference, Referenced, credentials_of
from sandboxrun.core.verdicts import RefusedError
from sandboxrun.kube.cache import namespace_of, uid_of
from sandboxrun.kube.clock import monotonic
from sandboxrun.protocol.grants import GRANTS_PATH, GRANTS_PORT, Grant, Question
from sandboxrun.serving.certificates import mutual_tls

log = logging.getLogger(__name__)
# How long a Secret is cached. The operator may not watch Secrets, so a change shows this much later.
SECRET_SECONDS = 3
DEAD_TOKEN = "This token belongs to no live run or session at this address."


class Grants:
    def __init__(self, context: Context, keys: Keys) -> None:
        self._context, self._caches, self._keys = context, context.caches, keys
        self._secrets: dict[tuple[str, frozenset[Reference]], Referenced] = {}
        self._secrets_since = 0.0

    async def serve_forever(self) -> None:
        application = web.Application()
        application.add_routes([web.post(GRANTS_PATH, self._answer)])
        while True:
            runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
            await runner.setup()
            if link := self._keys.link:
                await web.TCPSite(runner, port=GRANTS_PORT, ssl_context=mutual_tls(link, server=True)).start()
            while self._keys.link == link:  # noqa: ASYNC110 - it changes about once in the life of a cluster
                await asyncio.sleep(1 if link else 0.05)
            await runner.cleanup()

    async def _answer(self, request: web.Request) -> web.Response:
        question = Question.model_validate_json(await request.read())
        namespaces = self._caches.namespaces
        if not self._context.api.may_write() or (namespaces and question.namespace not in namespaces):
            return web.Response(status=HTTPStatus.MISDIRECTED_REQUEST)
        try:
            return web.json_response(text=(await self._grant(question)).model_dump_json())
        except RefusedError as error:
            return web.Response(status=HTTPStatus.FORBIDDEN, text=error.failure.message)
        except kube.ApiError as error:
            log.warning("cannot answer the proxy", extra={"error": str(error)})
            return web.Response(status=HTTPStatus.SERVICE_UNAVAILABLE)

    async def _grant(self, question: Question) -> Grant:
        """Raises RefusedError."""
        pod = self._caches.pods.get(question.pod_uid)
        if not (pod and self._is_asking(pod, question) and (workload := self._live_workload(pod))):
            raise RefusedError(DEAD_TOKEN)
        network, planner = workload.spec.network, self._context.planner
        if not network or network.effective_mode != NetworkMode.PROXY:
            raise RefusedError(DEAD_TOKEN)
        chosen = await planner.known_class(workload.class_name)
        tenancy.tenant_of(workload.namespace, chosen)
        upstream = None
        if proxy := chosen.spec.network.upstream_proxy:
            login: set[Reference] = {("Secret", proxy.secret_name)} if proxy.secret_name else set()
            upstream = grants.build_upstream(proxy, await self._read(planner.installation.namespace, login))
        referenced = await self._read(workload.namespace, credentials_of(network))
        grant = grants.build_grant(workload, network, chosen, referenced, upstream)
        # Count the refusals last, so that a question that fails and is asked again counts once.
        self._count(workload, question)
        return grant.model_copy(update={"authority": self._keys.authority_of(pod)}) if grant.credentials else grant

    def _is_asking(self, pod: Object, question: Question) -> bool:
        there = namespace_of(pod) == question.namespace and question.address in pod_status.addresses(pod)
        return there and not pod_status.describe_loss(pod) and not self._context.sandboxes.observe(pod).breach

    def _live_workload(self, pod: Object) -> Run | Session | None:
        run, session = (cache.get(workload_uid_of(pod)) for cache in (self._caches.runs, self._caches.sessions))
        workload = Run(run) if run else Session(session) if session else None
        if not workload or workload.status.phase not in (Phase.RUNNING, SessionPhase.READY):
            return None
        return workload if workload.status.sandbox and workload.status.sandbox.pod_uid == uid_of(pod) else None

    def _count(self, workload: Run | Session, question: Question) -> None:
        if not question.denied:
            return
        inside = self._caches.waiting_runs(workload.namespace, workload.name) if isinstance(workload, Session) else []
        running = [run for run in inside if Run(run).status.phase == Phase.RUNNING]
        for stored in (workload.stored, *running):
            self._context.denials.add(stored, question.denied)

    async def _read(self, namespace: str, references: set[Reference]) -> Referenced:
        if monotonic() - self._secrets_since > SECRET_SECONDS:
            self._secrets, self._secrets_since = {}, monotonic()
        if not (referenced := self._secrets.get(key := (namespace, frozenset(references)))):
            referenced = self._secrets[key] = await self._context.planner.read_references(namespace, references)
        return referenced
