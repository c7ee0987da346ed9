"""`sandboxrun agent`."""

import getpass
import hashlib
import os
import re
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import click

from sandboxrun import RunResult, SandboxError, Session, plan_session
from sandboxrun.agents.kits import Kit, find_kit, read_kit
from sandboxrun.cli import common, flags
from sandboxrun.cli.agent.sandbox import AgentSandbox
from sandboxrun.cli.agent.workspace import Workspace
from sandboxrun.cli.commands.sync import prepare_live_folder, sync_flags
from sandboxrun.cli.network_rules import advice_for
from sandboxrun.cli.stdin import read_stdin
from sandboxrun.common.constants import Object

KIT_LABEL, WORKSPACE_LABEL, FOLDER_LABEL = "agent-kit", "agent-workspace", "agent-folder"
# A refusal takes about this long to reach the session's status.
DENIAL_LAG_SECONDS = 2


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:16].strip("-")


def default_name(kit: str, folder: str, mode: str) -> str:
    """The same for the same person, folder and kind of workspace."""
    place = Path(folder).resolve()
    digest = hashlib.sha256(os.fsencode(f"{getpass.getuser()}@{socket.gethostname()}:{place}:{kit}:{mode}"))
    return "-".join(filter(None, [_slug(kit), _slug(place.name), digest.hexdigest()[:6]]))


@click.command(cls=common.SplitAtDashes)
@click.argument("kit_name", metavar="KIT")
@click.argument("folder", default=".", type=click.Path(exists=True, file_okay=False))
@click.option("-p", "--prompt", help="Do this unattended, and exit with the agent's code. - reads it from stdin.")
@click.option("--sync", "is_live", is_flag=True, help="Work on FOLDER itself, live. Default: on a private clone.")
@click.option("--no-workspace", is_flag=True, help="Start with an empty /workspace.")
@click.option("--name", help="The session's. Default: from the kit and the folder.")
@click.option("--rm", "removes", is_flag=True, help="Delete the session once its work has come back.")
@click.option(
    "--save", "template", metavar="IMAGE", help="Only install the kit, and push that as an image for --image."
)
@click.option("--storage", default="5Gi", show_default=True, help="Keep its files while it is idle, or 0.")
@click.option("--storage-class", "storage_class_name", help="The claim's StorageClass.")
@click.option("--lifetime", "lifetime_seconds", type=flags.duration, help="End the session after this long awake.")
@click.option("-e", "--env", type=flags.variable, multiple=True, metavar="NAME[=VALUE]", help="Set a variable.")
@click.option("--timeout", type=flags.duration, help="How long the agent may run.")
@flags.shape_flags
@sync_flags
@common.cluster_flags
def agent(kit_name: str, folder: str, prompt: str | None, after: list[str], name: str | None, **given: Any) -> int:
    """Start a coding agent in a session, or rejoin that session. Words after -- go to the agent.

    KIT is claude, codex, gemini, opencode, shell, or a YAML file of your own.
    """
    is_live, is_empty, removes, template = map(given.pop, ("is_live", "no_workspace", "removes", "template"))
    max_size, rereads, timeout, variables = map(given.pop, ("max_size", "reread_ignores", "timeout", "env"))
    kit, options = read_kit(file := find_kit(kit_name)), _session_options(given)
    if template:
        return _save_template(AgentSandbox(name or plan_session()["metadata"]["name"], kit, options), template)
    _check_usage(kit, prompt, is_both=is_live and is_empty)
    if is_live:
        mode, workspace = "sync", Workspace.live(folder, prepare_live_folder(folder, max_size, reread_ignores=rereads))
    else:
        mode, workspace = ("none", Workspace()) if is_empty else ("clone", Workspace.cloned(folder))
    options["labels"] = options.get("labels", {}) | {KIT_LABEL: _slug(file.stem), WORKSPACE_LABEL: mode}
    if not is_empty:
        options["labels"][FOLDER_LABEL] = hashlib.sha256(os.fsencode(Path(folder).resolve())).hexdigest()[:16]
    sandbox = AgentSandbox(name or default_name(file.stem, folder, mode), kit, options)
    process = {"env": sandbox.environment | dict(variables), "working_dir": workspace.working_dir}
    with closing(sandbox.rejoin() or sandbox.create()) as session:
        with _explaining_refusals(session) as endings:
            sandbox.install(session)
            with workspace.joined(session, holds_notices=prompt is None):
                endings.append(_start(session, kit, prompt, after, process | {"timeout_seconds": timeout}))
                code = common.exit_code_of(endings[0])
        if workspace.has_loose_changes(session):
            fate = "go with it" if removes else f"are still in {session.name}"
            common.warn(f"The changes that it has not committed {fate}.")
        if removes:
            session.delete()
    return code


def _session_options(given: Object) -> Object:
    options = flags.as_options(given)
    if options.pop("network", "Proxy") != "Proxy":
        raise click.UsageError("An agent's network mode is always proxy.")
    if options["storage"] == "0":
        del options["storage"]
        return options
    return options | {"idle_action": "Suspend"}


def _check_usage(kit: Kit, prompt: str | None, *, is_both: bool) -> None:
    if is_both:
        raise click.UsageError("Use either --sync or --no-workspace.")
    if prompt is None and not sys.stdin.isatty():
        raise click.UsageError("There is no terminal. Give the agent its task with --prompt.")
    if prompt is not None and not prompt.strip():
        raise click.UsageError("The prompt is empty.")
    if prompt is not None and not kit.unattended:
        raise click.UsageError("This kit has no `unattended` command, so it takes no prompt.")


def _start(session: Session, kit: Kit, prompt: str | None, words: list[str], options: Object) -> RunResult:
    if prompt is None:
        from sandboxrun.cli.terminal import run_on_terminal

        return run_on_terminal(session, [*kit.command, *words], options, interactive=True)
    # On stdin, a prompt can be of any length, and is never taken for a flag.
    options = options | {"stdin": read_stdin() if prompt == "-" else os.fsencode(prompt)}
    streams: Object = {"on_stdout": common.write_to(1), "on_stderr": common.write_to(2)}
    return session.exec([*(kit.unattended or []), *words], **options | streams)


@contextmanager
def _explaining_refusals(session: Session) -> Iterator[list[RunResult]]:
    """Says which hosts were refused meanwhile. Unless the block has listed a success, it first waits for the latest."""
    before, endings = session.status.get("deniedHosts", []), list[RunResult]()
    try:
        yield endings
    finally:
        if not isinstance(sys.exception(), KeyboardInterrupt):
            time.sleep(0 if endings and endings[0].ok else DENIAL_LAG_SECONDS)
            with suppress(SandboxError):
                denied = common.open_client().get_session(session.name).status.get("deniedHosts", [])
                for sentence in advice_for(session.name, [each for each in denied if each not in before]):
                    common.warn(sentence)


def _save_template(sandbox: AgentSandbox, image: str) -> int:
    """From a session of its own, so that the image holds nothing of a project's."""
    for option in ("storage", "storage_class_name", "idle_action"):
        sandbox.options.pop(option, None)
    session = sandbox.create(with_keys=False)
    try:
        with _explaining_refusals(session):
            sandbox.install(session)
        click.echo(session.save(image))
    finally:
        session.delete()
    return 0
