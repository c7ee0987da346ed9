"""What a key may write, whatever shape its JSON has."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dev.generators.compatibility import current_fields
from sandboxrun import SandboxError
from sandboxrun.api.key import KeySpec
from sandboxrun.api.shape import Shape
from sandboxrun.client.manifests import SHAPE_FIELDS
from sandboxrun.common.keys import new_key, parse_key
from sandboxrun.common.patterns import OBJECT_NAME
from sandboxrun.gateway.tenants import policy

KEY = KeySpec(id="0" * 12, hash="0" * 64, secrets=["listed"])
WORDS = st.sampled_from(
    sorted(
        {
            *(part for path in policy.LISTED for part in path.split(".")),
            "metadata",
            "spec",
            "labels",
            "sessionName",
            "ownerReferences",
            "annotations",
            "a",
        }
    )
)
JSON = st.recursive(
    st.none() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
)


def test_each_field_of_a_spec_that_names_an_object_has_a_rule():
    naming = {
        path.partition(".spec.")[2].replace("[]", ".*")
        for path, field in current_fields().items()
        if path.startswith(("SandboxRun.spec.", "SandboxSession.spec.")) and field.get("pattern") == OBJECT_NAME
    }
    assert naming == policy.LISTED.keys() | {"sessionName"}


def test_a_streamed_run_gives_its_session_the_whole_shape():
    assert set(SHAPE_FIELDS) == {field.alias for field in Shape.model_fields.values()}


@given(JSON, JSON, st.booleans())
def test_any_json_is_refused_or_stored_as_the_keys_own(metadata, spec, is_named):
    metadata = metadata | {"name": "a"} if is_named and isinstance(metadata, dict) else metadata
    try:
        stored = policy.inward(KEY, "sandboxruns", {"metadata": metadata, "spec": spec}, [])
    except SandboxError:
        return
    assert policy.is_own(KEY, stored)
    assert (stored["spec"].get("sessionName") or "k000000000000-").startswith("k000000000000-")
    assert policy.outward(KEY, stored)["spec"] == spec


@pytest.mark.parametrize(
    "patch",
    [
        {"metadata": {"labels": {"sandboxrun.dev/key": None}}},
        {"metadata": {"annotations": {"sandboxrun.dev/port-80": "public"}}},
        {"spec": {"network": {"credentials": []}}},
        {"spec": {"network": None}},
        {"spec": {"className": "other"}},
        {"status": {}},
        [],
    ],
)
def test_an_edit_reaches_nothing_but_the_editable_fields(patch):
    with pytest.raises(SandboxError):
        policy.check_edit("sandboxsessions", patch)


def test_a_key_names_its_namespace_and_any_change_gives_another_hash():
    key = parse_key(text := new_key("team-1"))
    assert key.namespace == "team-1"
    changed = (text[:place] + ("7" if text[place] == "6" else "6") + text[place + 1 :] for place in range(len(text)))
    assert not [each for each in map(parse_key, (*changed, text[:-2])) if each and each.hash == key.hash]
