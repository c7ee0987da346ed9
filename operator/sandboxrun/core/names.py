"""Names and paths that the operator, its Pods and its policies share."""

from sandboxrun.api.constants import GROUP, RUNNER, WORKSPACE

# Public: admins select or exempt sandboxes by it.
SANDBOX_LABEL = f"{GROUP}/sandbox"
# Public: owners offer a Secret, ConfigMap or claim with it.
USE_LABEL = f"{GROUP}/use"
NETWORK_LABEL = f"{GROUP}/network"
RUN_UID_LABEL = f"{GROUP}/run-uid"
SESSION_UID_LABEL = f"{GROUP}/session-uid"
POOL_UID_LABEL = f"{GROUP}/pool-uid"
MANAGED_BY = {"app.kubernetes.io/managed-by": "sandboxrun"}
SHAPE_ANNOTATION = f"{GROUP}/shape"
WARMUP_ANNOTATION = f"{GROUP}/warmup"
POLICY_ANNOTATION = f"{GROUP}/policy"

BRIDGE_COMMAND = (RUNNER, "bridge")

HOME = "/home/sandbox"
SCRATCH_FOLDERS = {"workspace": WORKSPACE, "tmp": "/tmp", "home": HOME}

OPERATOR_ACCOUNT = "sandboxrun-operator"
SECRETS_ROLE = "sandboxrun-secrets"
CANARY = "sandboxrun-canary"
CANARY_LABELS = {"app.kubernetes.io/name": CANARY}
CANARY_ALLOWED_PORT = 7001
CANARY_DENIED_PORT = 7002
