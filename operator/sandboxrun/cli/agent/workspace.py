"""What an agent works on: a private clone, a live folder, or nothing."""

import shlex
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sandboxrun import SandboxError, Session
from sandboxrun.cli import common
from sandboxrun.cli.agent.sandbox import do_once
from sandboxrun.cli.clone import Source, git
from sandboxrun.common.wording import printable

if TYPE_CHECKING:
    from sandboxrun.sync.live import LiveFolder


@dataclass(frozen=True)
class Workspace:
    source: Source | None = None
    open_live: Callable[[Session, Callable[[str], object]], "LiveFolder"] | None = None
    # Where the agent starts, under /workspace.
    working_dir: str = ""

    @classmethod
    def cloned(cls, folder: str) -> "Workspace":
        if not git(folder, "-c", "safe.bareRepository=explicit", "rev-parse", "--git-dir", check=False):
            raise click.ClickException(f"{folder} is no git repository. Use --sync, or --no-workspace.")
        return cls(Source(folder, is_users=True), working_dir=git(folder, "rev-parse", "--show-prefix"))

    @classmethod
    def live(cls, folder: str, open_live: Callable[[Session, Callable[[str], object]], "LiveFolder"]) -> "Workspace":
        """At a repository's root, the sandbox has a clone too, since `.git` is never synced."""
        is_root = Path(folder, ".git").exists()
        return cls(Source(folder, is_users=True) if is_root else None, open_live)

    @contextmanager
    def joined(self, session: Session, *, holds_notices: bool) -> Iterator[None]:
        """Leaving the block brings the agent's work home, and raises if some of it stays behind."""
        held: list[str] = []
        is_holding = False

        def notify(text: str) -> None:
            held.append(text) if is_holding else common.warn(text)

        with ExitStack() as stack:
            live = self.open_live and stack.enter_context(closing(self.open_live(session, notify)))
            do_once(session, f"filled-{session.resource['metadata']['uid']}", lambda: self._fill(session, live))
            if live:
                _sync(live)
                stack.enter_context(_running(live))
            # A notice would be lost on a screen that the agent redraws.
            is_holding = holds_notices
            try:
                yield
            finally:
                is_holding = False
                for text in held:
                    common.warn(text)
        if self.source:
            self._fetch(self.source, session)

    def _fill(self, session: Session, live: "LiveFolder | None") -> None:
        if not self.source:
            return
        if not live and git(self.source.folder, "status", "--porcelain", check=False):
            common.warn("Changes that are not committed stay behind. --sync would bring them.")
        self.source.clone_into(session)
        if live:
            live.adopt()

    def _fetch(self, source: Source, session: Session) -> None:
        for branch in source.fetch_from(session)[:10]:
            common.warn(
                f"Fetched its commits. Read them before you run them: {shlex.join(['git', 'log', '-p', f'..{branch}'])}"
            )

    def has_loose_changes(self, session: Session) -> bool:
        """Whether a clone has changes that no commit holds."""
        if self.open_live or not self.source:
            return False
        return bool(session.exec("git status --porcelain | head -c1", timeout_seconds=60).stdout)


def _sync(live: "LiveFolder") -> set[str]:
    common.status_line("Syncing the folder")
    refused = live.sync()
    common.status_line("")
    return refused


@contextmanager
def _running(live: "LiveFolder") -> Iterator[None]:
    def run() -> None:
        try:
            live.run()
        except (SandboxError, OSError) as error:
            # The terminal may be raw.
            sys.stderr.write(f"\r\nsandboxrun: The live folder has stopped: {printable(str(error))}\r\n")

    (thread := threading.Thread(target=run, daemon=True)).start()
    try:
        yield
    finally:
        live.stop()
        thread.join()
    if refused := _sync(live):
        raise click.ClickException(f"Some files were not synced, such as {min(refused)}. The session keeps them.")
