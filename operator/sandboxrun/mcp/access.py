"""Lets in the callers whose Kubernetes token may create runs in the server's namespace."""

import hashlib
import time

from mcp.server.auth.provider import AccessToken

from sandboxrun import AsyncClient, PermissionDeniedError
from sandboxrun.common.constants import GROUP

SCOPE = "create-sandboxruns"
# How long a right that was taken away may go on working.
REMEMBER_SECONDS = 10
POD_UID = "authentication.kubernetes.io/pod-uid"


class KubernetesTokens:
    """The review is made with the caller's own token, so the server needs no right to review others."""

    def __init__(self, client: AsyncClient) -> None:
        # This raises at start-up, and not at each call, if the cluster's address cannot take a token.
        client.with_token("")
        self._client = client
        self._known: dict[bytes, tuple[float, AccessToken]] = {}

    async def verify_token(self, token: str) -> AccessToken | None:
        if not (token.strip() and token.isascii() and token.isprintable()):
            return None
        key, clock = hashlib.sha256(token.encode()).digest(), time.monotonic()
        if (known := self._known.get(key)) and clock < known[0]:
            return known[1]
        if access := await self._review(token):
            self._known = {other: entry for other, entry in self._known.items() if clock < entry[0]}
            self._known[key] = clock + REMEMBER_SECONDS, access
        return access

    async def _review(self, token: str) -> AccessToken | None:
        wish = {"group": GROUP, "resource": "sandboxruns", "verb": "create", "namespace": self._client.namespace}
        async with self._client.with_token(token) as theirs:
            try:
                identity = await theirs.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
                review = {"spec": {"resourceAttributes": wish}}
                rights = await theirs.request("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review)
            except PermissionDeniedError:
                return None
        user = identity["status"]["userInfo"]
        # Pods that share an account are different clients. A token's renewal changes none of this.
        client = repr([user["username"], user.get("uid"), user.get("extra", {}).get(POD_UID)])
        return AccessToken(token="", client_id=client, scopes=[SCOPE] if rights["status"]["allowed"] else [])
