"""What common clients need in mode Proxy."""

import asyncio
import base64
import inspect
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import aiohttp
import pytest
import urllib3

from dev.paths import ROOT
from sandboxrun.core.egress import grants
from tests.unit.core.test_egress import plan, referenced
from tests.unit.samples import new_run, sandbox_class


@pytest.mark.parametrize("name", ["GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "HTTPLIB2_CA_CERTS"])
def test_clients_with_roots_of_their_own_are_pointed_to_ours(name):
    request = plan(network={"mode": "Proxy"}).request
    assert request.env[name] == request.trust.path


def test_balanced_has_githubs_hosts_for_lfs_and_patches():
    run = new_run(network={"presets": ["balanced"]})
    assert set(grants.build_grant(run, run.spec.network, sandbox_class(), referenced(), None).allow) > {
        "lfs.github.com",
        "github-cloud.githubusercontent.com",
        "github-cloud.s3.amazonaws.com",
        "media.githubusercontent.com",
        "patch-diff.githubusercontent.com",
    }


@pytest.mark.parametrize("library", ["aiohttp", "urllib3"])
def test_the_manuals_recipes_reach_the_proxy_with_its_login(library, monkeypatch):
    asked = []

    class Proxy(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            asked.append((self.path, self.headers["Proxy-Authorization"]))
            self.send_error(403)

    recipes = re.findall(r"```python\n(.*?)```", (ROOT / "docs/network.md").read_text(), re.DOTALL)
    (recipe,) = [each for each in recipes if f"import {library}" in each]
    with HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        for name in ("HTTPS_PROXY", "https_proxy"):
            monkeypatch.setenv(name, f"http://user:token@127.0.0.1:{proxy.server_port}")
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        exec(recipe, names := {})
        # The proxy's own address, so that a client that ignores the proxy still stays on loopback.
        target = f"127.0.0.1:{proxy.server_port}"
        with suppress(aiohttp.ClientError, urllib3.exceptions.HTTPError):
            if inspect.iscoroutine(call := names["get"](f"https://{target}/")):
                asyncio.run(call)
        proxy.shutdown()
    assert set(asked) == {(target, f"Basic {base64.b64encode(b'user:token').decode()}")}
