"""Makes a service account that can attach to one session, and is deleted with it."""

import base64
from urllib.parse import urlsplit

from sandboxrun.client.attach.remote import RemoteSession
from sandboxrun.client.errors import InvalidRequestError, PermissionDeniedError
from sandboxrun.client.kube.cluster import SESSIONS
from sandboxrun.client.kube.kubeconfig import inline_or_file
from sandboxrun.common.constants import API_VERSION, GROUP, Object

RBAC = "rbac.authorization.k8s.io"
LEAST_SECONDS = 600


async def scoped_kubeconfig(session: RemoteSession, seconds: int) -> Object:
    if seconds < LEAST_SECONDS:
        raise InvalidRequestError("Invalid", "Kubernetes issues no token for less than 10 minutes.")
    await session.await_ready()
    try:
        token = await _issue(session, seconds)
    except PermissionDeniedError as error:
        advice = "Making a token needs the roles admin and sandboxrun-user in the namespace."
        raise PermissionDeniedError(error.reason, f"{advice} {error.message}") from None
    cluster = _shareable(session.cluster.target.cluster)
    name = session.name
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": {"token": token}}],
        "contexts": [
            {"name": name, "context": {"cluster": name, "user": name, "namespace": session.cluster.namespace}}
        ],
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


async def _issue(session: RemoteSession, seconds: int) -> str:
    cluster, uid = session.cluster, session.stored["metadata"]["uid"]
    pod = session.stored["status"]["sandbox"]["podName"]
    name = f"sandbox-{uid}"
    owner = {"apiVersion": API_VERSION, "kind": "SandboxSession", "name": session.name, "uid": uid}
    metadata = {"metadata": {"name": name, "ownerReferences": [owner]}}
    rules = [
        {"apiGroups": [GROUP], "resources": [SESSIONS], "resourceNames": [session.name], "verbs": ["get", "watch"]},
        {"apiGroups": [""], "resources": ["pods/exec"], "resourceNames": [pod], "verbs": ["get", "create"]},
        # This rule grants nothing. It makes the admission policy restrict the exec above to `runner attach`.
        {"apiGroups": [GROUP], "resources": [SESSIONS], "verbs": ["attach"]},
    ]
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": cluster.namespace}],
    }
    accounts = cluster.path("serviceaccounts", root="/api/v1")
    await cluster.create(accounts, metadata | {"automountServiceAccountToken": False})
    await cluster.create(cluster.path("roles", root=f"/apis/{RBAC}/v1"), metadata | {"rules": rules})
    await cluster.create(cluster.path("rolebindings", root=f"/apis/{RBAC}/v1"), metadata | binding)
    issued = await cluster.request("POST", f"{accounts}/{name}/token", {"spec": {"expirationSeconds": seconds}})
    return str(issued["status"]["token"])
