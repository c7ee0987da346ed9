"""`sandboxrun ps`, `attach` and `kill`, for the processes that `exec -d` has started."""

import shlex
import threading
from contextlib import closing

import click

from sandboxrun import Process, SandboxError
from sandboxrun.cli import common
from sandboxrun.cli.commands.sessions import session_name
from sandboxrun.cli.stdin import read_stdin
from sandboxrun.common.constants import Object


def _describe(process: Process) -> Object:
    return {
        "id": process.id,
        "pid": process.pid,
        "running": process.running,
        "reason": process.reason,
        "exitCode": process.exit_code,
        "startTime": process.start_time.isoformat().replace("+00:00", "Z"),
        "command": list(process.command),
    }


@click.command("ps")
@session_name
@common.output_flag
@common.cluster_flags
def list_processes(name: str, output: str | None) -> None:
    """List a session's background processes."""
    with closing(common.open_client().get_session(name)) as session:
        found = list(map(_describe, session.processes()))
    if output:
        common.print_objects(output, {"items": found})
    elif found:
        rows = [
            [each["id"], each["reason"] or "Running", each["exitCode"], each["startTime"], shlex.join(each["command"])]
            for each in found
        ]
        common.print_rows(["ID", "State", "Exit", "Started", "Command"], rows)
    else:
        common.warn(f"The session {name} has no background process. Start one with `sandboxrun exec -d`.")


def _send_stdin(process: Process) -> None:
    try:
        process.send(read_stdin(), close=True)
    except SandboxError as error:
        common.warn(error.message)


@click.command()
@session_name
@click.argument("process_id", metavar="ID")
@click.option("-i", "--stdin", is_flag=True, help="Pass our input on. Its end closes the process's.")
@click.option("--no-follow", is_flag=True, help="Print the output so far, and return.")
@common.cluster_flags
def attach(name: str, process_id: str, stdin: bool, no_follow: bool) -> int:
    """Print a background process's output until it ends, and exit with its code. Ctrl-C leaves it running."""
    if stdin and no_follow:
        raise click.UsageError("Give only one of --stdin and --no-follow.")
    with closing(common.open_client().get_session(name)) as session:
        process, code = session.get_process(process_id), 0
        if no_follow:
            kept = process.output()
            common.write_to(1)(kept.stdout_bytes)
            common.write_to(2)(kept.stderr_bytes)
            is_cut = kept.truncated
        else:
            if stdin:
                threading.Thread(target=_send_stdin, args=[process], daemon=True).start()
            result = process.wait(on_stdout=common.write_to(1), on_stderr=common.write_to(2))
            is_cut, code = result.stdout_truncated, common.exit_code_of(result)
    if is_cut:
        common.warn("Some output is missing, as a session keeps only the last MiB of a process's.")
    return code


@click.command()
@session_name
@click.argument("process_ids", nargs=-1, required=True, metavar="ID...")
@click.option("-s", "--signal", default="KILL", show_default=True, help="A name such as TERM, or a number.")
@common.cluster_flags
def kill(name: str, process_ids: tuple[str, ...], signal: str) -> None:
    """Signal background processes, and all that they have started."""
    with closing(common.open_client().get_session(name)) as session:
        for process_id in process_ids:
            session.get_process(process_id).kill(signal)
