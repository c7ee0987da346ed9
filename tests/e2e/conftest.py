import json
import os
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from cluster.choice import choose
from cluster.registry import ADDRESS as REGISTRY_ADDRESS
from cluster.shell import SetupError, run
from dev import gateway, images
from dev.builders import choose_builder
from dev.images import STOCK_IMAGE
from dev.mock import MOCK_IMAGE, Mock
from dev.tekton import custom_run_kind
from tests.e2e.egress import World
from tests.e2e.harness import (
    API_VERSION,
    BARE_IMAGE,
    GO_IMAGE,
    HOSTNAME,
    NODE_IMAGE,
    SYSTEM,
    Namespace,
    existing,
    kubectl,
    manifest,
    shell,
    unique,
)
from tests.e2e.machines import Machines


def pytest_configure(config):
    try:
        provider = choose()
        os.environ["KUBECONFIG"] = str(provider.kubeconfig)
        if not hasattr(config, "workerinput"):
            run(
                "kubectl", "--namespace", SYSTEM, "rollout", "status", "deployment/sandboxrun-operator", "--timeout=60s"
            )
            images.deliver(provider, STOCK_IMAGE, BARE_IMAGE, GO_IMAGE, NODE_IMAGE, MOCK_IMAGE)
            stack = ExitStack()
            config.add_cleanup(stack.close)
            stack.enter_context(custom_run_kind())
    except SetupError as error:
        raise pytest.UsageError(f"These tests need the cluster of `make up`.\n{error}") from None


@pytest.fixture(scope="session")
def provider():
    return choose()


@pytest.fixture(autouse=True)
def spare_real_clusters(request, provider):
    if request.node.get_closest_marker("disruptive") and not provider.local:
        pytest.fail("This test kills the operator or deletes the CRDs, so it runs only on a kind or native cluster.")


@pytest.fixture(scope="session")
def registry(provider):
    return images.registry_of(provider)


@pytest.fixture(scope="session")
def python_image(registry):
    return images.PYTHON.reference(registry)


@pytest.fixture
def space():
    """A namespace for one test. Like all here, it enforces the `restricted` Pod Security Standard."""
    with Namespace.temporary() as made:
        yield made


@pytest.fixture(scope="session")
def common():
    """A namespace for tests that only submit runs."""
    with Namespace.temporary() as made:
        yield made


@pytest.fixture(scope="session")
def make_class():
    """Makes a copy of the default class with some fields replaced, and returns its name."""
    default = json.loads(kubectl("get", "sandboxclass/default", "-ojson"))["spec"]
    with ExitStack() as stack:

        def make(**fields):
            name = unique("class")
            stack.enter_context(existing(manifest(API_VERSION, "SandboxClass", name, spec=default | fields)))
            return name

        yield make


@pytest.fixture(scope="session")
def any_image(make_class, registry):
    return make_class(allowedImages=[f"{registry}/*"])


@pytest.fixture(scope="session")
def node_folder(python_image):
    """A folder on one node that anybody may write to, as the fields of a PersistentVolume."""
    path = f"/var/lib/{unique('sandboxrun-test')}"
    with Namespace.temporary("privileged") as space:
        volume = {"hostPath": {"path": path, "type": "DirectoryOrCreate"}}
        pod = space.start_pod(python_image, "chmod", "777", "/data", user=0, volume=volume)
        space.wait(pod, "jsonpath={.status.phase}=Succeeded", kind="pod")
        node = space.get("pod", pod)["spec"]["nodeName"]
    hostname = json.loads(kubectl("get", "node", node, "-ojson"))["metadata"]["labels"][HOSTNAME]
    there = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [hostname]}]}
    return {"hostPath": {"path": path}, "nodeAffinity": {"required": {"nodeSelectorTerms": [there]}}}


@pytest.fixture
def claim(space, node_folder):
    """The name of a claim that is offered for writing."""
    with space.claim(node_folder) as name:
        yield name


@dataclass
class Witness:
    """Counts starts outside the sandboxes, so that a second one cannot hide."""

    space: Namespace
    mounts: list

    def spec(self, code, mark="start"):
        return shell(f"echo {mark} >> /witness/starts; {code}", mounts=self.mounts)

    def starts(self):
        return self.space.output(**shell("touch /witness/starts; cat /witness/starts", mounts=self.mounts)).split()


@pytest.fixture
def witness(space, claim):
    return Witness(space, [{"claimName": claim, "subPath": claim, "path": "/witness", "readOnly": False}])


@pytest.fixture(scope="session")
def world(make_class, registry):
    """A namespace with the mock servers, and a class that may reach them."""
    with Namespace.temporary() as space:
        mock = Mock(space.name, registry)
        yield World(space, mock, make_class(**mock.class_fields(presets={"mocks": [f"{mock.other}:8443"]})))


@pytest.fixture(scope="session")
def machines(make_class, registry):
    with Namespace.temporary("baseline") as space:
        mock = Mock(space.name, registry)
        fields = mock.class_fields() | {"allowedPrivileges": ["Root", "Engine"]}
        fields["allowedImages"].append(f"{REGISTRY_ADDRESS}/*")
        yield Machines(space, mock, make_class(**fields))


@pytest.fixture(scope="session")
def tools_image(machines):
    """An image in the mock's registry, for an engine to pull."""
    return f"{machines.mock.api}/tools"


@pytest.fixture(scope="module")
def stock(registry):
    """A small image that the node pulls from a registry. The label keeps the node from knowing it by another name."""
    pushed = f"{REGISTRY_ADDRESS}/{(name := unique('stock'))}:1"
    choose_builder().push(STOCK_IMAGE.reference(registry), pushed)
    run("crane", "mutate", f"--label=name={name}", pushed)
    return pushed


@pytest.fixture(scope="session")
def gateways():
    """The URL of each replica of the chart's gateway."""
    with ExitStack() as stack:
        yield [stack.enter_context(gateway.forwarded(pod)).url for pod in gateway.replicas()]
