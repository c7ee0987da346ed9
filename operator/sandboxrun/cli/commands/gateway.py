"""`sandboxrun serve`, `key` and `ports`."""

import json
import re
from contextlib import closing
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec
from typing import Any, BinaryIO

import click
import yaml

from sandboxrun.cli import common, flags
from sandboxrun.cli.commands.sessions import session_name
from sandboxrun.common.constants import API_VERSION, Object
from sandboxrun.common.keys import KEY_LABEL, KEYS, new_key, parse_key
from sandboxrun.common.patterns import OBJECT_NAME
from sandboxrun.common.wording import printable

port_number = click.IntRange(1, 65535)


def _matching(pattern: str, example: str) -> Any:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r} is not of the form {example}.")
        return text

    return check


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--tls", nargs=2, type=click.Path(exists=True), metavar="CERT KEY", help="Serve HTTPS.")
@click.option("--serve-namespace", "namespaces", multiple=True, metavar="NAME", help="Default: the context's.")
@click.option("-A", "--all-namespaces", is_flag=True, help="Serve the keys of every namespace.")
@click.option(
    "--domain",
    type=_matching(r"[a-z0-9][-.a-z0-9]*(:[0-9]{1,5})?", "sandboxes.example, in lower case"),
    default="localhost",
    show_default=True,
    metavar="DOMAIN",
    help="Serve published ports at PORT-ID.DOMAIN.",
)
@click.option("--max-upload", type=flags.size, default="1Gi", show_default=True, help="For a file or a snapshot.")
@click.option(
    "--token-secret",
    type=_matching("[^/]+/[^/]+", "NAMESPACE/NAME"),
    metavar="NAMESPACE/NAME",
    help="The Secret that replicas share the tokens' key in. Without it, tokens die with this process.",
)
@click.option("--probes-port", type=port_number, help="Serve /healthz, /readyz and /metrics there.")
@click.option("--drain", type=flags.duration, default="2s", show_default=True, help="For open requests, at a stop.")
@common.cluster_flags
def serve(namespaces: tuple[str, ...], all_namespaces: bool, token_secret: str | None, **given: Any) -> None:
    """Serve the HTTP API to the holders of keys, with the rights of your kubeconfig."""
    if not all(
        map(
            find_spec,
            ("fastapi", "httptools", "jwt", "prometheus_client", "python_multipart", "pythonjsonlogger", "uvicorn"),
        )
    ):
        raise click.ClickException("This needs the package's extra. Install it as sandboxrun[gateway].")
    from sandboxrun.gateway.server import Listening, serve
    from sandboxrun.gateway.state import Settings

    served = [""] if all_namespaces else list(namespaces) or [common.open_client(direct=True).namespace]
    secret = token_secret.partition("/")[::2] if token_secret else None
    listening = Listening(*(given[name] for name in ("host", "port", "probes_port", "tls", "drain")))
    serve(common.cluster_options(), Settings(served, given["domain"], given["max_upload"], secret), listening)


@click.group()
@common.cluster_flags
def key() -> None:
    """Manage the gateway's API keys. This needs a kubeconfig."""


def _keys_path(name: str = "") -> str:
    return f"/apis/{API_VERSION}/namespaces/{common.open_client(direct=True).namespace}/{KEYS}/{name}".rstrip("/")


def _lifetime(text: str) -> int:
    if text != "never" and not 0 < flags.duration(text) <= 100 * 365 * flags.SECONDS["d"]:
        raise ValueError(f"{text!r} is not a time such as 12h or 90d, or the word never.")
    return 0 if text == "never" else flags.duration(text)


key_name = _matching(OBJECT_NAME, "web-app, in lower case")


def _read_settings(file: BinaryIO) -> Object:
    """The API server checks the fields."""
    try:
        settings = json.loads(json.dumps(yaml.safe_load(file), default=str))
    except (yaml.YAMLError, TypeError, ValueError, RecursionError) as error:
        raise click.ClickException(f"{file.name} is not YAML: {error}") from None
    if not isinstance(settings, dict):
        raise click.ClickException(f"{file.name} must be a mapping, with any of templates, allow and publicPorts.")
    return settings


@key.command("create")
@click.argument("name", type=key_name)
@click.option("--expires", type=_lifetime, default="90d", show_default=True, metavar="TIME", help="Or never.")
@click.option("--rate", "requests_per_minute", type=int, help="Requests a minute. Default: 1200.")
@click.option("--sandboxes", type=int, help="Most at once. Default: 10.")
@click.option("--class", "classes", multiple=True, metavar="NAME", help="A class that it may use. Default: default.")
@click.option("--secret", "secrets", multiple=True, metavar="NAME", help="A Secret that it may use.")
@click.option("--config-map", "config_maps", multiple=True, metavar="NAME", help="A ConfigMap that it may use.")
@click.option("--claim", "claims", multiple=True, metavar="NAME", help="A claim that it may mount.")
@click.option("--storage-class", "storage_classes", multiple=True, metavar="NAME", help="One that it may name.")
@click.option("--e2b", "is_for_e2b", is_flag=True, help="Print it with the prefix that E2B's older SDKs demand.")
@click.option("--e2b-settings", type=click.File("rb"), metavar="FILE", help="YAML with its templates and hosts there.")
@common.cluster_flags
def create_key(name: str, expires: int, is_for_e2b: bool, e2b_settings: BinaryIO | None, **given: Any) -> None:
    """Make a key for this namespace, and print it. Only its hash is stored, so it is never shown again."""
    client = common.open_client(direct=True)
    parsed = parse_key(text := new_key(client.namespace))
    assert parsed
    spec: Object = {"id": parsed.id, "hash": parsed.hash}
    for field, value in flags.as_options(given).items():
        spec[re.sub("_(.)", lambda letter: letter[1].upper(), field)] = (
            list(value) if isinstance(value, tuple) else value
        )
    if expires:
        spec["expiryTime"] = (datetime.now(UTC) + timedelta(seconds=expires)).isoformat(timespec="milliseconds")
    if e2b_settings:
        spec["e2b"] = _read_settings(e2b_settings)
    manifest = {"apiVersion": API_VERSION, "kind": "SandboxKey", "metadata": {"name": name}, "spec": spec}
    client.request("POST", f"{_keys_path()}?fieldValidation=Strict", manifest)
    click.echo(text.replace("sbr_", "e2b_") if is_for_e2b or e2b_settings else text)


@key.command("ls")
@common.output_flag
@common.cluster_flags
def list_keys(output: str | None) -> None:
    """List this namespace's keys."""
    path = _keys_path()
    if output:
        common.print_list(output, (each for page in common.open_client().request_pages(path) for each in page["items"]))
    else:
        common.print_table(KEYS, "")


@key.command("rm")
@click.argument("names", nargs=-1, required=True, type=key_name)
@common.cluster_flags
def remove_keys(names: tuple[str, ...]) -> None:
    """Remove keys. Each stops working within 10 s, with its tokens and URLs. Its sessions stay until they are idle."""
    client = common.open_client(direct=True)
    for name in names:
        selector = f"{KEY_LABEL}={client.request('GET', _keys_path(name))['spec']['id']}"
        client.request("DELETE", _keys_path(name))
        if left := client.list_sessions(selector):
            removal = f"kubectl --namespace {client.namespace} delete sandboxsessions --selector {selector}"
            common.warn(f"The key {name} leaves {len(left)} of its sessions. To delete them and their files: {removal}")


@click.command()
@session_name
@click.option("--publish", type=port_number, multiple=True, metavar="PORT", help="Serve it, and print a link.")
@click.option("--public", is_flag=True, help="Let anybody in who knows the URL.")
@click.option("--expires", type=flags.duration, metavar="TIME", help="How long the link works. Default: 8h.")
@click.option("--unpublish", type=port_number, multiple=True, metavar="PORT", help="Stop serving it.")
@common.cluster_flags
def ports(name: str, publish: tuple[int, ...], public: bool, expires: int | None, unpublish: tuple[int, ...]) -> None:
    """Give a session's ports URLs at the gateway, or list those that have one."""
    if (public or expires) and not publish:
        raise click.UsageError("--public and --expires need --publish.")
    with closing(common.open_client().get_session(name)) as session:
        for port in unpublish:
            session.unpublish_port(port)
        for port in publish:
            click.echo(printable(session.publish_port(port, public=public, seconds=expires).link, 4096))
        if not (publish or unpublish):
            rows = [(each.port, "public" if each.public else "private", each.url) for each in session.ports()]
            common.print_rows(("Port", "Access", "URL"), rows) if rows else common.warn(f"{name} publishes no port.")
