"""`sandboxrun secret`."""

import sys

import click

from sandboxrun.cli import common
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
    common.open_client().set_secret(name, _read_value(), hosts=hosts, headers=headers, key=key)
    click.echo(f"Stored. Use it with: --credential VARIABLE={name}{'' if key == DEFAULT_KEY else f'/{key}'}")
