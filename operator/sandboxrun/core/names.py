"""Names and paths that the operator, its Pods and its policies share."""

from sandboxrun.common.constants import GROUP, HOME, RUNNER, WORKSPACE

# A public label: with it, an owner offers a Secret, ConfigMap or claim to sandboxes.
USE_LABEL = f"{GROUP}/use"
RUN_UID_LABEL = f"{GROUP}/run-uid"
SESSION_UID_LABEL = f"{GROUP}/session-uid"
POOL_UID_LABEL = f"{GROUP}/pool-uid"
OURS = "app.kubernetes.io/managed-by=sandboxrun"
SHAPE_ANNOTATION = f"{GROUP}/shape"
WARMUP_ANNOTATION = f"{GROUP}/warmup"
# In place of that, on a Pod that may be lent. An older operator, as after a rollback, then does not take the Pod for a
# warm one. It would take a loan for a failed adoption, and start the run again elsewhere.
LENDABLE_ANNOTATION = f"{GROUP}/lendable-warmup"
CLASS_ANNOTATION = f"{GROUP}/class"
INHERITED_ANNOTATION = f"{GROUP}/inherited-labels"
AUTHORITY_ANNOTATION = f"{GROUP}/authority"
POLICY_ANNOTATION = f"{GROUP}/policy"

BRIDGE_COMMAND = (RUNNER, "bridge")

SCRATCH_FOLDERS = {"workspace": WORKSPACE, "tmp": "/tmp", "home": HOME}
# Where a session with privileges has its claim's folder `snapshot`.
SNAPSHOT_FOLDER = "/.sandboxrun-snapshot"


def warm_pod_name(pool_name: str, token: str) -> str:
    """The unique token stands before the last dash, as most of the UID does in a cold Pod's name.

    EKS's agent gives the same rules to all Pods whose names differ only after that dash, such as a StatefulSet's.
    """
    return f"{pool_name[:47].rstrip('.-')}-{token}-warm"
