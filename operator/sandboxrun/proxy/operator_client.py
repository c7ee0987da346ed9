"""Asks the operator what a sandbox may do. Of all its replicas and shards, the one that leads the namespace answers."""

import asyncio
import socket
from contextlib import suppress
from http import HTTPStatus

import aiohttp

from sandboxrun.common.hosts import join_authority
from sandboxrun.protocol.grants import GRANTS_PATH, GRANTS_PORT, Grant, Question
from sandboxrun.proxy.policy import RefusalError
from sandboxrun.proxy.telemetry import OPERATOR_ERRORS
from sandboxrun.serving.certificates import mutual_tls

CALL_SECONDS = 2
# Long enough for a leader to hand over.
PATIENCE_SECONDS = 5
RETRY_SECONDS = 0.2
MOST_REMEMBERED = 10_000


class NoAnswerError(RefusalError):
    def __init__(self) -> None:
        message = "SandboxRun refused the connection: the proxy cannot reach the operator. Try again."
        super().__init__("error", message, HTTPStatus.SERVICE_UNAVAILABLE)


class OperatorClient:
    def __init__(self, service: str, link: str) -> None:
        self._service = service
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=mutual_tls(link, server=False)),
            timeout=aiohttp.ClientTimeout(total=CALL_SECONDS),
        )
        self._leaders: dict[str, str] = {}

    async def ask(self, question: Question) -> Grant:
        """Raises RefusalError."""
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                while True:
                    known = self._leaders.get(question.namespace)
                    if grant := (known and await self._ask_one(known, question)) or await self._ask_all(question):
                        return grant
                    await asyncio.sleep(RETRY_SECONDS)
        OPERATOR_ERRORS.inc()
        raise NoAnswerError

    async def _ask_all(self, question: Question) -> Grant | None:
        """Side by side, as the address of a dead replica only stays silent."""
        self._leaders.pop(question.namespace, None)
        try:
            found = await asyncio.get_running_loop().getaddrinfo(self._service, None, type=socket.SOCK_STREAM)
        except OSError:
            return None
        asking = [asyncio.create_task(self._ask_one(str(entry[4][0]), question)) for entry in found]
        try:
            for answer in asyncio.as_completed(asking):
                if grant := await answer:
                    return grant
            return None
        finally:
            for task in asking:
                task.cancel()

    async def _ask_one(self, address: str, question: Question) -> Grant | None:
        url = f"https://{join_authority(address, GRANTS_PORT)}{GRANTS_PATH}"
        try:
            async with self._http.post(url, data=question.model_dump_json()) as response:
                text = await response.text()
        except (aiohttp.ClientError, OSError):
            return None
        if response.status not in (HTTPStatus.OK, HTTPStatus.FORBIDDEN):
            return None
        if len(self._leaders) >= MOST_REMEMBERED:
            self._leaders.clear()
        self._leaders[question.namespace] = address
        if response.status == HTTPStatus.FORBIDDEN:
            raise RefusalError("token", f"SandboxRun refused the connection. {text}")
        return Grant.model_validate_json(text)
