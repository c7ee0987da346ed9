"""What a release stored must open whole in every later one."""

import pytest
import yaml

from dev.generators.compatibility import breaks, current_fields, released_fields
from dev.paths import ROOT
from sandboxrun.api.kinds import KINDS


def is_within(stored, parsed):
    if isinstance(stored, dict):
        return all(key in parsed and is_within(value, parsed[key]) for key, value in stored.items())
    if isinstance(stored, list):
        return len(stored) == len(parsed) and all(map(is_within, stored, parsed))
    # JSON has one kind of number.
    return stored == parsed if isinstance(parsed, float) else str(stored) == str(parsed)


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_the_models_keep_every_field_of_stored_objects(kind):
    objects = list(yaml.safe_load_all((ROOT / f"tests/released/{kind.plural}.yaml").read_text()))
    assert objects
    for stored in objects:
        assert is_within(stored["spec"], kind.spec.model_validate(stored["spec"]).to_object())
        assert not kind.status or is_within(stored["status"], kind.status.model_validate(stored["status"]).to_object())


def test_no_released_field_is_dropped_or_narrowed():
    assert list(breaks(released_fields(), current_fields())) == []


@pytest.mark.parametrize(
    ("path", "change", "complaint"),
    [
        ("SandboxRun.status.stdoutBase64", None, "is dropped"),
        ("SandboxRun.spec.code", {"maxLength": 10}, "lower maxLength"),
        ("SandboxRun.spec.code", {"minLength": 1}, "higher minLength"),
        ("SandboxRun.spec.code", {"pattern": "a"}, "another pattern"),
        ("SandboxPool.spec.replicas", {"type": "string"}, "another type"),
        ("SandboxSession.spec.network.mode", {"enum": ["None"]}, "fewer choices"),
        ("SandboxRun.spec", {"required": ["language"]}, "language is required"),
    ],
)
def test_the_check_sees_a_break(path, change, complaint):
    fields = current_fields()
    fields[path] = change and fields[path] | change
    (found,) = breaks(released_fields(), fields)
    assert path in found
    assert complaint in found
