"""`sandboxrun mcp`."""

import re
from dataclasses import fields
from importlib.util import find_spec
from typing import Any

import click

from sandboxrun import plan_session
from sandboxrun.cli import common, flags


def _origin(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z][-+.A-Za-z0-9]*://[^/*\s]+", text):
        raise ValueError(f"{text!r} is not an origin such as https://app.example:8443.")
    return text


@click.command("mcp")
# Common clients give up after 60 s. The rest of that is for the sandbox's start, so that the model sees TimedOut.
@click.option(
    "--timeout", "timeout_seconds", type=flags.duration, default="45s", show_default=True, help="Of each call."
)
@click.option("--stdout-chars", type=click.IntRange(200), default=10_000, show_default=True, help="Most in a result.")
@click.option("--stderr-chars", type=click.IntRange(200), default=5_000, show_default=True, help="Most in a result.")
@click.option("--max-sessions", type=click.IntRange(0), default=5, show_default=True, help="For each client.")
@click.option(
    "--idle-timeout", "idle_timeout_seconds", type=flags.duration, help="End a session after this long unused."
)
@click.option("--port", type=click.IntRange(1, 65535), help="Serve streamable HTTP at /mcp. Default: stdio.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--tls", nargs=2, type=click.Path(exists=True), metavar="CERT KEY", help="Serve HTTPS.")
@click.option(
    "--allow-origin", "origins", type=_origin, multiple=True, metavar="ORIGIN", help="Accept this Origin too."
)
@click.option(
    "--plain-images", is_flag=True, help="Send no structured content beside an image. Codex gets this anyway."
)
@click.option("--gateway", default="", metavar="URL", help="With --port: also let in the holders of its API keys.")
@flags.shape_flags
@common.cluster_flags
def serve_mcp(port: int | None, host: str, tls: tuple[str, str] | None, **given: Any) -> None:
    """Serve sandboxes to a model, over the Model Context Protocol. No tool's argument can widen these flags."""
    if not find_spec("mcp"):
        raise click.ClickException("This needs the package's extra. Install it as sandboxrun[mcp].")
    from sandboxrun import AsyncClient
    from sandboxrun.mcp.settings import Settings
    from sandboxrun.mcp.transports import serve_http, serve_stdio

    limits = {field.name: given.pop(field.name) for field in fields(Settings) if field.name != "shape"}
    settings = Settings(shape=flags.as_options(given), **limits)
    # A bad flag is reported now, and not at each call.
    plan_session(**settings.shape)
    client = AsyncClient(**common.cluster_options())
    if port:
        serve_http(client, settings, host, port, tls)
    else:
        serve_stdio(client, settings)
