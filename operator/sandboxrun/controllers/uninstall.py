"""The chart's last Job. It ends every sandbox, and leaves users' objects with a true status.

Without the operator, nothing would keep their deadlines or notice that their isolation had gone.
"""

import argparse
import asyncio
import sys
from contextlib import suppress

from sandboxrun import kube
from sandboxrun.api.network import NetworkMode
from sandboxrun.api.run_status import Phase, Reason
from sandboxrun.api.session import SessionPhase
from sandboxrun.common.clashes import policy_name
from sandboxrun.common.constants import Object
from sandboxrun.controllers.caches import Caches
from sandboxrun.core.run import statuses
from sandboxrun.core.run.audit import audit_record
from sandboxrun.core.run.runs import Run, has_ended
from sandboxrun.core.sandbox import pod_status
from sandboxrun.core.sandbox.budgets import BUDGET
from sandboxrun.core.session import sessions
from sandboxrun.core.session.sessions import Session
from sandboxrun.core.verdicts import Failure, Waiting, listed
from sandboxrun.kube.cache import namespace_of
from sandboxrun.kube.clock import now
from sandboxrun.kube.leader_election import HOLD_SECONDS, Lease
from sandboxrun.protocol.runner import Captured
from sandboxrun.serving.logs import audit, configure_logs

# As long as Helm waits by default. If the uninstall fails, the operator then takes its Lease back.
PATIENCE_SECONDS = 300
LOST = Failure(Reason.SANDBOX_LOST, "SandboxRun was uninstalled.")
AWAY = Waiting(Reason.STARTING, "SandboxRun was uninstalled. The files are kept, and it resumes after an install.")


async def _record_endings(api: kube.Api, caches: Caches) -> None:
    for run in (Run(stored) for stored in caches.runs.all() if not has_ended(stored)):
        output = Captured(heard=run.status.phase != Phase.RUNNING)
        ended = await api.write_status(kube.RUNS, run.stored, statuses.ended(run, LOST, output, output, now()))
        audit.info("run", extra=audit_record(run, Run(caches.runs.put(ended) or ended)))
    for session in map(Session, caches.sessions.all()):
        if session.status.phase == SessionPhase.READY:
            kept = session.claim_name
            status = sessions.pending(session, AWAY, now()) if kept else sessions.ended(session, LOST, now())
            await api.write_status(kube.SESSIONS, session.stored, status)


def _pods_left(caches: Caches) -> list[Object]:
    """Somebody's finalizer can keep a deleted Pod for good, but not its code running."""

    def is_held_back(pod: Object) -> bool:
        return bool(pod["metadata"].get("finalizers")) and pod_status.is_deleting(pod) and pod_status.has_stopped(pod)

    return [pod for pod in caches.pods.all() if pod_status.is_sandbox(pod) and not is_held_back(pod)]


async def _clear(api: kube.Api, caches: Caches) -> bool:
    """Returns False while Pods are left. Their policies are deleted last, as code must never run without one."""
    for cache in caches.all:
        await cache.reload_all()
    await _record_endings(api, caches)
    if pods := _pods_left(caches):
        for pod in pods:
            if not pod_status.is_deleting(pod):
                await api.delete(kube.PODS, pod)
        return False
    for cache in (caches.budgets, caches.policies):
        for stored in cache.all():
            if stored["metadata"]["name"] in (BUDGET, *map(policy_name, NetworkMode)):
                await api.delete(cache.resource, stored)
    return True


async def uninstall(arguments: argparse.Namespace) -> str | None:
    api = kube.Api(kube.in_cluster(1))
    leases = [Lease(api, arguments.namespace, name, "uninstall") for name in arguments.lease]
    caches, problem = Caches(api, arguments.watch_namespace), ""
    with suppress(TimeoutError):
        async with asyncio.timeout(PATIENCE_SECONDS - 2 * HOLD_SECONDS):
            while True:
                try:
                    while leases:
                        await leases[-1].seize(PATIENCE_SECONDS)
                        leases.pop()
                        await asyncio.sleep(0 if leases else HOLD_SECONDS)
                    if await _clear(api, caches):
                        await api.close()
                        return None
                except kube.ApiError as error:
                    problem = problem if error.is_stale else f"{error}: {error.message}"
                await asyncio.sleep(0.5)
    await api.close()
    names = listed(f"{namespace_of(pod)}/{pod['metadata']['name']}" for pod in _pods_left(caches))
    return problem or f"Sandbox Pods are still there: {names}. Is one of their nodes down?"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--namespace", required=True)
    parser.add_argument("--lease", action="append", required=True)
    parser.add_argument("--watch-namespace", action="append", default=[])
    configure_logs("info")
    sys.exit(asyncio.run(uninstall(parser.parse_args())))
