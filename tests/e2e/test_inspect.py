"""The provider for Inspect, judged by Inspect's own checks and by whole evals."""

import json
import os
import signal
import subprocess
import sys

import pytest
import pytest_asyncio
from inspect_ai.util import SandboxUserUnsupportedError
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

from dev import gateway
from dev.images import STOCK_IMAGE
from sandboxrun import AsyncClient
from sandboxrun.inspect import SandboxRunConfig
from sandboxrun.inspect import provider as inspect_provider
from tests.e2e.examples import example
from tests.e2e.harness import LONGEST_COMMAND, SCRIPTS, eventually, unique

# docs/inspect.md has the reasons.
CANNOT_PASS = {
    "no root": {"test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"},
    "root": {
        "test_read_file_not_allowed",
        "test_write_text_file_without_permissions",
        "test_write_binary_file_without_permissions",
    },
}
EVAL = """
import json
from inspect_ai import eval
from inspect_ai.model import ModelOutput, get_model

def answer(messages, *_):
    if messages[-1].role == "tool":
        return ModelOutput.from_content("mock", messages[-1].text)
    return ModelOutput.for_tool_call("mock", "bash", {"command": "wc -l < notes.txt; id -u"})

(log,) = eval("count.py", model=get_model("mockllm/model", custom_outputs=answer), display="none")
accuracy = log.results and log.results.scores[0].metrics["accuracy"].value
print(json.dumps([log.status, accuracy, log.samples[0].output.completion]))
"""
SLEEPER = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample

@task
def sleeper():
    return Task([Sample("Wait.", setup="sleep 20") for _ in range(2)])
"""


# Inspect's checks are coroutines without a mark.
for check in [each for name, each in globals().items() if name.startswith("test_")]:
    pytest.mark.asyncio(check)


@pytest_asyncio.fixture(scope="module", params=CANNOT_PASS)
async def shared(request, machines):
    """The default class refuses root, so the provider must fall back by itself."""
    config = SandboxRunConfig(class_name=machines.class_name if request.param == "root" else None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inspect_provider, "AsyncClient", lambda: AsyncClient(machines.space.name))
        made = await inspect_provider.SandboxRunEnvironment.sample_init("checks", config, {})
    yield request.param, made["default"]
    await inspect_provider.SandboxRunEnvironment.sample_cleanup("checks", config, made, False)


@pytest.fixture
def sandbox_env(request, shared):
    if request.node.originalname in CANNOT_PASS[shared[0]]:
        # Any other error, such as a lost sandbox, fails the suite.
        expected = (AssertionError, pytest.fail.Exception, SandboxUserUnsupportedError)
        request.applymarker(pytest.mark.xfail(strict=True, raises=expected))
    return shared[1]


@pytest.fixture
def variables(space, gateways):
    key = gateway.create_key(space.name, unique("key"))
    return os.environ | {"SANDBOXRUN_URL": gateways[0], "SANDBOXRUN_API_KEY": key}


def sessions(space):
    return [each for each in space.list("sandboxsessions") if "deletionTimestamp" not in each["metadata"]]


def test_the_manuals_eval_is_solved_in_another_image(space, variables, any_image, registry, tmp_path):
    (tmp_path / "count.py").write_text(example("inspect.md"))
    service = {"image": STOCK_IMAGE.reference(registry), "command": "tail -f /dev/null"}
    compose = {"services": {"default": service}, "x-sandboxrun": {"className": any_image}}
    (tmp_path / "compose.yaml").write_text(json.dumps(compose))
    variables["SANDBOXRUN_API_KEY"] = gateway.create_key(space.name, unique("key"), f"--class={any_image}")
    printed = subprocess.check_output(
        [sys.executable, "-c", EVAL], cwd=tmp_path, env=variables, timeout=LONGEST_COMMAND
    )
    assert json.loads(printed) == ["success", 1.0, "3\n1000\n"]
    assert sessions(space) == []


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_eval_leaves_no_session(space, variables, tmp_path, ending):
    (tmp_path / "sleeper.py").write_text(SLEEPER)
    command = [
        SCRIPTS / "inspect",
        "eval",
        "sleeper.py",
        "--model=mockllm/model",
        "--sandbox=sandboxrun",
        "--display=none",
    ]
    # A shell's background job starts with SIGINT ignored.
    with subprocess.Popen(
        command, cwd=tmp_path, env=variables, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as running:
        eventually(lambda: len(space.sandboxes()) == 2)
        running.send_signal(ending)
    if ending == signal.SIGKILL:
        assert sessions(space)
        subprocess.run([SCRIPTS / "inspect", "sandbox", "cleanup", "sandboxrun"], env=variables, check=True)
    assert sessions(space) == []
