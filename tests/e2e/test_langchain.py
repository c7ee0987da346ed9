"""The back end for deepagents, judged by LangChain's own suite."""

import inspect

import pytest
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_tests.integration_tests import SandboxIntegrationTests

import sandboxrun
from sandboxrun.langchain import SandboxRunBackend
from tests.e2e.examples import example

# These contradict deepagents 0.7 itself. docs/langchain.md says how.
CANNOT_PASS = {
    "test_glob",
    "test_glob_basic_pattern",
    "test_glob_hidden_files_explicitly",
    "test_glob_with_character_class",
    "test_glob_with_directories",
    "test_glob_with_question_mark",
    "test_write_existing_file_fails",
}


@pytest.fixture(scope="module")
def session(common):
    with common.client().session(language="dev", memory="1Gi") as made:
        yield made


# The suite's coroutines have no mark.
for _, check in inspect.getmembers(SandboxIntegrationTests, inspect.iscoroutinefunction):
    pytest.mark.asyncio(check)


class TestLangChainsSuite(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    def sandbox(self, session):
        return SandboxRunBackend(session)

    @pytest.fixture(autouse=True)
    def _expect_the_known_failures(self, request):
        if request.node.originalname in CANNOT_PASS:
            request.applymarker(pytest.mark.xfail(strict=True, raises=AssertionError))


def test_globs_give_absolute_paths_and_a_write_replaces(session):
    backend, folder = SandboxRunBackend(session), "/workspace/globbed"
    for name in ("a1.txt", "a2.txt", "a10.txt", ".hidden", "inner/b.py"):
        backend.write(f"{folder}/{name}", "first")
    for pattern, names in {
        "*.txt": ["a1.txt", "a10.txt", "a2.txt"],
        "a?.txt": ["a1.txt", "a2.txt"],
        "a[2-9].txt": ["a2.txt"],
        ".*": [".hidden"],
        "**/*.py": ["inner/b.py"],
    }.items():
        found = sorted(match["path"] for match in backend.glob(pattern, folder).matches)
        assert found == [f"{folder}/{name}" for name in names]
    assert backend.write(f"{folder}/a1.txt", "second").error is None
    assert session.read(f"{folder}/a1.txt") == b"second"


class ScriptedModel(GenericFakeChatModel):
    """Ends by repeating what its last tool said."""

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *arguments, **options):
        self.messages = iter([next(self.messages, AIMessage(messages[-1].text)), *self.messages])
        return super()._generate(messages, *arguments, **options)


def test_the_manuals_agent_writes_a_program_and_runs_it(common, monkeypatch):
    calls = {
        "write_file": {"file_path": "/workspace/sum.py", "content": "print(6 * 7)"},
        "execute": {"command": "python sum.py"},
    }
    turns = [AIMessage("", tool_calls=[{"name": name, "args": args, "id": name}]) for name, args in calls.items()]
    monkeypatch.setattr(sandboxrun, "Client", common.client)
    exec(example("langchain.md"), names := {})
    assert names["solve"](ScriptedModel(messages=iter(turns)), "Multiply.").startswith("42\n")


def test_a_slow_command_is_ended_and_long_output_loses_its_middle(session):
    backend = SandboxRunBackend(session, timeout_seconds=1, max_output_bytes=8)
    slow = backend.execute("echo a; sleep 30")
    assert (slow.exit_code, slow.output[:2]) == (124, "a\n")
    long = backend.execute("printf 0123456789abcdef", timeout=30)
    assert (long.output, long.truncated) == ("0123\n[8 bytes are left out]\ncdef", True)
