"""The newest known version of each object of one resource."""

import logging
import math
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence

from sandboxrun.common.constants import Object
from sandboxrun.kube.api import JSON, METADATA_ONLY, Api, ApiError
from sandboxrun.kube.clock import monotonic
from sandboxrun.kube.resources import Resource

log = logging.getLogger(__name__)
# How long a deletion is remembered. It outlasts any response or page of a list that was already on its way.
TOMBSTONE_SECONDS = 300
Listener = Callable[[Object | None, Object | None], None]


def uid_of(stored: Object) -> str:
    return str(stored["metadata"]["uid"])


def namespace_of(stored: Object) -> str:
    return str(stored["metadata"].get("namespace", ""))


def _version(stored: Object) -> int:
    return int(stored["metadata"]["resourceVersion"])


def without_managed_fields(stored: Object) -> Object:
    stored["metadata"].pop("managedFields", None)
    return stored


class Cache:
    """Fed by a watch and by the answers to our own calls, so we never act twice on what we just changed.

    Objects are kept by UID, so a namesake is always another object. Deletions leave a tombstone, so that an older
    response cannot bring an object back.
    """

    def __init__(
        self,
        api: Api,
        resource: Resource,
        namespaces: Sequence[str],
        *,
        label_selector: str = "",
        large: bool = False,
        slim: Callable[[Object], Object] = without_managed_fields,
        groups: Callable[[Object], Iterable[str]] = lambda stored: [namespace_of(stored)],
    ) -> None:
        self.resource = resource
        # An empty name stands for the whole cluster.
        self.namespaces = list(namespaces) if namespaces and resource.namespaced else [""]
        self.label_selector = label_selector
        self.selectors = {"labelSelector": label_selector} if label_selector else {}
        # Each is called with the old and the new version. One of them is None at creation and deletion.
        self.listeners: list[Listener] = []
        # Turns each new version into what the cache keeps of it.
        self.slim = slim
        self._api, self._groups_of, self._large = api, groups, large
        self._objects: dict[str, Object] = {}
        # By UID: the version at which an object was gone, and when to forget that.
        self._tombstones: OrderedDict[str, tuple[float, float]] = OrderedDict()
        self._groups: dict[str, dict[str, Object]] = {}

    def get(self, uid: str) -> Object | None:
        return self._objects.get(uid)

    def all(self) -> list[Object]:
        return list(self._objects.values())

    def group(self, key: str) -> list[Object]:
        return list(self._groups.get(key, {}).values())

    def put(self, stored: Object) -> Object | None:
        """Returns the newest version, which may be one that we already had, or None if the object has been deleted."""
        old = self._objects.get(uid_of(stored))
        if not self._is_news(stored):
            return old
        new = self.slim(stored)
        self._replace(uid_of(new), old, new)
        return new

    def slim_again(self, uid: str) -> None:
        """For when `slim` would now give something else."""
        if (old := self._objects.get(uid)) and (new := self.slim(old)) is not old:
            self._replace(uid, old, new)

    def remove(self, uid: str, version: float = math.inf) -> None:
        """Records that the object was gone as of `version`. A later one can exist where it only lost its label."""
        old = self._objects.get(uid)
        if old and _version(old) > version:
            return
        while self._tombstones and next(iter(self._tombstones.values()))[1] < monotonic():
            self._tombstones.popitem(last=False)
        earlier, _ = self._tombstones.pop(uid, (0, 0))
        self._tombstones[uid] = max(version, earlier), monotonic() + TOMBSTONE_SECONDS
        if old:
            self._replace(uid, old, None)

    def take(self, event: Object) -> None:
        if event["type"] == "DELETED":
            self.remove(uid_of(event["object"]), _version(event["object"]) if self.label_selector else math.inf)
        else:
            self.put(event["object"])

    async def refresh(self, stored: Object) -> None:
        fresh = await self._api.get(self.resource, namespace_of(stored), stored["metadata"]["name"])
        if fresh and uid_of(fresh) == uid_of(stored):
            self.put(fresh)
        else:
            self.remove(uid_of(stored))

    async def recover(self, stored: Object, error: ApiError) -> None:
        """Refreshes the object and returns if a stale version caused the error. Raises the error otherwise."""
        if error.is_stale:
            await self.refresh(stored)
        if not error.is_stale or self.get(uid_of(stored)) is stored:
            raise error

    async def discover(self, uid: str, namespace: str, name: str | None) -> bool:
        """Whether an object that we do not know exists after all, as watches of two kinds keep no order."""
        if name and (stored := await self._api.get(self.resource, namespace, name)) and uid_of(stored) == uid:
            self.put(stored)
        return uid in self._objects

    async def reload(self, namespace: str) -> str:
        """Lists again, since a restarted watch never reports the deletions that it missed. Returns the list's version.

        For large objects, it lists only the metadata, and then reads those that have changed.
        """
        missing = {uid_of(stored) for stored in (self.group(namespace) if namespace else self.all())}
        accept = METADATA_ONLY if self._large and missing else JSON
        async for page in self._api.pages(self.resource, namespace, accept, **self.selectors):
            for stored in page["items"] or []:
                missing.discard(uid_of(stored))
                if accept == JSON:
                    self.put(stored)
                elif self._is_news(stored):
                    await self.refresh(stored)
        for uid in missing:
            self.remove(uid, _version(page))
        return str(page["metadata"]["resourceVersion"])

    async def reload_all(self) -> None:
        """A listed namespace can be deleted, with our rights in it. That must not stop the others."""
        for namespace in self.namespaces:
            try:
                await self.reload(namespace)
            except ApiError as error:
                if not (namespace and error.is_refusal):
                    raise
                log.warning("cannot read a listed namespace", extra={"error": str(error)})

    def replay(self) -> None:
        """Tells the listeners of every cached object, as if it had just been created."""
        for stored in self.all():
            for listener in self.listeners:
                listener(None, stored)

    def _is_news(self, stored: Object) -> bool:
        if old := self._objects.get(uid_of(stored)):
            return _version(old) < _version(stored)
        return self._tombstones.get(uid_of(stored), (0, 0))[0] < _version(stored)

    def _replace(self, uid: str, old: Object | None, new: Object | None) -> None:
        if old:
            del self._objects[uid]
            for key in self._groups_of(old):
                del self._groups[key][uid]
                if not self._groups[key]:
                    del self._groups[key]
        if new:
            self._objects[uid] = new
            for key in self._groups_of(new):
                self._groups.setdefault(key, {})[uid] = new
        for listener in self.listeners:
            listener(old, new)
