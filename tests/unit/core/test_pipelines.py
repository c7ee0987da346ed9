import re

import pytest
import yaml
from hera.workflows import models as argo
from hypothesis import given
from hypothesis import strategies as st

from dev import install
from dev.paths import CHART, ROOT
from sandboxrun.common.constants import RELEASE
from sandboxrun.common.cutting import cut_to_fit, encoded_size
from sandboxrun.common.excerpt import Excerpt
from sandboxrun.core.run import custom_runs
from sandboxrun.core.run.custom_runs import CustomRun, InvalidError
from tests.unit.samples import T0, at


@pytest.mark.parametrize(
    ("model", "path"),
    [(argo.WorkflowTemplate, "manifests/argo/templates.yaml"), (argo.Workflow, "examples/argo/fan-out.yaml")],
)
def test_argos_own_schema_knows_every_field(model, path):
    written = yaml.safe_load((ROOT / path).read_text())
    assert model.model_validate(written).model_dump(mode="json", by_alias=True, exclude_unset=True) == written


@pytest.mark.parametrize("name", ["task", "stepaction"])
def test_a_tekton_step_uses_exactly_the_params_that_it_declares(name):
    text = (CHART / f"tekton/{name}.yaml").read_text()
    assert set(re.findall(r"\$\(params\.(\w+)\)", text)) == {
        each["name"] for each in yaml.safe_load(text)["spec"]["params"]
    }


def test_one_version_everywhere():
    files = [*CHART.glob("argo/*"), *CHART.glob("tekton/*"), *ROOT.glob("examples/*/*")]
    tags = {tag for path in files for tag in re.findall(r"localhost/sandboxrun/\w+:(\S+)", path.read_text())}
    assert tags == {RELEASE, yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]} == {RELEASE}


def test_without_tekton_the_operator_cannot_create_runs():
    def verbs(values):
        documents = yaml.load_all(install.render(values), yaml.CSafeLoader)
        role = next(
            each
            for each in documents
            if each and (each["kind"], each["metadata"]["name"]) == ("ClusterRole", "sandboxrun-operator")
        )
        return {verb for rule in role["rules"] if "sandboxruns" in rule["resources"] for verb in rule["verbs"]}

    assert verbs({"tekton": {"enabled": True}}) - verbs({}) == {"create", "patch"}


@given(st.text('a"é\0<\n😀', max_size=600), st.integers(60, 400), st.integers(1, 50))
def test_an_excerpt_fits_and_is_whole_or_marked(text, limit, piece):
    excerpt, data = Excerpt(limit, encoded_size), text.encode()
    for start in range(0, len(data), piece):
        excerpt(data[start : start + piece])
    head, mark, tail = excerpt.text().partition(f"\n[cut: {len(data)} bytes in all]\n")
    assert encoded_size(excerpt.text()) <= limit
    assert bool(mark) == excerpt.is_cut == (encoded_size(text) > limit)
    assert (text.startswith(head) and text.endswith(tail)) if mark else head == text


def test_an_earlier_cut_never_hides_outside_the_mark():
    assert cut_to_fit("aaaaaazzzzzz", 100, 99) == "aaaa\n[cut: 99 bytes in all]\nzzzz"


def custom(observed=None, **spec):
    metadata = {"name": "task", "uid": "0123456789", "generation": 1}
    return CustomRun({"metadata": metadata, "spec": spec, "status": {"startTime": T0.isoformat()} | (observed or {})})


@pytest.mark.parametrize(
    ("text", "seconds"), [("1h0m0s", 3600), ("59m58.5s", 3598.5), ("500ms", 0.5), ("0s", None), (None, None)]
)
def test_gos_durations(text, seconds):
    assert custom(timeout=text).deadline() == (seconds and at(seconds))


def test_a_malformed_timeout_is_refused():
    with pytest.raises(InvalidError):
        custom_runs.build_run(custom(timeout="-5s"))


@pytest.mark.parametrize(
    ("subject", "reason", "expected"),
    [
        (custom(retries=1), "NonZeroExit", ("Unknown", "Running")),
        (custom({"retriesStatus": [{}]}, retries=1), "ImagePullFailed", ("False", "ImagePullFailed")),
        (custom(retries=1, status="RunCancelled"), "Cancelled", ("False", "CustomRunCancelled")),
        (custom(timeout="5s"), "Cancelled", ("False", "CustomRunTimedOut")),
        (custom(timeout="5s"), "Completed", ("True", "Completed")),
    ],
)
def test_what_follows_an_attempt(subject, reason, expected):
    (condition,) = custom_runs.after_attempt(subject, {"reason": reason, "message": ""}, at(9))["conditions"]
    assert (condition["status"], condition["reason"]) == expected
