"""Many cases at once: `Client.map`, `sandboxrun batch` and `spec.cases`."""

import asyncio
import json
import signal
import subprocess
import sys

import pytest
import yaml

from dev.paths import ROOT
from sandboxrun import AsyncClient, NotStartedError
from soak.cases import try_cases
from tests.e2e.harness import KubectlError, eventually, manifest, never_started

DOUBLE = "print(2 * int(input()))"


def verdicts(status):
    return [case["reason"] for case in status["cases"]]


@pytest.mark.long
def test_mixed_cases_each_get_one_result_while_sandboxes_are_deleted(space):
    assert try_cases(space.name, 240, 2, seed=1).problems == []


def test_a_setup_runs_once_and_its_files_are_shared_read_only(space):
    source = '#include <stdio.h>\nint main(){int n;scanf("%d",&n);printf("%d\\n",2*n);}'
    setup = "cc main.c -o main && mkdir data && echo shared > data/a && ln -s /tmp link"
    cases = [
        {"command": "echo spoilt > main; echo spoilt > data/a; rm -f main data/a; echo own > own"},
        {"command": ["./main"], "stdin": "21", "expected_stdout": "42"},
        {"command": "cat data/*; ls . link/", "files": {"data/b": "own\n"}},
    ]
    _, doubled, listed = space.client().map(cases, sandboxes=1, language="dev", setup=setup, files={"main.c": source})
    assert doubled.ok, doubled
    assert listed.stdout.split() == ["shared", "own", ".:", "data", "link", "main", "main.c", "link/:"]


def test_a_failed_setup_or_a_refused_sandbox_raises_and_leaves_nothing(space):
    client = space.client()
    with pytest.raises(NotStartedError, match="broken") as failure:
        list(client.map(["1"] * 9, sandboxes=2, setup="echo broken >&2; exit 3"))
    assert (failure.value.reason, failure.value.result.exit_code) == ("SetupFailed", 3)
    with pytest.raises(NotStartedError, match=r"spec\.resources\.cpu"):
        list(client.map(["1"], cpu=64))
    assert not client.list_sessions()


def test_the_async_twin_uses_a_warm_pod_and_keeps_checkers_apart(space):
    (warm,) = space.full(pool := space.pool())
    boot = "open('/proc/sys/kernel/random/boot_id').read()"

    async def cases():
        yield {"code": f"print({boot}, end='')", "checker": f"assert open('output').read() != {boot}"}
        yield {"code": "print(1)", "expected_stdout": "2"}

    async def grade():
        async with AsyncClient(space.name) as client:
            return [result.reason async for result in client.map(cases(), sandboxes=1)], await client.list_sessions()

    assert asyncio.run(grade()) == (["Completed", "WrongOutput"], [])
    assert warm not in {pod["metadata"]["name"] for pod in space.spare_pods(pool)}


def test_a_source_may_make_its_next_case_from_the_last_result(space):
    async def count_up():
        answers = asyncio.Queue()
        answers.put_nowait("0")

        async def cases():
            for _ in range(3):
                yield f"print({await answers.get()} + 1, end='')"

        async with asyncio.timeout(90), AsyncClient(space.name) as client:
            async for result in client.map(cases(), sandboxes=1):
                answers.put_nowait(result.stdout)
        return answers.get_nowait()

    assert asyncio.run(count_up()) == "3"


def test_a_session_compiles_again_after_another_setup(space):
    source = '#include <stdio.h>\n#include "n.h"\nint main(){printf("%d",N);}'
    name = space.session(language="c")
    for number in "12":
        files = [{"path": "n.h", "content": f"#define N {number}"}]
        spec = {"code": source, "files": files, "setup": ["true"], "cases": [{"expectedStdout": number}]}
        assert verdicts(space.run(sessionName=name, **spec)) == ["Completed"]


def test_a_batch_goes_on_after_an_interruption_and_names_bad_lines(space, tmp_path):
    lines = [json.dumps({"id": n, "code": DOUBLE, "stdin": str(n), "expected_stdout": str(2 * n)}) for n in range(40)]
    lines[3:5] = ["{broken", json.dumps({"code": "print(1)", "expected_stdout": "2"})]
    (cases := tmp_path / "cases.jsonl").write_text("\ufeff" + "\r\n".join(lines))
    arguments = ("batch", cases, "-j", "1", "-o", results := tmp_path / "results.jsonl", "--resume")
    with subprocess.Popen(space.command(*arguments), stderr=subprocess.DEVNULL) as first:
        eventually(lambda: results.exists() and results.read_text())
        first.terminate()
    assert first.returncode == 128 + signal.SIGTERM
    assert not space.client().list_sessions()
    before = results.read_text()
    results.write_text(before + '{"line": 9, "id')
    code, _, stderr = space.cli(*arguments)
    assert results.read_text().startswith(before)
    assert [json.loads(line)["line"] for line in results.read_text().splitlines()] == [1, 2, 3, *range(5, 41)]
    assert (code, stderr.startswith(b"sandboxrun: Line 4: It is not JSON")) == (1, True)
    assert stderr.split()[-7:] == b"38 Completed 1 WrongOutput 1 Bad lines".split()


@pytest.mark.timed
def test_the_example_grades_its_solutions(space):
    example = [sys.executable, ROOT / "examples/evals/grade.py", "--namespace", space.name]
    printed = subprocess.run(example, capture_output=True, text=True, check=True).stdout
    assert printed == (ROOT / "examples/evals/expected.txt").read_text()


def test_the_examples_of_cases(space):
    space.kubectl("create", "-f", ROOT / "examples/cases.yaml")
    assert verdicts(space.ending("cases")) == ["Completed", "Completed", "WrongOutput"]
    (task,) = yaml.safe_load((ROOT / "examples/tekton/grade.yaml").read_text())["spec"]["pipelineSpec"]["tasks"]
    spec = {"customSpec": task["taskSpec"], "params": task["params"]}
    space.create(manifest("tekton.dev/v1beta1", "CustomRun", "grade", spec=spec))
    results = space.wait("grade", "condition=Succeeded", kind="customrun")["results"]
    assert {"name": "verdicts", "value": "Completed Completed"} in results


def test_a_run_gives_each_case_its_verdict(common):
    code = "import os, time\nassert not os.path.exists('left'); open('left', 'w')\nexec(input())"
    cases = {
        "Completed": {"stdin": "print('a  ')", "expectedStdout": "a\r\n\n"},
        "WrongOutput": {"stdin": "print('b')", "expectedStdout": "a", "name": "second"},
        "NonZeroExit": {"stdin": "exit('oops')"},
        "TimedOut": {"stdin": "time.sleep(9)", "timeoutSeconds": 0.5},
        "CpuTimeExceeded": {"stdin": "while True: print('y' * 999)", "cpuSeconds": 0.3},
        "OutOfMemory": {"stdin": "b'x' * 2**27"},
    }
    status = common.run(code=code, cases=list(cases.values()), caseLimits={"memory": "64Mi"})
    assert (status["phase"], status["reason"], status["casesPassed"]) == ("Failed", "WrongOutput", 1)
    assert verdicts(status) == list(cases)
    assert status["message"] == '1 of 6 cases passed. Case "second": Line 1 of the output is "b", and should be "a".'
    assert [status["cases"][0]["stdout"], status["cases"][2]["stderr"]] == ["a  \n", "oops\n"]
    assert status["cases"][4]["stdoutTruncated"]


@pytest.mark.long
def test_two_hundred_cases_of_one_compiled_program(common):
    code = '#include <stdio.h>\nint main(){int n;scanf("%d",&n);printf("%d\\n",2*n);fputs(__TIME__,stderr);}'
    cases = [{"stdin": str(number), "expected_stdout": str(2 * number)} for number in range(200)]
    result = common.client().run(code, language="c", cases=cases)
    assert (result.reason, result.message) == ("Completed", "200 of 200 cases passed.")
    assert len({case.stderr for case in result.cases}) == 1


def test_a_compilers_error_and_a_timeout_of_the_whole_run(common):
    broken = common.submit(language="c", code="int main( {", cases=[{}, {}])
    slow = common.submit(
        code="import time; time.sleep(float(input()))",
        timeoutSeconds=8,
        cases=[{"stdin": "0"}, {"stdin": "99", "timeoutSeconds": 60}, {"stdin": "0"}],
    )
    broken, slow = common.endings([broken, slow])
    assert (broken["reason"], verdicts(broken), "error" in broken["stderr"]) == (
        "SetupFailed",
        ["NotStarted"] * 2,
        True,
    )
    assert (slow["reason"], verdicts(slow)) == ("TimedOut", ["Completed", "TimedOut", "NotStarted"])


def test_cases_with_a_setup_and_a_checker_in_a_session(space):
    status = space.run(
        sessionName=space.session(),
        command=["sh", "made.sh"],
        files=[{"path": "source", "content": 'echo "$1"'}],
        setup=["sh", "-c", "cp source made.sh; echo built"],
        checker={"code": "assert abs(float(open('output').read()) - float(open('answer').read())) < 0.1, 'far'"},
        cases=[{"args": [guess], "expectedStdout": "3.14"} for guess in ("3.1", "4")],
    )
    assert (verdicts(status), status["stdout"]) == (["Completed", "WrongOutput"], "built\n")
    assert status["message"].endswith("AssertionError: far")


def test_cases_that_cannot_work_are_refused(common):
    for spec, words in (
        ({"cases": [{}], "stdin": "x"}, "Each case has a stdin"),
        ({"compare": "Exact"}, "is needed by"),
        ({"cases": [{}] * 201}, "at most 200"),
        ({"cases": [{"stdin": "x" * 300_000, "expectedStdout": "x" * 300_000}]}, "too large"),
    ):
        with pytest.raises(KubectlError, match=words):
            common.submit(code="1", **spec)
    never_started(common.run(code="1", cases=[{"memory": "1Gi"}]), "Rejected", "spec.cases[0].memory", "512Mi")
