"""The egress proxy trusts a class's CAs as the client trusts a kubeconfig's."""

import asyncio
import socket
import ssl
from contextlib import nullcontext, suppress

import pytest
from OpenSSL import SSL

from sandboxrun.protocol.grants import Upstream
from sandboxrun.proxy import dialling
from sandboxrun.proxy.mitm.tls import toward_server
from tests.unit.client.certificates import INTERMEDIATE, ROOT, SIBLING

AUTHORITIES = pytest.mark.parametrize(
    ("authority", "is_trusted"), [(ROOT, True), (INTERMEDIATE, True), (SIBLING, False)], ids=["root", "own", "sibling"]
)


def shake_hands(connection, address):
    with socket.create_connection(address) as sock:
        while True:
            try:
                return connection.do_handshake()
            except SSL.WantReadError:
                with suppress(SSL.WantReadError):
                    sock.sendall(connection.bio_read(65536))
                connection.bio_write(sock.recv(65536))


@AUTHORITIES
def test_a_server_is_trusted_by_any_ca_of_its_chain(api, authority, is_trusted):
    connection = toward_server(f"# Autorité\n{authority.certificate}", "api.test", [])
    with nullcontext() if is_trusted else pytest.raises(SSL.Error, match="verify failed"):
        shake_hands(connection, api.server_address)
        assert connection.get_peer_certificate(as_cryptography=True).issuer == INTERMEDIATE.public.subject


@AUTHORITIES
@pytest.mark.parametrize("defaults", [0, ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN], ids=["3.11", "3.13"])
def test_so_is_an_upstream_proxy_whatever_pythons_defaults(api, monkeypatch, defaults, authority, is_trusted):
    def default_context():
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= defaults
        return context

    async def tunnel():
        _, writer = await dialling._tunnel(
            Upstream(url=api.url), "api.test:443", f"# Autorité\n{authority.certificate}"
        )
        writer.close()

    monkeypatch.setattr(ssl, "create_default_context", default_context)
    dialling._upstream_tls.cache_clear()
    with nullcontext() if is_trusted else pytest.raises(ssl.SSLCertVerificationError):
        asyncio.run(tunnel())
    assert api.seen("method") == ["CONNECT"] * is_trusted
