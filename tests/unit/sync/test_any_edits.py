"""Seeded edits on both sides, with broken lines and killed clients in between."""

import itertools
import os
import random
import shutil
from collections import Counter
from contextlib import suppress

import pytest

from sandboxrun.sync import live, records, writing
from tests.unit.sync.pairs import files_of, tree_of


class Killed(BaseException):
    pass


class Editor:
    """Every content is written once. One is `unreplaced` until an edit, and not the sync, takes it from a file."""

    def __init__(self, chance, pair):
        self.chance, self.pair, self.numbers = chance, pair, itertools.count()
        self.unreplaced, self.seen_here = set(), set()

    def path(self, root):
        return root.joinpath(*self.chance.choices("abc", k=self.chance.randint(1, 3)))

    def edit(self):
        root = self.chance.choice([self.pair.mine, self.pair.theirs])
        self.look()
        before, path = Counter(files_of(root).values()), self.path(root)
        with suppress(OSError):
            match self.chance.choice(["write", "write", "write", "delete", "move", "folder", "mode"]):
                case "write":
                    path.parent.mkdir(parents=True, exist_ok=True)
                    if path.is_dir():
                        shutil.rmtree(path)
                    path.write_bytes(b"%d " % next(self.numbers) * self.chance.choice([1, 1, 1, 70_000]))
                case "delete":
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
                case "move":
                    path.rename(self.path(root))
                case "folder":
                    path.unlink(missing_ok=True)
                    path.mkdir(parents=True)
                case "mode" if path.is_file():
                    path.chmod(path.stat().st_mode ^ 0o100)
        after = Counter(files_of(root).values())
        self.unreplaced = (self.unreplaced | set(after - before)) - set(before - after)
        self.seen_here -= set(before - after) if root == self.pair.mine else set()

    def look(self):
        drafts = ".sandboxrun-sync-"
        self.seen_here |= {content for name, content in files_of(self.pair.mine).items() if drafts not in name}


def killed_at(patches, owner, name, calls):
    original, count = getattr(owner, name), itertools.count()

    def wrapper(*arguments, **options):
        if next(count) == calls:
            raise Killed
        return original(*arguments, **options)

    patches.setattr(owner, name, wrapper)


def modes_of(root):
    return {name: os.stat(root / name).st_mode & 0o100 for name in files_of(root)}


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 25))))
def test_both_trees_end_equal_and_no_version_is_lost(pair, seed, monkeypatch):
    monkeypatch.setattr(live, "RECONNECT_SECONDS", (0, 0))
    editor = Editor(chance := random.Random(seed), pair)
    for _ in range(12):
        for _ in range(chance.randint(1, 8)):
            editor.edit()
        editor.look()
        with monkeypatch.context() as patches:
            match chance.choice(["whole", "whole", "cut", "killed"]):
                case "cut":
                    pair.session.budget = chance.choice([300, 3000, 300_000]) * chance.randint(1, 9) // 5
                case "killed":
                    places = [(records.Base, "set"), (records.Base, "save"), (writing.Writer, "_keep_file")]
                    killed_at(patches, *chance.choice([*places, (writing.os, "rename")]), chance.randint(0, 3))
            try:
                pair.sync()
            except Killed:
                pair.kill()
    pair.sync()
    assert tree_of(pair.mine) == tree_of(pair.theirs)
    assert modes_of(pair.mine) == modes_of(pair.theirs)
    present = set(files_of(pair.mine).values())
    assert editor.unreplaced <= present
    assert editor.seen_here <= present | {content for _, content in pair.kept()}
