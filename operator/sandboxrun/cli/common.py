"""What all commands share: the flags that pick a cluster, and how they print."""

import json
import os
import shlex
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

import click
import yaml

from sandboxrun import Client, RunResult, SandboxError, Transfer
from sandboxrun.common.constants import API_VERSION, Object
from sandboxrun.common.wording import printable

Decorated = TypeVar("Decorated", bound=Callable[..., Any])
COULD_NOT_RUN = 125
EXIT_CODES = {"TimedOut": 124, "OutOfMemory": 137, "Cancelled": 130, "CpuTimeExceeded": 124, "WrongOutput": 1}
EXIT_CODES |= {"CheckerFailed": COULD_NOT_RUN}
# A shorter wait is not shown, so that the line does not flicker.
PROGRESS_DELAY_SECONDS = 0.5
# Without a terminal, an ordinary start must add nothing to stderr, which a script may take for the code's.
# So a wait is reported only once it is this long, or once one of these checks finds an obstacle.
LONG_WAIT_SECONDS, OBSTACLE_CHECK_SECONDS = 60, 3
RUNS, SESSIONS = "sandboxruns", "sandboxsessions"
TABLE = "application/json;as=Table;v=v1;g=meta.k8s.io"


def stacked(*decorators: Callable[[Any], Any]) -> Callable[[Decorated], Decorated]:
    def decorate(command: Decorated) -> Decorated:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _remember(context: click.Context, parameter: click.Parameter, value: str | None) -> None:
    if value is not None:
        context.meta[str(parameter.name)] = value


# Every command and group has these, since kubectl passes a plug-in its flags only after the plug-in's name.
cluster_flags = stacked(
    click.option("-n", "--namespace", expose_value=False, callback=_remember, help="Default: the context's."),
    click.option("--context", expose_value=False, callback=_remember, help="The kubeconfig's context to use."),
    click.option(
        "--kubeconfig", expose_value=False, callback=_remember, metavar="FILE", help="Default: as for kubectl."
    ),
)
output_flag = click.option("-o", "--output", type=click.Choice(["json", "yaml"]), help="Print the whole object.")


class SplitAtDashes(click.Command):
    """Passes what follows `--` as `after`, which click would mix with the other arguments."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:cut])
        ctx.params["after"] = args[cut + 1 :]
        return rest


class StatusLine:
    """Says what we are waiting for: on a terminal in one line that is redrawn, and elsewhere once a wait is long."""

    def __init__(self) -> None:
        # Returns what keeps the wait from ending by itself, or "".
        self.find_obstacle: Callable[[], str] = lambda: ""
        self._lock = threading.Lock()
        self._text, self._shown, self._since = "", False, 0.0
        self._wait_ended = threading.Event()

    def __call__(self, text: str) -> None:
        on_terminal = sys.stderr.isatty()
        with self._lock:
            was_waiting, self._text = bool(self._text), text
            if text and not was_waiting:
                self._since, self._wait_ended = time.monotonic(), threading.Event()
                report = self._draw_later if on_terminal else self._log_long_wait
                threading.Thread(target=report, args=[self._wait_ended], daemon=True).start()
            elif not text:
                self._wait_ended.set()
        if on_terminal:
            self._draw()

    def _log_long_wait(self, ended: threading.Event) -> None:
        logged = ""
        while not ended.wait(OBSTACLE_CHECK_SECONDS):
            is_long = time.monotonic() - self._since >= LONG_WAIT_SECONDS
            text = self.find_obstacle() or (self._text if is_long else "")
            if text not in ("", logged) and not ended.is_set():
                click.echo(f"sandboxrun: {printable(logged := text)}", err=True)

    def _draw_later(self, ended: threading.Event) -> None:
        if not ended.wait(PROGRESS_DELAY_SECONDS):
            self._draw()

    def _draw(self) -> None:
        with self._lock:
            due = bool(self._text) and time.monotonic() - self._since >= PROGRESS_DELAY_SECONDS
            if due or self._shown:
                width = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1
                sys.stderr.write("\r\x1b[K" + (printable(self._text, width) if due else ""))
                sys.stderr.flush()
            self._shown = due


status_line = StatusLine()


def cluster_options(context: click.Context | None = None) -> Object:
    """The client's arguments, from the flags that pick a cluster."""
    meta = (context or click.get_current_context()).meta
    return {name: meta.get(name) for name in ("namespace", "context", "kubeconfig")}


def own_command(*words: str) -> str:
    """A command of ours for the user to paste, with the flags that picked the cluster."""
    picked = [f"--{name}={value}" for name, value in cluster_options().items() if value]
    return shlex.join(["sandboxrun", *picked, *words])


def print_manifests(output: str | None, *manifests: Object) -> None:
    """For --dry-run. As kubectl does, it names the namespace only if a flag did."""
    place = {"namespace": namespace} if (namespace := cluster_options()["namespace"]) else {}
    print_objects(output or "yaml", *(each | {"metadata": each["metadata"] | place} for each in manifests))


def open_client(context: click.Context | None = None, *, direct: bool = False) -> Client:
    """A command that no API key may use asks for a `direct` one, which ignores SANDBOXRUN_URL."""
    meta = (context or click.get_current_context()).meta
    if "client" not in meta:
        meta["client"] = Client(progress=status_line, url="" if direct else None, **cluster_options(context))
    client: Client = meta["client"]
    return client


def _table_pages(client: Client, plural: str, selector: str = "") -> list[Object]:
    """The API server renders the columns of `kubectl get`, and leaves out the objects, which can be large."""
    path = f"/apis/{API_VERSION}/namespaces/{client.namespace}/{plural}"
    return client.request_pages(path, {"labelSelector": selector, "includeObject": "None"}, accept=TABLE)


def names_of(plural: str) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    def complete(context: click.Context, _: click.Parameter, begun: str) -> list[str]:
        with suppress(SandboxError):
            pages = _table_pages(open_client(context), plural)
            return [row["cells"][0] for page in pages for row in page["rows"] if row["cells"][0].startswith(begun)]
        return []

    return complete


def warn(message: str) -> None:
    status_line("")
    click.echo(f"sandboxrun: {printable(message)}", err=True)


def write_to(descriptor: int) -> Callable[[bytes], None]:
    def write(data: bytes) -> None:
        status_line("")
        stream = (sys.stdout if descriptor == 1 else sys.stderr).buffer
        stream.write(data)
        stream.flush()

    return write


def print_objects(output: str, *objects: Any) -> None:
    for each in objects:
        each.get("metadata", {}).pop("managedFields", None)
    if output == "json":
        whole = objects[0] if len(objects) == 1 else {"apiVersion": "v1", "kind": "List", "items": objects}
        click.echo(json.dumps(whole, indent=2))
    else:
        click.echo(yaml.safe_dump_all(objects, sort_keys=False), nl=False)


def print_list(output: str, resources: Iterable[Mapping[str, Any]]) -> None:
    items = list(resources)
    for item in items:
        item["metadata"].pop("managedFields", None)
    print_objects(output, {"apiVersion": "v1", "kind": "List", "items": items})


def print_table(plural: str, selector: str) -> None:
    pages = _table_pages(client := open_client(), plural, selector)
    columns = {index: each["name"] for index, each in enumerate(pages[0]["columnDefinitions"]) if not each["priority"]}
    if rows := [[row["cells"][index] for index in columns] for page in pages for row in page["rows"]]:
        print_rows(columns.values(), rows)
    else:
        warn(f"There are no {plural} in the namespace {client.namespace}.")


def print_rows(names: Iterable[str], cells: Iterable[Iterable[object]]) -> None:
    rows = [[name.upper() for name in names]]
    rows += [[printable("" if cell is None else str(cell)) for cell in row] for row in cells]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("   ".join(map(str.ljust, row, widths)).rstrip())


def announce_skipped(transfer: Transfer | None) -> None:
    if transfer and transfer.skipped:
        more = f" and {len(transfer.skipped) - 5} more" if len(transfer.skipped) > 5 else ""
        warn(
            f"Skipped .git, special files, and links that lead out of the copy: {', '.join(transfer.skipped[:5])}{more}"
        )


def exit_code_of(result: RunResult) -> int:
    """Also prints what the code's own output and exit code do not say."""
    if remarks := " ".join(result.hints) if result.reason in ("Completed", "NonZeroExit") else result.message:
        warn(remarks)
    return EXIT_CODES.get(result.reason, COULD_NOT_RUN if result.exit_code is None else result.exit_code)
