"""What the audit line says of a request that ends without its answer."""

import asyncio
import logging
from unittest.mock import Mock

import pytest
from starlette.websockets import WebSocketDisconnect
from uvicorn.protocols.utils import ClientDisconnected

from sandboxrun.gateway.connections import Link
from sandboxrun.gateway.gate import Gate
from sandboxrun.gateway.state import Gateway, Settings


async def lose_the_connection(link):
    link.is_lost = True
    link.lose()
    await asyncio.Future()


async def stop_the_replica(_):
    asyncio.current_task().cancel()
    await asyncio.Future()


def raising(error):
    async def end(_):
        raise error

    return end


@pytest.mark.parametrize(
    ("end", "status", "code"),
    [
        (lose_the_connection, 499, ""),
        (raising(ClientDisconnected()), 499, ""),
        (raising(WebSocketDisconnect()), 499, ""),
        (stop_the_replica, 503, "Unreachable"),
        (raising(BrokenPipeError()), 500, "Internal"),
    ],
)
def test_only_the_gateways_own_failure_is_audited_and_logged_as_one(caplog, end, status, code):
    link = Link(Mock())
    scope = {"type": "http", "method": "GET", "path": "/", "headers": [], "state": {"link": link}}
    gate = Gate(lambda *_: end(link), Gateway(Mock(), Settings([], "", 1)))
    with caplog.at_level(logging.INFO):
        asyncio.run(gate(scope, None, lambda _: asyncio.sleep(0)))
    *logged, line = caplog.records
    assert (line.status, line.code) == (status, code)
    assert [record.levelname for record in logged] == ["ERROR"] * (code == "Internal")
