"""`make release` to the local cluster's registry, and an install from there with nothing of this checkout."""

import json
import subprocess
import sys
import sysconfig
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from cluster.registry import ADDRESS
from cluster.shell import run
from dev import images, install, replicas
from dev.paths import ROOT
from dev.release import FOLDER, VERSION
from tests.e2e.harness import SCRIPTS, kubectl, unique

# A package that each image's SBOM must list.
CONTENTS = {
    "runner": "stdlib",
    "python": "pandas",
    "dev": "git",
    "docker": "runc",
    "operator": "kopf",
    "proxy": "mitmproxy",
    "cli": "mcp",
}


def make_release(target):
    command = ["make", "--silent", "release", f"REGISTRY={target}", f"TAG=v{VERSION}"]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


@pytest.fixture(scope="module")
def released():
    """A path in the registry that no node has pulled from."""
    target = f"{ADDRESS}/{unique('release')}"
    done = make_release(target)
    assert done.returncode == 0, done.stderr
    return target


def chart_in(target):
    return [f"oci://{target}/charts/sandboxrun", f"--version={VERSION}", "--plain-http"]


def packages(sbom):
    return {package["name"] for package in json.loads(sbom.read_text())["packages"]}


def test_each_image_of_the_chart_has_an_sbom(released):
    values = yaml.safe_load(run("helm", "show", "values", *chart_in(released)))["images"]
    for image in images.PRODUCT:
        sboms = list(FOLDER.glob(f"{image.name}-*.spdx.json"))
        assert sboms
        for sbom in sboms:
            assert CONTENTS[image.name] in packages(sbom)
            assert values[image.name]["tag"].partition("@sha256:")[2] in sbom.read_text()
    assert "sandboxrun" in packages(FOLDER / "wheel.spdx.json")


def test_the_manifests_name_released_images_and_the_checksums_cover_every_file(released):
    for name in ("install", "argo", "tekton"):
        text = (FOLDER / f"{name}.yaml").read_text()
        assert text.count(f"{released}/") == text.count(f":{VERSION}@sha256:") > 0
        assert images.LOCAL_REGISTRY not in text
    checked = run("sha256sum", "--check", "SHA256SUMS", cwd=FOLDER).splitlines()
    assert len(checked) == len(list(FOLDER.iterdir())) - 1


def test_a_version_is_released_once(released):
    done = make_release(released)
    assert done.returncode
    assert "already released" in done.stderr


def test_a_registry_that_fails_is_not_taken_for_an_empty_one():
    class Failing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(400)

    with ThreadingHTTPServer(("127.0.0.1", 0), Failing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        done = make_release(f"127.0.0.1:{server.server_port}/team")
        server.shutdown()
    assert "error: crane manifest" in done.stderr
    assert "Building" not in done.stderr


@pytest.mark.disruptive
def test_the_released_chart_passes_the_doctor_of_the_released_wheel(released, provider, space, tmp_path):
    (wheel,) = FOLDER.glob("*.whl")
    run(SCRIPTS / "uv", "pip", "install", "--no-deps", f"--python={sys.executable}", f"--target={tmp_path}", wheel)
    # Without site, Python finds the dependencies on this path, but not the checkout.
    only_wheel = {"PYTHONPATH": f"{tmp_path}:{sysconfig.get_path('purelib')}"}
    cli = [sys.executable, "-S", tmp_path / "bin/sandboxrun", f"--namespace={space.name}"]
    options = [f"--namespace={install.NAMESPACE}", "--install", "--reset-values", "--wait"]
    try:
        run("helm", "upgrade", install.RELEASE, *chart_in(released), *options)
        for part in ("operator", "canary", "proxy"):
            replicas.await_rollout(f"sandboxrun-{part}")
        running = replicas.kubectl("get", "deployments", "-ojsonpath={..containers[*].image}").split()
        languages = kubectl("get", "sandboxclass/default", "-ojsonpath={.spec.languages.*.image}").split()
        assert {image.rpartition("/")[0] for image in running + languages} == {released}
        assert json.loads(run(*cli, "doctor", "-ojson", env=only_wheel))["ok"]
    finally:
        install.install(provider)
        replicas.await_rollout()
