"""What the tests of sandboxes with privileges share."""

import json
from contextlib import contextmanager
from dataclasses import dataclass

from tests.e2e.egress import TOKEN, World, output
from tests.e2e.harness import SYSTEM, kubectl

# Shell code that prints the names of the targets that it can open a connection to. Each is NAME=HOST/PORT.
DIAL = """for each in {targets}; do
    (bash -c "exec 3<>/dev/tcp/${{each#*=}}" 2>/dev/null && echo "${{each%=*}}") &
done; sleep 3"""


@dataclass
class Machines(World):
    """A namespace at the Pod Security level `baseline`, with the mock servers and a class that allows privileges."""

    @contextmanager
    def session(self, privileges="Root", **options):
        with self.space.client().session(**self.options(privileges) | options) as box:
            yield box

    @contextmanager
    def engine(self):
        """A session with the mock's image. Its host has a credential, so the engine meets the proxy's CA."""
        with self.session("Engine", credentials=[TOKEN], cpu=2) as box:
            output(box.exec(["docker", "pull", f"{self.mock.api}/tools"], timeout_seconds=120))
            yield box

    def options(self, privileges="Root"):
        return {"class_name": self.class_name, "privileges": privileges}

    def install_package(self, box):
        """From the mock's mirror, in place of the image's own."""
        source = f"deb [trusted=yes] https://{self.mock.api}/apt ./"
        output(box.exec(f"rm -f /etc/apt/sources.list.d/*; echo '{source}' >/etc/apt/sources.list"))
        output(box.exec("apt-get update && apt-get install -y mocked"))

    def forbidden_targets(self, other_sandbox):
        """Servers that do answer others."""
        api = kubectl("get", "--namespace=default", "service/kubernetes", "-ojsonpath={.spec.clusterIP}")
        canaries = kubectl(
            "get", "pods", f"--namespace={SYSTEM}", "-lapp.kubernetes.io/name=sandboxrun-canary", "-ojson"
        )
        pods = {"mock": "mock", "sandbox": other_sandbox.status["sandbox"]["podName"]}
        targets = {name: f"{self.space.get('pod', pod)['status']['podIP']}/8080" for name, pod in pods.items()}
        canary = json.loads(canaries)["items"][0]["status"]["podIP"]
        return targets | {"api": f"{api}/443", "denied": f"{canary}/7002", "canary": f"{canary}/7001"}


def dial(targets):
    return DIAL.format(targets=" ".join(f"{name}={target}" for name, target in targets.items()))


def in_container(box, image, code, *flags):
    return box.exec(["docker", "run", "--rm", *flags, image, "bash", "-c", code], timeout_seconds=90)
