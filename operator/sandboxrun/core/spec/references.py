"""The Secrets, ConfigMaps and claims that a spec names, and whether their owners offer them."""

import base64
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Literal

from sandboxrun.api.network import Network
from sandboxrun.api.run import KeyReference, RunSpec
from sandboxrun.api.shape import Mount
from sandboxrun.common.constants import HEADERS_ANNOTATION, HOSTS_ANNOTATION, OPERATOR_ACCOUNT, SECRETS_ROLE, Object
from sandboxrun.common.hosts import split_list
from sandboxrun.core.names import USE_LABEL
from sandboxrun.core.verdicts import RefusedError, listed, quoted

ReferenceKind = Literal["Secret", "ConfigMap", "PersistentVolumeClaim"]
Reference = tuple[ReferenceKind, str]


class Unread(Enum):
    MISSING = "missing"
    FORBIDDEN = "forbidden"


def claims_of(mounts: Iterable[Mount]) -> set[Reference]:
    return {("PersistentVolumeClaim", mount.claim_name) for mount in mounts}


def credentials_of(network: Network | None) -> set[Reference]:
    return {("Secret", credential.secret_name) for credential in (network and network.credentials) or []}


def references_of(spec: RunSpec) -> set[Reference]:
    sources = [variable.value_from for variable in spec.env or [] if variable.value_from]
    maps = [source.config_map_key_ref for source in sources] + [file.config_map_key_ref for file in spec.files or []]
    found = claims_of(spec.mounts or []) | credentials_of(spec.network)
    found.update(("Secret", source.secret_key_ref.name) for source in sources if source.secret_key_ref)
    found.update(("ConfigMap", reference.name) for reference in maps if reference)
    return found


@dataclass(frozen=True, repr=False)
class Referenced:
    namespace: str
    operator_namespace: str
    objects: Mapping[Reference, Object | Unread]

    def check_mounts(self, mounts: Iterable[Mount]) -> None:
        for index, mount in enumerate(mounts):
            use = "read" if mount.read_only else "write"
            self._offered(f"spec.mounts[{index}].claimName", "PersistentVolumeClaim", mount.claim_name, use)

    def value(self, field: str, kind: ReferenceKind, reference: KeyReference) -> bytes:
        return _entry(field, kind, self._offered(field, kind, reference.name, "read"), reference.name, reference.key)

    def credential(self, field: str, name: str, key: str) -> tuple[bytes, list[str], list[str]]:
        """The value, its hosts, and the headers that it is held to."""
        mark = f"kubectl -n {self.namespace} annotate secret {name} {HOSTS_ANNOTATION}=HOST"
        make = f"Create it with: sandboxrun -n {self.namespace} secret set {name} --host HOST"
        stored = self._found(field, "Secret", name, make)
        notes = stored["metadata"].get("annotations") or {}
        if not (hosts := split_list(notes.get(HOSTS_ANNOTATION, ""))):
            raise RefusedError(f"{field}: Secret {quoted(name)} does not say where it may go. Say so with: {mark}")
        return _entry(field, "Secret", stored, name, key), hosts, split_list(notes.get(HEADERS_ANNOTATION, "").lower())

    def admins_value(self, field: str, name: str, key: str) -> bytes:
        """Reads a Secret that a class names. The admin chose it, so it needs no offer."""
        return _entry(field, "Secret", self._found(field, "Secret", name, "An admin must create it."), name, key)

    def _offered(self, field: str, kind: ReferenceKind, name: str, use: str) -> Object:
        label = f"kubectl -n {self.namespace} label --overwrite {kind.lower()} {name} {USE_LABEL}={use}"
        stored = self._found(field, kind, name, f"Create it, then offer it with: {label}")
        if kind == "Secret" and HOSTS_ANNOTATION in (stored["metadata"].get("annotations") or {}):
            raise RefusedError(
                f"{field}: Secret {quoted(name)} is a credential, and never enters a sandbox."
                " Name it in spec.network.credentials."
            )
        if (stored["metadata"].get("labels") or {}).get(USE_LABEL) not in (use, "write"):
            raise RefusedError(f"{field}: {kind} {quoted(name)} is not offered to {use}. Offer it with: {label}")
        return stored

    def _found(self, field: str, kind: ReferenceKind, name: str, if_missing: str) -> Object:
        stored = self.objects[kind, name]
        if stored is Unread.FORBIDDEN and kind == "Secret":
            raise RefusedError(
                f"{field}: the operator may not read Secrets in this namespace. Allow it with:"
                f" kubectl -n {self.namespace} create rolebinding {SECRETS_ROLE} --clusterrole={SECRETS_ROLE}"
                f" --serviceaccount={self.operator_namespace}:{OPERATOR_ACCOUNT}"
            )
        if stored is Unread.FORBIDDEN:
            raise RefusedError(
                f"{field}: the operator may not read this {kind}. An admin must restore its ClusterRole."
            )
        if stored is Unread.MISSING:
            raise RefusedError(f"{field}: there is no {kind} {quoted(name)}. {if_missing}")
        return stored


def _entry(field: str, kind: ReferenceKind, stored: Object, name: str, key: str) -> bytes:
    encoded: dict[str, str] = stored.get("data" if kind == "Secret" else "binaryData") or {}
    texts: dict[str, str] = (kind == "ConfigMap" and stored.get("data")) or {}
    if key in texts:
        return texts[key].encode()
    if key in encoded:
        return base64.b64decode(encoded[key])
    raise RefusedError(
        f"{field}: {kind} {quoted(name)} has no key {quoted(key)}. Use one of: {listed([*texts, *encoded])}."
    )
