"""Lets in the callers whose Kubernetes token may create runs in the server's namespace."""

import asyncio
import hashlib
import time
from contextlib import closing
from dataclasses import replace

from mcp.server.auth.provider import AccessToken

from sandboxrun.client.errors import ClusterError, PermissionDeniedError
from sandboxrun.client.kube.cluster import RUNS, Cluster
from sandboxrun.common.constants import GROUP

SCOPE = "create-sandboxruns"
# How long a right that was taken away may go on working.
REMEMBER_SECONDS = 10
POD_UID = "authentication.kubernetes.io/pod-uid"


class KubernetesTokens:
    """It asks as the caller, so the server needs no right to review others."""

    def __init__(self, cluster: Cluster) -> None:
        if not cluster.server.secure:
            # No token goes there, so `kubectl proxy` would answer for every caller with its own rights.
            raise ClusterError("NoCluster", f"Callers' tokens cannot be checked at {cluster.server.url}. Use https://.")
        self._cluster = cluster
        self._known: dict[bytes, tuple[float, AccessToken]] = {}

    async def verify_token(self, token: str) -> AccessToken | None:
        if not (token.strip() and token.isascii() and token.isprintable()):
            return None
        key, clock = hashlib.sha256(token.encode()).digest(), time.monotonic()
        if (known := self._known.get(key)) and clock < known[0]:
            return known[1]
        if access := await asyncio.to_thread(self._review, token):
            self._known = {other: entry for other, entry in self._known.items() if clock < entry[0]}
            self._known[key] = clock + REMEMBER_SECONDS, access
        return access

    def _review(self, token: str) -> AccessToken | None:
        namespace = self._cluster.namespace
        wish = {"resourceAttributes": {"group": GROUP, "resource": RUNS, "verb": "create", "namespace": namespace}}
        with closing(Cluster(replace(self._cluster.target, user={"token": token}), namespace)) as theirs:
            try:
                identity = theirs.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
                rights = theirs.request(
                    "POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", {"spec": wish}
                )
            except PermissionDeniedError:
                return None
        user = identity["status"]["userInfo"]
        # Pods that share an account are different clients. A token's renewal changes none of this.
        client = repr([user["username"], user.get("uid"), user.get("extra", {}).get(POD_UID)])
        return AccessToken(token="", client_id=client, scopes=[SCOPE] if rights["status"]["allowed"] else [])
