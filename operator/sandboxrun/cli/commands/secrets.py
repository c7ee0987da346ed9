"""`sandboxrun secret`."""

import os
import subprocess
import sys

import click

from sandboxrun.agents.services import SERVICES
from sandboxrun.cli import common
from sandboxrun.cli.credentials import find_credential, list_credentials, secret_path
from sandboxrun.common.credentials import DEFAULT_KEY, MAX_VALUE_BYTES, check_header_name, header_value
from sandboxrun.common.hosts import parse_pattern, split_list


@click.group()
@common.cluster_flags
def secret() -> None:
    """Manage credentials, which code can use and never sees."""


def _checked_hosts(_context: click.Context, _parameter: click.Parameter, given: tuple[str, ...]) -> list[str]:
    hosts = split_list(" ".join(given)) or ([""] if given else [])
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


def _output_of(command: str) -> bytes:
    with subprocess.Popen(command, shell=True, stdout=subprocess.PIPE) as process:
        assert process.stdout
        if len(data := process.stdout.read(2 * MAX_VALUE_BYTES)) > MAX_VALUE_BYTES:
            process.kill()
        elif process.wait():
            raise click.ClickException(f"The command exited with {process.returncode}. Nothing was stored.")
    return data


def _read_value(command: str | None) -> str:
    if command is not None:
        data = _output_of(command)
    elif sys.stdin.isatty():
        data = click.prompt("Value", hide_input=True, err=True).encode()
    else:
        data = sys.stdin.buffer.read(2 * MAX_VALUE_BYTES)
    try:
        return header_value(data)
    except ValueError as error:
        source = "The value on standard input" if command is None else "The command's output"
        raise click.ClickException(f"{source} {error}. Nothing was stored.") from None


@secret.command("set")
@click.argument("name")
@click.option(
    "--host",
    "hosts",
    multiple=True,
    callback=_checked_hosts,
    metavar="HOST[:PORT]",
    help="Where it may go. A well-known NAME, such as openai, needs none.",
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
@click.option("--command", help="Take the value from this shell command's output. It runs once, on this machine.")
@common.cluster_flags
def set_secret(name: str, hosts: list[str], headers: list[str], key: str, command: str | None) -> None:
    """Store a value from standard input as a credential, or replace it."""
    if not hosts and name not in SERVICES:
        raise click.UsageError(f"Missing option '--host'. Only these names need none: {', '.join(SERVICES)}.")
    if not hosts:
        hosts, headers = SERVICES[name].hosts_in(os.environ), headers or list(SERVICES[name].headers)
    common.open_client(direct=True).set_secret(name, _read_value(command), hosts=hosts, headers=headers, key=key)
    click.echo(f"Stored. Use it with: --credential VARIABLE={name}{'' if key == DEFAULT_KEY else f'/{key}'}")


@secret.command("import")
@click.argument("names", nargs=-1, type=click.Choice(SERVICES), metavar="[NAME]...")
@click.option("--dry-run", is_flag=True, help="Say what would be stored, and do nothing.")
@common.cluster_flags
def import_secrets(names: tuple[str, ...], dry_run: bool) -> None:
    """Store the well-known keys in this shell's environment, such as OPENAI_API_KEY, or only those named."""
    wanted = {name: SERVICES[name] for name in names or SERVICES}
    found = {name: variable for name, each in wanted.items() if (variable := each.variable_in(os.environ))}
    if not found or (names and found.keys() != wanted.keys()):
        missing = (variable for name in wanted if name not in found for variable in wanted[name].variables)
        raise click.ClickException(f"Nothing was stored. None of these variables is set: {', '.join(missing)}.")
    hosts = {name: SERVICES[name].hosts_in(os.environ) for name in found}
    for variable in found.values():
        try:
            header_value(os.fsencode(os.environ[variable]))
        except ValueError as error:
            raise click.ClickException(f"{variable} {error}. Nothing was stored.") from None
    for name, variable in found.items():
        if not dry_run:
            client = common.open_client(direct=True)
            client.set_secret(name, os.environ[variable], hosts=hosts[name], headers=SERVICES[name].headers)
        click.echo(f"{'Would store' if dry_run else 'Stored'} {variable} as {name}, for {', '.join(hosts[name])}.")


@secret.command("ls")
@common.output_flag
@common.cluster_flags
def list_secrets(output: str | None) -> None:
    """List the credentials, without their values."""
    found = list_credentials(client := common.open_client(direct=True))
    if output:
        common.print_objects(output, {"items": found})
    elif found:
        rows = ([each["name"], ",".join(each["hosts"]), ",".join(each["headers"]) or "any"] for each in found)
        common.print_rows(["name", "hosts", "headers"], rows)
    else:
        common.warn(f"There are no credentials in the namespace {client.namespace}.")


@secret.command("rm")
@click.argument("names", nargs=-1, required=True)
@common.cluster_flags
def remove_secrets(names: tuple[str, ...]) -> None:
    """Delete credentials. Sandboxes lose their use within seconds."""
    client = common.open_client(direct=True)
    # All are checked first, so that a typo deletes nothing.
    for name, uid in {name: find_credential(client, name) for name in names}.items():
        client.request("DELETE", secret_path(client, name), {"preconditions": {"uid": uid}})
