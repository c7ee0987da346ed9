"""The sandbox's side may be any program."""

import json
import sys

import pytest

from sandboxrun import SandboxError
from sandboxrun.sync import remote
from tests.unit.sync.pairs import Pair, tree_of

FILE = f"file:{'0' * 64}"
# It answers the first request with a file's lines, and each `get` with some content.
HELPER = """
import sys
for number, line in enumerate(sys.stdin):
    print(open(sys.argv[1]).read() if number == 0 else "", end="")
    print('{"type": "data", "data": "aGk="}\\n' * ('"get"' in line) + '{"type": "done"}', flush=True)
"""


def state(path, version=FILE):
    return json.dumps({"type": "state", "path": path, "version": version})


@pytest.fixture
def answering(tmp_path):
    pair = Pair(tmp_path, [sys.executable, "-c", HELPER, tmp_path / "lines"])

    def answer(*lines):
        (tmp_path / "lines").write_text("".join(f"{line}\n" for line in lines))
        return pair

    yield answer
    pair.kill()


@pytest.mark.parametrize(
    "line",
    [
        *(state(path) for path in ("../out", "/tmp/out", "a/../../out", "", ".", "a\0", "\udcff", 1, None)),
        *(state("a", version) for version in ("file:short", "link:", 1, ["folder"])),
        *("no JSON", "[]", "[" * 100_000, "x" * 2**21, '{"type": "data"}'),
    ],
    ids=lambda line: line[:50],
)
def test_a_malformed_message_stops_it(answering, tmp_path, line):
    with pytest.raises(SandboxError) as raised:
        (pair := answering(line)).sync()
    assert (raised.value.reason, tree_of(pair.mine), (tmp_path / "out").exists()) == ("ProtocolError", {}, False)


def test_a_path_under_what_is_no_synced_folder_is_dropped(answering):
    pair = answering(state(".git", "folder"), state(".git/config"), state("a", "link:/tmp"), state("a/b"), state("c/d"))
    assert (pair.sync(), tree_of(pair.mine)) == (set(), {})


def test_a_file_that_never_matches_its_hash_does_not_hold_it_for_ever(answering):
    (pair := answering(state("a"))).sync()
    assert tree_of(pair.mine) == {"a": b"hi"}


def test_the_number_of_entries_is_bounded(answering, monkeypatch):
    monkeypatch.setattr(remote, "MAX_ENTRIES", 50)
    with pytest.raises(SandboxError, match="over 50 entries"):
        answering(*(state(f"f{number}") for number in range(51))).sync()
