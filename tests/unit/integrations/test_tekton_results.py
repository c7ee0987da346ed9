"""Results that Tekton would parse as JSON."""

import base64
import json
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from sandboxrun.cli import common
from sandboxrun.cli.commands.step import step
from sandboxrun.client.results import RunResult
from sandboxrun.common.cutting import encoded_size
from sandboxrun.core.run import custom_runs
from tests.unit.core.test_pipelines import custom
from tests.unit.samples import at

WHOLE = "$(steps.first.results.stdout)"
# By `ParamValue.UnmarshalJSON` in Tekton's source.
PARSED = ['["a","b"]', '["é", "b"]\n', "[]", "[null]", '{"a": "b"}\n', "{}", '"a"\n', ' "a"', "null\n"]
UNPARSED = ["", "plain\n", "42\n", "true", "[1]", '["a", ["b"]]', '{"a": 1}', ' ["a"]', '"a" "b"', "[" * 700]


@pytest.fixture
def result_file(monkeypatch, tmp_path):
    """What the step writes for code that prints a text, in a Pod whose next step has these arguments."""

    def written(text, *arguments):
        variables = {"SANDBOXRUN_STDOUT_FILE": str(tmp_path / "stdout"), "SANDBOXRUN_RESULT_BYTES": "800"}
        own = {"name": "step-first", "env": [{"name": name, "value": value} for name, value in variables.items()]}
        pod = {"metadata": {"name": "pod", "uid": "1"}, "spec": {"containers": [own, {"args": arguments}]}}

        def run(code, on_stdout, **_):
            on_stdout(text.encode())
            return RunResult("Completed", "", exit_code=0)

        client = SimpleNamespace(run=run, namespace="default", request=lambda *_: pod)
        monkeypatch.setattr(common, "open_client", lambda: client)
        CliRunner().invoke(step, env=variables | {"POD_NAME": "pod"}, catch_exceptions=False)
        return (tmp_path / "stdout").read_text()

    return written


@pytest.mark.parametrize("text", PARSED)
def test_a_later_step_gets_json_as_the_text_that_was_printed(result_file, text):
    assert json.loads(result_file(text, f"--input={WHOLE}")) == text


@pytest.mark.parametrize("text", UNPARSED, ids=range(len(UNPARSED)))
def test_other_output_is_written_as_it_is(result_file, text):
    assert result_file(text, WHOLE) == text


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["$(steps.other.results.stdout)"],
        ["$(steps.first.results.stdout[*])"],
        [WHOLE, "$(steps.first.results.stdout[0])"],
        [WHOLE, "$(steps.first.results.stdout.key)"],
    ],
)
def test_json_is_left_alone_for_a_tasks_result_and_for_a_step_that_takes_a_part(result_file, arguments):
    assert result_file('["a","b"]', *arguments) == '["a","b"]'


def test_quotes_never_overflow_the_result(result_file):
    text = json.dumps(["a"] * 100)
    written = result_file(text, WHOLE)
    assert encoded_size(text) < 800 < encoded_size(json.dumps(text))
    assert (encoded_size(written) <= 800, "\n[cut: 500 bytes in all]\n" in written) == (True, True)


@pytest.mark.parametrize("name", ["stdin", "code"])
@pytest.mark.parametrize(("value", "text"), [(["é", "b"], '["é","b"]'), ({"a": "b"}, '{"a":"b"}')])
def test_a_custom_run_takes_a_parsed_result_as_json(name, value, text):
    assert custom_runs.build_run(custom(params=[{"name": name, "value": value}]))["spec"] == {name: text}


def test_a_custom_run_also_gives_its_output_in_a_form_that_stays_text():
    status = custom_runs.after_attempt(custom(), {"reason": "Completed", "message": "", "stdout": PARSED[1]}, at(1))
    results = {each["name"]: each["value"] for each in status["results"]}
    assert base64.b64decode(results["stdoutBase64"]).decode() == results["stdout"] == PARSED[1]
