"""A `pods/exec` held open, as a stream of bytes each way."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from typing import Self

import aiohttp
from kubernetes.aio.client import Configuration
from kubernetes.aio.stream import WsApiClient

STDIN, STDOUT = b"\x00", b"\x01"
# These come from the API server or a load balancer before it. A kubelet that cannot be reached gives 500.
OUTAGE_STATUSES = (401, 429, 502, 503, 504)
CONNECT_TIMEOUT_SECONDS = 20
# Pings notice a dead connection, and keep proxies from cutting an idle one.
HEARTBEAT_SECONDS = 30
MESSAGE_BYTES = 256 * 1024


class ExecError(Exception):
    def __init__(
        self, text: str, *, api_unreachable: bool = False, is_unanswered: bool = False, retry_after: int = 0
    ) -> None:
        super().__init__(text)
        self.api_unreachable, self.retry_after = api_unreachable, retry_after
        # A timeout or a reset, which the API server and the node can cause alike.
        self.is_unanswered = is_unanswered

    @classmethod
    def refused(cls, status: int, retry_after: str = "") -> Self:
        seconds = int(retry_after) if retry_after.isdecimal() else int(status == HTTPStatus.TOO_MANY_REQUESTS)
        return cls(f"pods/exec answered {status}", api_unreachable=status in OUTAGE_STATUSES, retry_after=seconds)

    @classmethod
    def unanswered(cls, error: Exception) -> Self:
        unreachable = isinstance(error, aiohttp.ClientConnectorError)
        return cls(f"pods/exec failed with {type(error).__name__}", api_unreachable=unreachable, is_unanswered=True)


class ExecStream:
    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._socket = socket

    async def send(self, data: bytes) -> None:
        for start in range(0, len(data), MESSAGE_BYTES):
            await self._socket.send_bytes(STDIN + data[start : start + MESSAGE_BYTES])

    async def __aiter__(self) -> AsyncIterator[bytes]:
        """One item for each message, empty unless it is stdout, so that the reader can meter them all."""
        async for message in self._socket:
            if message.type != aiohttp.WSMsgType.BINARY:
                return
            yield message.data[1:] if message.data[:1] == STDOUT else b""


class ExecClient:
    def __init__(self, configuration: Configuration) -> None:
        self._client = WsApiClient(configuration, heartbeat=HEARTBEAT_SECONDS)

    @asynccontextmanager
    async def open(self, namespace: str, pod: str, container: str, command: Sequence[str]) -> AsyncIterator[ExecStream]:
        query = [("container", container), ("stdin", "true"), ("stdout", "true")]
        method, url, headers, *_ = await self._client.param_serialize(
            "GET",
            f"/api/v1/namespaces/{namespace}/pods/{pod}/exec",
            query_params=query + [("command", word) for word in command],
            auth_settings=["BearerToken"],
        )
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_SECONDS):
                socket = await (await self._client.request(method, url, headers=headers, _preload_content=False))
        except aiohttp.WSServerHandshakeError as error:
            raise ExecError.refused(
                error.status, error.headers.get("Retry-After", "") if error.headers else ""
            ) from None
        except (aiohttp.ClientError, OSError) as error:
            raise ExecError.unanswered(error) from None
        try:
            yield ExecStream(socket)
        except (aiohttp.ClientError, OSError):
            raise ExecError("pods/exec broke off") from None
        finally:
            # A stalled connection would never answer the closing handshake.
            with suppress(TimeoutError):
                await asyncio.wait_for(socket.close(), 1)

    async def close(self) -> None:
        await self._client.close()
