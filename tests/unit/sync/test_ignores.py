import os
import random

import pytest

from cluster.shell import run
from sandboxrun.sync.ignores import Ignores, read_rules
from sandboxrun.sync.scanning import Scanner
from tests.unit.sync.pairs import write

NAMES = ("a", "b", "a.key", "é #")
STEPS = (*NAMES, "*", "**", "*.key", "?", "[ab]", "a*", "[[:lower:]]")


def random_rules(chance):
    def rule():
        steps = "/".join(chance.choices(STEPS, k=chance.choice([1, 1, 2, 3])))
        return chance.choice(["", "", "!", "/", "!/", "#"]) + steps + chance.choice(["", "", "", "/", "/", " ", "["])

    return chance.choice(["\n", "\r\n"]).join(rule() for _ in range(chance.randint(0, 4))).encode()


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 40))))
def test_a_folder_anywhere_in_a_repository_leaves_out_what_git_does(tmp_path, seed):
    chance, top = random.Random(seed), tmp_path / "top"
    run("git", "init", "--quiet", top)
    folders = ["", "in/", "in/a/", "in/a/b/", "in/b/", "in/b/a/"]
    write(top, {f"{folder}{name}": b"" for folder in folders for name in NAMES if f"{folder}{name}/" not in folders})
    write(top, {f"{folder}.gitignore": random_rules(chance) for folder in folders[1:]})
    write(top, dict.fromkeys([chance.choice([".gitignore", ".git/info/exclude"])], b"in/b/*.key\n[b]/a\n"))
    write(tmp_path, {"XDG_CONFIG_HOME/git/ignore": "é*".encode()})
    run("git", "-C", top / "in", "add", "--force", *chance.sample(["a/b/a", "b/a.key", "a.key", "b/a/b"], 2))
    listed = run("git", "-C", top / "in", "ls-files", "--cached", "--others", "--exclude-standard", "-z")
    scanner = Scanner(descriptor := os.open(top / "in", os.O_RDONLY), Ignores([read_rules(top / "in")]))
    scanner.refresh([""])
    os.close(descriptor)
    assert {path for path, version in scanner.tree.items() if version != "folder"} == set(listed.split("\0")[:-1])
