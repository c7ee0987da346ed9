"""Lets in the callers whose Kubernetes token may create runs in the server's namespace, and those with a key."""

import hashlib
import time

from mcp.server.auth.provider import AccessToken

from sandboxrun import AsyncClient, InvalidRequestError, PermissionDeniedError
from sandboxrun.common.constants import GROUP
from sandboxrun.common.keys import parse_key

SCOPE = "create-sandboxruns"
# How long a right that was taken away may go on working.
REMEMBER_SECONDS = 10
POD_UID = "authentication.kubernetes.io/pod-uid"


class Callers:
    """The review is made with the caller's own token, so the server needs no right to review others."""

    def __init__(self, client: AsyncClient, gateway_url: str) -> None:
        if not client.url:
            # This raises at start-up, and not at each call, if the cluster's address cannot take a token.
            client.with_token("")
        self._client, self._gateway_url = client, gateway_url or client.url
        # By the caller's ID. A key's sandboxes are made with that key, so its limits and its removal apply to them.
        self.key_clients: dict[str, AsyncClient] = {}
        self._known: dict[bytes, tuple[float, AccessToken]] = {}

    async def verify_token(self, token: str) -> AccessToken | None:
        if not (token.strip() and token.isascii() and token.isprintable()):
            return None
        key, clock = hashlib.sha256(token.encode()).digest(), time.monotonic()
        if (known := self._known.get(key)) and clock < known[0]:
            return known[1]
        if access := await (self._review_key(token) if parse_key(token) else self._review(token)):
            self._known = {other: entry for other, entry in self._known.items() if clock < entry[0]}
            self._known[key] = clock + REMEMBER_SECONDS, access
        return access

    async def _review_key(self, key: str) -> AccessToken | None:
        if not self._gateway_url:
            return None
        caller = hashlib.sha256(key.encode()).hexdigest()
        try:
            theirs = self.key_clients.get(caller) or AsyncClient(url=self._gateway_url, api_key=key)
            await theirs.request("GET", "/v1/key")
        except (PermissionDeniedError, InvalidRequestError):
            return None
        self.key_clients[caller] = theirs
        return AccessToken(token="", client_id=caller, scopes=[SCOPE])

    async def _review(self, token: str) -> AccessToken | None:
        if self._client.url:
            return None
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
