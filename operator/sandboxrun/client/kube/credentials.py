"""Turns a kubeconfig's entries into a TLS context and headers."""

import asyncio
import base64
import re
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from sandboxrun.client.kube.connections import Server
from sandboxrun.client.kube.kubeconfig import ORIGIN, Target, bad_config, current_user, inline_or_file, read_filled
from sandboxrun.client.kube.plugins import Issued, refresh_through_kubectl, run_plugin
from sandboxrun.client.runtime.process import PerProcess
from sandboxrun.client.runtime.workers import run_blocking
from sandboxrun.common.constants import Object

Headers = list[tuple[str, str]]
# A user that has one of these does not run its `exec` plug-in, as in client-go.
STATIC_FIELDS = ("token", "tokenFile", "username", "client-certificate", "client-certificate-data")
# Marks a user whose token is also sent to an http:// URL: an API key, for a gateway that the caller has named.
OVER_HTTP = "(over http)"
PEM_BLOCK = re.compile(rb"-----BEGIN ([A-Z0-9 ]+)-----[\t\r\n -~]*?-----END \1-----")
CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")


class Identity(NamedTuple):
    """`tls` stays the same object until a certificate changes."""

    tls: ssl.SSLContext
    headers: Headers


class Credentials:
    def __init__(self, target: Target) -> None:
        self._cluster, self._user, self._server = target.cluster, target.user, Server(target.cluster)
        self._lock = PerProcess(asyncio.Lock)
        self._issued: Issued | None = None
        self._tls: ssl.SSLContext | None = None
        self._certificates = (b"", b"", b"")

    async def current(self) -> Identity:
        async with self._locked():
            return await self._identity()

    async def renew(self, refused: Identity) -> bool:
        """Look for other credentials after a 401, and say if there are any. Calls refused together renew once."""
        async with self._locked():
            if self._server.secure and await self._identity() == refused:
                self._issued = None
                self._reread_user()
                can_refresh = _provider(self._user).get("refresh-token") and ORIGIN in self._user
                if can_refresh and await self._identity() == refused:
                    await run_blocking(refresh_through_kubectl, self._user[ORIGIN])
                    self._reread_user()
            return await self._identity() != refused

    @asynccontextmanager
    async def _locked(self) -> AsyncIterator[None]:
        try:
            async with self._lock.get():
                yield
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise bad_config(f"The kubeconfig's credentials cannot be used: {error}.") from None

    def _reread_user(self) -> None:
        self._user = current_user(self._user, self._server.url)

    async def _identity(self) -> Identity:
        """Files are read each time, since a Pod's token and an agent's certificate are renewed in place."""
        user, headers = self._user, [("User-Agent", "sandboxrun"), *_impersonation(self._user)]
        if not (self._server.secure or user.get(OVER_HTTP)):
            # A kubeconfig's credentials never travel in the clear.
            self._tls = self._tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            return Identity(self._tls, _encoded(headers))
        issued = await self._from_plugin()
        if token := _token(user) or issued.token:
            headers.append(("Authorization", f"Bearer {token}"))
        elif user.get("username"):
            login = base64.b64encode(f"{user['username']}:{user.get('password') or ''}".encode()).decode()
            headers.append(("Authorization", f"Basic {login}"))
        return Identity(self._current_tls(issued), _encoded(headers))

    async def _from_plugin(self) -> Issued:
        if not self._user.get("exec") or any(map(self._user.get, STATIC_FIELDS)):
            return Issued()
        if not self._issued or datetime.now(UTC) >= self._issued.expiry:
            self._issued = await run_blocking(run_plugin, self._user["exec"], self._cluster, self._server.proxy)
        return self._issued

    def _current_tls(self, issued: Issued) -> ssl.SSLContext:
        try:
            certificates = (
                inline_or_file(self._cluster, "certificate-authority"),
                issued.certificate or inline_or_file(self._user, "client-certificate"),
                issued.key or inline_or_file(self._user, "client-key"),
            )
            if not self._tls or certificates != self._certificates:
                self._tls, self._certificates = _build_tls(self._cluster, *certificates), certificates
        except (OSError, ValueError):
            # A certificate and its key are replaced one after the other, so the last good pair serves meanwhile.
            if not self._tls or issued.key:
                raise
        return self._tls


def _provider(user: Object) -> Object:
    return (user.get("auth-provider") or {}).get("config") or {}


def _token(user: Object) -> str:
    token = str(user.get("token") or _provider(user).get("id-token") or "")
    try:
        if user.get("tokenFile"):
            token = read_filled(user["tokenFile"]).decode("utf-8-sig")
    except (OSError, ValueError):
        if not token:
            raise
    return token.strip()


def _impersonation(user: Object) -> Headers:
    headers = [("Impersonate-User", user.get("as")), ("Impersonate-Uid", user.get("as-uid"))]
    headers += [("Impersonate-Group", group) for group in _listed(user.get("as-groups"), "as-groups")]
    for key, values in (user.get("as-user-extra") or {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in _listed(values, "as-user-extra")]
    return [(name, str(value)) for name, value in headers if value not in (None, "")]


def _listed(values: object, field: str) -> list[object]:
    if not isinstance(values, list | None):
        raise ValueError(f"{field} takes lists")
    return values or []


def _encoded(headers: Headers) -> Headers:
    """The values as UTF-8, which the API server expects, in strings that are sent as Latin-1."""
    for name, value in headers:
        if CONTROL_CHARACTER.search(value):
            raise ValueError(f"the value for {name} has a line break or another control character")
    return [(name, value.strip(" ").encode().decode("latin-1")) for name, value in headers]


def _pem_blocks(data: bytes) -> list[bytes]:
    """The PEM blocks without the text around them, such as comments and byte order marks."""
    return [b"\n".join(block[0].splitlines()) for block in PEM_BLOCK.finditer(data)]


def _build_tls(cluster: Object, authority: bytes, certificate: bytes, key: bytes) -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # As in Go, an intermediate CA can be the trust anchor. Strict checks stay off: many older clusters' CAs fail them.
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if cluster.get("insecure-skip-tls-verify") is True:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    elif authority:
        for block in _pem_blocks(authority):
            with suppress(ssl.SSLError):
                tls.load_verify_locations(cadata=block.decode())
        if not tls.cert_store_stats()["x509"]:
            raise ValueError("certificate-authority holds no certificate in PEM, saved as ASCII or UTF-8")
    elif not str(cluster["server"]).startswith("http://"):
        tls.load_default_certs()
    if certificate:
        _load_client_certificate(tls, certificate, key)
    return tls


def _load_client_certificate(tls: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    import tempfile

    # The ssl module reads a certificate and its key only from a file.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "client.pem").write_bytes(b"\n".join([*_pem_blocks(certificate), *_pem_blocks(key), b""]))
        try:
            tls.load_cert_chain(Path(folder, "client.pem"), password="")
        except ssl.SSLError:
            raise ValueError("the client's certificate and key must be a pair in PEM, without a password") from None
