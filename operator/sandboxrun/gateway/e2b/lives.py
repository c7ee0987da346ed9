"""A sandbox's life as a session's: its creation, timeout, pause and copies.

A new sandbox has no claim, so that it can take a warm Pod. Its first pause moves its files and its ID to a session
that has one. A snapshot is such a session too, which sleeps until a copy is made of it.
"""

import asyncio
import math
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from datetime import datetime

from sandboxrun.client.attach.messages import checked
from sandboxrun.client.attach.remote import RemoteSession
from sandboxrun.client.calls import entries
from sandboxrun.client.calls.session import SessionCalls
from sandboxrun.client.errors import InvalidRequestError, NotFoundError, SandboxError
from sandboxrun.client.kube.cluster import REQUEST_ANNOTATION, SESSIONS
from sandboxrun.client.runtime.tasks import uninterrupted
from sandboxrun.common.constants import API_VERSION, MIB, Object
from sandboxrun.gateway import limits
from sandboxrun.gateway.e2b.records import HOME, USER, Record, Settings, annotations, find
from sandboxrun.gateway.errors import invalid
from sandboxrun.gateway.state import Gateway
from sandboxrun.gateway.tenants.keys import Tenant
from sandboxrun.gateway.tenants.policy import OwnAnnotations

# A session that is still being set up after this long was left behind by a replica that died.
SET_UP_SECONDS = 1800
SNAPSHOT_AWAKE_SECONDS = 10
# For a pause, and for a resume.
PAUSE_SECONDS = 600
# An auto-pause begins this long before the lifetime's end at the latest.
AUTO_PAUSE_MARGIN_SECONDS = 60
# The SDKs hang up after a minute.
PATIENCE_SECONDS, SPOOL_RETRY_SECONDS = 50, 0.2
WATCH_PATIENCE_SECONDS = 10
OF_STORAGE = ("storage", "suspend", "onPodLoss", "idleAction")


def not_found(identifier: str) -> SandboxError:
    return NotFoundError("NotFound", f"The sandbox {identifier[:100]} was not found.")


class Lives:
    """The sandboxes of one key."""

    def __init__(self, gateway: Gateway, tenant: Tenant) -> None:
        self._gateway, self.inventory, self.tenant = gateway, gateway.inventory, tenant

    async def find(self, identifier: str) -> Record:
        """It waits for a pause that is under way."""
        await self.inventory.catch_up(lambda: find(self.inventory, identifier))
        record = find(self.inventory, identifier)
        if record and record.is_pausing and record.entry.owner == self.tenant.cluster.owner:
            await self.inventory.catch_up(
                lambda: not ((now := find(self.inventory, identifier)) and now.is_pausing), PATIENCE_SECONDS
            )
            record = find(self.inventory, identifier)
        if not record or record.is_snapshot or record.entry.owner != self.tenant.cluster.owner:
            raise not_found(identifier)
        return record

    async def session(self, record: Record) -> RemoteSession:
        return await self.tenant.session(self._name(record))

    async def spec(self, record: Record) -> Object:
        """Without what belongs to its claim."""
        stored = await self.tenant.cluster.get(SESSIONS, self._name(record))
        return {name: value for name, value in stored["spec"].items() if name not in OF_STORAGE}

    async def create(
        self, spec: Object, settings: Settings, seconds: int, source: Record | None = None, request: str | None = None
    ) -> Record:
        """`request` is a mark by which a repeated request finds this sandbox."""
        async with self._new_session(spec, settings, source, secrets.token_hex(16)) as session:
            end = _end_after(session.stored, seconds)
            times = annotations(start=f"{time.time():.3f}", end=end, request=request)
            account = {"action": "account", "user": USER}
            try:
                size = await entries.answer(session, account, path=HOME)
            except NotFoundError:
                raise invalid(f"The template's image has no {HOME}. Give the template the privileges Root.") from None
            amounts = {"memory": checked(size, "memoryBytes", 0) // MIB, "disk": checked(size, "diskBytes", 0) // MIB}
            return await self._mark(session, times | annotations(cpus=checked(size, "cpus", 0), **amounts))

    async def set_timeout(self, record: Record, seconds: int, *, may_shorten: bool = False) -> Record:
        # A resume through another replica begins a new lifetime.
        stored = await self.tenant.cluster.get(SESSIONS, self._name(record))
        return await self.set_marks(record, end=_end_after(stored, seconds, may_shorten=may_shorten))

    async def set_marks(self, record: Record, **marks: object) -> Record:
        return await self._mark(await self.session(record), annotations(**marks))

    async def kill(self, record: Record) -> None:
        await self.tenant.cluster.delete(SESSIONS, self._name(record), record.entry.uid)
        await self._await_watch(record.entry.uid, None)

    async def pause(self, record: Record) -> None:
        """If it fails, or this replica dies, the sandbox goes on as it was."""
        session = await self.session(record)
        try:
            async with asyncio.timeout(PAUSE_SECONDS):
                await self._mark(session, annotations(pausing=f"{time.time() + PAUSE_SECONDS:.0f}"))
                if not record.settings.has_storage:
                    return await self._move_to_storage(record)
                await SessionCalls(session).suspend()
                await self._mark(session, annotations(paused="yes", end=None, pausing=None))
        except BaseException as error:
            with suppress(SandboxError):
                await uninterrupted(self._mark(session, annotations(pausing=None)))
            if isinstance(error, TimeoutError):
                raise SandboxError("DeadlineExceeded", f"The pause took over {PAUSE_SECONDS} s.") from None
            raise

    async def _move_to_storage(self, record: Record) -> None:
        settings = record.settings.model_copy(update={"generation": record.settings.generation + 1})
        async with self._stored_copy(record, settings, {}) as copy:
            await SessionCalls(copy).suspend()
            if not ((current := find(self.inventory, record.id)) and current.entry.uid == record.entry.uid):
                raise not_found(record.id)
        # Once the copy has the ID, any replica deletes the original. So no failure from here on may remove the copy.
        kept = {name: text for name, text in record.entry.marks.items() if name != "settings"}
        await uninterrupted(self._mark(copy, annotations(**kept | {"paused": "yes", "end": None, "pausing": None})))
        with suppress(NotFoundError):
            await self.kill(record)

    async def resume(self, record: Record, seconds: int) -> Record:
        if record.is_pausing:
            raise InvalidRequestError("Conflict", f"The sandbox {record.id} is still being paused.")
        session = await self.session(record)
        # If this is cut short, it is paused again at that end.
        await self._mark(session, annotations(end=f"{time.time() + PAUSE_SECONDS:.0f}", paused="yes"))
        await SessionCalls(session).resume()
        end = _end_after(session.stored, seconds, may_shorten=True)
        return await self._mark(session, annotations(paused=None, start=f"{time.time():.3f}", end=end))

    async def snapshot(self, record: Record, name: str) -> Record:
        settings = record.settings.model_copy(update={"source": record.id, "name": name, "auto_pause": False})
        sleepy = {"idleAction": "Suspend", "idleTimeoutSeconds": SNAPSHOT_AWAKE_SECONDS}
        async with self._stored_copy(record, settings, sleepy) as copy:
            return await self._mark(copy, annotations(id=secrets.token_hex(16), start=f"{time.time():.3f}", end=None))

    @asynccontextmanager
    async def _stored_copy(self, record: Record, settings: Settings, fields: Object) -> AsyncIterator[RemoteSession]:
        settings = settings.model_copy(update={"has_storage": True})
        async with self._new_session(await self.spec(record) | fields, settings, record, None) as session:
            yield session

    @asynccontextmanager
    async def _new_session(
        self, spec: Object, settings: Settings, source: Record | None, identifier: str | None
    ) -> AsyncIterator[RemoteSession]:
        """The session is removed if the block fails."""
        marks = annotations(
            id=identifier,
            settings=settings.model_dump_json(exclude_defaults=True),
            end=f"{time.time() + SET_UP_SECONDS:.0f}",
        )
        notes = OwnAnnotations({key: text for key, text in marks.items() if text})
        notes[REQUEST_ANNOTATION] = secrets.token_hex(16)
        if settings.has_storage:
            spec = spec | {"storage": {"size": settings.storage}, "onPodLoss": "Suspend"}
        metadata = {"name": f"e2b-{secrets.token_hex(8)}", "annotations": notes}
        manifest = {"apiVersion": API_VERSION, "kind": "SandboxSession", "metadata": metadata, "spec": spec}
        options: Object = {"max_snapshot_bytes": self._gateway.settings.upload_bytes}
        try:
            with ExitStack() as spool:
                if source:
                    await self._hold_spool(spool)
                    options["source"] = await self.session(source)
                session = await self.tenant.calls.start_session(manifest, options)
            self.tenant.remember(session)
            yield session
        except BaseException:
            await self.tenant.calls.remove_session(manifest)
            raise

    async def _hold_spool(self, stack: ExitStack) -> None:
        """Copies wait in turn, as code for E2B often starts many from one snapshot."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            with suppress(limits.LimitError):
                return stack.enter_context(self.tenant.spools.hold())
            await asyncio.sleep(SPOOL_RETRY_SECONDS)
        return stack.enter_context(self.tenant.spools.hold())

    def _name(self, record: Record) -> str:
        return record.entry.name[1].removeprefix(self.tenant.cluster.name_prefix)

    async def _mark(self, session: RemoteSession, marks: Object) -> Record:
        stored = await self.tenant.cluster.annotate(session.stored, marks)
        session.stored = stored
        if record := await self._await_watch(stored["metadata"]["uid"], stored["metadata"]["resourceVersion"]):
            return record
        raise not_found(session.name)

    async def _await_watch(self, uid: str, version: str | None) -> Record | None:
        """The client's next request must find the change. No version stands for a deletion."""

        def has_arrived() -> bool:
            entry = self.inventory.by_uid.get(uid)
            if version is None:
                return not (entry and entry.marks)
            return entry is not None and int(entry.resource_version) >= int(version)

        await self.inventory.catch_up(has_arrived, WATCH_PATIENCE_SECONDS)
        return Record(entry) if (entry := self.inventory.by_uid.get(uid)) else None


def _end_after(stored: Object, seconds: int, *, may_shorten: bool = False) -> str:
    end, expiry = time.time() + seconds, stored.get("status", {}).get("expiryTime")
    latest = datetime.fromisoformat(expiry).timestamp() if expiry else math.inf
    # The lifetime began a moment ago, and a timeout of the same length is meant to fit.
    if end > latest + limits.STALL_SECONDS and not may_shorten:
        advice = "An admin can raise the template's lifetimeSeconds."
        raise invalid(f"The timeout reaches beyond the sandbox's lifetime, which ends at {expiry}. {advice}")
    margin = AUTO_PAUSE_MARGIN_SECONDS if "storage" in stored["spec"] else 1
    return f"{min(end, latest - margin):.3f}"
