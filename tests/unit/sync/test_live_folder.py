import os
import shutil
import threading
from contextlib import chdir

import pytest

from sandboxrun import InvalidRequestError
from sandboxrun.cli import main
from sandboxrun.sync import writing
from sandboxrun.sync.live import LiveFolder, checked_root, settle_ignores
from tests.unit.client.waiting import wait_until
from tests.unit.sync.pairs import files_of, tree_of, write


def versions(pair, *arguments):
    with chdir(pair.mine):
        return main._invoke(["versions", *arguments])


def test_changes_cross_by_themselves_also_in_folders_that_are_new_moved_or_made_again(pair):
    (thread := threading.Thread(target=pair.live.run)).start()

    def crosses(source, target, name):
        for content in (b"first", b"second"):
            write(source, {name: content})
            wait_until(lambda: (target / name).exists() and (target / name).read_bytes() == content)  # noqa: B023

    try:
        for source, target in ((pair.mine, pair.theirs), (pair.theirs, pair.mine)):
            crosses(source, target, "a/b/c/file")
            crosses(target, source, "a/b/c/back")
            (source / "a").rename(source / "moved")
            crosses(source, target, "moved/b/c/other")
            shutil.rmtree(source / "moved/b")
            crosses(source, target, "moved/b/c/again")
            shutil.rmtree(source / "moved")
            wait_until(lambda: not os.listdir(target))  # noqa: B023
        write(pair.mine, {os.fsdecode(b"\xff"): b"no text"})
        crosses(pair.mine, pair.theirs, "later")
    finally:
        pair.live.stop()
        thread.join()


def test_a_conflict_keeps_both(pair):
    write(pair.mine, {"notes.txt": b"first", "gone": b"first"})
    pair.sync()
    write(pair.mine, {"notes.txt": b"mine", "gone": b"edited"})
    write(pair.theirs, {"notes.txt": b"theirs"})
    (pair.theirs / "gone").unlink()
    pair.sync()
    (copy,) = pair.mine.glob("notes.sandbox-conflict-*.txt")
    assert (
        files_of(pair.mine) == files_of(pair.theirs) == {"notes.txt": b"mine", copy.name: b"theirs", "gone": b"edited"}
    )
    assert pair.said(copy.name)


def test_an_edit_that_comes_during_a_download_survives(pair, monkeypatch):
    write(pair.mine, {"a": b"first"})
    pair.sync()
    write(pair.theirs, {"a": b"theirs"})
    original = writing.Writer._write_draft

    def edit_meanwhile(*arguments, **options):
        monkeypatch.setattr(writing.Writer, "_write_draft", original)
        write(pair.mine, {"a": b"mine"})
        return original(*arguments, **options)

    monkeypatch.setattr(writing.Writer, "_write_draft", edit_meanwhile)
    pair.sync()
    assert sorted(files_of(pair.mine).values()) == [b"mine", b"theirs"]


def test_what_the_sandbox_destroys_can_be_got_back(pair, capsys):
    write(pair.mine, {"src/a": b"a", "src/deep/b": b"b", "c": b"c"})
    (pair.mine / "link").symlink_to("c")
    (pair.mine / "c").chmod(0o700)
    before = tree_of(pair.mine)
    pair.sync()
    assert tree_of(pair.theirs) == before
    for content in (b"worse", b"worst"):
        write(pair.theirs, {"c": content})
        pair.sync()
    shutil.rmtree(pair.theirs / "src")
    (pair.theirs / "link").unlink()
    pair.sync()
    assert (tree_of(pair.mine), (pair.mine / "c").stat().st_mode & 0o777) == ({"c": b"worst"}, 0o700)
    assert (versions(pair, "ls", "c"), capsys.readouterr().out.count("\n")) == (0, 3)
    assert (versions(pair, "restore", "c"), files_of(pair.mine)) == (0, {"c": b"worse"})
    assert (versions(pair, "restore", "--since", "1h"), tree_of(pair.mine)) == (0, before)
    assert ("c", b"worst") in pair.kept()
    assert (versions(pair, "clear"), pair.kept(), versions(pair, "restore", "c")) == (0, [], 1)


def test_the_sandbox_cannot_push_the_users_versions_out(pair):
    pair.max_bytes = 20_000
    write(pair.mine, {"a": b"precious", "large": bytes(18_000)})
    pair.sync()
    for number in range(10):
        write(pair.theirs, {"a": b"%d" % number})
        pair.sync()
    assert [content for _, content in pair.kept()] == [b"precious", b"6", b"7", b"8"]
    (pair.theirs / "large").unlink()
    assert (pair.sync(), (pair.mine / "large").exists(), pair.said("no room")) == ({"large"}, True, True)


def test_incoming_bytes_are_bounded_across_restarts(pair):
    pair.max_bytes = 100_000
    write(pair.theirs, {"a": bytes(60_000), "b": bytes(60_000), "c": b"small"})
    for _ in range(2):
        assert (pair.sync(), set(tree_of(pair.mine))) == ({"b"}, {"a", "c"})
        pair.kill()
    write(pair.theirs, {f"empty{number}": b"" for number in range(50)})
    pair.sync()
    assert len(tree_of(pair.mine)) == 10


def test_the_ignore_rules_of_the_first_use_hold(pair):
    write(pair.mine, {".gitignore": b"\xef\xbb\xbf.env\r\nbuild/\r\n", ".env": b"secret", "build/a": b"mine"})
    pair.sync()
    assert (set(tree_of(pair.theirs)), pair.said("can so plant")) == ({".gitignore"}, True)
    write(pair.theirs, {".gitignore": b"", ".env": b"planted", "build/b": b"theirs"})
    pair.sync()
    pair.kill()
    pair.notices.clear()
    pair.sync()
    assert files_of(pair.mine) == {".gitignore": b"", ".env": b"secret", "build/a": b"mine"}
    assert ((pair.theirs / ".env").read_bytes(), pair.said("--reread-ignores")) == (b"planted", True)
    assert not pair.said("can so plant")


def test_a_folder_with_ignored_files_outlives_its_deletion(pair):
    write(pair.mine, {".gitignore": b"*.o", "a/b/code": b"1", "a/b/code.o": b"2"})
    pair.sync()
    shutil.rmtree(pair.theirs / "a")
    pair.sync()
    assert (set(files_of(pair.mine)), set(tree_of(pair.theirs))) == ({".gitignore", "a/b/code.o"}, {".gitignore"})
    write(pair.theirs, {"a": b"a file now"})
    pair.sync()
    assert sorted(files_of(pair.mine).values()) == [b"*.o", b"2", b"a file now"]


@pytest.mark.parametrize("name", [".git", ".GIT", ".Git ", ".git.", "GIT~1", ".g\u200cit"])
def test_nothing_crosses_under_a_name_of_gits_folder(pair, name):
    write(pair.theirs, {f"{name}/hooks/pre-commit": b"hostile", f"deep/{name}": b"gitdir: elsewhere"})
    write(pair.mine, {f"own/{name}/config": b"token"})
    pair.sync()
    assert (set(tree_of(pair.mine)), (pair.theirs / "own" / name).exists()) == (
        {"deep", "own", f"own/{name}", f"own/{name}/config"},
        False,
    )


def test_no_link_is_made_or_followed_here(pair, tmp_path):
    write(outside := tmp_path / "outside", {"secret": b"secret"})
    (pair.mine / "mine").symlink_to(outside)
    (pair.mine / "file").symlink_to(outside / "secret")
    (pair.theirs / "theirs").symlink_to("/etc")
    pair.sync()
    assert (set(tree_of(pair.mine)), pair.said("theirs is not synced")) == ({"mine", "file"}, True)
    for name in ("mine", "file"):
        (pair.theirs / name).unlink()
    write(pair.theirs, {"mine/secret": b"hostile", "file": b"hostile"})
    pair.sync()
    assert (tree_of(outside), files_of(pair.mine)["mine/secret"]) == ({"secret": b"secret"}, b"hostile")


def test_a_folder_that_becomes_a_link_unnoticed_is_not_written_through(pair, tmp_path, monkeypatch):
    (outside := tmp_path / "outside").mkdir()
    (pair.mine / "a").mkdir()
    pair.sync()
    write(pair.theirs, {"a/b": b"hostile"})
    original = writing.Writer.put

    def swap_first(*arguments, **options):
        monkeypatch.setattr(writing.Writer, "put", original)
        (pair.mine / "a").rmdir()
        (pair.mine / "a").symlink_to(outside)
        return original(*arguments, **options)

    monkeypatch.setattr(writing.Writer, "put", swap_first)
    pair.sync()
    assert tree_of(outside) == {}


def test_a_new_session_or_a_new_folder_deletes_nothing(pair):
    write(pair.mine, {"a": b"a"})
    pair.sync()
    pair.kill()
    (pair.theirs / "a").unlink()
    pair.session.resource["metadata"]["uid"] = "second"
    pair.sync()
    pair.mine.rename(pair.mine.with_name("elsewhere"))
    pair.mine.mkdir()
    with pytest.raises(InvalidRequestError, match="moved or deleted"):
        pair.sync()
    pair.kill()
    pair.sync()
    assert files_of(pair.mine) == files_of(pair.theirs) == {"a": b"a"}


def test_after_adopting_a_clone_the_users_side_wins(pair):
    write(pair.mine, {"edited": b"new", "untracked": b"1"})
    write(pair.theirs, {"edited": b"committed", "deleted": b"committed"})
    pair.live.adopt()
    pair.sync()
    assert files_of(pair.mine) == files_of(pair.theirs) == {"edited": b"new", "untracked": b"1"}


def test_some_folders_and_a_second_client_are_refused(pair, tmp_path):
    (pair.mine / ".git/hooks").mkdir(parents=True)
    for folder in ("/", os.path.expanduser("~"), tmp_path, pair.mine / ".git/hooks", tmp_path / "absent"):
        with pytest.raises(InvalidRequestError):
            checked_root(folder)
    pair.sync()
    with pytest.raises(InvalidRequestError, match="Another process"):
        LiveFolder(pair.session, pair.mine, settle_ignores(pair.mine, print), 1, print)


def test_a_folder_made_anew_between_two_starts_deletes_nothing(pair):
    write(pair.theirs, {"a": b"a"})
    for files in ({}, {"b": b"b"}):
        pair.sync()
        pair.kill()
        shutil.rmtree(pair.mine)
        pair.mine.mkdir()
        write(pair.mine, files)
    pair.sync()
    assert files_of(pair.mine) == {"a": b"a", "b": b"b"}


def test_a_rule_that_comes_later_holds_too_and_a_conflict_copy_is_never_ignored(pair):
    write(pair.mine, {".env.example": b"first"})
    pair.sync()
    pair.kill()
    write(pair.mine, {".gitignore": b".env*\n!.env.example", ".env": b"secret", ".env.example": b"mine"})
    write(pair.mine, {"nested/.git/info/exclude": b"key", "nested/key": b"secret"})
    write(pair.theirs, {".env.example": b"theirs"})
    pair.sync()
    assert (b"secret" in files_of(pair.theirs).values(), b"theirs" in files_of(pair.mine).values()) == (False, True)


def test_a_planted_bare_repository_is_not_asked_for_its_settings(pair):
    config = b"[core]\nrepositoryformatversion = 0\nexcludesFile = rules\n"
    write(pair.mine, {"HEAD": b"ref: refs/heads/a\n", "objects/a": b"", "refs/a": b"", "config": config, "rules": b"*"})
    pair.sync()
    assert (pair.theirs / "rules").exists()


def test_a_file_that_is_too_large_counts_as_refused(pair):
    with (pair.theirs / "large").open("wb") as sparse:
        sparse.truncate(257 * 2**20)
    os.mkfifo(pair.theirs / "pipe")
    assert (pair.sync(), tree_of(pair.mine)) == ({"large"}, {})


def test_a_restore_goes_past_an_obstacle_and_keeps_a_file_private(pair):
    write(pair.mine, dict.fromkeys("ayz", b"mine"))
    (pair.mine / "z").chmod(0o600)
    pair.sync()
    for name in "ayz":
        (pair.theirs / name).unlink()
    write(pair.theirs, {"y/n": b"theirs"})
    pair.sync()
    assert (versions(pair, "restore", "--since=1m"), set(files_of(pair.mine))) == (1, {"a", "y/n", "z"})
    assert (pair.mine / "z").stat().st_mode & 0o777 == 0o600
