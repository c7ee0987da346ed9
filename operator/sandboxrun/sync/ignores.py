"""Which paths stay on their own side. The sandbox cannot get at a file by editing the rules."""

import os
import posixpath
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from sandboxrun.common.constants import MIB, Object
from sandboxrun.common.paths import names_git_folder
from sandboxrun.sync.tree import CONFLICT_MARK, TEMPORARY_PREFIX

# As git does by default.
CASE = re.IGNORECASE if sys.platform == "darwin" else re.NOFLAG
# The library lacks the classes of POSIX.
CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "digit": "0-9",
    "lower": "a-z",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}
CLASSES |= {"blank": " \t", "space": " \t\r"}
MAX_RULES_CHARACTERS = MIB


class Rules:
    """Git's rules at one moment.

    `texts` has those of each folder, by its path from the repository's root, and `prefix` is the live folder's path.
    `tracked` are the files that a rule matches and that git has all the same.
    """

    def __init__(self, texts: Mapping[str, str], prefix: str = "", tracked: Sequence[str] = ()) -> None:
        self.texts, self.prefix, self._tracked = dict(texts), prefix, list(tracked)
        self._rules = {folder: _compile(text) for folder, text in texts.items()}
        self._exempt = {str(path) for file in map(PurePosixPath, tracked) for path in (file, *file.parents[:-1])}

    def stored(self) -> Object:
        return {"texts": self.texts, "prefix": self.prefix, "tracked": self._tracked}

    def lines(self) -> set[tuple[str, str]]:
        return {(folder, line) for folder, text in self.texts.items() for line in text.split("\n") if line}

    def add(self, folder: str, text: str) -> None:
        if text:
            self.texts[folder] = f"{self.texts.get(folder, '')}{text}\n"
            self._rules[folder] = _compile(self.texts[folder])

    def cover(self, path: str, *, is_folder: bool) -> bool:
        if path in self._exempt:
            return False
        parent = path
        while (parent := posixpath.dirname(parent)) in self._exempt:
            if self._match(parent, is_folder=True):
                return True
        return self._match(path, is_folder=is_folder)

    def _match(self, path: str, *, is_folder: bool) -> bool:
        folder = whole = posixpath.join(self.prefix, path)
        while folder:
            folder = posixpath.dirname(folder)
            relative = whole[len(folder) :].lstrip("/")
            for pattern, only_folders, ignores in self._rules.get(folder, ()):
                if (is_folder or not only_folders) and _names_itself(pattern, relative):
                    return ignores
        return False


@dataclass(frozen=True)
class Ignores:
    """What any start has found ignored stays so."""

    readings: Sequence[Rules] = ()

    def cover(self, path: str, *, is_folder: bool) -> bool:
        """For a path whose parent is not ignored."""
        if names_git_folder(name := posixpath.basename(path)) or name.startswith(TEMPORARY_PREFIX):
            return True
        return CONFLICT_MARK not in name and any(each.cover(path, is_folder=is_folder) for each in self.readings)


def _compile(text: str) -> list[tuple[re.Pattern[str], bool, bool]]:
    """Each rule's pattern, whether it is for folders only, and whether it ignores. The rule that wins comes first."""
    rules = []
    text = re.sub(r"\[:(\w+):\]", lambda found: CLASSES.get(found[1], found[0]), text)
    for line in reversed(text.split("\n")):
        only_folders = line.rstrip(" ").endswith("/")
        # Git passes over a malformed line too.
        with suppress(ValueError, re.error):
            for rule in GitIgnoreSpec.from_lines([line.rstrip(" ")[:-1] if only_folders else line]).patterns:
                if rule.regex:
                    rules.append((re.compile(rule.regex.pattern, CASE | re.DOTALL), only_folders, bool(rule.include)))
    return rules


def _names_itself(pattern: re.Pattern[str], path: str) -> bool:
    """The library's pattern has a group for a match of a parent folder. Counting that would let `!src` undo `*.key`."""
    return (match := pattern.search(path)) is not None and match.lastindex is None


def _read(file: Path) -> str:
    if not file.is_file():
        return ""
    with file.open(encoding="utf-8-sig", errors="replace") as opened:
        return opened.read(MAX_RULES_CHARACTERS)


def _ask_git(root: Path, *arguments: str) -> str:
    with suppress(FileNotFoundError):
        # The sandbox could make the folder look like a bare repository, with settings of its choice.
        command = ["git", "-C", str(root), "-c", "safe.bareRepository=explicit", "-c", "core.fsmonitor=false"]
        answer = subprocess.run([*command, *arguments], capture_output=True).stdout
        return os.fsdecode(answer).removesuffix("\n")
    return ""


def read_rules(root: Path) -> Rules:
    """Every `.gitignore` in and above the folder, the repository's own exclusions, and the user's."""
    tracked = _ask_git(root, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard").split("\0")[:-1]
    found = Rules({}, _ask_git(root, "rev-parse", "--show-prefix").rstrip("/"), tracked)
    default = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    found.add("", _read(root / (_ask_git(root, "config", "--path", "core.excludesFile") or default)))
    if exclusions := _ask_git(root, "rev-parse", "--git-path", "info/exclude"):
        found.add("", _read(root / exclusions))
    for above, place in zip(Path(found.prefix).parents, root.parents, strict=False):
        found.add(posixpath.join(*above.parts, "").rstrip("/"), _read(place / ".gitignore"))
    for walked, folders, files in os.walk(root):
        path = walked[len(str(root)) :].lstrip("/")
        own = posixpath.join(found.prefix, path).rstrip("/")
        if path and ".git" in folders:
            found.add(own, _read(Path(walked, ".git/info/exclude")))
        if ".gitignore" in files and not (file := Path(walked, ".gitignore")).is_symlink():
            found.add(own, _read(file))
        folders[:] = [
            name for name in folders if not Ignores([found]).cover(posixpath.join(path, name), is_folder=True)
        ]
    return found
