"""Allow-lists and credentials through each of our clients."""

import asyncio
import json

import pytest

from dev.paths import ROOT
from tests.e2e import test_custom_runs as custom_runs
from tests.e2e.egress import BEARER, CURL, new_path
from tests.e2e.harness import unique
from tests.e2e.steps import Step, apply_rbac
from tests.e2e.test_mcp import call, over_stdio


@pytest.fixture
def trip(world):
    """Shell code that needs a credential, an allowed host and a preset in turn, and a check that each call arrived."""
    path, mock = new_path(), world.mock
    yield f"{CURL} {BEARER} https://{mock.api}{path} https://{mock.other}{path} https://{mock.other}:8443{path}"
    assert [mock.token in header for header in world.authorizations(path)] == [True, False, False]


def flags(world):
    access = ("--allow", world.mock.other, "--preset", "mocks", "--credential", "TOKEN=token")
    return ("--class", world.class_name, "--language", "dev", *access)


@pytest.mark.parametrize("mode", ["--no-stdin", "--follow"])
def test_the_command_line(world, trip, mode):
    code, stdout, stderr = world.space.cli(
        "run", mode, *flags(world), "--", "sh", "-c", f"{trip} https://{world.mock.unlisted}"
    )
    assert (code, stdout) == (56, b"ok\nok\nok\n")
    assert f"sandboxrun: The proxy refused {world.mock.unlisted}:443.".encode() in stderr


def test_mcp(world, trip):
    async def main():
        async with over_stdio(world.space, *flags(world)) as client:
            assert f"reaches only: {world.mock.other}" in client.instructions
            return await call(client, "run_shell", command=trip)

    assert asyncio.run(main())["stdout"] == "ok\nok\nok\n"


@pytest.fixture(scope="module")
def pipelines(world, registry):
    for system in ("argo", "tekton"):
        apply_rbac(world.space, system, registry)


@pytest.mark.usefixtures("pipelines")
@pytest.mark.parametrize("kind", ["Argo", "Task", "StepAction"])
def test_pipeline_steps(world, registry, trip, kind):
    parameters = {
        "code": f"import os; os.system({trip!r})",
        "className": world.class_name,
        "language": "dev",
        "allow": f"example.test,\n{world.mock.other} ",
        "presets": "mocks",
        "credentials": "TOKEN=token/token",
    }
    start = Step.of_argo if kind == "Argo" else lambda *where, **given: Step.of_tekton(*where, kind, **given)
    step = start(world.space, registry, **parameters)
    assert (step.exit_code(), step.results()["stdout"]) == (0, "ok\nok\nok\n")
    world.space.kubectl("delete", "configmap", step.pod)


def test_a_custom_run(world, trip):
    network = {"allow": f"example.test {world.mock.other}", "presets": "mocks", "credentials": "TOKEN=token"}
    params = {"command": ["sh", "-c", trip], "className": world.class_name, "language": "dev", "network": network}
    assert custom_runs.ending(world.space, custom_runs.submit(world.space, params))["stdoutResult"] == "ok\nok\nok\n"


def test_the_doctor_tries_hosts_through_the_proxy(world):
    hosts = ("--reach", world.mock.other, "--reach", f"{world.mock.api}:81")
    report = json.loads(world.space.cli("doctor", "-o", "json", "--class", world.class_name, *hosts)[1])
    (failed,) = [check for check in report["checks"] if check["status"] == "failed"]
    assert (failed["check"], world.mock.other in failed["detail"]) == ("proxy", False)
    assert f"could not reach {world.mock.api}:81" in failed["detail"]


def test_the_agent_example(world):
    mock, branch, key = world.mock, unique("branch"), unique("key")
    world.space.cli_output("secret", "set", key, "--host", mock.other, "--header", "Authorization", stdin=key.encode())
    access = ("--credential", f"MODEL_KEY={key}", "--credential", "GIT_TOKEN=token", "--class", world.class_name)
    model = ("-e", "MODEL=mock", "-e", f"MODEL_URL=https://{mock.other}/model/{key}")
    agent = (ROOT / "examples/agent/agent.py", "--language", "dev", "--follow", *access, *model)
    code, stdout, stderr = world.space.cli("run", *agent, "--", f"https://{mock.api}/repo.git", branch, "Mend it")
    assert (code, stdout) == (0, b"$ echo mended > fix.txt\nDone.\n"), stderr
    assert world.authorizations(f"/model/{key}") == [f"Bearer {key}"] * 2
    assert (
        world.space.kubectl("exec", "mock", "--", "git", "-C", "/tmp/repo.git", "show", f"{branch}:fix.txt")
        == "mended\n"
    )
