"""`sandboxrun sync` and `sandboxrun versions`."""

import os
import time
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sandboxrun import Session
from sandboxrun.cli import common, flags
from sandboxrun.cli.commands.sessions import session_name
from sandboxrun.common.constants import WORKSPACE

# The live folder's modules are imported late: they need a Unix, and `--help` loads this one.
if TYPE_CHECKING:
    from sandboxrun.sync.history import Kept
    from sandboxrun.sync.live import LiveFolder

sync_flags = common.stacked(
    click.option(
        "--max-size",
        type=flags.size,
        default="1Gi",
        show_default=True,
        help="Bounds the sandbox's files in a live folder, and likewise the kept versions.",
    ),
    click.option("--reread-ignores", is_flag=True, help="Forget the ignore rules of a live folder's earlier starts."),
)


def prepare_live_folder(
    folder: str, max_size: int, *, reread_ignores: bool
) -> Callable[[Session, Callable[[str], object]], "LiveFolder"]:
    """Checks the folder, and gives the warning of its first use."""
    if os.name != "posix":
        raise click.ClickException("A live folder needs Linux or macOS. On Windows, use WSL.")
    from sandboxrun.sync.live import LiveFolder, checked_root, settle_ignores

    ignores = settle_ignores(root := checked_root(folder), common.warn, reread=reread_ignores)
    return lambda session, notify: LiveFolder(session, root, ignores, max_size, notify)


@click.command()
@session_name
@click.argument("folder", default=".", type=click.Path(exists=True, file_okay=False))
@click.option("--once", is_flag=True, help="Exit once both sides are equal.")
@sync_flags
@common.cluster_flags
def sync(name: str, folder: str, once: bool, max_size: int, reread_ignores: bool) -> int:
    """Keep a folder and a session's /workspace equal, until Ctrl-C."""
    with closing(common.open_client().get_session(name)) as session:
        open_live = prepare_live_folder(folder, max_size, reread_ignores=reread_ignores)
        with closing(open_live(session, common.warn)) as live:
            common.status_line(f"Syncing {folder}")
            refused = live.sync()
            common.status_line("")
            if not once:
                common.warn(f"{folder} is in sync with {name}:{WORKSPACE}. Ctrl-C stops.")
                live.run()
    return int(bool(refused))


@click.group()
def versions() -> None:
    """Get back what a sandbox has overwritten or deleted in a live folder."""


paths_argument = click.argument("paths", nargs=-1, type=click.Path(), metavar="[PATH]...")
since_flag = click.option("--since", type=flags.duration, help="Only what was replaced this recently, such as 10m.")


def _absolute(path: str) -> Path:
    """The last name is not resolved, as it may be a link that was kept."""
    return Path(path).resolve() if os.path.isdir(path) else Path(path).parent.resolve() / Path(path).name


def _root_of(paths: tuple[str, ...]) -> Path:
    from sandboxrun.sync.records import records_of

    place = _absolute(paths[0] if paths else ".")
    if root := next((each for each in (place, *place.parents) if records_of(each).is_dir()), None):
        return root
    raise click.ClickException(f"{place} is in no folder that was ever live.")


def _chosen(root: Path, kept: list["Kept"], paths: tuple[str, ...], since: int | None) -> list["Kept"]:
    places, earliest = [_absolute(path) for path in paths or ["."]], time.time() - since if since else 0
    return [each for each in kept if each.time >= earliest and any(map((root / each.path).is_relative_to, places))]


@versions.command("ls")
@paths_argument
@since_flag
def list_versions(paths: tuple[str, ...], since: int | None) -> None:
    """List the kept versions of the files at or under each PATH, oldest first."""
    from sandboxrun.sync.history import History

    with closing(History(root := _root_of(paths), 0)) as history:
        found = _chosen(root, history.list(), paths, since)
    if not found:
        common.warn("No version is kept of that.")
        return
    rows = (
        [
            each.id,
            f"{datetime.fromtimestamp(each.time, UTC).astimezone():%Y-%m-%d %H:%M:%S}",
            "you" if each.is_users else "sandbox",
            each.size,
            os.path.relpath(root / each.path),
        ]
        for each in found
    )
    common.print_rows(["id", "replaced", "written by", "bytes", "path"], rows)


@versions.command()
@paths_argument
@since_flag
@click.option("--id", "number", type=int, help="One version, as `ls` shows it.")
def restore(paths: tuple[str, ...], since: int | None, number: int | None) -> int:
    """Put back the latest kept version of each file, or with --since the earliest. What that replaces is kept too."""
    from sandboxrun.sync import restoring
    from sandboxrun.sync.history import UNBOUNDED, History

    if not (paths or since or number):
        raise click.UsageError("Give a PATH, --since or --id.")
    with closing(History(root := _root_of(paths), UNBOUNDED)) as history:
        found = _chosen(root, history.list(), paths or ((str(root),) if number else ()), since)
        by_path = {each.path: each for each in (found[::-1] if since else found) if number in (None, each.id)}
        if not by_path:
            raise click.ClickException("No version is kept of that. See `sandboxrun versions ls`.")
        failures = restoring.restore(root, history, by_path.values())
    for path, cause in failures.items():
        common.warn(f"{path} was not restored: {cause}.")
    click.echo(f"Restored {len(by_path) - len(failures)} of {len(by_path)}.")
    return int(bool(failures))


@versions.command()
@click.argument("folder", default=".", type=click.Path(exists=True, file_okay=False))
def clear(folder: str) -> None:
    """Delete all the kept versions of a live folder."""
    from sandboxrun.sync.history import History

    with closing(History(_root_of((folder,)), 0)) as history:
        history.clear()
