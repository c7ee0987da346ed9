"""CustomRuns, driven as Tekton's pipeline controller drives them."""

import pytest

from tests.e2e.harness import API_VERSION, eventually, manifest, unique

OURS = {"apiVersion": API_VERSION, "kind": "SandboxRun"}


def submit(space, params, **spec):
    name = unique("custom")
    spec = ({} if "customSpec" in spec else {"customRef": OURS}) | spec
    spec["params"] = [{"name": key, "value": value} for key, value in params.items()]
    space.create(manifest("tekton.dev/v1beta1", "CustomRun", name, spec=spec))
    return name


def ending(space, name):
    status = space.wait(name, "jsonpath={.status.completionTime}", kind="customrun")
    (condition,) = status["conditions"]
    return status | condition | {each["name"] + "Result": each["value"] for each in status["results"]}


def running_run(space, name):
    status = space.wait(name, "condition=Succeeded=Unknown", kind="customrun")
    space.running(run := status["extraFields"]["sandboxRunName"])
    return run


def test_params_stay_text_and_results_come_back(common):
    text = 'a: "b"\r\n$$ $(HOME) {"k": true,  "n": 1.0}'
    params = {
        "command": ["sh", "-c", 'cat - f; printf %s "$A$0"', text],
        "stdin": text,
        "env": {"A": text},
        "files": {"f": text},
    }
    foreign = submit(common, {}, customRef={"apiVersion": "example.test/v1", "kind": "SandboxRun"})
    status = ending(
        common, submit(common, params | {"timeoutSeconds": "30", "resources": {"processes": "32"}, "image": ""})
    )
    assert (status["status"], status["stdoutResult"], status["exitCodeResult"], status["reasonResult"]) == (
        "True",
        text * 4,
        "0",
        "Completed",
    )
    assert "status" not in common.get("customrun", foreign)


def test_retries_are_new_runs_and_only_the_last_failure_counts(space, witness):
    embedded = OURS | {"spec": witness.spec("[ $(wc -l < /witness/starts) = 3 ]")}
    first = ending(space, submit(space, {}, customSpec=embedded, retries=1))
    assert (first["status"], first["reason"], first["exitCodeResult"], len(first["retriesStatus"])) == (
        "False",
        "NonZeroExit",
        "1",
        1,
    )
    second = ending(space, submit(space, {}, customSpec=embedded, retries=5))
    assert (second["status"], second["retriesStatus"], len(witness.starts())) == ("True", [], 3)


def test_the_timeout_is_for_each_attempt(common):
    status = ending(common, submit(common, {"command": ["sleep", "99"]}, timeout="2s", retries=1))
    assert [each["conditions"][0]["reason"] for each in (*status["retriesStatus"], status)] == ["CustomRunTimedOut"] * 2


def test_cancelling_ends_the_sandbox_and_deleting_removes_the_run(space):
    name = submit(space, {"command": ["sleep", "99"]}, retries=3)
    run = running_run(space, name)
    space.patch("customrun", name, {"spec": {"status": "RunCancelled"}})
    assert (ending(space, name)["reason"], space.status(run)["reason"]) == ("CustomRunCancelled", "Cancelled")
    space.assert_no_pod_is_left()
    space.kubectl("delete", "customrun", name)
    eventually(lambda: not space.list("sandboxruns"))


@pytest.mark.parametrize(
    ("params", "spec", "reason", "words"),
    [
        ({"code": "1", "size": "vast"}, {}, "Rejected", "spec.size"),
        ({"code": "1", "script": "1"}, {}, "CustomRunValidationFailed", 'no param "script"'),
        ({"code": "1", "timeoutSeconds": "1m"}, {}, "CustomRunValidationFailed", "whole number"),
        ({"command": "ls"}, {}, "CustomRunValidationFailed", "an array"),
        ({"code": "1", "resources": {"gpus": "1"}}, {"retries": 2}, "CustomRunValidationFailed", "gpus"),
        ({"code": "1"}, {"workspaces": [{"name": "a", "emptyDir": {}}]}, "CustomRunWorkspaceNotSupported", "Task"),
    ],
)
def test_what_never_ran_fails_without_an_exit_code(common, params, spec, reason, words):
    status = ending(common, submit(common, params, **spec))
    assert (status["status"], status["reason"], status["exitCodeResult"]) == ("False", reason, "")
    assert words in status["message"]
