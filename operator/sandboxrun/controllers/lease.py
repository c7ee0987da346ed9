"""Picks the one replica that acts. The library's elector cannot hand a Lease over, nor say whether it still holds."""

import asyncio
import logging
import math
import time
from contextlib import suppress

from sandboxrun.api.constants import Object
from sandboxrun.controllers import kube
from sandboxrun.controllers.clock import now

log = logging.getLogger(__name__)
DURATION_SECONDS = 12
# The leader stops acting this long after its last renewal began, which is well before another may start.
HOLD_SECONDS = 8
RENEW_SECONDS = 2
POLL_SECONDS = 0.5
CALL_SECONDS = 4


class Lease:
    """Times are by our own clock, so the replicas' clocks need not agree. `identity` is our Pod's name."""

    def __init__(self, api: kube.Api, namespace: str, name: str, identity: str) -> None:
        self._api, self._namespace, self.name, self._identity = api, namespace, name, identity
        self._held_until, self._released = -math.inf, False

    def is_held(self) -> bool:
        return not self._released and time.monotonic() < self._held_until

    async def acquire(self) -> None:
        version, since = None, 0.0
        while True:
            try:
                async with asyncio.timeout(CALL_SECONDS):
                    stored = await self._read()
                    if stored["metadata"]["resourceVersion"] != version:
                        version, since = stored["metadata"]["resourceVersion"], time.monotonic()
                    expired = time.monotonic() - since > stored["spec"].get("leaseDurationSeconds", 0)
                    if expired or stored["spec"].get("holderIdentity") in (None, "", self._identity):
                        await self._hold(stored, DURATION_SECONDS)
                        return
            except (kube.ApiError, TimeoutError) as error:
                # The leader could probably not renew either, and should keep its place.
                version = None
                log.warning("cannot reach the Lease", extra={"error": repr(error)})
            await asyncio.sleep(POLL_SECONDS)

    async def keep(self) -> None:
        """Returns once another holds it. While the API server is away, the leader only pauses."""
        pause: float = RENEW_SECONDS
        while True:
            await asyncio.sleep(pause)
            try:
                async with asyncio.timeout(CALL_SECONDS):
                    stored = await self._read()
                    if stored["spec"].get("holderIdentity") != self._identity:
                        self._held_until = -math.inf
                        return
                    await self._hold(stored, DURATION_SECONDS)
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
            if (stored := await self._read())["spec"].get("holderIdentity") == self._identity:
                await self._api.patch(kube.LEASES, stored, {"/spec/holderIdentity": ""})
        except kube.ApiError:
            return False
        return True

    async def seize(self, seconds: int) -> None:
        """Takes it from a live leader, who has stopped acting `HOLD_SECONDS` later."""
        await self._hold(await self._read(), seconds)

    async def _read(self) -> Object:
        stored = await self._api.get(kube.LEASES, self._namespace, self.name)
        return stored or await self._api.create(kube.LEASES, self._namespace, {"metadata": {"name": self.name}})

    async def _hold(self, stored: Object, seconds: int) -> None:
        if self._released:
            return
        began, timestamp, spec = time.monotonic(), now().strftime("%Y-%m-%dT%H:%M:%S.%fZ"), stored["spec"]
        if spec.get("holderIdentity") != self._identity:
            spec = {"acquireTime": timestamp, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        spec = spec | {"holderIdentity": self._identity, "leaseDurationSeconds": seconds, "renewTime": timestamp}
        await self._api.patch(kube.LEASES, stored, {"/spec": spec})
        self._held_until = began + HOLD_SECONDS
