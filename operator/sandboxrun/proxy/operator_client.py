"""Fetches a sandbox's grant from the operator. Only the leader of the shard that serves its namespace answers."""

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
# Retries last long enough for a leader to hand over to its standby.
RETRY_FOR_SECONDS = 5
RETRY_PAUSE_SECONDS = 0.2
MAX_CACHED_LEADERS = 10_000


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
        # The address of the replica that last answered for each namespace.
        self._leaders: dict[str, str] = {}

    async def ask(self, question: Question) -> Grant:
        """Raises RefusalError if the operator refuses the token, and NoAnswerError if no replica answers in time."""
        with suppress(TimeoutError):
            async with asyncio.timeout(RETRY_FOR_SECONDS):
                while True:
                    known = self._leaders.get(question.namespace)
                    if grant := (known and await self._ask_one(known, question)) or await self._ask_all(question):
                        return grant
                    await asyncio.sleep(RETRY_PAUSE_SECONDS)
        OPERATOR_ERRORS.inc()
        raise NoAnswerError

    async def _ask_all(self, question: Question) -> Grant | None:
        """Ask all replicas concurrently, as a request to a dead one would only time out."""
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
        if len(self._leaders) >= MAX_CACHED_LEADERS:
            self._leaders.clear()
        self._leaders[question.namespace] = address
        if response.status == HTTPStatus.FORBIDDEN:
            raise RefusalError("token", f"SandboxRun refused the connection. {text}")
        return Grant.model_validate_json(text)
