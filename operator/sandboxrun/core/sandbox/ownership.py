"""The labels and owner references that tie a Pod to its run, session or pool."""

from sandboxrun.api.kinds import POOL, RUN, SESSION, Kind
from sandboxrun.api.network import NetworkMode
from sandboxrun.common.clashes import network_labels
from sandboxrun.common.constants import API_VERSION, Object
from sandboxrun.core.names import (
    INHERITED_ANNOTATION,
    LENDABLE_ANNOTATION,
    POOL_UID_LABEL,
    RUN_UID_LABEL,
    SESSION_UID_LABEL,
    WARMUP_ANNOTATION,
)
from sandboxrun.core.sandbox.budgets import BUSY_ANNOTATIONS, IDLE_ANNOTATIONS
from sandboxrun.core.sandbox.pod_builder import PodTemplate
from sandboxrun.core.sandbox.pod_status import is_sandbox
from sandboxrun.core.workloads import Workload


def owned_by(workload: Workload) -> Object:
    """The metadata of a workload's object. Deleting the workload deletes it, even while the operator is down."""
    label = RUN_UID_LABEL if workload.kind is RUN else SESSION_UID_LABEL
    return {
        "labels": {label: workload.uid},
        "ownerReferences": [_reference(workload.kind, workload.name, workload.uid)],
    }


def held_by(workload: Workload, template: PodTemplate, *, spared: bool = True) -> Object:
    """The metadata of a Pod that serves a run or a session. Autoscalers are asked to leave a `spared` one."""
    return _inheriting(
        owned_by(workload) | {"annotations": BUSY_ANNOTATIONS if spared else {}}, workload.stored, template
    )


def kept_by_pool(pool: Object, warmup_hash: str, template: PodTemplate) -> Object:
    """A Pod with sockets is never lent: its adoption shows that it is unchanged, and the proxy goes by its owner."""
    has_sockets = not network_labels(NetworkMode.NONE).items() <= template.labels.items()
    name, uid = pool["metadata"]["name"], pool["metadata"]["uid"]
    metadata = {
        "labels": {POOL_UID_LABEL: uid},
        "annotations": IDLE_ANNOTATIONS | {WARMUP_ANNOTATION if has_sockets else LENDABLE_ANNOTATION: warmup_hash},
        "ownerReferences": [_reference(POOL, name, uid)],
    }
    return _inheriting(metadata, pool, template)


def _inheriting(metadata: Object, owner: Object, template: PodTemplate) -> Object:
    offered = owner["metadata"].get("labels", {})
    inherited = {key: offered[key] for key in template.inherited_keys if key in offered}
    record = {INHERITED_ANNOTATION: " ".join(inherited)} if inherited else {}
    return metadata | {"labels": inherited | metadata["labels"], "annotations": metadata["annotations"] | record}


def adoption_fields(pod: Object, workload: Workload, template: PodTemplate, *, spared: bool = True) -> Object:
    """The patch that moves a Pod from its pool to a run or session, and leaves it labelled as a cold one would be."""
    adopted = held_by(workload, template, spared=spared)
    annotations = {key: value for key, value in pod["metadata"]["annotations"].items() if key not in IDLE_ANNOTATIONS}
    # Restore the class's own values of the annotations that the pool overrode.
    annotations |= {key: value for key, value in template.annotations.items() if key in IDLE_ANNOTATIONS}
    of_the_pool = {POOL_UID_LABEL, *annotations.pop(INHERITED_ANNOTATION, "").split()}
    labels = {key: value for key, value in pod["metadata"]["labels"].items() if key not in of_the_pool}
    return {
        "/metadata/labels": labels | adopted["labels"],
        "/metadata/annotations": annotations | adopted["annotations"],
        "/metadata/ownerReferences": adopted["ownerReferences"],
    }


def owner_name(pod: Object, uid: str) -> str | None:
    return next((each["name"] for each in pod["metadata"].get("ownerReferences", []) if each["uid"] == uid), None)


def warmup_hash_of(pod: Object) -> str | None:
    annotations: dict[str, str] = pod["metadata"].get("annotations", {})
    return annotations.get(LENDABLE_ANNOTATION, annotations.get(WARMUP_ANNOTATION))


def is_warm(pod: Object) -> bool:
    return warmup_hash_of(pod) is not None


def is_lendable(pod: Object) -> bool:
    return LENDABLE_ANNOTATION in pod["metadata"].get("annotations", {})


def pool_uid_of(pod: Object) -> str:
    return "" if workload_uid_of(pod) else _owner_uid(pod, POOL, POOL_UID_LABEL)


def run_uid_of(pod: Object) -> str:
    return _owner_uid(pod, RUN, RUN_UID_LABEL)


def session_uid_of(pod: Object) -> str:
    return _owner_uid(pod, SESSION, SESSION_UID_LABEL)


def workload_uid_of(pod: Object) -> str:
    return run_uid_of(pod) or session_uid_of(pod)


def belongs_elsewhere(pod: Object, run_uid: str) -> bool:
    """True of a warm Pod that the run failed to adopt, and that a pool or another workload owns."""
    return is_warm(pod) and (pool_uid_of(pod) or workload_uid_of(pod)) not in ("", run_uid)


def _reference(kind: Kind, name: str, uid: str) -> Object:
    return {"apiVersion": API_VERSION, "kind": kind.name, "name": name, "uid": uid, "controller": True}


def _owner_uid(pod: Object, kind: Kind, label: str) -> str:
    if not is_sandbox(pod):
        return ""
    owners = (owner["uid"] for owner in pod["metadata"].get("ownerReferences", []) if owner["kind"] == kind.name)
    # An orphaning delete takes the reference away, and leaves the label.
    return str(next(owners, pod["metadata"].get("labels", {}).get(label, "")))
