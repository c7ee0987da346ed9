"""kopf's watches against an API server on loopback, and the readiness that rests on them."""

import asyncio
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import kopf
import pytest
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from sandboxrun import kube
from sandboxrun.kube import kopf_watches as watches
from sandboxrun.kube import reflector, watch_health
from sandboxrun.kube.cache import Cache
from sandboxrun.kube.watch_health import WatchHealth
from tests.unit.loopback_api import failure, listing, running, serving, until

POD = {"metadata": {"name": "a", "namespace": "team", "uid": "pod-uid", "resourceVersion": "1"}}
PODS = {"name": "pods", "singularName": "pod", "kind": "Pod", "namespaced": True, "verbs": ["list", "watch", "patch"]}
NAMESPACES = PODS | {"name": "namespaces", "singularName": "namespace", "kind": "Namespace", "namespaced": False}
DISCOVERY = {"/api": {"versions": ["v1"]}, "/apis": {"groups": []}, "/api/v1": {"resources": [PODS, NAMESPACES]}}


def old_authority(folder):
    """Like an older EKS cluster's: no key identifiers. Returns the CA's file, and a server's context under it."""
    folder.mkdir(exist_ok=True)
    authority, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    pem, day = serialization.Encoding.PEM, timedelta(days=1)

    def certificate(name, subject_key, extension):
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={each}") for each in ("kubernetes", name))
        builder = x509.CertificateBuilder(
            issuer, subject, subject_key.public_key(), 1, datetime.now(UTC) - day, datetime.now(UTC) + day
        )
        return builder.add_extension(extension, critical=True).sign(authority, hashes.SHA256()).public_bytes(pem)

    (folder / "ca.pem").write_bytes(certificate("kubernetes", authority, x509.BasicConstraints(True, None)))
    (folder / "server.pem").write_bytes(
        certificate("api", key, x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]))
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem")
    return str(folder / "ca.pem"), context


@pytest.fixture(autouse=True)
def in_the_operators_image(monkeypatch, tmp_path):
    """Its Python, 3.13, verifies strictly by default."""
    create = ssl.create_default_context

    def create_strict(*arguments, **options):
        context = create(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", create_strict)
    (tmp_path / "token").write_text("token")
    monkeypatch.setattr(watches, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))


@pytest.fixture(autouse=True)
def outliving_kopf(monkeypatch):
    """When kopf stops, it cancels every task that it is not told to ignore, the test's own among them."""
    run_tasks = kopf.run_tasks
    monkeypatch.setattr(kopf, "run_tasks", lambda tasks: run_tasks(tasks, ignored=asyncio.all_tasks()))


def cluster(on_watch):
    def answer(call):
        if found := DISCOVERY.get(call.path.rstrip("/")):
            return web.json_response(found)
        return on_watch(call) if call.verb == "WATCH" else listing(POD)

    return answer


def watching(served, ca_file, ready, namespaces=()):
    served.configuration.ssl_ca_cert = ca_file
    cache, health = Cache(served.api, kube.PODS, namespaces), WatchHealth()
    health.expect(cache)
    watch = watches.watch_forever([cache], namespaces, served.configuration, health, asyncio.Event())
    return cache, running(watch, health.report_forever(ready))


def test_watches_accept_an_older_clusters_authority(tmp_path):
    ca_file, tls = old_authority(tmp_path)

    async def check():
        async with serving(cluster(lambda _: None), tls) as served:
            cache, tasks = watching(served, ca_file, ready := asyncio.Event())
            async with tasks:
                await until(lambda: ready.is_set() and cache.get("pod-uid"))

    asyncio.run(check())


def test_watches_refuse_another_authority_and_the_replica_is_not_ready(tmp_path, caplog):
    (_, tls), (stranger, _) = old_authority(tmp_path), old_authority(tmp_path / "other")

    async def check():
        async with serving(cluster(lambda _: None), tls) as served:
            _, tasks = watching(served, stranger, ready := asyncio.Event())
            async with tasks:
                await until(lambda: "CERTIFICATE_VERIFY_FAILED" in caplog.text)
                assert (ready.is_set(), served.calls) == (False, [])

    asyncio.run(check())


def test_a_replica_is_ready_only_while_its_watches_are_accepted(monkeypatch):
    monkeypatch.setattr(watch_health, "LAPSE_SECONDS", 0.5)
    monkeypatch.setattr(watch_health, "CHECK_SECONDS", 0.05)
    statuses = [403]

    async def check():
        async with serving(cluster(lambda _: web.Response(status=statuses[-1]))) as served:
            _, tasks = watching(served, None, ready := asyncio.Event())
            async with tasks:
                await until(lambda: served.verbs().count("WATCH") == 2)
                assert not ready.is_set()
                statuses.append(200)
                await until(ready.is_set)
                statuses.append(500)
                await until(lambda: not ready.is_set())

    asyncio.run(check())


def test_a_listed_namespace_that_shuts_us_out_does_not_keep_the_replica_unready():
    async def check():
        async with serving(cluster(lambda call: failure(403) if "sulking" in call.path else None)) as served:
            _, tasks = watching(served, None, ready := asyncio.Event(), ["team", "sulking"])
            async with tasks:
                await until(ready.is_set)

    asyncio.run(check())


@pytest.mark.parametrize(("required", "missing"), [(False, []), (True, ["/api/v1/namespaces/home/pods"])])
def test_a_refusal_of_our_own_watch_is_excused_unless_it_is_required(monkeypatch, required, missing):
    monkeypatch.setattr(reflector, "ABSENT_RETRY_SECONDS", 0)

    async def check():
        async with serving(lambda _: failure(403)) as served:
            cache, health = Cache(served.api, kube.PODS, ["home"]), WatchHealth()
            async with running(reflector.Reflector(served.api, cache, health, required=required).run_forever()):
                await until(lambda: len(served.calls) > 1)
            assert health.missing() == missing

    asyncio.run(check())


def test_kopf_gives_up_a_watch_that_stalls_in_silence(monkeypatch):
    monkeypatch.setattr(watches, "STALL_SECONDS", 0.2)

    async def check():
        async with serving(cluster(lambda _: None)) as served:
            _, tasks = watching(served, None, asyncio.Event())
            async with tasks:
                await until(lambda: served.verbs().count("WATCH") >= 2)

    asyncio.run(check())
