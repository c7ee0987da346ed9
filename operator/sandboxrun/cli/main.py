"""The command's entry. Every failure that we can foresee becomes one line."""

import os
import signal
import sys

import click

from sandboxrun.cli import common
from sandboxrun.cli.commands import doctor, inside, logs, mcp, run, secrets, sessions, step
from sandboxrun.client.errors import SandboxError
from sandboxrun.common.constants import RELEASE

NAME = "sandboxrun"
RUNS_CODE = ("run", "exec", "step")


class Terminated(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.number = number


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(RELEASE, prog_name=NAME)
@common.cluster_flags
def cli() -> None:
    """Run untrusted code in sandboxes on Kubernetes."""


@cli.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the completion script. For bash: source <(sandboxrun completion bash)"""
    from click.shell_completion import get_completion_class

    if completer := get_completion_class(shell):
        click.echo(completer(cli, {}, NAME, "_SANDBOXRUN_COMPLETE").source())


for command in (run.run, run.list_runs, logs.logs, run.cancel, run.remove_runs, sessions.session, secrets.secret):
    cli.add_command(command)
for command in (inside.execute, inside.copy, inside.port_forward, step.step, mcp.serve_mcp, doctor.doctor):
    cli.add_command(command)


def _terminate(number: int, _: object) -> None:
    raise Terminated(number)


def _invoke(arguments: list[str]) -> int:
    context = None
    try:
        context = cli.make_context(NAME, arguments)
        with context:
            return int(cli.invoke(context) or 0)
    except click.exceptions.Exit as request:
        return request.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.UsageError as error:
        common.warn(f"{error.format_message()} See `{error.ctx.command_path if error.ctx else NAME} --help`.")
        failure = error.exit_code
    except (click.ClickException, SandboxError) as error:
        common.warn(error.message)
        failure = 1
    # For these, a small number would pass for the code's own.
    return common.COULD_NOT_RUN if context and context.invoked_subcommand in RUNS_CODE else failure


def main() -> None:
    if instruction := os.environ.get("_SANDBOXRUN_COMPLETE"):
        from click.shell_completion import shell_complete

        sys.exit(shell_complete(cli, {}, NAME, "_SANDBOXRUN_COMPLETE", instruction))
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), _terminate)
    try:
        code = _invoke(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt as interruption:
        code = 128 + getattr(interruption, "number", signal.SIGINT)
    except BrokenPipeError:
        code = 141
    except OSError as error:
        common.warn(str(error))
        code = common.COULD_NOT_RUN
    common.status_line("")
    # All is flushed and closed, and an orderly exit would take a tenth as long again as a warm run.
    os._exit(code)


def complete_for_kubectl() -> None:
    """kubectl passes the words so far, and wants one candidate on each line."""
    from click.shell_completion import ShellComplete

    *words, begun = sys.argv[1:] or [""]
    for item in ShellComplete(cli, {}, NAME, "").get_completions(words, begun):
        if item.type == "plain":
            click.echo(item.value)
