"""Picks the one replica that acts. The library's elector cannot hand a Lease over, nor say whether it still holds."""

import asyncio
import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus

from sandboxrun import kube
from sandboxrun.common.constants import GROUP, Object
from sandboxrun.kube.clock import monotonic, now

log = logging.getLogger(__name__)
DURATION_SECONDS = 12
# The leader stops acting this long after its last renewal began, which is well before another may start.
HOLD_SECONDS = 8
RENEW_SECONDS = 2
POLL_SECONDS = 0.5
CALL_SECONDS = 4
# What the holder serves, separated by spaces. Empty for the whole cluster.
NAMESPACES_ANNOTATION = f"{GROUP}/namespaces"


def _is_ready(pod: Object) -> bool:
    conditions = pod.get("status", {}).get("conditions", [])
    return any((condition["type"], condition["status"]) == ("Ready", "True") for condition in conditions)


class Lease:
    """Times are by our own clock, so the replicas' clocks need not agree. `identity` is our Pod's name."""

    def __init__(self, api: kube.Api, namespace: str, name: str, identity: str, served: Sequence[str] = ()) -> None:
        self._api, self._namespace, self.name, self._identity = api, namespace, name, identity
        self._served = served
        self._held_until, self._missing_since, self._released = -math.inf, math.inf, False
        self._has_existed = False
        # By a Lease's name: its version, and when we first saw that.
        self._seen: dict[str, tuple[str, float]] = {}

    def is_held(self) -> bool:
        return not self._released and monotonic() < self._held_until

    async def acquire(self) -> None:
        rival = None
        while True:
            try:
                async with asyncio.timeout(CALL_SECONDS):
                    stored = await self._read()
                    if self._holder(stored) in ("", self._identity):
                        known, rival = rival, await self._find_rival()
                        if not rival and await self._renew(stored):
                            return
                        if rival and rival != known:
                            log.warning("another operator serves some of our namespaces", extra={"lease": rival})
            except (kube.ApiError, TimeoutError) as error:
                # The leader could probably not renew either, and should keep its place.
                self._seen.pop(self.name, None)
                log.warning("cannot reach the Lease", extra={"error": repr(error)})
            await asyncio.sleep(POLL_SECONDS)

    async def keep(self) -> None:
        """Returns once another has taken over. While the API server is away, the leader only pauses."""
        pause: float = RENEW_SECONDS
        while True:
            await asyncio.sleep(pause)
            try:
                async with asyncio.timeout(CALL_SECONDS):
                    stored = await self._read()
                    if stored["spec"].get("holderIdentity") != self._identity or not await self._renew(stored):
                        self._held_until = -math.inf
                        return
                pause = RENEW_SECONDS
            except (kube.ApiError, TimeoutError) as error:
                pause = POLL_SECONDS
                log.warning("cannot renew the Lease", extra={"error": repr(error)})

    async def release(self) -> None:
        self._released = True
        with suppress(TimeoutError):
            async with asyncio.timeout(CALL_SECONDS):
                # A renewal that was under way can get in between the read and the write.
                while not await self._try_release():  # noqa: ASYNC110 - each try is a call
                    await asyncio.sleep(0.05)

    async def _try_release(self) -> bool:
        try:
            stored = await self._api.get(kube.LEASES, self._namespace, self.name)
            if stored and stored["spec"].get("holderIdentity") == self._identity:
                await self._api.patch(kube.LEASES, stored, {"/spec/holderIdentity": ""})
        except kube.ApiError:
            return False
        return True

    async def seize(self, seconds: int) -> None:
        """Takes the Lease from a live leader, which has stopped acting `HOLD_SECONDS` later."""
        await self._write(await self._read(), seconds, {})

    async def _read(self) -> Object:
        """A first Lease is made at once, as Argo CD does not create the chart's.

        A deleted one is not made again at once. Its holder may still act, and an uninstall must not leave one.
        """
        if stored := await self._api.get(kube.LEASES, self._namespace, self.name):
            self._missing_since, self._has_existed = math.inf, True
            return stored
        self._missing_since = min(self._missing_since, monotonic())
        if monotonic() - self._missing_since < DURATION_SECONDS and await self._may_have_holder():
            raise kube.ApiError(f"GET {kube.LEASES.path(self._namespace, self.name)}", HTTPStatus.NOT_FOUND, "")
        created = await self._api.create(kube.LEASES, self._namespace, {"metadata": {"name": self.name}})
        self._missing_since, self._has_existed = math.inf, True
        return created

    async def _may_have_holder(self) -> bool:
        """The Lease may have been deleted just before we started. Its holder is then another Pod that is ready."""
        if self._has_existed:
            return True
        replicas = self._api.each(kube.PODS, self._namespace, labelSelector=f"app.kubernetes.io/name={self.name}")
        return any([_is_ready(pod) async for pod in replicas if pod["metadata"]["name"] != self._identity])

    def _holder(self, stored: Object) -> str:
        """Empty if the Lease is free or has expired."""
        name, version = stored["metadata"]["name"], stored["metadata"]["resourceVersion"]
        if name not in self._seen or self._seen[name][0] != version:
            self._seen[name] = version, monotonic()
        expired = monotonic() - self._seen[name][1] > stored["spec"].get("leaseDurationSeconds", 0)
        return "" if expired else stored["spec"].get("holderIdentity") or ""

    async def _find_rival(self) -> str | None:
        """While an upgrade moves a namespace between shards, two Leases can cover it."""
        for stored in [each async for each in self._api.each(kube.LEASES, self._namespace)]:
            name = stored["metadata"]["name"]
            theirs = stored["metadata"].get("annotations", {}).get(NAMESPACES_ANNOTATION)
            if name == self.name or theirs is None or not self._holder(stored):
                continue
            if not theirs or not self._served or set(theirs.split()) & set(self._served):
                return str(name)
        return None

    async def _renew(self, stored: Object) -> bool:
        """Writes before it looks for a rival, so that of two shards that begin together, one sees the other."""
        began = monotonic()
        annotations = stored["metadata"].get("annotations", {}) | {NAMESPACES_ANNOTATION: " ".join(self._served)}
        await self._write(stored, DURATION_SECONDS, {"/metadata/annotations": annotations})
        if not self.is_held() and await self._find_rival():
            await self._try_release()
            return False
        self._held_until = began + HOLD_SECONDS
        return True

    async def _write(self, stored: Object, seconds: int, fields: Object) -> None:
        if self._released:
            return
        timestamp, spec = now().strftime("%Y-%m-%dT%H:%M:%S.%fZ"), stored["spec"]
        if spec.get("holderIdentity") != self._identity:
            spec = {"acquireTime": timestamp, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        spec = spec | {"holderIdentity": self._identity, "leaseDurationSeconds": seconds, "renewTime": timestamp}
        await self._api.patch(kube.LEASES, stored, fields | {"/spec": spec})
