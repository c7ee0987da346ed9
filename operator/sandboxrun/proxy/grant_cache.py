"""Caches the grant of each token in use, refreshes it from the operator, and tells its connections of changes."""

import asyncio
import hmac
import logging
import math
import time
from collections import Counter
from collections.abc import Callable
from http import HTTPStatus

from sandboxrun.api.network import MAX_DENIED_HOSTS, DeniedHost
from sandboxrun.protocol.grants import Grant, Question, token_password
from sandboxrun.proxy.headers import basic_login
from sandboxrun.proxy.operator_client import NoAnswerError, OperatorClient
from sandboxrun.proxy.policy import RefusalError

log = logging.getLogger(__name__)
REFRESH_SECONDS = 2
# A new connection or request needs a grant that is younger than this.
FRESH_SECONDS = 3
# How long the operator's refusal of a token is cached.
REFUSAL_SECONDS = 0.2
# How long open connections survive while no operator answers. It is just enough for a standby to replace a dead leader.
UNCONFIRMED_SECONDS = 20
# After this many reports of denied hosts, each further one is delayed, so that a sandbox cannot keep the operator busy.
MAX_FAST_REPORTS, SLOW_REPORT_SECONDS = 100, 0.25
MAX_CONCURRENT_LOOKUPS = 4


class CachedGrant:
    """The grant for one token from one source address, and the limits that its connections share."""

    def __init__(self, operator: OperatorClient, question: Question) -> None:
        # One callback for each open connection. It gets every refreshed grant, or None when the grant is lost.
        self.connections: set[Callable[[Grant | None], None]] = set()
        self.dials = 0
        self.lookups = asyncio.Semaphore(MAX_CONCURRENT_LOOKUPS)
        self._operator, self.question = operator, question
        self._answer: Grant | RefusalError = NoAnswerError()
        self._expires_at = self._confirmed_at = -math.inf
        self._fetch_lock = asyncio.Lock()
        # Refusals that the operator has not heard of yet, counted by host and reason.
        self._unreported: Counter[tuple[str, str]] = Counter()
        self._reports = 0

    async def grant(self) -> Grant:
        """The grant, fetched again if it has expired. Raises RefusalError if there is none."""
        if time.monotonic() >= self._expires_at:
            async with self._fetch_lock:
                if time.monotonic() >= self._expires_at:
                    await self._fetch()
        if isinstance(self._answer, RefusalError):
            raise self._answer.with_traceback(None)
        return self._answer

    async def latest(self) -> Grant:
        """The grant as the operator has it now, or the cached one if that is silent or the sandbox is refused often."""
        asked_at, known = time.monotonic(), await self.grant()
        async with self._fetch_lock:
            if self._confirmed_at < asked_at and self._reports < MAX_FAST_REPORTS:
                await self._fetch()
        return known if isinstance(self._answer, NoAnswerError) else await self.grant()

    async def report(self, label: str, reason: str) -> None:
        """Report a denied host, and wait for the operator, so that the status has it even if the code exits at once."""
        if (label, reason) in self._unreported or len(self._unreported) < MAX_DENIED_HOSTS:
            self._unreported[label, reason] += 1
        async with self._fetch_lock:
            if self._unreported:
                self._reports += 1
                await asyncio.sleep(SLOW_REPORT_SECONDS * (self._reports > MAX_FAST_REPORTS))
                await self._fetch()

    async def refresh_while_used(self) -> None:
        while True:
            await asyncio.sleep(REFRESH_SECONDS)
            if not self.connections and not self._fetch_lock.locked():
                return
            async with self._fetch_lock:
                await self._fetch()

    async def _fetch(self) -> None:
        reported, began = self._unreported.copy(), time.monotonic()
        denied = [DeniedHost(host=host, count=count, reason=reason) for (host, reason), count in reported.items()]
        try:
            self._answer = await self._operator.ask(self.question.model_copy(update={"denied": denied}))
            self._expires_at, self._confirmed_at = began + FRESH_SECONDS, began
            self._unreported -= reported
        except Exception as error:
            self._answer = error if isinstance(error, RefusalError) else NoAnswerError()
            self._expires_at = time.monotonic() + REFUSAL_SECONDS
            if self._answer is not error:
                log.error("cannot read a grant", extra={"error": type(error).__name__})
            if isinstance(self._answer, NoAnswerError) and time.monotonic() - self._confirmed_at < UNCONFIRMED_SECONDS:
                return
        for notify in list(self.connections):
            notify(self._answer if isinstance(self._answer, Grant) else None)


class GrantCache:
    def __init__(self, operator: OperatorClient, key: str) -> None:
        self._operator, self._key = operator, key
        self._entries: dict[tuple[str, str], tuple[CachedGrant, asyncio.Task[None]]] = {}

    def find(self, authorization: bytes, address: str) -> CachedGrant:
        """Raises RefusalError for a forged token. The check is local, so forged tokens put no load on the operator."""
        user, _, password = (basic_login(authorization) or b"").decode("latin-1").partition(":")
        if not hmac.compare_digest(password.encode(), token_password(self._key, user).encode()):
            message = "SandboxRun refused the connection: use the login that is in the variable HTTPS_PROXY."
            raise RefusalError("token", message, HTTPStatus.PROXY_AUTHENTICATION_REQUIRED)
        if (key := (user, address)) not in self._entries:
            namespace, _, pod_uid = user.partition(".")
            found = CachedGrant(self._operator, Question(namespace=namespace, pod_uid=pod_uid, address=address))
            self._entries[key] = found, asyncio.create_task(self._refresh_then_drop(key, found))
        return self._entries[key][0]

    def connections_from(self, namespace: str) -> int:
        return sum(len(each.connections) for each, _ in self._entries.values() if each.question.namespace == namespace)

    async def _refresh_then_drop(self, key: tuple[str, str], cached: CachedGrant) -> None:
        try:
            await cached.refresh_while_used()
        finally:
            del self._entries[key]
