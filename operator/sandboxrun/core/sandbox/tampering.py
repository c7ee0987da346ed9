"""Notices when admission, or anybody later, made a Pod less of a sandbox than we asked for."""

from collections.abc import Iterator
from typing import Any

from sandboxrun.api.run_status import Reason
from sandboxrun.common.constants import SANDBOX_LABEL, Object
from sandboxrun.core.sandbox.pod_builder import PodTemplate
from sandboxrun.core.verdicts import Failure, listed, plain

SAME_IN_POD = (
    *("runtimeClassName", "restartPolicy", "automountServiceAccountToken", "dnsPolicy"),
    *("hostNetwork", "hostPID", "hostIPC", "shareProcessNamespace"),
)
# The image, variables and amounts may differ: registry mirrors and platforms rewrite them.
SAME_IN_CONTAINER = (
    *("command", "args", "volumeMounts", "volumeDevices", "restartPolicy"),
    *("lifecycle", "livenessProbe", "readinessProbe", "startupProbe"),
)


def tampered(change: str) -> Failure:
    return Failure(
        Reason.ISOLATION_UNVERIFIED,
        f"An admission controller gave the Pod {change}. An admin must exempt Pods labelled {SANDBOX_LABEL} from it.",
    )


def find_tampering(spec: Object, template: PodTemplate) -> str | None:
    return next(_changes(spec, template.spec), None)


def _changes(actual: Object, wanted: Object) -> Iterator[str]:
    yield from (f"another {key}" for key in SAME_IN_POD if _tidy(actual.get(key)) != _tidy(wanted.get(key)))
    for key in ("containers", "initContainers", "ephemeralContainers", "volumes"):
        have, want = ({item["name"]: item for item in spec.get(key) or []} for spec in (actual, wanted))
        if have.keys() != want.keys():
            yield f"other {key} ({listed(have.keys() ^ want.keys())})"
            return
        compare = _volume_changes if key == "volumes" else _container_changes
        for name, item in want.items():
            yield from (f"{change} in {plain(name)}" for change in compare(have[name], item))
    if not _includes(actual.get("securityContext"), wanted["securityContext"]):
        yield "another securityContext"


def _container_changes(actual: Object, wanted: Object) -> Iterator[str]:
    yield from (f"another {key}" for key in SAME_IN_CONTAINER if _tidy(actual.get(key)) != _tidy(wanted.get(key)))
    if not _includes(actual.get("securityContext"), wanted["securityContext"]):
        yield "another securityContext"
    # A container's user overrides the Pod's.
    has_root = "add" in wanted["securityContext"]["capabilities"]
    if (actual.get("securityContext") or {}).get("runAsUser") == 0 and not has_root:
        yield "runAsUser 0"
    needed = {"cpu", "memory", "ephemeral-storage"} if has_root else {"cpu", "memory"}
    if not needed <= actual.get("resources", {}).get("limits", {}).keys():
        yield "no limits"


def _volume_changes(actual: Object, wanted: Object) -> Iterator[str]:
    def source(volume: Object) -> object:
        # The API server spells a size in its own way.
        folder = volume.get("emptyDir")
        return _tidy(volume | {"emptyDir": folder and folder | {"sizeLimit": "sizeLimit" in folder}})

    if source(actual) != source(wanted):
        yield "another source"


def _includes(actual: Object | None, wanted: Object) -> bool:
    return all((actual or {}).get(key) == value for key, value in wanted.items())


def _tidy(value: Any) -> Any:
    """The API server leaves out fields that are false or empty."""
    if isinstance(value, dict):
        return {key: _tidy(item) for key, item in value.items() if item} or None
    if isinstance(value, list):
        return [_tidy(item) for item in value] or None
    return value or None
