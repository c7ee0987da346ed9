"""What comes out of a sandbox is hostile."""

import json
import os
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from sandboxrun import SandboxError
from sandboxrun.client.attach.downloads import Download, matches
from sandboxrun.client.attach.messages import result_from_runner
from sandboxrun.protocol.frames import Frame, Kind


def entry(path, kind="file", **fields):
    return Frame(Kind.ENTRY, json.dumps({"path": path, "type": kind, **fields}).encode())


def data(content=b"hostile"):
    return Frame(Kind.OUT, content)


def download(root, *frames, globs=()):
    with closing(Download(root, globs, 20, user_chose_root=True)) as taker:
        taker.take([entry("", "folder"), *frames])
        return taker.complete()


def files_in(folder):
    return sorted(str(Path(base, name).relative_to(folder)) for base, _, names in os.walk(folder) for name in names)


@pytest.mark.parametrize(
    ("frames", "globs", "words"),
    [
        ([entry("../escaped"), data()], (), "leaves its folder"),
        ([entry("/tmp/escaped"), data()], (), "leaves its folder"),
        ([entry("link/escaped"), data()], (), "is a link"),
        ([entry("large", bytes=1), data(), data(), data()], (), "limit of 20"),
        ([entry("large", bytes=21)], (), "limit of 20"),
        ([entry(".bashrc"), data()], ["*.png"], "not asked for"),
        ([entry(""), data()], ["*"], "not asked for"),
        ([entry("a/" * 101 + "b")], (), "deep"),
        ([entry(7)], (), "malformed"),
    ],
)
def test_what_is_refused_leaves_nothing(tmp_path, frames, globs, words):
    (tmp_path / "into").mkdir()
    (tmp_path / "into/link").symlink_to(tmp_path)
    with pytest.raises(SandboxError, match=words):
        download(tmp_path / "into", *frames, globs=globs)
    assert files_in(tmp_path) == []


def test_links_and_gits_own_files_are_skipped_and_a_local_link_is_replaced(tmp_path):
    (tmp_path / "precious").write_text("mine")
    (tmp_path / "into").mkdir()
    (tmp_path / "into/a").symlink_to(tmp_path / "precious")
    frames = [entry("a"), data(), entry("b", "link", target="/"), entry("c/.GIT/hooks/x"), data()]
    assert download(tmp_path / "into", *frames).skipped == ["c/.GIT", "b"]
    assert (files_in(tmp_path), (tmp_path / "precious").read_text()) == (["into/a", "precious"], "mine")


def link(path, target):
    return entry(path, "link", target=target)


def test_a_link_is_made_only_if_it_leads_to_what_the_download_brought(tmp_path):
    (tmp_path / "mine").write_text("secret")
    brought = [entry("d", "folder"), entry("d/file"), data(), entry(".git/config"), data()]
    safe = [link("d/near", "file"), link("d/up", "../d/./near"), link("folder", "d/"), link("d/here", ".")]
    unsafe = {"absolute": str(tmp_path / "d"), "out": "..", "local": "mine", "git": ".git/config", "loop": "loop"}
    unsafe |= {
        "d/root": "..",
        "through": "d/here/../d",
        "dangling": "absent/../d",
        "chained": "local",
        "empty": "",
        "nul": "d/\0",
    }
    done = download(tmp_path, *safe, *brought, *(link(*pair) for pair in unsafe.items()))
    assert done.skipped == [".git", *unsafe]
    assert (tmp_path / "folder/up").read_bytes() == b"hostile"
    assert sorted(os.listdir(tmp_path)) == ["d", "folder", "mine"]
    assert download(tmp_path, *safe, *brought).skipped == [".git"]


def test_a_file_is_never_more_open_than_its_source_or_the_umask(tmp_path):
    modes = {"key": 0o600, "all": 0o7777, "nothing": 0}
    frames = [
        entry("d", "folder", mode=0o500, modified=7),
        *(entry(f"d/{name}", mode=mode, modified=5) for name, mode in modes.items()),
    ]
    before = os.umask(0o022)
    try:
        download(tmp_path, *frames, entry("far", modified=10**30))
    finally:
        os.umask(before)
    found = {
        path.name: (path.stat().st_mode & 0o7777, path.stat().st_mtime_ns)
        for path in [tmp_path / "d", *tmp_path.glob("d/*")]
    }
    assert found == {"d": (0o700, 7), "key": (0o600, 5), "all": (0o755, 5), "nothing": (0o400, 5)}


def test_a_folder_that_is_itself_gits_is_skipped(tmp_path):
    with closing(Download(tmp_path / ".git", (), 20, user_chose_root=False)) as taker:
        taker.take([entry("", "folder"), entry("config"), data()])
        assert (taker.complete().skipped, os.listdir(tmp_path)) == ([".git"], [])


def test_an_interrupted_download_keeps_the_old_file(tmp_path):
    def frames():
        yield from (entry("a"), data())
        raise KeyboardInterrupt

    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), closing(Download(tmp_path, (), 20, user_chose_root=True)) as taker:
        taker.take(frames())
    assert (files_in(tmp_path), (tmp_path / "a").read_text()) == (["a"], "old")


PATHS = st.lists(st.sampled_from(["a", "b", "..", ".", "", "link", "\0", "\ud800"]), max_size=4).map("/".join)


ENTRIES = st.builds(entry, PATHS, st.sampled_from(["file", "folder", "link"]), target=PATHS)
NAMES = st.lists(st.sampled_from(["a", "A", "b"]), min_size=1, max_size=2).map("/".join)
TARGETS = st.lists(st.sampled_from(["a", "b", "..", "."]), min_size=1, max_size=3).map("/".join)


TREES = st.lists(st.builds(entry, NAMES, st.sampled_from(["file", "folder", "link", "link"]), target=TARGETS))


@given(st.lists(TREES, max_size=3))
@example(
    [
        [entry("d/d", "folder"), entry("f"), link("l", "d/d"), link("y", "l/../../f")],
        [entry("e", "folder"), link("l", "e")],
    ]
)
def test_no_link_leads_outside_after_any_downloads(downloads):
    with tempfile.TemporaryDirectory() as name:
        (root := Path(name, "into").resolve()).mkdir()
        for frames in downloads:
            with suppress(SandboxError, OSError):
                download(root, *frames)
        assert all(Path(os.path.realpath(path)).is_relative_to(root) for path in root.rglob("*"))


@given(st.lists(st.one_of(ENTRIES, st.just(data(b"x")))))
def test_no_sequence_of_frames_writes_outside(frames):
    with tempfile.TemporaryDirectory() as name:
        root = Path(name, "into")
        root.mkdir()
        (root / "link").symlink_to(name)
        with suppress(SandboxError, OSError):
            download(root, *frames)
        assert os.listdir(name) == ["into"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    {
        "*.png": "a.png",
        "./*.png": "a.png",
        "**/*.png": "a.png out/c.png out/deep/d.png",
        "out/**/d.png": "out/deep/d.png",
        "out/": "out/c.png out/deep/d.png",
        "out/**": "out/c.png out/deep/d.png",
        "*/*.png": "out/c.png",
        "[^a].*": "b.txt",
        "x[1].csv": "x[1].csv",
        "**/**/**/c.png": "out/c.png",
    }.items(),
)
def test_globs_match_as_the_runners_do(pattern, expected):
    names = ["a.png", "b.txt", "out/c.png", "out/deep/d.png", "x[1].csv"]
    assert [name for name in names if matches(name, pattern)] == expected.split()


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text("a/.\x1bé="),
    lambda inner: (
        st.lists(inner) | st.dictionaries(st.sampled_from(["path", "content", "formats", "type", "figure"]), inner)
    ),
)


@given(
    st.dictionaries(
        st.sampled_from(["exitCode", "signal", "error", "outputs", "runMs", "stateLost", "results"]), ANYTHING
    )
)
def test_a_forged_result_is_a_result_or_a_typed_error(fields):
    try:
        message = result_from_runner({"outcome": "notFound", "exitCode": 1} | fields).message
    except SandboxError as error:
        message = error.message
    assert message.isprintable()
