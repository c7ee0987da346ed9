"""The cluster as one key sees it. Every request that is made for a key passes here, whichever route it came by."""

import re
from collections.abc import AsyncGenerator, Iterator
from contextlib import AbstractAsyncContextManager, aclosing, contextmanager, nullcontext
from functools import partial
from typing import NoReturn
from urllib.parse import parse_qsl, urlencode

from sandboxrun.api.key import KeySpec
from sandboxrun.client.errors import ClusterError, NotFoundError, PermissionDeniedError, SandboxError
from sandboxrun.client.kube.cluster import JSON, OUTAGE_PATIENCE_SECONDS, RUNS, SESSIONS, TABLE, Cluster
from sandboxrun.common.constants import API_VERSION, Object
from sandboxrun.common.keys import KEY_LABEL, name_prefix
from sandboxrun.gateway.errors import forbidden, invalid
from sandboxrun.gateway.tenants import policy
from sandboxrun.gateway.tenants.inventory import Inventory

PATH = re.compile(rf"/apis/{API_VERSION}/namespaces/([^/?]+)/({RUNS}|{SESSIONS})(?:/([^/?]+))?(?:\?(.*))?")
# A run can hold a MiB of output.
LARGEST_PAGE = 50


def needs_kubeconfig() -> PermissionDeniedError:
    return forbidden("An API key can use only its own runs and sessions. This needs a kubeconfig.")


class TenantCluster(Cluster):
    def __init__(self, upstream: Cluster, inventory: Inventory, namespace: str, key: KeySpec) -> None:
        super().__init__(upstream.target, namespace)
        self._upstream, self._inventory, self.credentials = upstream, inventory, upstream.credentials
        self.key, self.owner, self.name_prefix = key, (namespace, key.id), name_prefix(key.id)

    def stream(self, path: str, accept: str = JSON) -> NoReturn:
        raise needs_kubeconfig()

    async def watch(self, plural: str, name: str, version: str, namespace: str = "") -> AsyncGenerator[Object, None]:
        events = self._upstream.watch(plural, policy.stored_name(self.key, name), version, self.namespace)
        async with aclosing(events):
            async for event in events:
                if event["type"] == "ERROR" or not policy.is_own(self.key, event["object"]):
                    return
                yield event | {"object": policy.outward(self.key, event["object"])}

    async def request(
        self,
        method: str,
        path: str,
        body: Object | None = None,
        *,
        accept: str = JSON,
        patience: float = OUTAGE_PATIENCE_SECONDS,
        once: bool = False,
    ) -> Object:
        if not (match := PATH.fullmatch(path)) or match[1] != self.namespace:
            raise needs_kubeconfig()
        plural, name, send = match[2], match[3], partial(self._upstream.request, method, patience=patience, once=once)
        with self._in_its_words():
            if not name and method == "GET":
                return await self._page(plural, dict(parse_qsl(match[4] or "")), accept)
            if not name and method == "POST":
                manifest = await self._admitted(plural, body)
                async with await self._place_for(plural, manifest):
                    return policy.outward(self.key, await send(f"{self.path(plural)}?fieldValidation=Strict", manifest))
            if not name:
                raise needs_kubeconfig()
            stored = await self._read(plural, policy.stored_name(self.key, name), patience)
            own_path = self.path(plural, stored["metadata"]["name"])
            if method == "PATCH":
                edit = policy.check_edit(plural, body)
                async with self._place_to_wake(stored, stays_suspended=(stored["spec"] | edit).get("suspend")):
                    stored = await send(own_path, body)
            elif method == "DELETE":
                uid = next(policy.values_at(body, ["preconditions", "uid"]), stored["metadata"]["uid"])
                await send(own_path, {"preconditions": {"uid": uid}})
            elif method != "GET":
                raise needs_kubeconfig()
            return policy.outward(self.key, stored)

    async def annotate(self, session: Object, annotations: Object) -> Object:
        """For the gateway's own marks on a session that the key was shown. No request of the key's can set them."""
        patch = {"metadata": {"uid": session["metadata"]["uid"], "annotations": annotations}}
        with self._in_its_words():
            path = self.path(SESSIONS, policy.stored_name(self.key, session["metadata"]["name"]))
            return policy.outward(self.key, await self._upstream.request("PATCH", path, patch))

    @contextmanager
    def _in_its_words(self) -> Iterator[None]:
        try:
            yield
        except SandboxError as error:
            if error.reason == "Unauthorized":
                raise ClusterError("Unreachable", "The cluster does not accept the gateway's account.") from None
            error.message = error.message.replace(self.name_prefix, "")
            raise

    async def _read(self, plural: str, stored_name: str, patience: float = OUTAGE_PATIENCE_SECONDS) -> Object:
        try:
            stored = await self._upstream.request("GET", self.path(plural, stored_name), patience=patience)
            if policy.is_own(self.key, stored):
                return stored
        except NotFoundError:
            pass
        raise NotFoundError("NotFound", f"The key has no {'run' if plural == RUNS else 'session'} {stored_name}.")

    async def _page(self, plural: str, query: dict[str, str], accept: str) -> Object:
        if not re.fullmatch("[1-9][0-9]{0,5}", limit := query.get("limit", str(LARGEST_PAGE))):
            raise invalid("limit must be a whole number from 1.")
        # A selector has no "or", so nothing after ours can widen it.
        selector = ",".join(filter(str.strip, [f"{KEY_LABEL}={self.key.id}", query.get("labelSelector", "")]))
        own = {"labelSelector": selector, "limit": min(int(limit), LARGEST_PAGE), "continue": query.get("continue", "")}
        path = f"{self.path(plural)}?{urlencode(own | {'includeObject': 'None'})}"
        page = await self._upstream.request("GET", path, accept=TABLE if accept == TABLE else JSON)
        for row in page.get("rows", []):
            row["cells"] = [
                each.replace(self.name_prefix, "") if isinstance(each, str) else each for each in row["cells"]
            ]
        items = [policy.outward(self.key, each) for each in page.get("items", []) if policy.is_own(self.key, each)]
        return page | {"items": items}

    async def _admitted(self, plural: str, given: object) -> Object:
        claims = {f"sandbox-{entry.uid}" for entry in self._inventory.sessions(self.owner)}
        manifest = policy.inward(self.key, plural, given, claims)
        for owner in manifest["metadata"]["ownerReferences"]:
            stored = await self._read(RUNS if owner["kind"] == policy.KINDS[RUNS] else SESSIONS, owner["name"])
            if stored["metadata"]["uid"] != owner.get("uid"):
                raise forbidden("The owner has another uid.")
        return manifest

    async def _place_for(self, plural: str, manifest: Object) -> AbstractAsyncContextManager[None]:
        if name := manifest["spec"].get("sessionName"):
            session = await self._read(SESSIONS, name)
            return self._place_to_wake(session, stays_suspended=session["spec"].get("suspend"))
        return self._inventory.admitting(self.owner, (plural, manifest["metadata"]["name"]), self.key.sandboxes)

    def _place_to_wake(self, stored: Object, *, stays_suspended: object) -> AbstractAsyncContextManager[None]:
        """A run or any edit wakes a suspended session."""
        if stays_suspended or stored.get("status", {}).get("phase") != "Suspended":
            return nullcontext()
        return self._inventory.admitting(self.owner, (SESSIONS, stored["metadata"]["name"]), self.key.sandboxes)
