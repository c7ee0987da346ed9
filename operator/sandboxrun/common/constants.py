"""What the operator and its clients agree on. It imports no models, so that the command line starts quickly."""

from typing import Any

RELEASE = "0.1.0"
GROUP = "sandboxrun.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

KIB = 1024
MIB = 1024 * KIB
BYTE_UNITS = {
    "": 1,
    "k": 10**3,
    "M": 10**6,
    "G": 10**9,
    "T": 10**12,
    "Ki": 2**10,
    "Mi": 2**20,
    "Gi": 2**30,
    "Ti": 2**40,
}

# This label is public: admins select or exempt sandboxes by it.
SANDBOX_LABEL = f"{GROUP}/sandbox"
NETWORK_LABEL = f"{GROUP}/network"
MANAGED_BY = {"app.kubernetes.io/managed-by": "sandboxrun"}
NETWORK_MODES = ("None", "Loopback", "Proxy")
PRIVILEGES = ("None", "Root", "Engine")
# These annotations are public: they mark a Secret as a credential, and say where its values may go.
HOSTS_ANNOTATION = f"{GROUP}/hosts"
HEADERS_ANNOTATION = f"{GROUP}/headers"
OPERATOR_ACCOUNT = "sandboxrun-operator"
SECRETS_ROLE = "sandboxrun-secrets"
PROXY = "sandboxrun-proxy"
PROXY_PORT = 3128
CANARY = "sandboxrun-canary"
CANARY_ALLOWED_PORT = 7001
CANARY_DENIED_PORT = 7002

CONTAINER = "sandboxrun-sandbox"
RUNNER_FOLDER = "/.sandboxrun"
RUNNER = f"{RUNNER_FOLDER}/runner"
WORKSPACE = "/workspace"
HOME = "/home/sandbox"

Object = dict[str, Any]
