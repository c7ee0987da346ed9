"""Keeps the proxy's two Secrets. The chart cannot make them: its rendered output would hold the keys."""

import asyncio
import base64
import logging
import ssl
from collections.abc import Callable
from pathlib import Path

from sandboxrun import kube
from sandboxrun.common.constants import MANAGED_BY, PROXY, Object
from sandboxrun.core.egress.proxy_settings import ProxyAccess
from sandboxrun.core.names import AUTHORITY_ANNOTATION
from sandboxrun.core.sandbox.pod_builder import InstalledProxy
from sandboxrun.kube.cache import namespace_of, uid_of
from sandboxrun.protocol.grants import token_password, token_user
from sandboxrun.serving import certificates

log = logging.getLogger(__name__)
# The proxy's CA. An admin may replace or delete this Secret.
AUTHORITY_SECRET = f"{PROXY}-ca"
# The key that the operator and the proxy share. It also keeps the previous CA, which live sandboxes may still trust.
LINK_SECRET = f"{PROXY}-link"
POLL_SECONDS = 5


def _texts(secret: Object) -> dict[str, str]:
    return {key: base64.b64decode(value).decode(errors="replace") for key, value in secret.get("data", {}).items()}


def _encoded(texts: dict[str, str]) -> dict[str, str]:
    return {key: base64.b64encode(text.encode()).decode() for key, text in texts.items()}


class Keys:
    def __init__(self, api: kube.Api, namespace: str) -> None:
        self._api, self._namespace = api, namespace
        self._public_roots = Path(ssl.get_default_verify_paths().cafile).read_text()
        self._authorities: dict[str, str] = {}
        self.installed: InstalledProxy | None = None
        self.link = ""

    def authority_of(self, pod: Object) -> str:
        """Empty once the CA that a Pod trusts has been replaced twice."""
        return self._authorities.get(pod["metadata"].get("annotations", {}).get(AUTHORITY_ANNOTATION, ""), "")

    def access_for(self, pod: Object) -> ProxyAccess | None:
        if not (self.installed and (authority := self.authority_of(pod))):
            return None
        user, certificate = token_user(namespace_of(pod), uid_of(pod)), certificates.certificate_of(authority)
        return ProxyAccess(
            self.installed.address, user, token_password(self.link, user), certificate, self._public_roots
        )

    async def keep_forever(self, on_change: Callable[[], None]) -> None:
        while True:
            before = self.installed
            try:
                await self._refresh()
            except (kube.ApiError, ValueError) as error:
                log.warning("cannot keep the proxy's keys", extra={"error": str(error)})
            if self.installed != before:
                on_change()
            await asyncio.sleep(POLL_SECONDS if self.installed else 1)

    async def _refresh(self) -> None:
        if not (service := await self._api.get(kube.SERVICES, self._namespace, PROXY)):
            raise ValueError(f"there is no Service {PROXY}")
        admins = _texts(await self._secret(AUTHORITY_SECRET, service, "kubernetes.io/tls", _new_authority))
        stored = await self._secret(LINK_SECRET, service, "Opaque", _new_link)
        ours, current = _texts(stored), f"{admins.get('tls.key')}\n{admins.get('tls.crt')}"
        if current != ours.get("ca") and _is_usable(current):
            ours |= {"ca": current, "previous-ca": ours.get("ca", current)}
            await self._api.patch(kube.SECRETS, stored, {"/data": _encoded(ours)})
        if not ours.keys() >= {"link", "ca", "previous-ca"}:
            raise ValueError(f"there is no usable CA in {AUTHORITY_SECRET}, or {LINK_SECRET} was edited")
        self.link = ours["link"]
        self._authorities = {certificates.fingerprint(ours[key]): ours[key] for key in ("ca", "previous-ca")}
        self.installed = InstalledProxy(
            service["spec"]["clusterIP"], certificates.fingerprint(ours["ca"]), certificates.fingerprint(self.link)
        )

    async def _secret(self, name: str, service: Object, kind: str, make: Callable[[], dict[str, str]]) -> Object:
        """Reads the Secret, or creates it. The chart's Service owns it, so that an uninstall removes it."""
        if stored := await self._api.get(kube.SECRETS, self._namespace, name):
            return stored
        owner = {"apiVersion": "v1", "kind": "Service", "name": PROXY, "uid": uid_of(service)}
        metadata = {"name": name, "labels": MANAGED_BY, "ownerReferences": [owner]}
        secret = {"metadata": metadata, "type": kind, "data": _encoded(make())}
        return await self._api.create(kube.SECRETS, self._namespace, secret)


def _new_authority() -> dict[str, str]:
    identity = certificates.new_authority("SandboxRun proxy")
    certificate = certificates.certificate_of(identity)
    return {"tls.crt": certificate, "tls.key": identity.removesuffix(certificate)}


def _new_link() -> dict[str, str]:
    return {"link": certificates.new_authority("SandboxRun link")}


def _is_usable(authority: str) -> bool:
    try:
        certificates.check_authority(authority)
    except ValueError as error:
        log.warning("keeping the old CA", extra={"secret": AUTHORITY_SECRET, "error": str(error)})
        return False
    return True
