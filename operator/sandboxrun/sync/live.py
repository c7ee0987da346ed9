"""A live folder from its start to its end, over as many connections as that takes."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from sandboxrun import ClusterError, InvalidRequestError, NotStartedError, SandboxError, SandboxLostError, Session
from sandboxrun.sync.connection import Connection
from sandboxrun.sync.history import History
from sandboxrun.sync.ignores import Ignores, read_rules
from sandboxrun.sync.reconciling import Reconciler
from sandboxrun.sync.records import Base, records_of, store_ignores, stored_ignores
from sandboxrun.sync.remote import RemoteFolder
from sandboxrun.sync.scanning import Scanner
from sandboxrun.sync.tree import FOLDER, MAX_DEPTH
from sandboxrun.sync.watcher import Watcher
from sandboxrun.sync.writing import Writer

RISKS = (
    "A live folder lets the sandbox read, change and delete every file in {root} that git does not ignore.",
    "It can so plant what your machine later runs, such as a Makefile, a test, .envrc or an editor's tasks."
    " Review its changes before you run anything there.",
    "It cannot touch .git or anything outside. `sandboxrun versions` gets back what it overwrites or deletes.",
)
# A burst of changes, such as an editor's save, is taken as one.
CALM_SECONDS = 0.03
# In case an event was lost, everything is read again after this long, or after so many times as long as that takes.
RESCAN_SECONDS, RESCAN_FACTOR = 30, 300
RECONNECT_SECONDS = (0.1, 1, 2, 5)
# Each round goes one folder deeper. A sandbox that never rests must not keep a sync from returning.
MAX_ROUNDS = 3 * MAX_DEPTH
MAX_NOTICES = 200


def checked_root(folder: str | os.PathLike[str]) -> Path:
    root = Path(folder).resolve()
    if not root.is_dir():
        raise InvalidRequestError("Invalid", f"{folder} is not a folder.")
    if Path.home().resolve().is_relative_to(root) or records_of(root).resolve().is_relative_to(root):
        raise InvalidRequestError("Invalid", f"{root} holds your home folder or SandboxRun's records. Use a project's.")
    if ".git" in (part.lower() for part in root.parts):
        raise InvalidRequestError("Invalid", f"{root} is part of .git, which a sandbox must not write to.")
    return root


def settle_ignores(root: Path, notify: Callable[[str], object], *, reread: bool = False) -> Ignores:
    """Adds the present rules to those of earlier starts. The folder's first use also gets the warning."""
    stored, current = stored_ignores(root), read_rules(root)
    if stored is None:
        for sentence in RISKS:
            notify(sentence.format(root=root))
    earlier = [each for each in stored.readings if each.stored() != current.stored()] if stored and not reread else []
    if any(each.lines() - current.lines() for each in earlier):
        notify("Some ignore rules are gone, and still hold here. If you have removed them, use --reread-ignores.")
    store_ignores(root, ignores := Ignores([*earlier, current]))
    return ignores


class LiveFolder:
    """One thread at a time may use it, but for `stop`. `max_bytes` bounds the sandbox's files here, and the history."""

    def __init__(
        self, session: Session, root: Path, ignores: Ignores, max_bytes: int, notify: Callable[[str], object]
    ) -> None:
        self._session, self._root, self._ignores, self._max_bytes = session, root, ignores, max_bytes
        self._on_notice, self._noticed = notify, set[str]()
        self._changed, self._stopped = threading.Event(), threading.Event()
        self._reconciler: Reconciler | None = None
        self._rescan_time = 0.0
        with ExitStack() as stack:
            self._descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, self._descriptor)
            self._base = stack.enter_context(closing(Base(root, session.resource["metadata"]["uid"])))
            self._writer = Writer(self._descriptor, stack.enter_context(closing(History(root, max_bytes))))
            self._watcher = stack.enter_context(closing(Watcher(root, self._changed.set)))
            self._local = Scanner(self._descriptor, ignores)
            stack.callback(self._disconnect)
            self.close = stack.pop_all().close

    def adopt(self) -> None:
        """Take the sandbox's files for the agreed ones, so that the next sync makes them equal to the user's."""
        (remote := self._connected().remote).refresh()
        for path in self._base.paths():
            self._base.set(path, remote.tree[path])
        for path, version in remote.tree.items():
            self._base.set(path, version)
        self._base.save()

    def sync(self) -> set[str]:
        """Bring across all that has changed until now. Returns the paths that were refused."""
        for pause in RECONNECT_SECONDS:
            self._rescan_time = 0
            if not self._try_rounds():
                return self._connected().refused
            time.sleep(pause)
        self._rounds()
        return self._connected().refused

    def run(self) -> None:
        """Keep both sides equal until `stop`, or until the session ends."""
        failures = 0
        while not self._stopped.is_set():
            self._changed.clear()
            if error := self._try_rounds():
                if failures == 1:
                    self._on_notice(f"The live folder is waiting for its session: {error}")
                self._stopped.wait(RECONNECT_SECONDS[min(failures, len(RECONNECT_SECONDS) - 1)])
                failures += 1
                continue
            if failures > 1:
                self._on_notice("The live folder is in sync again.")
            failures = 0
            if not self._stopped.is_set():
                self._changed.wait(self._rescan_time - time.monotonic())
                self._stopped.wait(CALM_SECONDS)

    def stop(self) -> None:
        self._stopped.set()
        self._changed.set()

    def _try_rounds(self) -> SandboxError | None:
        """Returns an error that may pass, and raises any other."""
        try:
            self._rounds()
        except (SandboxLostError, NotStartedError, ClusterError) as error:
            self._disconnect()
            if error.reason in ("ProtocolError", "SandboxLost") or self._session.status.get("phase") == "Ended":
                raise
            return error
        return None

    def _rounds(self) -> None:
        reconciler = self._connected()
        for _ in range(MAX_ROUNDS):
            self._read_local(reconciler)
            reconciler.remote.refresh()
            if not reconciler.advance():
                return
        self._changed.set()

    def _read_local(self, reconciler: Reconciler) -> None:
        if not (self._root.is_dir() and os.path.samestat(self._root.stat(), os.fstat(self._descriptor))):
            raise InvalidRequestError("Invalid", f"{self._root} was moved or deleted, so the live folder has stopped.")
        paths = self._watcher.take()
        if is_due := (began := time.monotonic()) >= self._rescan_time:
            reconciler.try_again()
            paths = {""}
        self._local.refresh(paths)
        while entered := set(self._local.entered):
            # What happened in a folder before its watch began is found by reading it again.
            is_watched = False
            with suppress(FileNotFoundError):
                self._watcher.watch(path for path, version in self._local.tree.items() if version == FOLDER)
                is_watched = True
            self._local.entered = set()
            self._local.refresh(_outermost(entered) if is_watched else {""})
            self._local.entered -= entered if is_watched else set()
        if is_due:
            self._rescan_time = time.monotonic() + max(RESCAN_SECONDS, RESCAN_FACTOR * (time.monotonic() - began))

    def _connected(self) -> Reconciler:
        if not self._reconciler:
            remote = RemoteFolder(Connection(self._session, self._changed.set), self._ignores)
            self._reconciler = Reconciler(
                self._descriptor, self._base, self._local, self._writer, remote, self._max_bytes, self._notify
            )
        return self._reconciler

    def _disconnect(self) -> None:
        if self._reconciler:
            self._reconciler.remote.connection.close()
            self._reconciler = None

    def _notify(self, text: str) -> None:
        if text not in self._noticed and len(self._noticed) <= MAX_NOTICES:
            self._noticed.add(text)
            self._on_notice(text if len(self._noticed) <= MAX_NOTICES else "Further notices are left out.")


def _outermost(folders: set[str]) -> set[str]:
    return {folder for folder in folders if not folder or os.path.dirname(folder) not in folders}
