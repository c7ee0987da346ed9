"""The resources that the operator reads or writes, and their paths."""

from dataclasses import dataclass

from sandboxrun.api import kinds
from sandboxrun.common.constants import GROUP, VERSION, Object


@dataclass(frozen=True)
class Resource:
    group: str
    version: str
    plural: str
    namespaced: bool = True

    def path(self, namespace: str = "", name: str = "") -> str:
        root = f"/apis/{self.group}/{self.version}" if self.group else f"/api/{self.version}"
        return "/".join(filter(None, [root, namespace and f"namespaces/{namespace}", self.plural, name]))

    def path_of(self, stored: Object) -> str:
        return self.path(stored["metadata"].get("namespace", ""), stored["metadata"]["name"])


RUNS = Resource(GROUP, VERSION, kinds.RUN.plural)
CLASSES = Resource(GROUP, VERSION, kinds.CLASS.plural, namespaced=False)
POOLS = Resource(GROUP, VERSION, kinds.POOL.plural)
SESSIONS = Resource(GROUP, VERSION, kinds.SESSION.plural)
CLAIMS = Resource("", "v1", "persistentvolumeclaims")
PODS = Resource("", "v1", "pods")
NODES = Resource("", "v1", "nodes", namespaced=False)
EVENTS = Resource("", "v1", "events")
SECRETS = Resource("", "v1", "secrets")
SERVICES = Resource("", "v1", "services")
POLICIES = Resource("networking.k8s.io", "v1", "networkpolicies")
RUNTIME_CLASSES = Resource("node.k8s.io", "v1", "runtimeclasses", namespaced=False)
BUDGETS = Resource("policy", "v1", "poddisruptionbudgets")
LEASES = Resource("coordination.k8s.io", "v1", "leases")
