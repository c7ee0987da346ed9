"""The two TLS sessions of a decrypted connection: as a server to the sandbox, and as a client to the real host."""

import ssl
import time
from functools import lru_cache

from cryptography import x509
from OpenSSL import SSL, crypto
from service_identity import CertificateError, VerificationError
from service_identity.cryptography import verify_certificate_hostname, verify_certificate_ip_address

from sandboxrun.api.base import DAY_SECONDS
from sandboxrun.common.hosts import as_address
from sandboxrun.serving.certificates import issue

HTTP_1, HTTP_2 = b"http/1.1", b"h2"


def toward_sandbox(authority: str, host: str, protocol: bytes) -> SSL.Connection:
    """`protocol` is the ALPN protocol that the real server chose, and the only one that we accept from the sandbox."""
    connection = SSL.Connection(_sandbox_context(authority, host, int(time.time() // DAY_SECONDS)))
    connection.set_app_data(protocol)
    connection.set_accept_state()
    return connection


def toward_server(trusted_cas: str, host: str, protocols: list[bytes]) -> SSL.Connection:
    def verify(_: SSL.Connection, certificate: crypto.X509, _error: int, depth: int, chain_is_valid: int) -> bool:
        return bool(chain_is_valid) and (depth > 0 or _certificate_matches(certificate.to_cryptography(), host))

    connection = SSL.Connection(_server_context(trusted_cas))
    connection.set_verify(SSL.VERIFY_PEER, verify)
    if not as_address(host):
        connection.set_tlsext_host_name(host.encode())
    if protocols:
        connection.set_alpn_protos(protocols)
    connection.set_connect_state()
    return connection


def _certificate_matches(certificate: x509.Certificate, host: str) -> bool:
    try:
        (verify_certificate_ip_address if as_address(host) else verify_certificate_hostname)(certificate, host)
    except (CertificateError, VerificationError, ValueError):
        return False
    return True


def _choose_protocol(connection: SSL.Connection, offers: list[bytes]) -> bytes | SSL._NoOverlappingProtocols:
    chosen: bytes = connection.get_app_data()
    return chosen if chosen in offers else SSL.NO_OVERLAPPING_PROTOCOLS


@lru_cache(maxsize=256)
def _sandbox_context(authority: str, host: str, _day: int) -> SSL.Context:
    """`_day` is part of the cache's key, so that a host gets a new certificate each day, long before one expires."""
    key, certificate = issue(authority, host)
    context = SSL.Context(SSL.TLS_SERVER_METHOD)
    context.set_min_proto_version(SSL.TLS1_2_VERSION)
    context.use_certificate(certificate)
    context.use_privatekey(key)
    context.set_alpn_select_callback(_choose_protocol)
    return context


@lru_cache(maxsize=16)
def _server_context(trusted_cas: str) -> SSL.Context:
    context = SSL.Context(SSL.TLS_CLIENT_METHOD)
    context.set_min_proto_version(SSL.TLS1_2_VERSION)
    context.load_verify_locations(ssl.get_default_verify_paths().cafile)
    if trusted_cas and (store := context.get_cert_store()):
        # Trust a CA that the class lists even if it is an intermediate one.
        store.set_flags(crypto.X509StoreFlags.PARTIAL_CHAIN)
        for certificate in x509.load_pem_x509_certificates(trusted_cas.encode()):
            store.add_cert(crypto.X509.from_cryptography(certificate))
    return context
