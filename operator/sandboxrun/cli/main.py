"""The command's entry. Every failure that we can foresee becomes one line."""

import os
import signal
import sys
from importlib import import_module

import click

from sandboxrun import SandboxError
from sandboxrun.cli import common
from sandboxrun.common.constants import RELEASE

NAME = "sandboxrun"
RUNS_CODE = ("run", "exec", "attach", "step", "batch", "agent")
# Each command's module in cli/commands, and its name there.
COMMANDS = {
    "agent": ("agent", "agent"),
    "attach": ("processes", "attach"),
    "batch": ("batch", "batch"),
    "cancel": ("run", "cancel"),
    "cp": ("inside", "copy"),
    "doctor": ("doctor", "doctor"),
    "exec": ("inside", "execute"),
    "key": ("gateway", "key"),
    "kill": ("processes", "kill"),
    "logs": ("logs", "logs"),
    "ls": ("run", "list_runs"),
    "mcp": ("mcp", "serve_mcp"),
    "port-forward": ("inside", "port_forward"),
    "ports": ("gateway", "ports"),
    "ps": ("processes", "list_processes"),
    "rm": ("run", "remove_runs"),
    "run": ("run", "run"),
    "secret": ("secrets", "secret"),
    "serve": ("gateway", "serve"),
    "session": ("sessions", "session"),
    "step": ("step", "step"),
    "sync": ("sync", "sync"),
    "versions": ("sync", "versions"),
}


class Terminated(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.number = number


class LazyGroup(click.Group):
    """Imports only the command that is used, which shortens the start of each."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*self.commands, *COMMANDS})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # For an unknown name all are imported, so that click can suggest a similar one.
        for module, name in [COMMANDS[cmd_name]] if cmd_name in COMMANDS else COMMANDS.values():
            self.add_command(getattr(import_module(f"sandboxrun.cli.commands.{module}"), name))
        return self.commands.get(cmd_name)


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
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
    # After a command that runs code, a small exit code would be taken for the code's own.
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
    # Everything is flushed. Python's orderly exit would add a tenth to the time of a warm run.
    os._exit(code)


def complete_for_kubectl() -> None:
    """kubectl passes the words so far, and wants one candidate on each line."""
    from click.shell_completion import ShellComplete

    *words, begun = sys.argv[1:] or [""]
    for item in ShellComplete(cli, {}, NAME, "").get_completions(words, begun):
        if item.type == "plain":
            click.echo(item.value)
