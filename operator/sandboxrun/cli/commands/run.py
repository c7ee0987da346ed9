"""`sandboxrun run`, `ls`, `cancel` and `rm`."""

from typing import Any

import click

from sandboxrun import NotStartedError, RunResult, SandboxLostError, plan_run
from sandboxrun.cli import common, flags
from sandboxrun.cli.common import RUNS, SESSIONS
from sandboxrun.cli.languages import language_of
from sandboxrun.cli.stdin import piped_stdin
from sandboxrun.common.constants import KIB, Object
from sandboxrun.common.wording import describe_cut

MAX_CODE_BYTES = 512 * KIB


def read_code(name: str) -> str:
    try:
        with open(name, "rb") as file:
            data = file.read(MAX_CODE_BYTES + 1)
    except OSError as error:
        raise click.UsageError(f"Cannot read {name}: {error.strerror}. For a command, put -- before it.") from None
    if len(data) > MAX_CODE_BYTES:
        raise click.UsageError(
            f"{name} is over {MAX_CODE_BYTES} bytes. Send it with --upload, and run it as a command."
        )
    # UTF-16 without a byte-order mark is valid UTF-8, but for its NULs.
    text = data.decode(errors="replace")
    if text.encode() != data or "\0" in text:
        raise click.UsageError(f"{name} is not UTF-8 text. Save it as UTF-8.")
    return text


def _work(code: str | None, words: list[str], after: list[str], options: Object) -> tuple[str | None, Object]:
    if code is not None:
        return code, options | {"args": words + after}
    if words:
        code = read_code(words[0])
        language = None if "language" in options else language_of(words[0], code, options)
        return code, ({"language": language} if language else {}) | options | {"args": words[1:] + after}
    if not after:
        raise click.UsageError("Give a FILE, -c CODE, or -- and a COMMAND.")
    return None, options | {"command": after}


@click.command(cls=common.SplitAtDashes, options_metavar="[OPTIONS]")
@click.argument(
    "words", nargs=-1, metavar="FILE [ARGS] | -c CODE [ARGS] | -- COMMAND...", type=click.Path(readable=False)
)
@click.option("-c", "--code", help="The code itself.")
@click.option("-f", "--follow", is_flag=True, help="Print output as it comes, and without a cap.")
@click.option("--no-stdin", is_flag=True, help="Leave our standard input alone.")
@click.option("--upload", multiple=True, type=click.Path(), help="A file or folder to copy in first.")
@click.option("--download", multiple=True, metavar="GLOB", help="Files to copy out after, a failure or timeout too.")
@click.option("--download-to", type=click.Path(file_okay=False), help="Default: the current folder.")
@flags.download_limit_flag
@click.option("--outputs", multiple=True, metavar="GLOB", help="Small files to keep in the run's status.")
@flags.process_flags
@click.option("--secret", type=flags.key_reference, multiple=True, metavar="NAME=SECRET/KEY", help="Set a variable.")
@click.option("--config", type=flags.key_reference, multiple=True, metavar="NAME=CONFIGMAP/KEY", help="Set a variable.")
@click.option("--start-timeout", "start_timeout_seconds", type=flags.duration, help="How long starting may take.")
@click.option(
    "--ttl", "ttl_seconds_after_finished", type=flags.duration, help="How long to keep the run. -1: for ever."
)
@click.option("--name", help="The run's name. The same run again returns the first one's result.")
@click.option("-s", "--session", "session_name", shell_complete=common.names_of(SESSIONS), help="Run in this session.")
@click.option("--standalone", is_flag=True, help="In a session: use a new interpreter.")
@flags.shape_flags
@flags.dry_run_flag
@common.output_flag
@common.cluster_flags
def run(words: tuple[str, ...], after: list[str], code: str | None, output: str | None, **given: Any) -> int:
    """Run a file, some code or a command in a sandbox.

    Piped input becomes the code's. Its stdout, stderr and exit code become ours, except that 124 means a timeout, 125
    that it could not run, and 127 that there is no such command.
    """
    follow, dry_run, no_stdin = (given.pop(flag) for flag in ("follow", "dry_run", "no_stdin"))
    sources = {"secretKeyRef": given.pop("secret"), "configMapKeyRef": given.pop("config")}
    code, options = _work(code, list(words), after, flags.as_options(given))
    is_cell = code is not None and "session_name" in options and not options.keys() & {"standalone", "user"}
    referring = {name: {kind: key} for kind, keys in sources.items() for name, key in keys}
    options |= {"env": options.get("env", {}) | referring, "stdin": b"" if no_stdin else piped_stdin(whole=is_cell)}
    listener: Object = {"on_stdout": print} if follow else {}
    plan = plan_run(code, **options, **listener)
    if dry_run:
        common.print_manifests(output, *filter(None, [plan.session, plan.run]))
        return 0
    if plan.streamed:
        # With -o, only the object may go to stdout.
        quiet = output and not follow
        options |= {"on_stdout": len if quiet else common.write_to(2 if output else 1)}
        options |= {"on_stderr": len if quiet else common.write_to(2)}
    try:
        result = common.open_client().run(code, **options)
    except (NotStartedError, SandboxLostError) as error:
        if isinstance(error, SandboxLostError) and error.result and not output:
            print_output(error.result)
        if output and error.resource:
            common.print_objects(output, error.resource)
        raise
    if output:
        common.print_objects(output, result.resource)
    else:
        print_output(result)
    common.announce_skipped(result.downloaded)
    if options.get("download") and not (result.downloaded and result.downloaded.files):
        common.warn("No file was downloaded." if result.downloaded else "The sandbox is gone, and its files with it.")
    return common.exit_code_of(result)


def print_output(result: RunResult) -> None:
    common.write_to(1)(result.stdout_bytes)
    common.write_to(2)(result.stderr_bytes)
    status = (result.resource or {}).get("status", {})
    for name in ("stdout", "stderr"):
        if getattr(result, f"{name}_truncated"):
            common.warn(describe_cut(name, status.get(f"{name}Bytes")))


@click.command("ls")
@click.option("-l", "--selector", default="", help="Only the runs with these labels.")
@common.output_flag
@common.cluster_flags
def list_runs(selector: str, output: str | None) -> None:
    """List runs."""
    if output:
        common.print_list(output, (each.resource for each in common.open_client().list_runs(selector)))
    else:
        common.print_table(RUNS, selector)


@click.command()
@click.argument("names", nargs=-1, required=True, shell_complete=common.names_of(RUNS))
@common.cluster_flags
def cancel(names: tuple[str, ...]) -> None:
    """End runs, and keep their results."""
    for name in names:
        common.open_client().cancel_run(name)


@click.command("rm")
@click.argument("names", nargs=-1, required=True, shell_complete=common.names_of(RUNS))
@common.cluster_flags
def remove_runs(names: tuple[str, ...]) -> None:
    """Delete runs, which ends them too."""
    for name in names:
        common.open_client().delete_run(name)
