import socket
import threading
from contextlib import suppress

import pytest

from sandboxrun import ClusterError
from sandboxrun.client.calls.tokens import _shareable
from sandboxrun.client.kube.connections import Server
from tests.unit.client.api import reply, serving


@pytest.mark.parametrize(
    ("entry", "exempt", "proxied"),
    [
        ("*.corp.test", ["a.corp.test", "a.b.CORP.test"], ["corp.test", "acorp.test"]),
        (".corp.test", ["a.corp.test"], ["corp.test"]),
        ("other.test, Corp.Test ,", ["corp.test", "a.corp.test"], ["acorp.test"]),
        ("*.corp.test:6443", ["a.corp.test:6443"], ["a.corp.test"]),
        ("corp.test:443", ["corp.test"], ["corp.test:6443"]),
        ("other.test,*", ["corp.test", "192.0.2.9"], []),
        ("192.0.2.0/24", ["192.0.2.9:6443"], ["198.51.100.1", "corp.test"]),
        ("192.0.2.9:6443", ["192.0.2.9:6443"], ["192.0.2.9"]),
        ("2001:db8::/32", ["[2001:db8::1]"], ["192.0.2.9"]),
        ("[2001:db8::1]:6443,2001:db8::2", ["[2001:db8::1]:6443", "[2001:db8:0::2]"], ["[2001:db8::1]"]),
        (":443,/,[", ["localhost", "127.0.0.2", "[::1]"], ["corp.test", "corp.test."]),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(monkeypatch, entry, exempt, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", entry)
    assert [host for host in exempt + proxied if Server({"server": f"https://{host}"}).proxy] == proxied


def copy(source, target):
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)


def test_a_request_goes_through_proxy_url_with_its_login(api, connect):
    def tunnel(request):
        request.answer(200, b"")
        with socket.create_connection(api.server_address) as far:
            threading.Thread(target=copy, args=(far, request.connection.request), daemon=True).start()
            copy(request.connection.request, far)

    with serving() as proxy:
        proxy.script(tunnel)
        cluster = connect({"token": "a"}, proxy_url=proxy.url.replace("//", "//ann:p%40ss@"))
        assert cluster.request("GET", "/") == {}
    assert [(each.headers["Proxy-Authorization"], each.token) for each in proxy.requests] == [
        ("Basic YW5uOnBAc3M=", "")
    ]


def test_a_proxy_that_refuses_is_named(connect):
    with serving() as proxy:
        proxy.script(reply(407))
        with pytest.raises(ClusterError, match="the proxy answered 407"):
            connect(proxy_url=proxy.url).request("GET", "/")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"proxy-url": "http://127.0.0.1:port"}, "not a URL"),
        ({"proxy-url": "socks5://127.0.0.1:1"}, "socks5 is not supported"),
        ({"server": "htps://127.0.0.1"}, "not an https"),
        ({"server": "https://"}, "not an https"),
        ({"server": "https://a..test"}, "not an https"),
    ],
)
def test_a_bad_address_is_named(fields, words):
    with pytest.raises(ClusterError, match=words):
        Server({"server": "https://api.test"} | fields)._proxy_address()


@pytest.mark.parametrize("proxy", ["http://proxy.test:3128", "http://ann:p@ss@proxy.test:3128/", "proxy.test:3128"])
def test_a_sessions_kubeconfig_names_the_proxy_without_our_login(proxy):
    ours = {"server": "https://api.test", "proxy-url": proxy}
    assert _shareable(ours) == {"server": "https://api.test", "proxy-url": "http://proxy.test:3128"}
