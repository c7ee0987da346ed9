"""Finds the changes of a CRD that would break what users stored, or wrote, for a release."""

import json
from collections.abc import Iterator

from cluster.shell import SetupError
from dev.generators.crds import build_crd
from dev.paths import ROOT
from sandboxrun.api.kinds import KINDS
from sandboxrun.common.constants import Object

RELEASED = ROOT / "tests/released/fields.jsonl"
CEILINGS = ("maxLength", "maxItems", "maxProperties", "maximum")
FLOORS = ("minLength", "minItems", "minProperties", "minimum")
FIXED = ("type", "format", "pattern", "x-kubernetes-int-or-string", "x-kubernetes-list-map-keys")


def current_fields() -> dict[str, Object]:
    schemas = {kind.name: build_crd(kind)["spec"]["versions"][0]["schema"]["openAPIV3Schema"] for kind in KINDS}
    return dict(field for name, schema in schemas.items() for field in fields_of(schema, name))


def fields_of(schema: Object, path: str) -> Iterator[tuple[str, Object]]:
    yield path, {key: schema[key] for key in (*FIXED, *CEILINGS, *FLOORS, "enum", "required") if key in schema}
    for name, field in schema.get("properties", {}).items():
        yield from fields_of(field, f"{path}.{name}")
    for key in ("items", "additionalProperties"):
        if key in schema:
            yield from fields_of(schema[key], f"{path}[]")


def breaks(released: dict[str, Object], current: dict[str, Object]) -> Iterator[str]:
    for path, old in released.items():
        if (new := current.get(path)) is None:
            yield f"{path} is dropped"
            continue
        yield from (f"{path} has another {key}" for key in FIXED if key in new and new[key] != old.get(key))
        yield from (f"{path} has a lower {key}" for key in CEILINGS if key in new and new[key] < old.get(key, 2**63))
        yield from (f"{path} has a higher {key}" for key in FLOORS if key in new and new[key] > old.get(key, -(2**63)))
        if "enum" in new and not set(old.get("enum", [None])) <= set(new["enum"]):
            yield f"{path} has fewer choices"
        yield from (f"{path}.{name} is required" for name in {*new.get("required", [])} - {*old.get("required", [])})


def released_fields() -> dict[str, Object]:
    return dict(map(json.loads, RELEASED.read_text().splitlines()))


def record() -> str:
    """Returns today's fields as the record that later changes are checked against. Raises if they break the old one."""
    if found := list(breaks(released_fields(), current_fields())):
        raise SetupError(f"This would break stored objects: {'; '.join(found)}.")
    return "".join(f"{json.dumps(field)}\n" for field in current_fields().items())
