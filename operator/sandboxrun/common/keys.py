"""The form of an API key: a random ID, a secret, and the namespace, all in hex."""

import hashlib
import os
import re
from dataclasses import dataclass, field

from sandboxrun.common.constants import GROUP

KEYS = "sandboxkeys"
# This label is public: it has the ID of the key that made a run or a session.
KEY_LABEL = f"{GROUP}/key"
PERMISSIONS = ("exec", "read", "write", "ports")
# Some of E2B's SDKs take only keys with their own prefix.
_FORM = re.compile(r"(?:sbr|e2b)_(([0-9a-f]{12})[0-9a-f]{40}((?:[2367][0-9a-f]){1,63}))")


@dataclass(frozen=True)
class ApiKey:
    id: str
    namespace: str
    hash: str = field(repr=False)


def new_key(namespace: str) -> str:
    return f"sbr_{os.urandom(26).hex()}{namespace.encode().hex()}"


def parse_key(text: str) -> ApiKey | None:
    """The secret is random and long, so a plain hash protects it."""
    if not (match := _FORM.fullmatch(text)):
        return None
    return ApiKey(match[2], bytes.fromhex(match[3]).decode(), hashlib.sha256(match[1].encode()).hexdigest())


def name_prefix(key_id: str) -> str:
    """What the gateway puts before a key's names, so that two keys can use the same one."""
    return f"k{key_id}-"
