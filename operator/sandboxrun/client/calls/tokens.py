"""An account that can attach to one session, and goes with it."""

import base64
from urllib.parse import urlsplit

from sandboxrun.client.errors import InvalidRequestError, PermissionDeniedError
from sandboxrun.client.kube.cluster import SESSIONS
from sandboxrun.client.kube.kubeconfig import inline_or_file
from sandboxrun.client.line import Line
from sandboxrun.common.constants import API_VERSION, GROUP, Object

RBAC = "rbac.authorization.k8s.io"
LEAST_SECONDS = 600


def scoped_kubeconfig(line: Line, seconds: int) -> Object:
    if seconds < LEAST_SECONDS:
        raise InvalidRequestError("Invalid", "Kubernetes issues no token for less than 10 minutes.")
    line.await_ready()
    try:
        token = _issue(line, seconds)
    except PermissionDeniedError as error:
        advice = "Making a token needs the roles admin and sandboxrun-user in the namespace."
        raise PermissionDeniedError(error.reason, f"{advice} {error.message}") from None
    cluster = _shareable(line.cluster.target.cluster)
    name = line.name
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": {"token": token}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": line.cluster.namespace}}],
    }


def _shareable(ours: Object) -> Object:
    """The cluster's entry for somebody else: without local paths, and without our login for the proxy."""
    cluster: Object = {
        key: ours[key] for key in ("server", "tls-server-name", "insecure-skip-tls-verify") if key in ours
    }
    if authority := inline_or_file(ours, "certificate-authority"):
        cluster["certificate-authority-data"] = base64.b64encode(authority).decode()
    if proxy := ours.get("proxy-url"):
        parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        cluster["proxy-url"] = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    return cluster


def _issue(line: Line, seconds: int) -> str:
    cluster, uid, pod = line.cluster, line.stored["metadata"]["uid"], line.stored["status"]["sandbox"]["podName"]
    name = f"sandbox-{uid}"
    owner = {"apiVersion": API_VERSION, "kind": "SandboxSession", "name": line.name, "uid": uid}
    metadata = {"metadata": {"name": name, "ownerReferences": [owner]}}
    rules = [
        {"apiGroups": [GROUP], "resources": [SESSIONS], "resourceNames": [line.name], "verbs": ["get", "watch"]},
        {"apiGroups": [""], "resources": ["pods/exec"], "resourceNames": [pod], "verbs": ["get", "create"]},
        # It opens nothing. It makes the admission policy hold the exec above to `attach`.
        {"apiGroups": [GROUP], "resources": [SESSIONS], "verbs": ["attach"]},
    ]
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": cluster.namespace}],
    }
    accounts = cluster.path("serviceaccounts", root="/api/v1")
    cluster.create(accounts, metadata | {"automountServiceAccountToken": False})
    cluster.create(cluster.path("roles", root=f"/apis/{RBAC}/v1"), metadata | {"rules": rules})
    cluster.create(cluster.path("rolebindings", root=f"/apis/{RBAC}/v1"), metadata | binding)
    issued = cluster.request("POST", f"{accounts}/{name}/token", {"spec": {"expirationSeconds": seconds}})
    return str(issued["status"]["token"])
