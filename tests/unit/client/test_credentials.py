import base64
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from sandboxrun import AsyncClient, Client, ClusterError, PermissionDeniedError
from sandboxrun.mcp.access import Callers
from tests.unit.client.api import reply, serving
from tests.unit.client.certificates import INTERMEDIATE, ROOT, SIBLING, issue

OLD, NEW = issue("old", ROOT), issue("new", ROOT)
FILES = {"client-certificate": "me.crt", "client-key": "me.key"}


def ask(cluster):
    return cluster.request("GET", "/", patience=0)


def issued(pair, **more):
    return {"clientCertificateData": pair.certificate, "clientKeyData": pair.key} | more


def inline(pair):
    parts = {"client-certificate-data": pair.certificate, "client-key-data": pair.key}
    return {name: base64.b64encode(text.encode()).decode() for name, text in parts.items()}


def test_no_pooled_connection_outlives_its_certificate(api, connect, plugin):
    cluster = connect(plugin.user(issued(OLD, expirationTimestamp="2000-01-01T00:00:00Z"), issued(NEW)))
    for _ in range(3):
        ask(cluster)
    assert api.seen("user") == ["old", "new", "new"]


def test_a_refused_certificate_is_renewed_once_for_all_threads(api, connect, plugin):
    cluster = connect(plugin.user(issued(OLD), issued(NEW)))
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(ask, [cluster] * 8))
        api.accept(lambda request: request.user == "new")
        list(threads.map(ask, [cluster] * 8))
    assert (api.seen("user").count("new"), len(plugin.calls())) == (8, 2)


def test_a_certificate_that_is_renewed_in_its_files_is_used(api, connect, tmp_path):
    cluster = connect(FILES)
    for certificate, key in ((OLD, OLD), (NEW, OLD), (NEW, NEW)):
        (tmp_path / "me.crt").write_text(certificate.certificate)
        (tmp_path / "me.key").write_text(key.key)
        ask(cluster)
    assert api.seen("user") == ["old", "old", "new"]


def oidc(token, **more):
    return {"auth-provider": {"name": "oidc", "config": {"id-token": token} | more}}


@pytest.mark.parametrize(
    ("before", "after"), [(oidc("old"), oidc("new")), ({"token": "old"}, {"token": "new"}), (inline(OLD), inline(NEW))]
)
def test_a_new_login_in_the_kubeconfig_is_read_after_a_401(api, connect, configure, before, after):
    cluster = connect(before)
    api.accept(lambda request: "new" in (request.token, request.user))
    with pytest.raises(PermissionDeniedError, match="Log in again"):
        ask(cluster)
    configure(after)
    assert ask(cluster) == {}


@pytest.mark.parametrize(("user", "fields"), [({}, {"server": "https://other.test"}), ({"as": "admin"}, {})])
def test_a_login_for_another_server_or_person_is_not_taken(api, connect, configure, user, fields):
    cluster = connect({"token": "old"})
    api.script(reply(401))
    configure({"token": "new"} | user, **fields)
    with pytest.raises(PermissionDeniedError):
        ask(cluster)
    assert api.seen("token") == ["old"]


def test_a_callers_refused_token_never_falls_back_to_the_kubeconfigs(api, configure):
    api.accept(lambda request: request.token == "ours")
    theirs = Client(kubeconfig=configure({"token": "ours"})).with_token("theirs")
    with theirs, pytest.raises(PermissionDeniedError):
        theirs.request("GET", "/")
    assert api.seen("token") == ["theirs"]


def id_token(expiry):
    return f"e30.{base64.urlsafe_b64encode(json.dumps({'exp': expiry}).encode()).decode().rstrip('=')}.x"


def test_an_expired_oidc_token_is_refreshed_and_stored_by_the_real_kubectl(api, connect, tmp_path):
    fresh = id_token(int(time.time()) + 3600)
    tokens = {"access_token": "unused", "id_token": fresh, "refresh_token": "second"}
    with serving() as issuer:
        issuer.script(
            reply(200, {"token_endpoint": f"{issuer.url}/token"}), reply(200, tokens, Content_Type="application/json")
        )
        api.accept(lambda request: request.token == fresh)
        ask(connect(oidc(id_token(1), **{"idp-issuer-url": issuer.url, "client-id": "a", "refresh-token": "first"})))
    stored = yaml.safe_load((tmp_path / "config").read_text())["users"][0]["user"]["auth-provider"]["config"]
    assert (stored["refresh-token"], issuer.seen("method")) == ("second", ["GET", "POST"])


def test_no_credential_goes_to_a_server_without_tls(connect, plugin):
    with serving() as plain:
        for user in ({"token": "a"}, oidc("a"), {"username": "a", "password": "b"}, plugin.user({"token": "a"})):
            ask(connect(user | {"as": "ann"}, server=plain.url))
        plain.script(reply(401))
        with pytest.raises(PermissionDeniedError, match="Use https"):
            ask(connect({"token": "a"}, server=plain.url))
    assert (set(plain.seen("token")), plugin.calls()) == ({""}, [])
    assert plain.requests[0].headers["Impersonate-User"] == "ann"


def test_callers_tokens_are_not_reviewed_by_a_server_that_would_not_see_them(configure):
    with serving() as plain, pytest.raises(ClusterError, match="cannot be checked"):
        Callers(AsyncClient(kubeconfig=configure(server=plain.url)), "")


def test_impersonation_is_sent_whole(api, connect):
    extra = {"example.org/scopes %": ["view", "edit"]}
    ask(connect({"as": "李", "as-uid": 7, "as-groups": ["a", "b"], "as-user-extra": extra}))
    sent = [(name, value.encode("latin-1").decode()) for name, value in api.requests[0].headers.items()]
    assert [(name.removeprefix("Impersonate-"), value) for name, value in sent if name.startswith("Impersonate-")] == [
        ("User", "李"),
        ("Uid", "7"),
        ("Group", "a"),
        ("Group", "b"),
        ("Extra-example.org%2Fscopes%20%25", "view"),
        ("Extra-example.org%2Fscopes%20%25", "edit"),
    ]


@pytest.mark.parametrize(
    ("user", "header"),
    [
        ({"token": 123}, "Bearer 123"),
        ({"token": "a", "tokenFile": "absent", "auth-provider": None}, "Bearer a"),
        ({"token": "a", "tokenFile": "token"}, "Bearer b"),
        ({"username": "a", "password": "b"}, "Basic YTpi"),
    ],
)
def test_which_login_is_sent(api, connect, tmp_path, user, header):
    (tmp_path / "token").write_text("b\r\n", "utf-8-sig")
    ask(connect(user))
    assert api.requests[0].headers["Authorization"] == header


@pytest.mark.parametrize(
    ("user", "words"),
    [
        ({"token": "secret\nX: y"}, "Authorization has a line break"),
        ({"as": "a", "as-groups": "admins"}, "as-groups takes lists"),
        ({"tokenFile": "absent"}, "absent"),
        ({"tokenFile": os.devnull}, "is empty"),
        ({"client-certificate": os.devnull, "client-key": os.devnull}, "is empty"),
        ({"client-certificate-data": "-----BEGIN"}, "client-certificate-data is not base64"),
        (inline(OLD) | {"client-key-data": inline(NEW)["client-key-data"]}, "must be a pair"),
        (inline(OLD) | {"client-key-data": None}, "must be a pair"),
    ],
)
def test_a_bad_user_is_named(connect, user, words):
    with pytest.raises(ClusterError, match=words) as failure:
        ask(connect(user))
    assert "secret" not in failure.value.message


@pytest.mark.parametrize(
    "authority",
    [
        INTERMEDIATE.certificate.encode(),
        f"# Főtanúsítvány\n{SIBLING.certificate}# Autorité\n{ROOT.certificate}fin ©".encode(),
        f"# Autorité\n{ROOT.certificate}".encode("cp1252"),
        ROOT.certificate.replace("\n", "\r\n").encode("utf-8-sig"),
        ROOT.certificate.replace("\n", "\r").encode(),
        f"{OLD.key}-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n{ROOT.certificate}".encode(),
    ],
    ids=["intermediate", "comments", "latin comment", "windows", "old mac", "other blocks"],
)
def test_authorities_that_kubectl_accepts(connect, tmp_path, authority):
    (tmp_path / "ca.crt").write_bytes(authority)
    assert ask(connect()) == {}


@pytest.mark.parametrize(
    ("authority", "fields", "words"),
    [
        (SIBLING.certificate, {}, "issuer"),
        (INTERMEDIATE.certificate, {"tls_server_name": "other.test"}, "mismatch"),
        ("# Autorité", {}, "holds no certificate"),
        ("", {}, "ca.crt is empty"),
    ],
    ids=["sibling", "other name", "comment", "empty"],
)
def test_a_server_that_the_authority_does_not_vouch_for_gets_nothing(api, connect, tmp_path, authority, fields, words):
    (tmp_path / "ca.crt").write_text(authority)
    with pytest.raises(ClusterError, match=words):
        ask(connect({"token": "a"}, **fields))
    assert api.requests == []
