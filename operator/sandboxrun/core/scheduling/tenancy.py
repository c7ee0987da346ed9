"""Which namespaces may use a class, and how many Pods each."""

from fnmatch import fnmatchcase

from sandboxrun.api.run_status import Reason
from sandboxrun.api.sandbox_class import Tenant
from sandboxrun.common.constants import Object
from sandboxrun.core.names import CLASS_ANNOTATION
from sandboxrun.core.sandbox import pod_status
from sandboxrun.core.spec.classes import SandboxClass
from sandboxrun.core.verdicts import RefusedError, Waiting


def tenant_of(namespace: str, chosen: SandboxClass) -> Tenant:
    """Raises RefusedError. The message leaves out who else may use the class."""
    tenants = [Tenant(name="*")] if chosen.spec.namespaces is None else chosen.spec.namespaces
    if tenant := next((each for each in tenants if fnmatchcase(namespace, each.name)), None):
        return tenant
    raise RefusedError(
        f"spec.className: {chosen} is not open to the namespace {namespace}."
        " Use another class, or ask an admin to add the namespace to the class's spec.namespaces."
    )


def counted_class(pod: Object) -> str:
    """The class against whose `maxPods` a Pod counts. A deleted Pod counts until it stops, and then no longer."""
    return "" if pod_status.has_stopped(pod) else str(pod["metadata"].get("annotations", {}).get(CLASS_ANNOTATION, ""))


def lack_of_room(namespace: str, chosen: SandboxClass, pods: int) -> Waiting | None:
    most = tenant_of(namespace, chosen).max_pods
    if most is None or pods < most:
        return None
    return Waiting(Reason.QUOTA_EXCEEDED, f"Waiting for room: {chosen} allows this namespace {most} Pods.")
