"""Two folders on this machine, with the real runner as the sandbox's side."""

import os
import subprocess
import threading
from contextlib import closing, suppress

from sandboxrun import RunResult, SandboxLostError
from sandboxrun.sync.history import History
from sandboxrun.sync.live import LiveFolder, settle_ignores


class LocalSession:
    """Its line breaks once `budget` bytes have crossed."""

    def __init__(self, command):
        self.command, self.budget, self.processes = command, float("inf"), []
        self.resource, self.status = {"metadata": {"uid": "first"}}, {}

    def exec(self, _command, stdin, on_stdout):
        process = subprocess.Popen(self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self.processes.append(process)

        def carry(pieces, deliver):
            for piece in pieces:
                if len(piece) > self.budget:
                    deliver(piece[: self.budget])
                    self.budget = float("inf")
                    break
                self.budget -= len(piece)
                deliver(piece)

        def feed():
            with suppress(OSError, ValueError):
                carry(stdin, process.stdin.write)
            process.kill()

        threading.Thread(target=feed, daemon=True).start()
        with process:
            try:
                carry(iter(lambda: process.stdout.read(65536), b""), on_stdout)
            finally:
                process.kill()
        if process.returncode > 0:
            return RunResult("NonZeroExit", "", process.returncode)
        raise SandboxLostError("ConnectionLost", "The line broke.")


class Pair:
    def __init__(self, place, command):
        self.mine, self.theirs, self.notices, self.max_bytes = place / "mine", place / "theirs", [], 2**30
        self.mine.mkdir()
        self.theirs.mkdir()
        self.session, self._live = LocalSession([*command, self.theirs]), None

    @property
    def live(self):
        if not self._live:
            ignores = settle_ignores(self.mine, self.notices.append)
            self._live = LiveFolder(self.session, self.mine, ignores, self.max_bytes, self.notices.append)
        return self._live

    def sync(self):
        return self.live.sync()

    def kill(self):
        """Nothing is saved on the way out."""
        if self._live:
            self._live.close()
        self._live = None
        while self.session.processes:
            (process := self.session.processes.pop()).kill()
            process.wait()

    def kept(self):
        with closing(History(self.mine, 0)) as history:
            return [(each.path, _drained(history.open(each))) for each in history.list()]

    def said(self, words):
        return any(words in notice for notice in self.notices)


def _drained(file):
    with file:
        return file.read()


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)


def tree_of(root):
    """A file's content, a link's target, or None for a folder."""
    found = {}
    for place, folders, files in os.walk(root):
        for path in (root / place / name for name in folders + files):
            content = os.readlink(path) if path.is_symlink() else None if path.is_dir() else path.read_bytes()
            found[str(path.relative_to(root))] = content
    return found


def files_of(root):
    return {name: content for name, content in tree_of(root).items() if content is not None}
