"""A cache for each resource that the operator watches."""

from collections.abc import Sequence

from sandboxrun import kube
from sandboxrun.common.constants import SANDBOX_LABEL, Object
from sandboxrun.core.names import OURS
from sandboxrun.core.run import runs
from sandboxrun.core.sandbox.ownership import pool_uid_of, run_uid_of, session_uid_of
from sandboxrun.core.scheduling.tenancy import counted_class
from sandboxrun.kube.cache import Cache, namespace_of


def _pod_groups(pod: Object) -> set[str]:
    owners = f"run/{run_uid_of(pod)}", f"pool/{pool_uid_of(pod)}", f"session/{session_uid_of(pod)}"
    return {namespace_of(pod), f"class/{namespace_of(pod)}/{counted_class(pod)}", *owners}


def _run_groups(run: Object) -> list[str]:
    waits_in = runs.awaited_session(run)
    return [namespace_of(run), *([f"{namespace_of(run)}/{waits_in}"] if waits_in else [])]


def _session_groups(session: Object) -> list[str]:
    return [namespace_of(session), f"{namespace_of(session)}/{session['metadata']['name']}"]


class Caches:
    """They cover the given namespaces, or the whole cluster if none is given."""

    def __init__(self, api: kube.Api, namespaces: Sequence[str]) -> None:
        self.namespaces = namespaces
        self.runtime_classes = Cache(api, kube.RUNTIME_CLASSES, namespaces)
        self.classes = Cache(api, kube.CLASSES, namespaces)
        self.policies = Cache(api, kube.POLICIES, namespaces)
        self.budgets = Cache(api, kube.BUDGETS, namespaces, label_selector=OURS)
        self.pods = Cache(api, kube.PODS, namespaces, label_selector=SANDBOX_LABEL, groups=_pod_groups)
        self.runs = Cache(api, kube.RUNS, namespaces, large=True, slim=runs.slim, groups=_run_groups)
        self.sessions = Cache(api, kube.SESSIONS, namespaces, groups=_session_groups)
        self.pools = Cache(api, kube.POOLS, namespaces)
        self.watched_by_kopf = (
            self.runtime_classes,
            self.classes,
            self.policies,
            self.budgets,
            self.pools,
            self.sessions,
        )
        # Pods are listed before their owners, so that the owner of each listed Pod is known.
        self.all = (self.pods, *self.watched_by_kopf, self.runs)

    def pods_of_run(self, uid: str) -> list[Object]:
        return self.pods.group(f"run/{uid}")

    def pods_of_pool(self, uid: str) -> list[Object]:
        return self.pods.group(f"pool/{uid}")

    def pods_of_session(self, uid: str) -> list[Object]:
        return self.pods.group(f"session/{uid}")

    def counted_pods(self, namespace: str, class_name: str) -> list[Object]:
        """The Pods that count against the class's `maxPods`."""
        return self.pods.group(f"class/{namespace}/{class_name}")

    def session_named(self, namespace: str, name: str) -> Object | None:
        """Returns the newer one while a deleted session is still cached beside its namesake."""
        namesakes = self.sessions.group(f"{namespace}/{name}")
        return max(namesakes, key=lambda stored: int(stored["metadata"]["resourceVersion"]), default=None)

    def waiting_runs(self, namespace: str, session_name: str) -> list[Object]:
        """The unfinished runs of a session."""
        return self.runs.group(f"{namespace}/{session_name}")

    def class_named(self, name: str) -> Object | None:
        return next((stored for stored in self.classes.all() if stored["metadata"]["name"] == name), None)

    def runtime_class_names(self) -> list[str]:
        return [stored["metadata"]["name"] for stored in self.runtime_classes.all()]
