"""Tells which paths of the user's side have changed."""

import os
import sys
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

from watchfiles._rust_notify import RustNotify, WatchfilesRustInternalError

from sandboxrun import TransferError

# Linux needs a watch for each folder. Naming them keeps it out of ignored folders, and from following links.
WATCHES_EACH_FOLDER = sys.platform == "linux"
# Among more events than this, the system may have dropped some.
MANY_EVENTS = 2000
MAX_PATH_BYTES = 4096


class Watcher:
    """The empty path stands for everything."""

    def __init__(self, root: Path, on_change: Callable[[], object]) -> None:
        self._root, self._on_change = root, on_change
        self._lock, self._replaced = threading.Lock(), threading.Event()
        self._paths: set[str] = set()
        self._is_watching = False

    def watch(self, folders: Iterable[str]) -> None:
        """Raises FileNotFoundError if one of the folders has gone."""
        if self._is_watching and not WATCHES_EACH_FOLDER:
            return
        places = [os.path.join(self._root, each) for each in ("", *(folders if WATCHES_EACH_FOLDER else ()))]
        # A folder with a longer path is left to the periodic reading.
        places = [each for each in places if len(os.fsencode(each)) < MAX_PATH_BYTES]
        try:
            # Unlike `watchfiles.watch`, this returns once the watches are in place.
            events = RustNotify(places, False, False, 0, not WATCHES_EACH_FOLDER, False)
        except FileNotFoundError:
            raise
        except (OSError, WatchfilesRustInternalError) as error:
            advice = "On Linux, raise the sysctls fs.inotify.max_user_watches and max_user_instances."
            raise TransferError("TransferFailed", f"Cannot watch {self._root}: {error}. {advice}") from None
        self.close()
        self._is_watching, self._replaced = True, threading.Event()
        threading.Thread(target=self._collect, args=[events, self._replaced], daemon=True).start()

    def take(self) -> set[str]:
        with self._lock:
            paths, self._paths = self._paths, set()
        return paths

    def close(self) -> None:
        self._is_watching = False
        self._replaced.set()

    def _collect(self, events: RustNotify, replaced: threading.Event) -> None:
        """It makes one more round after its replacement, for the events that came before that."""
        with events:
            is_last = False
            while not is_last:
                is_last = replaced.is_set()
                try:
                    changes = events.watch(100, 40, 200, None)
                except WatchfilesRustInternalError:
                    # A name that is not UTF-8 spoils it for good. Reading everything brings a new one.
                    self._is_watching = self._is_watching and replaced.is_set()
                    self._report({""})
                    return
                if isinstance(changes, set):
                    paths = {path[len(str(self._root)) :].strip("/") for _, path in changes}
                    self._report(paths if len(changes) < MANY_EVENTS else {""})

    def _report(self, paths: set[str]) -> None:
        with self._lock:
            self._paths |= paths
        self._on_change()
