"""Decides what a key may write, and translates names between its view and the cluster's. No I/O.

The API server checks the types afterwards, and refuses unknown fields. So a value of a wrong type is passed over here.
"""

from collections.abc import Collection, Iterator

from sandboxrun.api.key import KeySpec
from sandboxrun.client.kube.cluster import REQUEST_ANNOTATION, RUNS, SESSIONS, checked_name
from sandboxrun.common.constants import API_VERSION, GROUP, Object
from sandboxrun.common.keys import KEY_LABEL, name_prefix
from sandboxrun.gateway.errors import forbidden, invalid

KINDS = {RUNS: "SandboxRun", SESSIONS: "SandboxSession"}
# A run with this annotation takes no sandbox of its own.
IN_SESSION = f"{GROUP}/in-session"
# The fields of a spec that name an object, each with the key's list for it. `*` is any item of a list.
LISTED = {
    "className": "classes",
    "env.*.valueFrom.secretKeyRef.name": "secrets",
    "network.credentials.*.secretName": "secrets",
    "env.*.valueFrom.configMapKeyRef.name": "configMaps",
    "files.*.configMapKeyRef.name": "configMaps",
    "mounts.*.claimName": "claims",
    "storage.storageClassName": "storageClasses",
    "cancelWithPod": "",
}
EDITABLE = {RUNS: {"cancel", "ttlSecondsAfterFinished"}, SESSIONS: {"suspend", "network"}}


class OwnAnnotations(dict[str, str]):
    """The gateway's own marks on a new object. Nothing that is parsed from a request has this type."""


def values_at(value: object, path: list[str]) -> Iterator[object]:
    if not path:
        yield from [] if value is None else [value]
    elif path[0] == "*" and isinstance(value, list):
        for item in value:
            yield from values_at(item, path[1:])
    elif isinstance(value, dict):
        yield from values_at(value.get(path[0]), path[1:])


def _only(value: object, place: str, allowed: Collection[str] | None = None) -> Object:
    if not isinstance(value, dict):
        raise invalid(f"{place} must be a mapping.")
    if allowed is not None and (others := value.keys() - allowed):
        raise forbidden(f"An API key cannot set {min(others)[:100]} in {place}.")
    return value


def stored_name(key: KeySpec, name: object) -> str:
    return name_prefix(key.id) + checked_name(name if isinstance(name, str) else "")


def check_names(key: KeySpec, spec: Object, own_claims: Collection[str]) -> None:
    lists = key.to_object()
    lists["claims"] = [*lists.get("claims", []), *own_claims]
    if spec.get("className") is None and spec.get("sessionName") is None:
        spec = spec | {"className": "default"}
    for path, listing in LISTED.items():
        for name in values_at(spec, path.split(".")):
            if name not in lists.get(listing, []):
                advice = f"An admin can add it to the key's {listing}." if listing else "No key can."
                raise forbidden(f"The key may not name {str(name)[:253]} in {path.replace('.*', '[]')}. {advice}")


def inward(key: KeySpec, plural: str, manifest: object, own_claims: Collection[str]) -> Object:
    """The manifest to store. The caller must still check that its session and its owners are the key's."""
    given = _only(manifest, "a manifest", ("apiVersion", "kind", "metadata", "spec"))
    metadata = _only(given.get("metadata"), "metadata", ("name", "labels", "annotations", "ownerReferences"))
    spec, labels = dict(_only(given.get("spec"), "spec")), _only(metadata.get("labels", {}), "labels")
    if reserved := [name for name in labels if name.partition("/")[0].endswith(GROUP)]:
        raise forbidden(f"The label {reserved[0][:100]} is reserved.")
    notes = metadata.get("annotations", {})
    notes = dict(_only(notes, "annotations", None if isinstance(notes, OwnAnnotations) else [REQUEST_ANNOTATION]))
    check_names(key, spec, own_claims)
    if spec.get("sessionName") is not None:
        spec["sessionName"], notes[IN_SESSION] = stored_name(key, spec["sessionName"]), "true"
    if not isinstance(owners := metadata.get("ownerReferences", []), list) or len(owners) > 1:
        raise invalid("ownerReferences must be a list of at most one.")
    stored: Object = {"name": stored_name(key, metadata.get("name")), "labels": labels | {KEY_LABEL: key.id}}
    stored |= {"annotations": notes, "ownerReferences": [_owner(key, each) for each in owners]}
    return {"apiVersion": API_VERSION, "kind": KINDS[plural], "metadata": stored, "spec": spec}


def _owner(key: KeySpec, reference: object) -> Object:
    given = _only(reference, "an owner", ("apiVersion", "kind", "name", "uid"))
    if given.get("apiVersion") != API_VERSION or given.get("kind") not in list(KINDS.values()):
        raise forbidden("Only a run or a session of the same key can be an owner.")
    return given | {"name": stored_name(key, given.get("name"))}


def check_edit(plural: str, patch: object) -> Object:
    """Returns the edit of the spec."""
    given = _only(patch, "an edit", ("metadata", "spec"))
    _only(given.get("metadata", {}), "metadata", ["resourceVersion"])
    spec = _only(given.get("spec", {}), "spec", EDITABLE[plural])
    _only(spec.get("network", {}), "network", ["allow"])
    return spec


def is_own(key: KeySpec, stored: Object) -> bool:
    metadata = stored["metadata"]
    has_label: bool = metadata.get("labels", {}).get(KEY_LABEL) == key.id
    return has_label and str(metadata["name"]).startswith(name_prefix(key.id))


def outward(key: KeySpec, stored: Object) -> Object:
    """Changes a stored object into what the key sees."""
    prefix, metadata = name_prefix(key.id), stored["metadata"]
    metadata.pop("managedFields", None)
    del metadata["labels"][KEY_LABEL]
    for named in (metadata, *metadata.get("ownerReferences", [])):
        named["name"] = named["name"].removeprefix(prefix)
    if "sessionName" in (spec := stored["spec"]):
        spec["sessionName"] = spec["sessionName"].removeprefix(prefix)
    if "message" in (status := stored.get("status", {})):
        status["message"] = status["message"].replace(prefix, "")
    return stored
