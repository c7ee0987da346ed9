import json
import sys

import pytest

from sandboxrun import ClusterError, PermissionDeniedError
from sandboxrun.client.connections import Server
from sandboxrun.client.credentials import Credentials
from sandboxrun.client.kubeconfig import Target, find_target

CONFIG = """\
current-context: {name}
clusters: [{{name: {name}, cluster: {{server: "https://{name}.test"}}}}]
contexts: [{{name: {name}, context: {{cluster: {name}, user: me, namespace: of-{name}}}}}]
users: [{{name: me, user: {{tokenFile: token}}}}]
"""


def authorization(target):
    return dict(Credentials(target).current()[1])["Authorization"]


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_files_merge_as_for_kubectl_however_they_were_saved(tmp_path, monkeypatch, encoding, newline):
    for name in ("one", "two"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "config").write_text(CONFIG.format(name=name), encoding, newline=newline)
        (tmp_path / name / "token").write_text(f"{name}\n")
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path}/absent::{tmp_path}/one/config:{tmp_path}/two/config")
    assert find_target(None, None).namespace == "of-one"
    second = find_target(None, "two")
    assert (second.cluster["server"], authorization(second)) == ("https://two.test", "Bearer one")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "No cluster"),
        ("a: [", "not a kubeconfig"),
        ("- a", "not a kubeconfig"),
        ("current-context: a", "no context"),
    ],
)
def test_a_bad_file_is_named(tmp_path, monkeypatch, text, words):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    (tmp_path / "config").write_text(text)
    with pytest.raises(ClusterError, match=words):
        find_target(tmp_path / "config", None)


@pytest.mark.parametrize(("expiry", "calls"), [("2000-01-01T00:00:00Z", 2), ("2999-01-01T00:00:00Z", 1)])
def test_a_credential_plugin_is_asked_again_once_its_answer_has_expired(tmp_path, expiry, calls):
    answer = json.dumps({"status": {"token": "issued", "expirationTimestamp": expiry}})
    code = f"import os; open(os.environ['LOG'], 'a').write('x'); print({answer!r})"
    plugin = {"command": sys.executable, "args": ["-c", code], "env": [{"name": "LOG", "value": tmp_path / "log"}]}
    credentials = Credentials(Target({"insecure-skip-tls-verify": True}, {"exec": plugin}, ""))
    assert [dict(credentials.current()[1])["Authorization"] for _ in range(2)] == ["Bearer issued"] * 2
    assert (tmp_path / "log").read_text() == "x" * calls
    with pytest.raises(PermissionDeniedError, match="Log in"):
        authorization(Target({}, {"exec": {"command": "false"}}, ""))


@pytest.mark.parametrize(
    ("host", "proxied"),
    [
        ("api.example.test", True),
        ("a.corp.test", False),
        ("192.0.2.9", False),
        ("198.51.100.1", True),
        ("127.0.0.1", False),
    ],
)
def test_which_servers_are_reached_through_the_proxy(monkeypatch, host, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", ".corp.test, 192.0.2.0/24")
    assert bool(Server({"server": f"https://{host}:6443"})._proxy) == proxied
