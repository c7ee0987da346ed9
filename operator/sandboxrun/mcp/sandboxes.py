"""Gives each call a fresh sandbox, or the session that its client has named."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

from sandboxrun import AsyncClient, AsyncSession, InvalidRequestError, NotFoundError, NotStartedError, SandboxError
from sandboxrun.common.constants import Object
from sandboxrun.mcp.settings import Settings

Returned = TypeVar("Returned")
RESTARTED = "The session had ended, so this is a new one. Earlier files and variables are gone."


@dataclass
class Slot:
    client: AsyncClient
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    session: AsyncSession | None = None
    ended: bool = False


class Sandboxes:
    """A client's name for a session is a key here, and never the object's name. So it can reach no other session."""

    def __init__(self, client: AsyncClient, settings: Settings) -> None:
        self._client, self._settings = client, settings
        self.key_clients: dict[str, AsyncClient] = {}
        self._slots: dict[str, dict[str, Slot]] = {}

    def client_of(self, caller: str) -> AsyncClient:
        return self.key_clients.get(caller, self._client)

    async def in_session(
        self, caller: str, name: str, work: Callable[[AsyncSession], Awaitable[Returned]], notes: list[str]
    ) -> Returned:
        """Work that never started is tried again in a new session, if the old one has ended."""
        slot = await self._slot(caller, name)
        session = await self._open(slot, None)
        try:
            return await work(session)
        except (NotStartedError, NotFoundError):
            if await _lives(slot.client, session):
                raise
        notes.append(RESTARTED)
        return await work(await self._open(slot, session))

    async def end(self, caller: str, name: str) -> bool:
        if not (slot := self._slots.get(caller, {}).pop(name, None)):
            return False
        slot.ended = True
        async with slot.lock:
            if slot.session:
                await slot.session.delete()
        return True

    async def close(self) -> None:
        ends = [self.end(caller, name) for caller, slots in self._slots.items() for name in slots]
        await asyncio.gather(*ends, return_exceptions=True)

    async def _slot(self, caller: str, name: str) -> Slot:
        slots = self._slots.setdefault(caller, {})
        if name not in slots and len(slots) >= self._settings.max_sessions:
            for other, slot in list(slots.items()):
                if not slot.lock.locked() and not (slot.session and await _lives(slot.client, slot.session)):
                    await self.end(caller, other)
        if name not in slots and len(slots) >= self._settings.max_sessions:
            message = (
                f"At most {self._settings.max_sessions} sessions. Use or end one of: {', '.join(slots) or 'none'}."
            )
            raise InvalidRequestError("TooManySessions", message)
        return slots.setdefault(name, Slot(self.client_of(caller)))

    async def _open(self, slot: Slot, ended: AsyncSession | None) -> AsyncSession:
        async with slot.lock:
            if slot.ended:
                # A new session in this slot would count against no limit, and nobody would delete it.
                raise NotStartedError("SessionEnded", "The session was ended during this call.")
            if slot.session is None or slot.session is ended:
                if ended:
                    with suppress(SandboxError):
                        await ended.delete()
                life: Object = {
                    "language": self._settings.language,
                    "idle_timeout_seconds": self._settings.idle_timeout_seconds,
                }
                name = f"mcp-{secrets.token_hex(6)}"
                slot.session = await slot.client.create_session(name, **self._settings.shape, **life)
            return slot.session


async def _lives(client: AsyncClient, session: AsyncSession) -> bool:
    try:
        return (await client.get_session(session.name)).status.get("phase") != "Ended"
    except NotFoundError:
        return False
