"""`sandboxrun session`."""

import os
import re
from contextlib import closing, suppress
from functools import partial
from typing import Any

import click

from sandboxrun import Client, NotFoundError, SandboxError, Session, plan_session
from sandboxrun.cli import common, flags
from sandboxrun.cli.common import SESSIONS
from sandboxrun.common.patterns import OBJECT_NAME

session_name = click.argument("name", shell_complete=common.names_of(SESSIONS))
snapshot_limit_flag = click.option(
    "--max-size", type=flags.size, default="16Gi", show_default=True, help="Refuse a larger snapshot."
)
STORAGE_ADVICE = "If its claim stays unbound, name a StorageClass that the cluster has with --storage-class."


def find_obstacle(client: Client, name: str) -> str:
    """What a pending session waits for, if somebody may have to act on it."""
    with suppress(SandboxError):
        stored = client.get_session(name).resource
        status = stored.get("status", {})
        if status.get("reason") == "Unschedulable" and "storage" in stored["spec"]:
            return f"{status['message']} {STORAGE_ADVICE}"
        if status.get("reason") in ("Unschedulable", "QuotaExceeded"):
            return str(status["message"])
    return ""


def _find_origin(text: str) -> Session | str:
    """A file, if there is one of that name or the text looks like a path."""
    if os.path.isfile(text) or not re.fullmatch(OBJECT_NAME, text):
        return text
    try:
        return common.open_client().get_session(text)
    except NotFoundError:
        raise click.ClickException(f"There is neither a file nor a session {text}.") from None


@click.group()
@common.cluster_flags
def session() -> None:
    """Manage sandboxes that stay."""


@session.command()
@click.argument("name", required=False)
@click.option("--clone", metavar="REPO", help="Start with a private clone, and add the remote sandbox-NAME to REPO.")
@click.option("--from", "origin", metavar="SESSION|FILE", help="Start with the files of a session, or of its export.")
@click.option("--idle-timeout", "idle_timeout_seconds", type=flags.duration, help="It is idle after this long unused.")
@click.option(
    "--idle-action",
    type=click.Choice(["End", "Suspend"], case_sensitive=False),
    help="What to do if it is idle. Suspend needs --storage, and use wakes it. Default: end.",
)
@click.option("--lifetime", "lifetime_seconds", type=flags.duration, help="End it after this long.")
@click.option("--storage", metavar="SIZE", help="Keep its files on a claim, so that it can be suspended.")
@click.option("--storage-class", "storage_class_name", help="The claim's StorageClass.")
@click.option(
    "--on-pod-loss",
    type=click.Choice(["End", "Suspend"], case_sensitive=False),
    help="What to do if its Pod dies. Default: suspend with --storage, and otherwise end.",
)
@flags.shape_flags
@snapshot_limit_flag
@flags.dry_run_flag
@common.output_flag
@common.cluster_flags
def create(
    name: str | None,
    clone: str | None,
    origin: str | None,
    max_size: int,
    dry_run: bool,
    output: str | None,
    **given: Any,
) -> None:
    """Create a session, wait until it is ready, and print its name."""
    from sandboxrun.cli.clone import Source

    options = flags.as_options(given)
    if origin and (clone or dry_run):
        raise click.UsageError("--from goes with neither --clone nor --dry-run.")
    if origin:
        options |= {"source": _find_origin(origin), "max_snapshot_bytes": max_size}
    if clone and not options.keys() & {"image", "language"}:
        options["language"] = "dev"
    if dry_run:
        common.print_manifests(output, plan_session(name, **options))
        return
    name = name or plan_session()["metadata"]["name"]
    common.status_line.find_obstacle = partial(find_obstacle, common.open_client(), name)
    with Source.open(clone) as source:
        made = common.open_client().create_session(name, **options)
        try:
            if source:
                source.clone_into(made)
        except BaseException:
            made.delete()
            raise
        made.close()
    if output:
        common.print_objects(output, made.resource)
    else:
        click.echo(made.name)


@session.command("ls")
@click.option("-l", "--selector", default="", help="Only the sessions with these labels.")
@common.output_flag
@common.cluster_flags
def list_sessions(selector: str, output: str | None) -> None:
    """List sessions."""
    if output:
        common.print_list(output, (each.resource for each in common.open_client().list_sessions(selector)))
    else:
        common.print_table(SESSIONS, selector)


@session.command()
@session_name
@common.cluster_flags
def suspend(name: str) -> None:
    """Remove a session's Pod, and keep its files."""
    common.open_client().get_session(name).suspend()


@session.command()
@session_name
@common.cluster_flags
def resume(name: str) -> None:
    """Give a suspended session a Pod again."""
    common.status_line.find_obstacle = partial(find_obstacle, common.open_client(), name)
    common.open_client().get_session(name).resume()


@session.command()
@session_name
@click.argument("file", type=click.Path())
@snapshot_limit_flag
@common.cluster_flags
def export(name: str, file: str, max_size: int) -> None:
    """Write a snapshot of a session's files to FILE, for `create --from`."""
    if file == "-":
        raise click.UsageError("A snapshot is checked before it gets its name, so it cannot go to stdout.")
    with closing(common.open_client().get_session(name)) as found:
        found.export(file, max_bytes=max_size)


@session.command()
@session_name
@click.argument("image")
@click.option("--whole", is_flag=True, help="Push all files as one layer, if you cannot pull the session's image.")
@snapshot_limit_flag
@common.cluster_flags
def save(name: str, image: str, whole: bool, max_size: int) -> None:
    """Push a session's files as an image, and print its name with its digest. It needs the program crane."""
    with closing(common.open_client().get_session(name)) as found:
        saved = found.save(image, whole=whole, max_bytes=max_size)
    click.echo(saved)


@session.command()
@session_name
@click.argument("hosts", nargs=-1, required=True, metavar="HOST[:PORT]...")
@click.option("--remove", is_flag=True, help="Take them off the list instead.")
@common.cluster_flags
def allow(name: str, hosts: tuple[str, ...], remove: bool) -> None:
    """Add hosts to the allow-list of a session in mode Proxy."""
    found = common.open_client().get_session(name)
    (found.remove_allowed_hosts if remove else found.add_allowed_hosts)(hosts)


@session.command()
@session_name
@common.output_flag
@common.cluster_flags
def policy(name: str, output: str | None) -> None:
    """Show what a session may reach, and what it was refused."""
    from sandboxrun.cli.network_rules import describe, print_policy

    described = describe(client := common.open_client(), client.get_session(name))
    common.print_objects(output, described) if output else print_policy(name, described)


@session.command("rm")
@click.argument("names", nargs=-1, required=True, shell_complete=common.names_of(SESSIONS))
@common.cluster_flags
def remove_sessions(names: tuple[str, ...]) -> None:
    """Delete sessions, with their files."""
    for name in names:
        common.open_client().get_session(name).delete()


@session.command()
@session_name
@click.option("--duration", type=flags.duration, default="1h", show_default=True, help="At least 10m.")
@common.output_flag
@common.cluster_flags
def token(name: str, duration: int, output: str | None) -> None:
    """Print a short-lived kubeconfig that reaches this session and nothing else."""
    common.print_objects(output or "yaml", common.open_client().get_session(name).scoped_kubeconfig(duration))
