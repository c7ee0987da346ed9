"""What we ship for users to apply."""

import os
import subprocess

import pytest

from cluster.packages import TILT
from cluster.shell import run
from dev import install
from dev.paths import ROOT
from tests.e2e.faults import can_operator
from tests.e2e.harness import eventually, kubectl


def test_every_example_and_runtime_class_is_valid(common):
    accepted = common.kubectl(
        "apply",
        "--dry-run=server",
        *(f"--filename={ROOT / folder}" for folder in ("examples", "runtimeclasses", "runtimeclasses/classes")),
    )
    assert (
        len(accepted.splitlines()) >= len([*ROOT.glob("examples/*.yaml"), *ROOT.glob("runtimeclasses/**/*.yaml")]) > 8
    )


def test_the_local_server_example(common):
    common.kubectl("apply", "-f", ROOT / "examples/local-server.yaml")
    assert common.ending("local-server")["stdout"] == "200\n"


@pytest.mark.long
def test_the_demo():
    shown = run("make", "--silent", "--old-file=up", "demo", cwd=ROOT)
    for text in (
        "north   270  135.0",
        "saved dist/wave.png",
        "| blocked: ",
        "TimedOut under gvisor",
        "\nwarm ",
        "$ curl ",
    ):
        assert text in shown
    assert (ROOT / "dist/wave.png").read_bytes().startswith(b"\x89PNG")


def test_the_operator_has_no_more_rights_than_it_needs():
    assert can_operator("create", "pods", "--all-namespaces")
    for request in (
        "get secrets",
        "list configmaps",
        "patch sandboxclasses",
        "create sandboxsessions",
        "delete networkpolicies",
        "list nodes",
    ):
        assert not can_operator(*request.split(), "--namespace=default")


@pytest.mark.disruptive
def test_install_yaml_works_in_one_apply_and_helm_brings_it_back(provider, registry, space):
    """On a cluster without the CRDs, where the default class cannot simply be listed after them."""
    run("helm", "uninstall", install.RELEASE, "--namespace", install.NAMESPACE, "--wait", "--no-hooks")
    eventually(lambda: "default" not in kubectl("get", "sandboxclasses", "-oname"))
    kubectl("delete", "-f", ROOT / "crds")
    rendered = install.render(install.image_values(registry))
    try:
        kubectl("apply", "-f-", stdin=rendered)
        kubectl("wait", "--for=create", "sandboxclass/default", "--timeout=120s")
        eventually(
            lambda: kubectl("get", "sandboxclass/default", "-ojsonpath={.status.conditions[0].status}") == "True"
        )
        assert space.output(code="print(1)") == "1\n"
    finally:
        kubectl("delete", "--ignore-not-found", "-f-", stdin=rendered)
        install.install(provider)
    assert space.output(code="print(2)") == "2\n"


@pytest.mark.disruptive
def test_tilt_deploys(tmp_path):
    quiet = os.environ | {"TILT_DISABLE_ANALYTICS": "1", "TILT_DEV_DIR": str(tmp_path)}
    command = [TILT.install() / "bin/tilt", "ci", "--port=0", "--timeout=5m"]
    done = subprocess.run(command, cwd=ROOT, env=quiet, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "SandboxRun is up" in done.stdout
