"""`sandboxrun mcp`."""

from importlib.util import find_spec
from typing import Any

import click

from sandboxrun.cli import common, flags
from sandboxrun.client.options import session_manifest


@click.command("mcp")
@click.option(
    "--timeout", "timeout_seconds", type=flags.duration, default="60s", show_default=True, help="Of each call."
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
@flags.shape_flags
@common.cluster_flags
def serve_mcp(port: int | None, host: str, tls: tuple[str, str] | None, **given: Any) -> None:
    """Serve sandboxes to a model, over the Model Context Protocol. No tool's argument can widen these flags."""
    if not find_spec("mcp"):
        raise click.ClickException("This needs the package's extra. Install it as sandboxrun[mcp].")
    from sandboxrun.mcp.settings import Settings
    from sandboxrun.mcp.transports import serve_http, serve_stdio

    own = ("timeout_seconds", "stdout_chars", "stderr_chars", "max_sessions", "idle_timeout_seconds", "language")
    limits = {name: given.pop(name) for name in own}
    settings = Settings(shape=flags.as_options(given), **limits)
    # A slip in a flag shows now, and not at each call.
    session_manifest(None, settings.shape)
    if port:
        serve_http(common.open_client(), settings, host, port, tls)
    else:
        serve_stdio(common.open_client(), settings)
