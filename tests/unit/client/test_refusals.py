"""The causes here are the API server's own words. tests/e2e/test_refusals.py asks it for them."""

import pytest

from dev.generators.compatibility import current_fields
from sandboxrun import InvalidRequestError
from sandboxrun.common.patterns import IN_WORDS
from tests.unit.client.api import reply

SKIPPED_RULES = {"field": "<nil>", "message": "Invalid value: null: some validation rules were not checked"}
CAUSES = {
    'Invalid value: "object": set exactly one of code and command': "spec.a: set exactly one of code and command.",
    'Invalid value: "": must be a quantity such as 512Mi or 2Gi': "spec.a must be a quantity such as 512Mi or 2Gi.",
    "Invalid value: needs sessionName": "spec.a needs sessionName.",
    "Required value": "spec.a is required.",
    "Too long: may not be more than 20 bytes": "spec.a is too long: it may have at most 20 characters.",
    'Duplicate value: {"name":"A"}': 'spec.a has the same name, "A", as an earlier item.',
    'Duplicate value: map[string]interface {}{"path":"a"}': 'spec.a has the same path, "a", as an earlier item.',
    "Invalid value: 0: spec.a in body should have at least 1 items": "spec.a must not be empty.",
    'Invalid value: "number": spec.a in body must be of type integer: "number"': "spec.a must be a whole number.",
    """Invalid value: "b": spec.a in body should match '^c$'""": 'spec.a is "b": use text that matches ^c$.',
    "Words of a later release": "spec.a: Words of a later release.",
}


def refusal(api, connect, answer):
    api.script(reply(422, answer))
    with pytest.raises(InvalidRequestError) as raised:
        connect().request("POST", "/runs", {})
    return raised.value


@pytest.mark.parametrize(("cause", "words"), CAUSES.items())
def test_a_refusal_names_the_field_and_the_fault(api, connect, cause, words):
    details = {"kind": "SandboxRun", "causes": [{"field": "spec.a", "message": cause}, SKIPPED_RULES]}
    error = refusal(api, connect, {"reason": "Invalid", "message": "Raw.", "details": details})
    assert (error.reason, error.message) == ("Invalid", f"The SandboxRun is invalid. {words}")


def test_a_refusal_without_a_field_keeps_the_servers_words(api, connect):
    answer = {"reason": "Invalid", "message": "A policy denied it.", "details": {"causes": [{"message": "No."}]}}
    assert refusal(api, connect, answer).message == "A policy denied it."


def test_every_pattern_that_the_sdk_can_break_has_words():
    specs = ("SandboxRun.spec", "SandboxSession.spec")
    patterns = {field.get("pattern") for path, field in current_fields().items() if path.startswith(specs)}
    assert patterns - {None} == set(IN_WORDS)
