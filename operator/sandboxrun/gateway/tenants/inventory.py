"""Follows the metadata of all keys' sessions and live runs, so that counting and finding them needs no request."""

import asyncio
import json
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from urllib.parse import urlencode

from sandboxrun.client.errors import PermissionDeniedError, SandboxError
from sandboxrun.client.kube.cluster import RUNS, SESSIONS, TABLE, Cluster
from sandboxrun.common.constants import API_VERSION, GROUP, Object
from sandboxrun.common.keys import KEY_LABEL
from sandboxrun.gateway.limits import LimitError
from sandboxrun.gateway.tenants.policy import IN_SESSION

log = logging.getLogger(__name__)
# The annotation of a published port. Its value is "private" or "public".
PORT_ANNOTATION = f"{GROUP}/port-"
# The annotations of E2B's adapter. The one that ends in "id" is a second name of the session.
MARK_ANNOTATION = f"{GROUP}/e2b-"
WITHOUT_SANDBOX = ("Succeeded", "Failed", "Suspended", "Ended")
WATCH_SECONDS = 240
# A client can hear of a change this much before the watch does.
LAG_SECONDS = 0.25
RESERVATION_SECONDS = 5
# A namespace, and a key's ID.
Owner = tuple[str, str]
# A plural, and a stored name.
Name = tuple[str, str]


def published_ports(metadata: Object) -> dict[int, bool]:
    """Whether each published port is public."""
    named = ((name.removeprefix(PORT_ANNOTATION), value) for name, value in metadata.get("annotations", {}).items())
    return {int(port): value == "public" for port, value in named if port.isdecimal()}


@dataclass(frozen=True)
class Entry:
    owner: Owner
    name: Name
    uid: str
    is_live: bool
    phase: str
    ports: dict[int, bool]
    marks: dict[str, str]
    resource_version: str

    @property
    def is_ready(self) -> bool:
        return self.phase == "Ready"


def marks_in(metadata: Object) -> dict[str, str]:
    notes = {} if "deletionTimestamp" in metadata else metadata.get("annotations", {})
    return {
        name.removeprefix(MARK_ANNOTATION): text for name, text in notes.items() if name.startswith(MARK_ANNOTATION)
    }


def _entry(plural: str, row: Object) -> Entry:
    metadata, phase = row["object"]["metadata"], row["cells"][1]
    is_exempt = "deletionTimestamp" in metadata or IN_SESSION in metadata.get("annotations", {})
    owner, name = (metadata["namespace"], metadata["labels"][KEY_LABEL]), (plural, metadata["name"])
    is_live = not (is_exempt or phase in WITHOUT_SANDBOX)
    return Entry(
        owner,
        name,
        metadata["uid"],
        is_live,
        phase or "",
        published_ports(metadata),
        marks_in(metadata),
        metadata["resourceVersion"],
    )


def scope_path(namespace: str, plural: str) -> str:
    """No namespace means all."""
    return f"/apis/{API_VERSION}{f'/namespaces/{namespace}' if namespace else ''}/{plural}"


class Inventory:
    def __init__(self, cluster: Cluster, namespaces: list[str]) -> None:
        self._cluster = cluster
        self._unlisted = {(namespace, plural) for namespace in namespaces for plural in (RUNS, SESSIONS)}
        self.by_uid: dict[str, Entry] = {}
        # The entries that have each second name, by their UIDs.
        self.by_mark: dict[str, dict[str, Entry]] = {}
        self._owned = defaultdict[Owner, dict[Name, Entry]](dict)
        # What this replica has admitted and the watch has yet to show, each with its expiry.
        self._reserved = defaultdict[Owner, dict[Name, float]](dict)
        self._changed, self.loaded = asyncio.Event(), asyncio.Event()

    async def follow(self) -> None:
        await asyncio.gather(*(self._follow(*each) for each in self._unlisted))

    def sessions(self, owner: Owner) -> Iterator[Entry]:
        return (entry for entry in self._owned[owner].values() if entry.name[0] == SESSIONS)

    def uid_of(self, owner: Owner, name: Name) -> str:
        return entry.uid if (entry := self._owned[owner].get(name)) else ""

    async def catch_up(self, is_done: Callable[[], object], seconds: float = LAG_SECONDS) -> bool:
        """Waits a moment for a change that the client may already know of."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not is_done():
                    await self._changed.wait()
        return bool(is_done())

    @asynccontextmanager
    async def admitting(self, owner: Owner, name: Name, most: int) -> AsyncIterator[None]:
        """Holds a place for the sandbox that the block asks for."""
        if not await self.catch_up(lambda: len(self._live(owner) | {name}) <= most or name in self._live(owner)):
            message = f"The key may have {most} sandboxes at once. Wait for a run's end, or delete a session."
            raise LimitError("TooManySandboxes", message)
        is_new = name not in self._live(owner)
        if is_new:
            self._reserved[owner][name] = time.monotonic() + RESERVATION_SECONDS
        try:
            yield
        except SandboxError:
            if is_new:
                self._reserved[owner].pop(name, None)
            raise

    def _live(self, owner: Owner) -> set[Name]:
        now = time.monotonic()
        self._reserved[owner] = {name: expiry for name, expiry in self._reserved[owner].items() if now < expiry}
        return {name for name, entry in self._owned[owner].items() if entry.is_live} | self._reserved[owner].keys()

    async def _follow(self, namespace: str, plural: str) -> None:
        path, query = scope_path(namespace, plural), {"labelSelector": KEY_LABEL, "includeObject": "Metadata"}
        while True:
            try:
                pages = await self._cluster.pages(path, query, TABLE)
                for entry in list(self.by_uid.values()):
                    if entry.name[0] == plural and namespace in ("", entry.owner[0]):
                        self._note(entry, exists=False)
                for row in (row for page in pages for row in page["rows"]):
                    self._note(_entry(plural, row), exists=True)
                self._note_listing(namespace, plural)
                version = pages[0]["metadata"]["resourceVersion"]
                del pages
                while version:
                    version = await self._watch(plural, path, query | {"resourceVersion": version})
            except (SandboxError, OSError, ValueError) as error:
                log.warning("a watch failed", extra={"path": path, "error": str(error)})
                if isinstance(error, PermissionDeniedError):
                    self._note_listing(namespace, plural)
                await asyncio.sleep(1)

    def _note_listing(self, namespace: str, plural: str) -> None:
        self._unlisted.discard((namespace, plural))
        if not self._unlisted:
            self.loaded.set()

    async def _watch(self, plural: str, path: str, query: dict[str, str]) -> str:
        """Returns the version to go on from, or nothing if that is too old."""
        version, watch = query["resourceVersion"], {"watch": "true", "timeoutSeconds": WATCH_SECONDS}
        async with self._cluster.stream(f"{path}?{urlencode(query | watch)}", TABLE) as connection:
            while line := await connection.read_line(WATCH_SECONDS + 30):
                if (event := json.loads(line))["type"] == "ERROR":
                    return ""
                for row in event["object"]["rows"]:
                    self._note(_entry(plural, row), exists=event["type"] != "DELETED")
                    version = row["object"]["metadata"]["resourceVersion"]
        return version

    def _note(self, entry: Entry, *, exists: bool) -> None:
        if entry.is_live:
            self._reserved[entry.owner].pop(entry.name, None)
        if (known := self.by_uid.get(entry.uid)) and (mark := known.marks.get("id")):
            del self.by_mark[mark][entry.uid]
            if not self.by_mark[mark]:
                del self.by_mark[mark]
        if exists and (entry.is_live or entry.name[0] == SESSIONS):
            if mark := entry.marks.get("id"):
                self.by_mark.setdefault(mark, {})[entry.uid] = entry
            self.by_uid[entry.uid] = self._owned[entry.owner][entry.name] = entry
        else:
            self.by_uid.pop(entry.uid, None)
            self._owned[entry.owner].pop(entry.name, None)
        self._changed.set()
        self._changed = asyncio.Event()
