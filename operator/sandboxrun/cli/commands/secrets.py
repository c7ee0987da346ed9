"""`sandboxrun secret`."""

import base64
import sys

import click

from sandboxrun.cli import common
from sandboxrun.client.errors import NotFoundError
from sandboxrun.common.constants import HEADERS_ANNOTATION, HOSTS_ANNOTATION, Object
from sandboxrun.common.credentials import DEFAULT_KEY, MAX_VALUE_BYTES, check_header_name, header_value
from sandboxrun.common.hosts import parse_pattern, split_list


@click.group()
@common.cluster_flags
def secret() -> None:
    """Manage credentials, which code can use and never sees."""


def _checked_hosts(_context: click.Context, _parameter: click.Parameter, given: tuple[str, ...]) -> list[str]:
    hosts = split_list(" ".join(given)) or [""]
    for host in hosts:
        try:
            parse_pattern(host)
        except ValueError as error:
            raise click.BadParameter(f"{host!r} {error}.") from None
    return hosts


def _checked_headers(_context: click.Context, _parameter: click.Parameter, given: tuple[str, ...]) -> list[str]:
    headers = [part.strip() for text in given for part in text.split(",")]
    try:
        for header in headers:
            check_header_name(header)
    except ValueError as error:
        raise click.BadParameter(f"It {error}.") from None
    return headers


def _read_value() -> str:
    if sys.stdin.isatty():
        data = click.prompt("Value", hide_input=True, err=True).encode()
    else:
        data = sys.stdin.buffer.read(2 * MAX_VALUE_BYTES)
    try:
        return header_value(data)
    except ValueError as error:
        raise click.ClickException(f"The value on standard input {error}. Nothing was stored.") from None


def _check_replaceable(stored: Object, key: str, hosts: list[str], headers: list[str]) -> None:
    """The marks cover every key of a Secret."""
    name, notes = stored["metadata"]["name"], stored["metadata"].get("annotations", {})
    if not split_list(notes.get(HOSTS_ANNOTATION, "")):
        raise click.ClickException(f"Secret {name} exists, and is no credential. Use another name.")
    others = stored.get("data", {}).keys() - {key}
    for kind, annotation, given in (("hosts", HOSTS_ANNOTATION, hosts), ("headers", HEADERS_ANNOTATION, headers)):
        marked = split_list(notes.get(annotation, "").lower())
        if others and given and set(marked) != set(map(str.lower, given)):
            raise click.ClickException(
                f"Secret {name} also holds {', '.join(sorted(others))}, for {', '.join(marked) or f'all {kind}'}."
                f" Give the same {kind}, or use another name."
            )


@secret.command("set")
@click.argument("name")
@click.option(
    "--host",
    "hosts",
    multiple=True,
    required=True,
    callback=_checked_hosts,
    metavar="HOST[:PORT]",
    help="Where it may go.",
)
@click.option(
    "--header",
    "headers",
    multiple=True,
    callback=_checked_headers,
    metavar="NAME",
    help="Where it may stand. Default: any header.",
)
@click.option("--key", default=DEFAULT_KEY, show_default=True, help="Its key in the Secret.")
@common.cluster_flags
def set_secret(name: str, hosts: list[str], headers: list[str], key: str) -> None:
    """Store a value from standard input as a credential, or replace it."""
    cluster = common.open_cluster()
    path, value = cluster.path("secrets", name, "/api/v1"), _read_value()
    # Replacing a value must not lift a limit on its headers in silence.
    marks = {HOSTS_ANNOTATION: ", ".join(hosts)} | ({HEADERS_ANNOTATION: ", ".join(headers)} if headers else {})
    fields: Object = {
        "metadata": {"name": name, "annotations": marks},
        "data": {key: base64.b64encode(value.encode()).decode()},
    }
    try:
        stored = cluster.request("GET", path)
    except NotFoundError:
        cluster.request("POST", cluster.path("secrets", root="/api/v1"), fields)
    else:
        _check_replaceable(stored, key, hosts, headers)
        fields["metadata"]["resourceVersion"] = stored["metadata"]["resourceVersion"]
        cluster.request("PATCH", path, fields)
    click.echo(f"Stored. Use it with: --credential VARIABLE={name}{'' if key == DEFAULT_KEY else f'/{key}'}")
