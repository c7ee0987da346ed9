"""Carries out the planner's steps. Each names the version that it replaces, so a change made meanwhile survives."""

import itertools
import posixpath
import secrets
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sandboxrun.common.constants import MIB
from sandboxrun.sync.connection import malformed
from sandboxrun.sync.descriptors import open_file, open_folder
from sandboxrun.sync.plans import Planner, Step
from sandboxrun.sync.records import Base
from sandboxrun.sync.remote import RemoteFolder
from sandboxrun.sync.scanning import Scanner
from sandboxrun.sync.tree import (
    ABSENT,
    BLOCK_BYTES,
    CONFLICT_MARK,
    FOLDER,
    MAX_FILE_BYTES,
    UNSYNCABLE,
    RefusedError,
    StaleError,
    is_file,
)
from sandboxrun.sync.writing import Writer, explained

# So few requests and their small answers fit into the line's buffers, so neither side waits for the other to read.
BATCH = 32
TRIES = 2


def conflict_name(path: str) -> str:
    place, name = posixpath.split(path)
    stem, extension = posixpath.splitext(name)
    return posixpath.join(place, f"{stem[:40]}{CONFLICT_MARK}{secrets.token_hex(3)}{extension[:16]}")


class Reconciler:
    """It lives as long as one connection."""

    def __init__(
        self,
        root: int,
        base: Base,
        local: Scanner,
        writer: Writer,
        remote: RemoteFolder,
        max_bytes: int,
        notify: Callable[[str], None],
    ) -> None:
        self._root, self._base, self._local, self._writer, self.remote = root, base, local, writer, remote
        self._max_bytes, self._notify = max_bytes, notify
        self._pending = {*base.paths(), *(path for path, _ in local.tree.items())}
        # How often a path's step has failed since either side last changed it.
        self._failures: Counter[str] = Counter()
        self._planner = Planner(base, local.tree, remote.tree, lambda path: self._failures[path] >= TRIES)
        self.refused: set[str] = set()

    def try_again(self) -> None:
        self._failures.clear()

    def advance(self) -> bool:
        """Take each step that is due. Returns false if there was none."""
        for tree in (self._local.tree, self.remote.tree):
            self._pending |= tree.changed
            for path in tree.changed:
                # A folder that could not be removed may be empty now.
                del self._failures[path], self._failures[posixpath.dirname(path)]
            tree.changed.clear()
        steps = defaultdict(list)
        for path in sorted(self._pending):
            step = self._planner.step_for(path)
            if step in (Step.AGREE, Step.REVIVE) or not self._planner.is_stuck(path):
                steps[step].append(path)
        try:
            self._take(steps)
        finally:
            self._base.save()
        return any(steps[step] for step in (Step.PUSH, Step.PULL, Step.SET_ASIDE, Step.REVIVE))

    def _take(self, steps: defaultdict[Step, list[str]]) -> None:
        for path in steps[Step.AGREE]:
            if self._base[path] != self._local.tree[path]:
                self._base.set(path, self._local.tree[path])
            self._pending.discard(path)
            self.refused.discard(path)
        for path in steps[Step.REVIVE]:
            self._base.set(path, ABSENT)
            del self._failures[path]
        for path in steps[Step.SKIP]:
            is_link = UNSYNCABLE not in (self._local.tree[path], self.remote.tree[path])
            self.refused |= {path} & self.remote.oversized
            why = f"it is over {MAX_FILE_BYTES // MIB} MiB, cannot be read, or is a special file"
            self._notify(f"{path} is not synced: {'the sandbox made it a link' if is_link else why}.")
        for step, take in ((Step.PUSH, self._push), (Step.PULL, self._pull)):
            paths = iter(steps[step])
            while batch := list(itertools.islice(paths, BATCH)):
                take(batch)
                self._base.save()
        for path in steps[Step.SET_ASIDE]:
            with self._attempt(path):
                self.remote.ask_move(path, other := conflict_name(path))
                self._await_answer()
                self._notify(f"Both sides changed {path}. Yours keeps the name, and the sandbox's is {other}.")
                # Its next state starts the count anew. If there is none, it is not moved for ever.
                self._failures[path] += 1

    @contextmanager
    def _attempt(self, path: str) -> Iterator[None]:
        try:
            yield
        except StaleError:
            self._failures[path] += 1
            self._local.refresh([path])
            if self._planner.is_stuck(path) and FOLDER not in (self._base[path], self._local.tree[path]):
                self.refused.add(path)
                self._notify(f"{path} is not synced: something that is ignored, or differs in case, has its name.")
        except RefusedError as error:
            self._failures[path] = TRIES
            self.refused.add(path)
            self._notify(f"{path} is not synced: {str(error).rstrip('.')}.")

    def _await_answer(self) -> None:
        for _ in self.remote.answer():
            raise malformed("content that was not asked for")

    def _push(self, paths: list[str]) -> None:
        sent = {}
        for path in paths:
            with self._attempt(path):
                if not is_file(version := self._local.tree[path]):
                    sent[path] = self.remote.ask_put(path, version, None)
                    continue
                place, name = posixpath.split(path)
                with explained(), open_folder(self._root, place) as folder:
                    file = open_file(folder, name)
                with file:
                    sent[path] = self._local.tree[path] = self.remote.ask_put(path, version, file)
        for path, version in sent.items():
            with self._attempt(path):
                self._await_answer()
                self.remote.record(path, version)
                self._base.set(path, version)

    def _pull(self, paths: list[str]) -> None:
        wanted = {path: (self._local.tree[path], self.remote.tree[path]) for path in paths}
        for path, (_, version) in wanted.items():
            if is_file(version):
                self.remote.ask_get(path)
        for path, (expected, version) in wanted.items():
            answer = self.remote.answer() if is_file(version) else iter(())
            with self._attempt(path):
                self._write(path, expected, version, answer)
            # The rest of a refused file.
            with suppress(StaleError, RefusedError):
                for _ in answer:
                    pass

    def _write(self, path: str, expected: str, version: str, answer: Iterator[bytes]) -> None:
        room, size = self._max_bytes - self._base.pulled_bytes + self._base.pulled(path), 0
        too_much = RefusedError(f"the sandbox's files here would pass {self._max_bytes} bytes. Raise --max-size")

        def content() -> Iterator[bytes]:
            nonlocal size
            for piece in answer:
                if (size := size + len(piece)) > min(room, MAX_FILE_BYTES):
                    raise too_much
                yield piece

        if version != ABSENT and room < BLOCK_BYTES:
            raise too_much
        written = self._writer.put(path, expected, version, content(), is_users=not self._base.pulled(path))
        self._local.tree[path] = written
        self._base.set(path, written, 0 if written == ABSENT else max(size, BLOCK_BYTES))
        if written == FOLDER:
            self._local.entered.add(path)
