import pytest

from dev.generators.crds import schema_of
from dev.paths import ROOT
from sandboxrun.api.kinds import KINDS
from sandboxrun.api.run_status import Reason

BOUNDS = {
    "string": {"maxLength", "enum"},
    "integer": {"maximum"},
    "array": {"maxItems"},
    "number": {"maximum"},
    "object": {"maxProperties", "properties"},
}


def walk(schema, path):
    yield path, schema
    for name, field in schema.get("properties", {}).items():
        assert field.get("description"), f"{path}.{name} has no description"
        yield from walk(field, f"{path}.{name}")
    for key in ("items", "additionalProperties"):
        if key in schema:
            yield from walk(schema[key], f"{path}[]")


@pytest.mark.parametrize("model", [model for kind in KINDS for model in (kind.spec, kind.status) if model])
def test_every_field_has_a_description_and_a_bound(model):
    for path, schema in walk(schema_of(model), model.__name__):
        if schema.get("type") != "boolean":
            assert BOUNDS[schema.get("type", "string")] & schema.keys(), f"{path} has no bound"


def test_a_runs_defaults_come_from_the_class_and_not_the_schema():
    assert [path for path, schema in walk(schema_of(KINDS[0].spec), "spec") if "default" in schema] == []


@pytest.mark.parametrize("reason", Reason)
def test_every_reason_is_in_the_manual(reason):
    assert f"| `{reason}` |" in "".join(
        (ROOT / f"docs/{page}.md").read_text() for page in ("sandboxrun", "sandboxpool", "sandboxsession")
    )
