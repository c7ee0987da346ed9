"""The proxy's CA, the certificates that it issues, and the mutual TLS between the proxy and the operator.

An `identity` is a private key and its certificate in one PEM text. An `authority` is the identity of a CA.
"""

import hashlib
import os
import ssl
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from sandboxrun.common.hosts import as_address

AUTHORITY_LIFE = timedelta(days=3650)
HOST_LIFE = timedelta(days=30)
CLOCK_SKEW = timedelta(hours=1)
Key = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey


def _builder(subject: x509.Name, key: Key, life: timedelta, *, is_ca: bool) -> x509.CertificateBuilder:
    """Start a certificate with the extensions that Python 3.13's strict verification requires."""
    unused = ("content_commitment", "key_encipherment", "data_encipherment", "key_agreement")
    usage = dict.fromkeys((*unused, "encipher_only", "decipher_only"), False)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(datetime.now(UTC) - CLOCK_SKEW)
        .not_valid_after(datetime.now(UTC) + life)
        .add_extension(x509.BasicConstraints(is_ca, 0 if is_ca else None), critical=True)
        .add_extension(x509.KeyUsage(digital_signature=True, key_cert_sign=is_ca, crl_sign=is_ca, **usage), True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.ORGANIZATION_NAME, text)])


def new_authority(name: str) -> str:
    key, pem = ec.generate_private_key(ec.SECP256R1()), serialization.Encoding.PEM
    builder = _builder(_name(name), key, AUTHORITY_LIFE, is_ca=True).issuer_name(_name(name))
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return (private + builder.sign(key, hashes.SHA256()).public_bytes(pem)).decode()


def _load_authority(identity: str) -> tuple[Key, x509.Certificate]:
    """Raises ValueError unless the text holds a certificate and its unencrypted key."""
    try:
        key = serialization.load_pem_private_key(identity.encode(), None)
    except TypeError:
        raise ValueError("its key has a password") from None
    certificate = x509.load_pem_x509_certificate(identity.encode())
    if not (isinstance(key, Key) and key.public_key() == certificate.public_key()):
        raise ValueError("it is not a certificate with its own RSA or EC key")
    return key, certificate


def check_authority(identity: str) -> None:
    """Raises ValueError for a CA that some clients would not trust, Python 3.13 above all."""
    certificate = _load_authority(identity)[1]
    try:
        extension = certificate.extensions.get_extension_for_class
        constraints, usage = extension(x509.BasicConstraints), extension(x509.KeyUsage)
        extension(x509.SubjectKeyIdentifier)
    except x509.ExtensionNotFound:
        raise ValueError("its certificate needs basicConstraints, keyUsage and subjectKeyIdentifier") from None
    if not (constraints.critical and constraints.value.ca and usage.value.key_cert_sign):
        raise ValueError("its certificate needs basicConstraints=critical,CA:TRUE and keyUsage=keyCertSign")
    if certificate.issuer != certificate.subject:
        raise ValueError("its certificate is not self-signed")
    if not certificate.not_valid_before_utc <= datetime.now(UTC) <= certificate.not_valid_after_utc:
        raise ValueError("its certificate has expired, or is not valid yet")


def certificate_of(identity: str) -> str:
    return x509.load_pem_x509_certificate(identity.encode()).public_bytes(serialization.Encoding.PEM).decode()


def fingerprint(identity: str) -> str:
    return hashlib.sha256(certificate_of(identity).encode()).hexdigest()[:16]


def issue(authority: str, host: str) -> tuple[Key, x509.Certificate]:
    signer, parent = _load_authority(authority)
    key, address = ec.generate_private_key(ec.SECP256R1()), as_address(host)
    # Copy the CA's key identifier, and do not compute it: an admin's CA may have derived it in another way.
    identifier = parent.extensions.get_extension_for_class(x509.SubjectKeyIdentifier).value
    return key, (
        _builder(_name("SandboxRun"), key, HOST_LIFE, is_ca=False)
        .issuer_name(parent.subject)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(identifier), critical=False)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(address) if address else x509.DNSName(host)]), False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(signer, hashes.SHA256())
    )


def mutual_tls(identity: str, *, server: bool) -> ssl.SSLContext:
    """A context for either side. Both present the same identity, and trust no other certificate."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_REQUIRED
    context.load_verify_locations(cadata=certificate_of(identity))
    # Pass the key through a file in memory: `ssl` reads keys only from files, and the root file system is read-only.
    with open(os.memfd_create("identity"), "w") as file:
        print(identity, file=file, flush=True)
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
    return context
