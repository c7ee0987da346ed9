"""Whose a Pod is."""

from sandboxrun.api.constants import API_VERSION, CONTAINER, Object
from sandboxrun.api.kinds import POOL, RUN, SESSION, Kind
from sandboxrun.core.holders import Holder
from sandboxrun.core.names import POOL_UID_LABEL, RUN_UID_LABEL, SESSION_UID_LABEL, WARMUP_ANNOTATION


def owned_by(holder: Holder) -> Object:
    """A Pod's metadata. Deleting the owner removes the Pod, also while the operator is down."""
    label = RUN_UID_LABEL if holder.kind is RUN else SESSION_UID_LABEL
    return {"labels": {label: holder.uid}, "ownerReferences": [_reference(holder.kind, holder.name, holder.uid)]}


def owned_by_pool(name: str, uid: str, warmup_hash: str) -> Object:
    owner = _reference(POOL, name, uid)
    return {
        "labels": {POOL_UID_LABEL: uid},
        "annotations": {WARMUP_ANNOTATION: warmup_hash},
        "ownerReferences": [owner],
    }


def claim_fields(pod: Object, holder: Holder) -> Object:
    """The patch that moves a Pod from its pool to a run or session."""
    claimed = owned_by(holder)
    labels = {key: value for key, value in pod["metadata"]["labels"].items() if key != POOL_UID_LABEL}
    return {"/metadata/labels": labels | claimed["labels"], "/metadata/ownerReferences": claimed["ownerReferences"]}


def is_warm(pod: Object) -> bool:
    return WARMUP_ANNOTATION in pod["metadata"].get("annotations", {})


def pool_uid_of(pod: Object) -> str:
    return "" if holder_uid_of(pod) else _owner_uid(pod, POOL, POOL_UID_LABEL)


def run_uid_of(pod: Object) -> str:
    return _owner_uid(pod, RUN, RUN_UID_LABEL)


def session_uid_of(pod: Object) -> str:
    return _owner_uid(pod, SESSION, SESSION_UID_LABEL)


def holder_uid_of(pod: Object) -> str:
    return run_uid_of(pod) or session_uid_of(pod)


def belongs_elsewhere(pod: Object, run_uid: str) -> bool:
    """True of a warm Pod that the run's claim never reached."""
    return is_warm(pod) and (pool_uid_of(pod) or holder_uid_of(pod)) not in ("", run_uid)


def _reference(kind: Kind, name: str, uid: str) -> Object:
    return {"apiVersion": API_VERSION, "kind": kind.name, "name": name, "uid": uid, "controller": True}


def _owner_uid(pod: Object, kind: Kind, label: str) -> str:
    """Labelling somebody else's Pod does not make it ours to delete: its containers' names cannot change."""
    if not any(container["name"] == CONTAINER for container in pod["spec"]["containers"]):
        return ""
    owners = (owner["uid"] for owner in pod["metadata"].get("ownerReferences", []) if owner["kind"] == kind.name)
    # An orphaning delete takes the reference away, and leaves the label.
    return str(next(owners, pod["metadata"].get("labels", {}).get(label, "")))
