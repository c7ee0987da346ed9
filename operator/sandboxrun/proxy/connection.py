"""One connection from a sandbox, and the server connections that it opens. Each dial and request needs a permit."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from http import HTTPStatus
from typing import NoReturn, TypeVar

from sandboxrun.common.hosts import as_address
from sandboxrun.protocol.grants import Grant
from sandboxrun.proxy import dialling
from sandboxrun.proxy.dialling import Stream
from sandboxrun.proxy.grant_cache import CachedGrant
from sandboxrun.proxy.policy import Attempt, DeniedHostError, Permit, Range, RefusalError, decide
from sandboxrun.proxy.telemetry import Record

# The most dials over the life of one connection. mitmproxy keeps state for each of them until the connection ends.
MAX_DIALS = 256
T = TypeVar("T")


class Connection:
    def __init__(self, cached: CachedGrant, record: Record, cluster_ranges: Sequence[Range]) -> None:
        self.record = record
        # Setting this event makes the listener abort the connection.
        self.cut = asyncio.Event()
        self.grant: Grant | None = None
        self._cached, self._cluster_ranges = cached, cluster_ranges
        self._dialled: dict[asyncio.StreamWriter, Attempt] = {}
        self._dials = 0

    async def __aenter__(self) -> "Connection":
        self._cached.connections.add(self._on_grant_change)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._cached.connections.discard(self._on_grant_change)
        self.cut.set()
        for writer in list(self._dialled):
            self.close_server(writer)

    @property
    def servers(self) -> list[asyncio.StreamWriter]:
        return list(self._dialled)

    async def authorize(self) -> None:
        """Raises RefusalError if the sandbox has no grant, or has too many connections."""
        self.record.subject = {"namespace": self._cached.question.namespace}
        grant = await self._cached.grant()
        self.record.subject |= {"kind": grant.kind, "holder": grant.name, "uid": grant.uid}
        if len(self._cached.connections) > grant.max_connections:
            raise _over_the_limit(grant)

    async def judge(self, label: str, decision: Callable[[Grant], T]) -> T:
        """Make a decision on a host by the current grant, and report the host if the decision denies it.

        A denial is checked against the latest grant, as another replica may already allow a host that was just added.
        """
        self.record.note_target(label)
        try:
            self.grant = await self._cached.grant()
            with suppress(DeniedHostError):
                return decision(self.grant)
            self.grant = await self._cached.latest()
            return decision(self.grant)
        except RefusalError as refusal:
            await self.refuse(label, refusal)

    async def refuse(self, label: str, refusal: RefusalError) -> NoReturn:
        """Record a refusal and raise it. A denied host is also reported to the operator."""
        self.record.note_target(label)
        self.record.outcome = refusal.outcome
        if isinstance(refusal, DeniedHostError):
            await self._cached.report(label, refusal.reason)
        raise refusal

    async def permit(self, attempt: Attempt) -> Permit:
        """Judge an attempt by the current grant. Raises RefusalError."""
        return await self.judge(attempt.label, lambda grant: decide(grant, attempt, self._cluster_ranges))

    async def dial(self, host: str, port: int) -> Stream:
        """Check the name, resolve it, check its addresses, and connect to one of those. Raises RefusalError."""
        permit = await self.permit(attempt := Attempt(host, port))
        if dialling.needs_lookup(await self._cached.grant(), permit.host, port):
            async with self._cached.lookups:
                attempt = replace(attempt, addresses=await dialling.resolve(permit.host))
        permit, grant = await self.permit(attempt), await self._cached.grant()
        self._dials += 1
        if self._cached.dials >= grant.max_connections or self._dials > MAX_DIALS:
            raise _over_the_limit(grant)
        self._cached.dials += 1
        try:
            reader, writer = await dialling.connect(grant, permit.host, port, permit.addresses)
        except BaseException as error:
            self._cached.dials -= 1
            if not isinstance(error, OSError):
                raise
            cause = error.strerror or str(error) or "no answer"
            message = f"SandboxRun could not reach {attempt.label}: {cause}."
            raise RefusalError("unreachable", message, HTTPStatus.BAD_GATEWAY) from None
        # Remember only the address that answered, so that a later grant is checked against the one in use.
        direct = permit.addresses and not dialling.upstream_for(grant, permit.host, port)
        peer = as_address(writer.get_extra_info("peername", ("",))[0]) if direct else None
        self._dialled[writer] = replace(attempt, addresses=(peer,)) if peer else attempt
        if self.cut.is_set():
            self.close_server(writer)
        return reader, writer

    def close_server(self, writer: asyncio.StreamWriter) -> None:
        if self._dialled.pop(writer, None):
            self._cached.dials -= 1
            writer.transport.abort()

    def _on_grant_change(self, grant: Grant | None) -> None:
        """Cut the connection if the new grant no longer covers it.

        A connection that has not asked for a permit yet is left open, so that it gets a refusal with the reason.
        """
        if self.grant and not (grant and self._is_covered(grant)):
            self.record.outcome = "revoked"
            self.cut.set()

    def _is_covered(self, grant: Grant) -> bool:
        if not self.record.credentials <= {each.env for each in grant.credentials}:
            return False
        try:
            return all(decide(grant, attempt, self._cluster_ranges) for attempt in self._dialled.values())
        except Exception:
            return False


def _over_the_limit(grant: Grant) -> RefusalError:
    message = (
        f"SandboxRun refused the connection: a sandbox may have {grant.max_connections} open"
        f" (spec.network.maxConnections of SandboxClass {grant.class_name})."
    )
    return RefusalError("limit", message, HTTPStatus.TOO_MANY_REQUESTS)
