"""Keeps the grant of each token that is in use fresh, and cuts its connections when the grant no longer covers them."""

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
# Nothing new is allowed on an older answer than this.
FRESH_SECONDS = 3
REFUSAL_SECONDS = 0.2
# What is open outlasts the replacement of a killed leader, and no more.
UNCONFIRMED_SECONDS = 20
# Past this many reports, a sandbox's refusals come slowly, so that it cannot keep the operator busy.
PROMPT_REPORTS, SLOW_REPORT_SECONDS = 100, 0.25
LOOKUPS_AT_ONCE = 4


class CachedGrant:
    """One token, from one address."""

    def __init__(self, operator: OperatorClient, question: Question) -> None:
        # Each is told of every new grant, or of its loss.
        self.connections: set[Callable[[Grant | None], None]] = set()
        self.dials = 0
        self.lookups = asyncio.Semaphore(LOOKUPS_AT_ONCE)
        self._operator, self.question = operator, question
        self._answer: Grant | RefusalError = NoAnswerError()
        self._good_until = self._confirmed_at = -math.inf
        self._asking = asyncio.Lock()
        # By host and reason.
        self._unreported: Counter[tuple[str, str]] = Counter()
        self._reports = 0

    async def grant(self) -> Grant:
        """Raises RefusalError."""
        if time.monotonic() >= self._good_until:
            async with self._asking:
                if time.monotonic() >= self._good_until:
                    await self._ask()
        if isinstance(self._answer, RefusalError):
            raise self._answer.with_traceback(None)
        return self._answer

    async def report(self, label: str, reason: str) -> None:
        """Returns once the operator knows, so that the host is in the status even if the code exits at once."""
        if (label, reason) in self._unreported or len(self._unreported) < MAX_DENIED_HOSTS:
            self._unreported[label, reason] += 1
        async with self._asking:
            if self._unreported:
                self._reports += 1
                await asyncio.sleep(SLOW_REPORT_SECONDS * (self._reports > PROMPT_REPORTS))
                await self._ask()

    async def watch_while_used(self) -> None:
        while True:
            await asyncio.sleep(REFRESH_SECONDS)
            if not self.connections and not self._asking.locked():
                return
            async with self._asking:
                await self._ask()

    async def _ask(self) -> None:
        reported, began = self._unreported.copy(), time.monotonic()
        denied = [DeniedHost(host=host, count=count, reason=reason) for (host, reason), count in reported.items()]
        try:
            self._answer = await self._operator.ask(self.question.model_copy(update={"denied": denied}))
            self._good_until, self._confirmed_at = began + FRESH_SECONDS, began
            self._unreported -= reported
        except Exception as error:
            self._answer = error if isinstance(error, RefusalError) else NoAnswerError()
            self._good_until = time.monotonic() + REFUSAL_SECONDS
            if self._answer is not error:
                log.error("cannot read a grant", extra={"error": type(error).__name__})
            if isinstance(self._answer, NoAnswerError) and time.monotonic() - self._confirmed_at < UNCONFIRMED_SECONDS:
                return
        for review in list(self.connections):
            review(self._answer if isinstance(self._answer, Grant) else None)


class GrantCache:
    def __init__(self, operator: OperatorClient, key: str) -> None:
        self._operator, self._key = operator, key
        self._entries: dict[tuple[str, str], tuple[CachedGrant, asyncio.Task[None]]] = {}

    def find(self, authorization: bytes, address: str) -> CachedGrant:
        """Raises RefusalError. A made-up token costs the operator nothing."""
        user, _, password = (basic_login(authorization) or b"").decode("latin-1").partition(":")
        if not hmac.compare_digest(password.encode(), token_password(self._key, user).encode()):
            message = "SandboxRun refused the connection: use the login that is in the variable HTTPS_PROXY."
            raise RefusalError("token", message, HTTPStatus.PROXY_AUTHENTICATION_REQUIRED)
        if (key := (user, address)) not in self._entries:
            namespace, _, pod_uid = user.partition(".")
            found = CachedGrant(self._operator, Question(namespace=namespace, pod_uid=pod_uid, address=address))
            self._entries[key] = found, asyncio.create_task(self._keep(key, found))
        return self._entries[key][0]

    def connections_from(self, namespace: str) -> int:
        return sum(len(each.connections) for each, _ in self._entries.values() if each.question.namespace == namespace)

    async def _keep(self, key: tuple[str, str], kept: CachedGrant) -> None:
        try:
            await kept.watch_while_used()
        finally:
            del self._entries[key]
