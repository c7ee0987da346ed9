"""Decides what to do about a path, from its version on each side and the one on which they last agreed."""

import posixpath
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from sandboxrun.sync.records import Base
from sandboxrun.sync.tree import ABSENT, FOLDER, LINK, UNSYNCABLE, Tree


class Step(Enum):
    AGREE = auto()
    PUSH = auto()
    PULL = auto()
    # Both sides have changed it. The sandbox's version moves to a name of its own.
    SET_ASIDE = auto()
    # One side has removed a folder in which the other has news, so the folder counts as new.
    REVIVE = auto()
    # Its parent or its children come first.
    WAIT = auto()
    SKIP = auto()


@dataclass(frozen=True)
class Planner:
    base: Base
    local: Tree
    remote: Tree
    # Whether a path's step has failed, and would again.
    is_stuck: Callable[[str], bool]

    def step_for(self, path: str) -> Step:
        base, local, remote = self.base[path], self.local[path], self.remote[path]
        if UNSYNCABLE in (local, remote):
            return Step.SKIP
        if self._is_hidden(path):
            return Step.WAIT
        if local == remote:
            return Step.AGREE
        if local == base or (local == ABSENT and remote != base):
            return Step.SKIP if remote.startswith(LINK) else self._once_ready(Step.PULL, path, self.local, remote)
        if remote in (base, ABSENT):
            return self._once_ready(Step.PUSH, path, self.remote, local)
        return Step.SET_ASIDE

    def _is_hidden(self, path: str) -> bool:
        """What a folder that cannot be read holds is unknown, and not deleted."""
        while path := posixpath.dirname(path):
            if UNSYNCABLE in (self.local[path], self.remote[path]):
                return True
        return False

    def _once_ready(self, step: Step, path: str, target: Tree, version: str) -> Step:
        if target[posixpath.dirname(path)] != FOLDER:
            return Step.WAIT
        if target[path] != FOLDER:
            return step
        children = target.children(path)
        # A folder with ignored files cannot be removed. That matters only if something needs its name.
        is_in_the_way = version != ABSENT and any(map(self.is_stuck, [path, *children]))
        if is_in_the_way or any(target[child] != self.base[child] for child in children):
            return Step.REVIVE
        return Step.WAIT if children else step
