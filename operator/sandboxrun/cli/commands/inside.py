"""`sandboxrun exec`, `cp` and `port-forward`."""

import re
from contextlib import closing
from typing import Any

import click

from sandboxrun.cli import common, flags
from sandboxrun.cli.commands.sessions import session_name
from sandboxrun.cli.stdin import read_stdin
from sandboxrun.common.hosts import has_sockets

# A Windows drive is a capital letter, and no name has one.
REMOTE_PATH = re.compile(r"([a-z0-9][-.a-z0-9]*):(.*)", re.DOTALL)


@click.command("exec", cls=common.SplitAtDashes)
@session_name
@click.argument("words", nargs=-1, metavar="-- COMMAND...")
@click.option("-i", "--stdin", is_flag=True, help="Pass our input on.")
@click.option("-t", "--tty", is_flag=True, help="Give the command a terminal.")
@click.option("-d", "--detach", is_flag=True, help="Leave it running in the background, and print its ID.")
@click.option("--isolated", is_flag=True, help="Run it as a case, apart from the session's files and processes.")
@flags.process_flags
@common.cluster_flags
def execute(
    name: str, words: tuple[str, ...], after: list[str], stdin: bool, tty: bool, detach: bool, **given: Any
) -> int:
    """Run a command in a session. The exit codes are those of `run`."""
    if not (command := [*words, *after]):
        raise click.UsageError("Give a command after --.")
    if detach and (stdin or tty):
        raise click.UsageError("A background process has no terminal, and takes its input from `attach -i`.")
    if detach and given["isolated"]:
        raise click.UsageError("A background process cannot be isolated.")
    options = flags.as_options(given)
    with closing(common.open_client().get_session(name)) as session:
        if detach:
            click.echo(session.spawn(command, **options).id)
            return 0
        if tty:
            from sandboxrun.cli.terminal import run_on_terminal

            return common.exit_code_of(run_on_terminal(session, command, options, interactive=stdin))
        options |= {"on_stdout": common.write_to(1), "on_stderr": common.write_to(2)}
        return common.exit_code_of(session.exec(command, stdin=read_stdin() if stdin else b"", **options))


@click.command("cp")
@click.argument("source", type=click.Path(readable=False))
@click.argument("destination", type=click.Path(readable=False))
@flags.download_limit_flag
@common.cluster_flags
def copy(source: str, destination: str, max_download_bytes: int) -> None:
    """Copy a file or folder to or from a session, whose side is written NAME:PATH."""
    outward, inward = REMOTE_PATH.fullmatch(source), REMOTE_PATH.fullmatch(destination)
    if not (remote := outward or inward) or (outward and inward):
        raise click.UsageError("Exactly one side must be NAME:PATH. Put ./ before a local name that has a colon.")
    with closing(common.open_client().get_session(remote[1])) as session:
        common.status_line(f"Copying {source}")
        if outward:
            transfer = session.download(remote[2] or ".", destination, max_bytes=max_download_bytes)
        else:
            transfer = session.upload(source, remote[2] or ".")
        common.status_line("")
    common.announce_skipped(transfer)


def port_pair(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(?:([0-9]{0,5}):)?([0-9]{1,5})", text)
    local, remote = (int(match[2] if match[1] is None else match[1] or 0), int(match[2])) if match else (0, 0)
    if not remote or max(local, remote) > 65535:
        raise ValueError(f"{text!r} is not LOCAL:REMOTE, such as 8080:80.")
    return local, remote


@click.command("port-forward")
@session_name
@click.argument("ports", nargs=-1, required=True, type=port_pair, metavar="[LOCAL:]REMOTE...")
@common.cluster_flags
def port_forward(name: str, ports: tuple[tuple[int, int], ...]) -> None:
    """Reach a server in a session from 127.0.0.1. An empty LOCAL picks a free port."""
    from sandboxrun.cli.forwarding import forward

    with closing(common.open_client().get_session(name)) as session:
        if not has_sockets(session.resource["spec"]):
            raise click.ClickException(f"The session {name} has no sockets. Create one with --network loopback.")
        forward(session, ports)
