"""Lends a warm Pod to a run without the patch that adopts it, which would be a third of a short run's wait.

The run's status records the loan, as it names the Pod before the code is sent. Our cache shows a lent Pod as adopted,
so no controller needs to know of loans. The patch follows only for a run that lasts, or that keeps its Pod.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sandboxrun import kube
from sandboxrun.common.constants import Object
from sandboxrun.controllers.caches import Caches
from sandboxrun.controllers.sandbox.sandboxes import Sandboxes
from sandboxrun.core.run.runs import Run, has_ended
from sandboxrun.core.sandbox import pod_status
from sandboxrun.core.sandbox.ownership import adoption_fields, is_lendable, pool_uid_of
from sandboxrun.core.sandbox.pod_builder import PodTemplate
from sandboxrun.kube.cache import uid_of, without_managed_fields
from sandboxrun.kube.clock import now
from sandboxrun.kube.work_queue import WorkQueue

# Until its adoption, a Pod would go with its pool.
LONGEST_LOAN = timedelta(milliseconds=100)
# For a loan of an earlier leader's, whose class may have changed since.
NO_TEMPLATE = PodTemplate({}, {}, {}, "", ())


@dataclass
class Loan:
    # Only its metadata.
    run: Run
    template: PodTemplate
    # When to adopt the Pod, if its code is still running then. None to adopt it in any case.
    due: datetime | None


def _named_pod(run: Object | None) -> str:
    status = (run or {}).get("status", {})
    return str(status["sandbox"]["podUID"]) if "startTime" in status and status["sandbox"].get("warm") else ""


class Loans:
    def __init__(self, api: kube.Api, caches: Caches, sandboxes: Sandboxes, *, spared: bool) -> None:
        self._api, self._caches, self._sandboxes, self._spared = api, caches, sandboxes, spared
        self._since = now()
        # By the Pod's UID.
        self._loans: dict[str, Loan] = {}
        self._queue = WorkQueue(self._adopt)
        caches.pods.slim = self.view
        caches.pods.listeners.append(self._on_pod)
        caches.runs.listeners.append(self._on_run)
        caches.pools.listeners.append(self._on_pool)
        # Two runs name one Pod only if a dead leader's write landed late, and then the later one was sent.
        named = filter(_named_pod, caches.runs.all())
        for stored in sorted(named, key=lambda run: run["status"]["startTime"], reverse=True):
            uid = _named_pod(stored)
            pod = caches.pods.get(uid)
            if pool_uid_of(pod) if pod else not has_ended(stored):
                self._record(uid, Run(stored), NO_TEMPLATE, now())

    def can_lend(self, pod: Object) -> bool:
        """No deletion of the Pod may be under way, ours or an earlier leader's, as no precondition would stop it."""
        is_ours = pod_status.created_at(pod) > self._since
        return is_lendable(pod) and is_ours and not self._sandboxes.was_condemned(pod)

    def lend(self, run: Run, pod: Object, template: PodTemplate) -> None:
        # The labels that a class passes on are for others to see.
        self._record(uid_of(pod), run, template, None if template.inherited_keys else now() + LONGEST_LOAN)

    def settle(self, pod_uid: str) -> None:
        """Adopts a lent Pod now."""
        if loan := self._loans.get(pod_uid):
            loan.due = None
            self._queue.add(pod_uid)

    def view(self, pod: Object) -> Object:
        """The Pod as the operator is to see it."""
        if not (loan := self._loans.get(uid_of(without_managed_fields(pod)))):
            return pod
        if not (pool_uid_of(pod) and is_lendable(pod)):
            return pod
        fields = adoption_fields(pod, loan.run, loan.template, spared=self._spared)
        return pod | {"metadata": pod["metadata"] | {path.rpartition("/")[2]: value for path, value in fields.items()}}

    def _record(self, uid: str, run: Run, template: PodTemplate, due: datetime | None) -> None:
        if uid not in self._loans:
            self._loans[uid] = Loan(Run({"metadata": run.metadata}), template, due)
            self._caches.pods.slim_again(uid)
            self._queue.add(uid)

    async def _adopt(self, uid: str) -> datetime | None:
        loan, pod = self._loans.get(uid), self._caches.pods.get(uid)
        if not (loan and pod and is_lendable(pod)) or pod_status.is_deleting(pod):
            return None
        if loan.due and now() < loan.due:
            return loan.due
        run, runner = self._caches.runs.get(loan.run.uid), self._sandboxes.runner(uid)
        if not run or (loan.due and (has_ended(run) or (runner and runner.channel.result))):
            return None
        try:
            fields = adoption_fields(pod, loan.run, loan.template, spared=self._spared)
            self._caches.pods.put(await self._api.patch(kube.PODS, pod, fields))
        except kube.ApiError as error:
            if error.is_refusal:
                # The run goes on, and its Pod is deleted after it as usual.
                return None
            await self._caches.pods.recover(pod, error)
            return now()
        self._loans.pop(uid, None)
        return None

    def _on_pod(self, old: Object | None, new: Object | None) -> None:
        if old and not new:
            self._forget(uid_of(old))

    def _on_run(self, old: Object | None, _: Object | None) -> None:
        self._forget(_named_pod(old))

    def _forget(self, uid: str) -> None:
        """A Pod that has only lost its label leaves the cache too, and its run still reads it."""
        if (loan := self._loans.get(uid)) and not self._caches.pods.get(uid):
            run = self._caches.runs.get(loan.run.uid)
            if not run or has_ended(run) or _named_pod(run) != uid:
                del self._loans[uid]

    def _on_pool(self, _: Object | None, new: Object | None) -> None:
        if not new or "deletionTimestamp" in new["metadata"]:
            for uid, loan in self._loans.items():
                loan.due = loan.due and now()
                self._queue.add(uid)
