"""`sandboxrun session`."""

from contextlib import suppress
from functools import partial
from typing import Any

import click

from sandboxrun.cli import common, flags
from sandboxrun.client.calls.allow_lists import edit_allow_list
from sandboxrun.client.errors import SandboxError
from sandboxrun.client.kube.cluster import SESSIONS, Cluster
from sandboxrun.client.options import new_name, session_manifest

session_name = click.argument("name", shell_complete=common.names_of(SESSIONS))
STORAGE_ADVICE = "If its claim stays unbound, name a StorageClass that the cluster has with --storage-class."


def _find_obstacle(cluster: Cluster, name: str) -> str:
    """What a pending session waits for, if somebody may have to act on it."""
    with suppress(SandboxError):
        stored = cluster.get(SESSIONS, name)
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
        common.print_objects(output or "yaml", session_manifest(name, options))
        return
    name = name or new_name("session")
    common.status_line.find_obstacle = partial(_find_obstacle, common.open_cluster(), name)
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
        common.print_objects(output, common.open_cluster().get(SESSIONS, made.name))
    else:
        click.echo(made.name)


@session.command("ls")
@click.option("-l", "--selector", default="", help="Only the sessions with these labels.")
@common.output_flag
@common.cluster_flags
def list_sessions(selector: str, output: str | None) -> None:
    """List sessions."""
    common.print_list(SESSIONS, output, selector)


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
    common.status_line.find_obstacle = partial(_find_obstacle, common.open_cluster(), name)
    common.open_client().get_session(name).resume()


@session.command()
@session_name
@click.argument("hosts", nargs=-1, required=True, metavar="HOST[:PORT]...")
@click.option("--remove", is_flag=True, help="Take them off the list instead.")
@common.cluster_flags
def allow(name: str, hosts: tuple[str, ...], remove: bool) -> None:
    """Add hosts to the allow-list of a session in mode Proxy."""

    def change(listed: list[str]) -> list[str]:
        if remove and (absent := set(hosts) - set(listed)):
            raise click.ClickException(
                f"{min(absent)} is not in spec.network.allow, which has: {', '.join(listed) or 'none'}."
            )
        return [host for host in listed if host not in hosts] + ([] if remove else list(hosts))

    edit_allow_list(common.open_cluster(), name, change)


@session.command("rm")
@click.argument("names", nargs=-1, required=True, shell_complete=common.names_of(SESSIONS))
@common.cluster_flags
def remove_sessions(names: tuple[str, ...]) -> None:
    """Delete sessions, with their files."""
    for name in names:
        common.open_cluster().delete(SESSIONS, name)


@session.command()
@session_name
@click.option("--duration", type=flags.duration, default="1h", show_default=True, help="At least 10m.")
@common.output_flag
@common.cluster_flags
def token(name: str, duration: int, output: str | None) -> None:
    """Print a short-lived kubeconfig that reaches this session and nothing else."""
    from sandboxrun.client.calls.tokens import scoped_kubeconfig

    common.print_objects(output or "yaml", scoped_kubeconfig(common.open_client()._find(name), duration))
