import inspect
import json
import os
import sys
from contextlib import ExitStack, closing

import pytest

from sandboxrun.client.kube import retries
from sandboxrun.client.kube.cluster import Cluster
from sandboxrun.client.kube.kubeconfig import find_target
from sandboxrun.client.runtime.bridge import block_on
from tests.unit.client import scripted
from tests.unit.client.api import serving
from tests.unit.client.certificates import ROOT, server_context

PLUGIN = """\
import json, os, sys
answers, log = json.loads(sys.argv[1]), open(sys.argv[2], "a+")
print(json.dumps(json.loads(os.environ["KUBERNETES_EXEC_INFO"]) | {"terminal": os.isatty(0)}), file=log)
log.seek(0)
print(json.dumps({"status": answers[min(len(log.readlines()), len(answers)) - 1]}))
"""


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("KUBERNETES_", "POD_NAMESPACE")):
            monkeypatch.delenv(name)


@pytest.fixture
def api(tmp_path):
    with serving(server_context(tmp_path)) as server:
        yield server


@pytest.fixture
def configure(api, tmp_path):
    """Writes the kubeconfig."""
    (tmp_path / "ca.crt").write_text(ROOT.certificate)

    def write(user=None, **fields):
        cluster = {"server": api.url, "certificate-authority": "ca.crt"}
        cluster |= {name.replace("_", "-"): value for name, value in fields.items()}
        config = {
            "current-context": "mock",
            "contexts": [{"name": "mock", "context": {"cluster": "mock", "user": "me"}}],
            "clusters": [{"name": "mock", "cluster": cluster}],
            "users": [{"name": "me", "user": user or {}}],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        return tmp_path / "config"

    return write


@pytest.fixture
def connect(configure):
    with ExitStack() as stack:
        yield lambda *user, **fields: stack.enter_context(
            closing(BlockingCluster(find_target(configure(*user, **fields), None)))
        )


class BlockingCluster:
    """A Cluster whose coroutines are plain methods."""

    def __init__(self, target):
        self.inner = Cluster(target, None)

    def __getattr__(self, name):
        member = getattr(self.inner, name)

        async def call(*arguments, **options):
            return await result if inspect.isawaitable(result := member(*arguments, **options)) else result

        return (lambda *a, **options: block_on(lambda: call(*a, **options))) if callable(member) else member


@pytest.fixture
def cluster(tmp_path):
    with scripted.serving(tmp_path, multiplexes=True) as served:
        yield served


@pytest.fixture(params=[True, False], ids=["multiplexing", "released"])
def any_cluster(request, tmp_path):
    with scripted.serving(tmp_path, multiplexes=request.param) as served:
        yield served


class Plugin:
    def __init__(self, log):
        self._log = log
        log.touch()

    def user(self, *answers, **fields):
        """A user whose plug-in gives these statuses in turn."""
        arguments = ["-S", "-c", PLUGIN, json.dumps(answers), str(self._log)]
        version = "client.authentication.k8s.io/v1beta1"
        return {"exec": {"apiVersion": version, "command": sys.executable, "args": arguments} | fields}

    def calls(self):
        return [json.loads(line) for line in self._log.read_text().splitlines()]


@pytest.fixture
def plugin(tmp_path):
    return Plugin(tmp_path / "calls")


@pytest.fixture
def pauses(monkeypatch):
    """The pauses between attempts, which move a clock and take no time."""
    taken = []

    class Clock:
        @staticmethod
        def monotonic():
            return sum(taken)

    async def sleep(seconds):
        taken.append(seconds)

    monkeypatch.setattr(retries, "time", Clock)
    monkeypatch.setattr(retries, "sleep", sleep)
    return taken
