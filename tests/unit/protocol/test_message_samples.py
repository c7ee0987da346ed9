"""Holds the Python side of the protocol to the samples that the runner's Go tests also read."""

import json
from pathlib import Path
from typing import get_args

import pytest
from pydantic import BaseModel

from sandboxrun.protocol.runner import CaseReport, OpenRequest, PrepareRequest, RunnerResult, RunnerState, StartRequest

SAMPLES = Path(__file__).parents[2] / "messages"
MODELS = {
    "state": RunnerState,
    "result": RunnerResult,
    "start": StartRequest,
    "prepare": PrepareRequest,
    "case": CaseReport,
    "open": OpenRequest,
}


def sample(name):
    return json.loads((SAMPLES / f"{name}.json").read_text())


def unset_fields(value):
    if isinstance(value, BaseModel):
        yield from type(value).model_fields.keys() - value.model_fields_set
        value = dict(value)
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from unset_fields(item)


@pytest.mark.parametrize("name", MODELS)
def test_each_model_has_exactly_the_fields_of_its_sample(name):
    message = MODELS[name].model_validate(sample(name))
    assert message.to_object() == sample(name)
    assert not list(unset_fields(message))


@pytest.mark.parametrize(
    ("model", "field"), [(RunnerResult, "outcome"), (RunnerState, "network"), (RunnerState, "warmup")]
)
def test_the_models_know_the_runners_words(model, field):
    assert list(get_args(model.model_fields[field].annotation)) == sample("vocabulary")[field]
