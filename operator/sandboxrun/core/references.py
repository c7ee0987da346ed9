"""The Secrets, ConfigMaps and claims that a spec names, and whether their owners offer them."""

import base64
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Literal

from sandboxrun.api.constants import Object
from sandboxrun.api.run import KeyReference, RunSpec
from sandboxrun.api.shape import Mount
from sandboxrun.core.names import OPERATOR_ACCOUNT, SECRETS_ROLE, USE_LABEL
from sandboxrun.core.verdicts import RefusedError, listed, quoted

ReferenceKind = Literal["Secret", "ConfigMap", "PersistentVolumeClaim"]
Reference = tuple[ReferenceKind, str]


class Unread(Enum):
    MISSING = "missing"
    FORBIDDEN = "forbidden"


def claims_of(mounts: Iterable[Mount]) -> set[Reference]:
    return {("PersistentVolumeClaim", mount.claim_name) for mount in mounts}


def references_of(spec: RunSpec) -> set[Reference]:
    sources = [variable.value_from for variable in spec.env or [] if variable.value_from]
    maps = [source.config_map_key_ref for source in sources] + [file.config_map_key_ref for file in spec.files or []]
    found = claims_of(spec.mounts or [])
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
        stored = self._offered(field, kind, reference.name, "read")
        encoded: dict[str, str] = stored.get("data" if kind == "Secret" else "binaryData") or {}
        texts: dict[str, str] = (kind == "ConfigMap" and stored.get("data")) or {}
        if reference.key in texts:
            return texts[reference.key].encode()
        if reference.key in encoded:
            return base64.b64decode(encoded[reference.key])
        raise RefusedError(
            f"{field}: {kind} {quoted(reference.name)} has no key {quoted(reference.key)}."
            f" Use one of: {listed([*texts, *encoded])}."
        )

    def _offered(self, field: str, kind: ReferenceKind, name: str, use: str) -> Object:
        stored, kubectl = self.objects[kind, name], f"kubectl -n {self.namespace}"
        label = f"{kubectl} label --overwrite {kind.lower()} {name} {USE_LABEL}={use}"
        if stored is Unread.FORBIDDEN and kind == "Secret":
            raise RefusedError(
                f"{field}: the operator may not read Secrets in this namespace. Allow it with:"
                f" {kubectl} create rolebinding {SECRETS_ROLE} --clusterrole={SECRETS_ROLE}"
                f" --serviceaccount={self.operator_namespace}:{OPERATOR_ACCOUNT}"
            )
        if stored is Unread.FORBIDDEN:
            raise RefusedError(
                f"{field}: the operator may not read this {kind}. An admin must restore its ClusterRole."
            )
        if stored is Unread.MISSING:
            raise RefusedError(f"{field}: there is no {kind} {quoted(name)}. Create it, then offer it with: {label}")
        if (stored["metadata"].get("labels") or {}).get(USE_LABEL) not in (use, "write"):
            raise RefusedError(f"{field}: {kind} {quoted(name)} is not offered to {use}. Offer it with: {label}")
        return stored
