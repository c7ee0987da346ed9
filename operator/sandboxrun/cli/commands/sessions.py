"""`sandboxrun session`."""

from contextlib import suppress
from functools import partial
from typing import Any

import click

from sandboxrun import Client, SandboxError, plan_session
from sandboxrun.cli import common, flags
from sandboxrun.cli.common import SESSIONS

session_name = click.argument("name", shell_complete=common.names_of(SESSIONS))
STORAGE_ADVICE = "If its claim stays unbound, name a StorageClass that the cluster has with --storage-class."


def _find_obstacle(client: Client, name: str) -> str:
    """What a pending session waits for, if somebody may have to act on it."""
    with suppress(SandboxError):
        stored = client.get_session(name).resource
        status = stored.get("status", {})
        if status.get("reason") == "Unschedulable" and "storage" in stored["spec"]:
            return f"{status['message']} {STORAGE_ADVICE}"
        if status.get("reason") in ("Unschedulable", "QuotaExceeded"):
            return str(status["message"])
    return ""


@click.group()
@common.cluster_flags
def session() -> None:
    """Manage sandboxes that stay."""


@session.command()
@click.argument("name", required=False)
@click.option("--clone", metavar="REPO", help="Start with a private clone, and add the remote sandbox-NAME to REPO.")
@click.option("--idle-timeout", "idle_timeout_seconds", type=flags.duration, help="End it after this long unused.")
@click.option("--lifetime", "lifetime_seconds", type=flags.duration, help="End it after this long.")
@click.option("--storage", metavar="SIZE", help="Keep its files on a claim, so that it can be suspended.")
@click.option("--storage-class", "storage_class_name", help="The claim's StorageClass.")
@click.option(
    "--on-pod-loss",
    type=click.Choice(["End", "Suspend"], case_sensitive=False),
    help="What to do if its Pod dies. Default: suspend with --storage, and otherwise end.",
)
@flags.shape_flags
@flags.dry_run_flag
@common.output_flag
@common.cluster_flags
def create(name: str | None, clone: str | None, dry_run: bool, output: str | None, **given: Any) -> None:
    """Create a session, wait until it is ready, and print its name."""
    from sandboxrun.cli.clone import Source

    options = flags.as_options(given)
    if clone and not options.keys() & {"image", "language"}:
        options["language"] = "dev"
    if dry_run:
        common.print_manifests(output, plan_session(name, **options))
        return
    name = name or plan_session()["metadata"]["name"]
    common.status_line.find_obstacle = partial(_find_obstacle, common.open_client(), name)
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
    common.status_line.find_obstacle = partial(_find_obstacle, common.open_client(), name)
    common.open_client().get_session(name).resume()


@session.command()
@session_name
@click.argument("hosts", nargs=-1, required=True, metavar="HOST[:PORT]...")
@click.option("--remove", is_flag=True, help="Take them off the list instead.")
@common.cluster_flags
def allow(name: str, hosts: tuple[str, ...], remove: bool) -> None:
    """Add hosts to the allow-list of a session in mode Proxy."""
    found = common.open_client().get_session(name)
    (found.remove_allowed_hosts if remove else found.add_allowed_hosts)(hosts)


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
