"""Whose a Pod is."""

from sandboxrun.api.base import API_VERSION, Object
from sandboxrun.api.kinds import RUN, Kind
from sandboxrun.core.names import CONTAINER, RUN_UID_LABEL


def owned_by_run(name: str, uid: str) -> Object:
    """A Pod's metadata. Deleting the owner removes the Pod, also while the operator is down."""
    return {"labels": {RUN_UID_LABEL: uid}, "ownerReferences": [_reference(RUN, name, uid)]}


def run_uid_of(pod: Object) -> str:
    return _owner_uid(pod, RUN, RUN_UID_LABEL)


def _reference(kind: Kind, name: str, uid: str) -> Object:
    return {"apiVersion": API_VERSION, "kind": kind.name, "name": name, "uid": uid, "controller": True}


def _owner_uid(pod: Object, kind: Kind, label: str) -> str:
    """Labelling somebody else's Pod does not make it ours to delete: its containers' names cannot change."""
    if not any(container["name"] == CONTAINER for container in pod["spec"]["containers"]):
        return ""
    owners = (owner["uid"] for owner in pod["metadata"].get("ownerReferences", []) if owner["kind"] == kind.name)
    # An orphaning delete takes the reference away, and leaves the label.
    return str(next(owners, pod["metadata"].get("labels", {}).get(label, "")))
