"""`make images REGISTRY=…` and the `existing` provider, against the local cluster's registry."""

import json

import pytest
import yaml

from cluster.registry import ADDRESS
from cluster.shell import run
from dev import images, install
from dev.paths import ROOT
from tests.e2e import test_guides
from tests.e2e.harness import SYSTEM, kubectl, unique

pytestmark = pytest.mark.disruptive


@pytest.fixture
def target(provider):
    """A path in the registry that no node has pulled from."""
    yield f"{ADDRESS}/{unique('team')}"
    install.install(provider)


def assert_served_from(target, space, *further):
    deployments = json.loads(kubectl("--namespace", SYSTEM, "get", "deployments", "-ojson"))["items"]
    used = {each["spec"]["template"]["spec"]["containers"][0]["image"] for each in deployments}
    assert used == {image.reference(target) for image in (images.OPERATOR, images.PROXY, images.RUNNER, *further)}
    for image in (images.PYTHON, images.DEV):
        assert space.output(code="print(6 * 7)", image=image.reference(target)) == "42\n"


def test_pushed_images_install_with_the_values_that_come_with_them(target, space):
    pushed = run("make", "--silent", "images", f"REGISTRY={target}", cwd=ROOT).split()
    assert pushed == [image.reference(target) for image in images.PRODUCT]
    install.upgrade(yaml.safe_load((ROOT / "dist/values.yaml").read_text()), timeout="5m")
    assert_served_from(target, space)


def test_an_existing_cluster_pulls_what_make_up_pushes(provider, target, space):
    existing = ["CLUSTER=existing", f"CLUSTER_KUBECONFIG={provider.kubeconfig}", f"REGISTRY={target}"]
    run("make", "up", *existing, cwd=ROOT)
    # `make up` turns the gateway on.
    assert_served_from(target, space, images.CLI)
    run("make", "down", *existing, cwd=ROOT)
    assert space.output(code="print(1)") == "1\n"


follow = test_guides.follow


def test_the_guide_to_an_image_of_ones_own(follow):
    try:
        # The stand-in engine has its registry on another port.
        follow(test_guides.IMAGE_GUIDE.read_text().replace("localhost:5001", ADDRESS))
    finally:
        kubectl("patch", "sandboxclass/default", "--type=merge", '--patch={"spec": {"languages": {"mine": null}}}')
