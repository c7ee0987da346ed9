"""The messages between the proxy and the operator, and the token that a sandbox shows."""

import hmac
from typing import Annotated

from pydantic import Field

from sandboxrun.api.base import Model
from sandboxrun.api.network import DeniedHosts

GRANTS_PORT = 8443
GRANTS_PATH = "/grants"


class Question(Model):
    namespace: str
    pod_uid: str
    # Where the connection came from.
    address: str
    # Refusals since the last question.
    denied: DeniedHosts = Field(default_factory=list)


class Substitution(Model):
    env: str
    placeholder: str
    value: Annotated[str, Field(repr=False)]
    hosts: list[str]
    # Empty for all.
    headers: list[str] = Field(default_factory=list)


class Upstream(Model):
    url: str
    authorization: Annotated[str, Field(repr=False)] = ""
    resolves_names: bool = False
    bypass: list[str] = Field(default_factory=list)


class Grant(Model):
    """All that one sandbox may do."""

    kind: str
    name: str
    uid: str
    class_name: str
    allow: list[str]
    ceiling: list[str]
    allowed_cidrs: list[str]
    max_connections: int
    trusted_cas: str = ""
    upstream: Upstream | None = None
    credentials: list[Substitution] = Field(default_factory=list)
    # With credentials: the key and certificate of the CA that this sandbox trusts.
    authority: Annotated[str, Field(repr=False)] = ""


def token_user(namespace: str, pod_uid: str) -> str:
    return f"{namespace}.{pod_uid}"


def token_password(key: str, user: str) -> str:
    """Derived, so that any operator can make it again and nothing has to store it."""
    return hmac.new(key.encode(), user.encode(), "sha256").hexdigest()[:32]
