"""The field reference in each kind's manual."""

import json
from collections.abc import Iterator

from dev.generators.crds import schema_of
from sandboxrun.api.base import MAX_INTEGER
from sandboxrun.api.kinds import Kind
from sandboxrun.common.constants import Object

MARKER = "<!-- `make generate` writes the rest of this page from the models. -->"


def field_reference(kind: Kind) -> str:
    lines = [MARKER]
    for part, model in (("spec", kind.spec), ("status", kind.status)):
        if not model:
            continue
        lines += [
            "",
            f"### {part}",
            "",
            "| Field | Type | Meaning |",
            "| --- | --- | --- |",
            *_rows(schema_of(model), ""),
        ]
    return "\n".join(lines) + "\n"


def _rows(schema: Object, prefix: str) -> Iterator[str]:
    for name, field in schema.get("properties", {}).items():
        meaning = field["description"].splitlines()
        if name in schema.get("required", []):
            meaning.append("Required.")
        default = schema.get("default", {}).get(name, field.get("default"))
        if default not in (None, "", -1) and not isinstance(default, dict):
            meaning.append(f"Default: `{default if isinstance(default, str) else json.dumps(default)}`.")
        yield f"| `{prefix}{name}` | {_type(field)} | {' '.join(meaning)} |"
        if "items" in field:
            yield from _rows(field["items"], f"{prefix}{name}[].")
        elif "additionalProperties" in field:
            yield from _rows(field["additionalProperties"], f"{prefix}{name}.NAME.")
        else:
            yield from _rows(field, f"{prefix}{name}.")


def _type(field: Object) -> str:
    if "enum" in field:
        return ", ".join(f"`{value}`" for value in field["enum"])
    if field.get("x-kubernetes-int-or-string"):
        return "quantity"
    if field.get("format") == "date-time":
        return "time"
    if "maxItems" in field:
        return f"list, up to {field['maxItems']}"
    if "maxProperties" in field:
        return f"map, up to {field['maxProperties']}"
    if "maxLength" in field:
        return f"string, up to {field['maxLength']:,}"
    if field.get("maximum", MAX_INTEGER) < MAX_INTEGER:
        return f"{field['minimum']:,} to {field['maximum']:,}"
    return str(field["type"])
