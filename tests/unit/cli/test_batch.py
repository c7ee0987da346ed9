"""`sandboxrun batch` against a scripted runner, which prints each case's code."""

import json
import subprocess
import sys

import pytest

from tests.unit.client import scripted

RIGHT, WRONG = ({"id": name, "code": "é", "expected_stdout": text} for name, text in (("a", "é"), ("b", "no")))
CLEAN = f"{json.dumps(RIGHT, ensure_ascii=False)}\n{json.dumps(WRONG)}\n"


@pytest.fixture
def batch(tmp_path):
    def run(content, *flags):
        (tmp_path / "cases").write_bytes(content if isinstance(content, bytes) else content.encode())
        command = [sys.executable, "-m", "sandboxrun.cli", "batch", "cases", "--kubeconfig", cluster.kubeconfig, *flags]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
        return done.returncode, [json.loads(line) for line in done.stdout.splitlines()], done.stderr

    with scripted.serving(tmp_path, multiplexes=True) as cluster:
        cluster.release()
        run.streams = cluster.runner.streams
        yield run


@pytest.mark.parametrize(
    "content", [CLEAN, "\ufeff" + CLEAN.replace("\n", "\r\n"), CLEAN.rstrip(), CLEAN.replace("\n", " \n\n")]
)
def test_a_file_as_editors_save_it_gives_the_same_results(batch, content):
    code, results, summary = batch(content)
    assert [(each["id"], each["reason"], each["stdout"]) for each in results] == [
        ("a", "Completed", "é"),
        ("b", "WrongOutput", "é"),
    ]
    assert (code, summary.split()[-4:]) == (0, ["1", "Completed", "1", "WrongOutput"])


def test_each_bad_line_is_named_and_the_rest_run(batch):
    bad = [b"{", b"[1]", b'{"code": "\xe9"}', b'{"cod": "1"}', json.dumps(RIGHT).encode(), b'"' + b"x" * 2**24 + b'"']
    code, results, stderr = batch(b"\n".join([json.dumps(RIGHT).encode(), *bad, b'{"code": "1", "meta": {"a": 1}}']))
    assert (code, [(each["line"], each.get("meta")) for each in results]) == (1, [(1, None), (8, {"a": 1})])
    causes = ["not JSON", "no object", "not UTF-8", "Did you mean code", "id is that of line 1", "over 16 MiB"]
    for number, (line, cause) in enumerate(zip(stderr.splitlines(), causes, strict=False), 2):
        assert line.startswith(f"sandboxrun: Line {number}: ")
        assert cause in line


@pytest.mark.parametrize(
    ("content", "words"), [(CLEAN.encode("utf-16"), "Save it as UTF-8"), (json.dumps([RIGHT], indent=1), "jq -c")]
)
def test_another_format_is_refused_whole(batch, content, words):
    code, results, stderr = batch(content)
    assert (code, results, words in stderr, len(stderr.splitlines())) == (125, [], True, 1)


def test_resume_goes_by_id_and_never_harms_another_file(batch, tmp_path):
    assert batch(json.dumps(WRONG), "-o", "results")[0] == 0
    before = (results := tmp_path / "results").read_text()
    assert "Add --resume" in batch(CLEAN, "-o", "results")[2]
    results.write_text(before + '{"li')
    assert "1 of them from before" in batch(CLEAN, "-o", "results", "--resume")[2]
    assert [json.loads(line)["id"] for line in results.read_text().splitlines()] == ["b", "a"]
    assert sum("source" in each.request["job"] for each in batch.streams) == 2
    (tmp_path / "notes").write_text("my notes")
    assert "Line 1 of notes is no result" in batch(CLEAN, "-o", "notes", "--resume")[2]
    assert "cannot go to the file of the cases" in batch(CLEAN, "-o", "cases", "--resume")[2]
    assert (tmp_path / "notes").read_text() == "my notes"
