"""Whose a Pod is."""

from sandboxrun.api.base import API_VERSION, Object
from sandboxrun.api.kinds import POOL, RUN, Kind
from sandboxrun.core.names import CONTAINER, POOL_UID_LABEL, RUN_UID_LABEL, WARMUP_ANNOTATION


def owned_by_run(name: str, uid: str) -> Object:
    """A Pod's metadata. Deleting the owner removes the Pod, also while the operator is down."""
    return {"labels": {RUN_UID_LABEL: uid}, "ownerReferences": [_reference(RUN, name, uid)]}


def owned_by_pool(name: str, uid: str, warmup_hash: str) -> Object:
    owner = _reference(POOL, name, uid)
    return {
        "labels": {POOL_UID_LABEL: uid},
        "annotations": {WARMUP_ANNOTATION: warmup_hash},
        "ownerReferences": [owner],
    }


def claim_fields(pod: Object, run_name: str, run_uid: str) -> Object:
    """The patch that moves a Pod from its pool to a run."""
    claimed = owned_by_run(run_name, run_uid)
    labels = {key: value for key, value in pod["metadata"]["labels"].items() if key != POOL_UID_LABEL}
    return {"/metadata/labels": labels | claimed["labels"], "/metadata/ownerReferences": claimed["ownerReferences"]}


def is_warm(pod: Object) -> bool:
    return WARMUP_ANNOTATION in pod["metadata"].get("annotations", {})


def pool_uid_of(pod: Object) -> str:
    return "" if run_uid_of(pod) else _owner_uid(pod, POOL, POOL_UID_LABEL)


def run_uid_of(pod: Object) -> str:
    return _owner_uid(pod, RUN, RUN_UID_LABEL)


def belongs_elsewhere(pod: Object, run_uid: str) -> bool:
    """True of a warm Pod that the run's claim never reached."""
    return is_warm(pod) and (pool_uid_of(pod) or run_uid_of(pod)) not in ("", run_uid)


def _reference(kind: Kind, name: str, uid: str) -> Object:
    return {"apiVersion": API_VERSION, "kind": kind.name, "name": name, "uid": uid, "controller": True}


def _owner_uid(pod: Object, kind: Kind, label: str) -> str:
    """Labelling somebody else's Pod does not make it ours to delete: its containers' names cannot change."""
    if not any(container["name"] == CONTAINER for container in pod["spec"]["containers"]):
        return ""
    owners = (owner["uid"] for owner in pod["metadata"].get("ownerReferences", []) if owner["kind"] == kind.name)
    # An orphaning delete takes the reference away, and leaves the label.
    return str(next(owners, pod["metadata"].get("labels", {}).get(label, "")))
