"""`sandboxrun logs`."""

import threading
from collections.abc import Iterator
from contextlib import closing

import click

from sandboxrun.cli import common
from sandboxrun.cli.commands.run import announce_cuts
from sandboxrun.client.attach.messages import parse_message
from sandboxrun.client.calls.run_status import kept_bytes
from sandboxrun.client.calls.runs import await_ending, has_ended
from sandboxrun.client.errors import InvalidRequestError, NotFoundError, PermissionDeniedError
from sandboxrun.client.kube.cluster import BROKEN, RUNS, Cluster
from sandboxrun.client.options import chunks
from sandboxrun.common.constants import CONTAINER, Object
from sandboxrun.protocol.frames import OFFSET, Frame, Kind

# Without -f, a session's runner has sent all that it holds by then.
REPLAY_SECONDS = 0.5


@click.command()
@click.argument("name", shell_complete=common.names_of(RUNS))
@click.option("-f", "--follow", is_flag=True, help="Go on until the run ends.")
@common.cluster_flags
def logs(name: str, follow: bool) -> None:
    """Print a run's output.

    For a run that is still going outside a session, this is its Pod's log, which mixes stdout and stderr.
    """
    cluster = common.open_cluster()
    run = cluster.get(RUNS, name)
    if follow:
        run = cluster.wait(RUNS, run, _has_left_the_queue)
    if not has_ended(run) and "startTime" in run["status"]:
        live = _print_from_session if "sessionName" in run["spec"] else _print_pod_log
        if live(cluster, run, follow):
            return
        run = await_ending(cluster, run, common.status_line) if follow else cluster.get(RUNS, name)
    status = run["status"]
    for descriptor, stream in enumerate(("stdout", "stderr"), 1):
        common.write_to(descriptor)(kept_bytes(status, stream))
    announce_cuts(status, [stream for stream in ("stdout", "stderr") if status.get(f"{stream}Truncated")])
    if "startTime" not in status:
        common.warn(f"The code has not started. {status.get('message', '')}")


def _has_left_the_queue(run: Object) -> bool:
    has_left = has_ended(run) or "startTime" in run["status"]
    common.status_line("" if has_left else run["status"].get("message") or "Waiting for the operator.")
    return has_left


def _print_pod_log(cluster: Cluster, run: Object, follow: bool) -> bool:
    """False if nothing was printed."""
    pod = cluster.path("pods", run["status"]["sandbox"]["podName"], "/api/v1")
    printed = False
    try:
        with cluster.stream(f"{pod}/log?container={CONTAINER}&follow={follow}", None) as log:
            for piece in chunks(log):
                common.write_to(1)(piece)
                printed = True
    except PermissionDeniedError:
        common.warn("Without the right to get pods/log, output shows only once the run has ended.")
    except (NotFoundError, InvalidRequestError):
        pass  # The Pod has just gone.
    except BrokenPipeError:
        raise
    except BROKEN as error:
        raise cluster.unreachable(error) from None
    return printed


def _print_from_session(_: Cluster, run: Object, follow: bool) -> bool:
    from sandboxrun.client.attach.attachment import BrokenOffError

    streams = {Kind.STDOUT.value: 1, Kind.STDERR.value: 2}
    positions, is_ours = dict.fromkeys(streams, 0), False
    line = common.open_client()._find(run["spec"]["sessionName"])
    replayed = threading.Event()

    def stop_replay() -> None:
        if not (follow and is_ours):
            replayed.set()
            operation.hang_up()

    def frames() -> Iterator[Frame]:
        try:
            yield from operation
        except BrokenOffError:
            if not replayed.is_set():
                raise

    with closing(line), line.operate({"operation": "watch"}) as operation:
        timer = threading.Timer(REPLAY_SECONDS, stop_replay)
        timer.daemon = True
        timer.start()
        for frame in frames():
            if frame.kind == Kind.STATE:
                was_ours, is_ours = is_ours, parse_message(frame.payload).get("runUID") == run["metadata"]["uid"]
                if was_ours and not is_ours:
                    break
            elif is_ours and frame.kind == Kind.RESULT:
                break
            elif is_ours and frame.kind in streams:
                offset, data = int.from_bytes(frame.payload[: OFFSET.size]), frame.payload[OFFSET.size :]
                if offset > positions[frame.kind]:
                    common.warn(f"{offset - positions[frame.kind]} bytes of output were cut here.")
                common.write_to(streams[frame.kind])(data)
                positions[frame.kind] = offset + len(data)
    return any(positions.values())
