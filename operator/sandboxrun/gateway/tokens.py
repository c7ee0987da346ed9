"""Sandbox tokens: signed, so that any replica can check one and none is stored."""

import base64
import hmac
import os
from collections.abc import Collection
from dataclasses import dataclass

import jwt

from sandboxrun.client.errors import InvalidRequestError
from sandboxrun.client.kube.cluster import Cluster, checked_name
from sandboxrun.gateway.errors import unauthorized
from sandboxrun.gateway.tenants.inventory import Owner

PREFIX, ALGORITHM, SECRET_BYTES = "sbt_", "HS256", 32


@dataclass(frozen=True)
class Grant:
    owner: Owner
    session: str
    uid: str
    permissions: Collection[str]
    # In seconds since 1970.
    expiry: int


class Tokens:
    def __init__(self) -> None:
        self._secret = os.urandom(SECRET_BYTES)

    async def share(self, cluster: Cluster, namespace: str, name: str) -> None:
        """Takes the signing key from a Secret. The first replica that finds that empty puts its own there."""
        path = f"/api/v1/namespaces/{checked_name(namespace)}/secrets/{checked_name(name)}"
        while "key" not in (stored := await cluster.request("GET", path)).get("data", {}):
            version = {"resourceVersion": stored["metadata"]["resourceVersion"]}
            patch = {"metadata": version, "data": {"key": base64.b64encode(self._secret).decode()}}
            try:
                await cluster.request("PATCH", path, patch)
            except InvalidRequestError as error:
                if error.reason != "Conflict":
                    raise
        self._secret = base64.b64decode(stored["data"]["key"])
        if len(self._secret) < SECRET_BYTES:
            raise InvalidRequestError("Invalid", f"The key in the Secret {name} has under {SECRET_BYTES} bytes.")

    def issue(self, grant: Grant) -> str:
        claims = {"key": grant.owner, "sub": grant.session, "uid": grant.uid, "can": sorted(grant.permissions)}
        return PREFIX + jwt.encode(claims | {"exp": grant.expiry}, self._secret, ALGORITHM)

    def derive(self, purpose: str, subject: str) -> str:
        """A token that never expires, for a subject that does."""
        return hmac.new(self._secret, f"{purpose} {subject}".encode(), "sha256").hexdigest()

    def read(self, token: str) -> Grant:
        try:
            claims = jwt.decode(token.removeprefix(PREFIX), self._secret, [ALGORITHM])
        except jwt.ExpiredSignatureError:
            raise unauthorized("The token has expired.") from None
        except jwt.InvalidTokenError:
            raise unauthorized("The token is not valid.") from None
        return Grant(tuple(claims["key"]), claims["sub"], claims["uid"], claims["can"], claims["exp"])
