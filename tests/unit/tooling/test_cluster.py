"""The choice of a cluster, and what can be checked of kind and the builds without Docker."""

import json
import re
import subprocess
import sys
import tomllib

import pytest
import yaml

from cluster import kind
from cluster.choice import choose
from cluster.packages import KUBERNETES_VERSION, clients
from cluster.shell import SetupError
from dev import images
from dev.builders import Docker
from dev.paths import ROOT

BOTH = ("linux/amd64", "linux/arm64")
FAKE_DOCKER = """#!{python}
import sys
command = " ".join(sys.argv[1:])
print(command, file=open(sys.argv[0] + ".log", "a"))
answer = next((text for start, text in {answers!r}.items() if command.startswith(start)), "")
sys.exit(1) if answer is None else print(answer)
"""


def pick(environ, docker=(), native=()):
    return choose(environ, lambda: list(docker), lambda: list(native))


def test_kind_comes_first_and_the_users_context_never(tmp_path):
    (tmp_path / "config").touch()
    ambient = {"KUBECONFIG": str(tmp_path / "config")}
    assert pick(ambient).name == "kind"
    assert pick(ambient, docker=["Docker"]).name == "native"
    assert pick({"CLUSTER": "native"}).name == "native"
    assert pick({"CLUSTER_KUBECONFIG": ambient["KUBECONFIG"]}).kubeconfig == tmp_path / "config"
    with pytest.raises(SetupError, match="needs CLUSTER_KUBECONFIG"):
        pick(ambient | {"CLUSTER": "existing"})


def test_a_machine_that_fits_nothing_is_told_what_it_lacks():
    with pytest.raises(
        SetupError, match=r"(?s)kind needs Docker.*native needs root, and cgroup v1.*CLUSTER_KUBECONFIG"
    ):
        pick({}, docker=["Docker"], native=["root", "cgroup v1"])


def test_kinds_files_agree_with_each_other():
    (patch,) = yaml.safe_load((kind.NODE_FILES / "cluster.yaml").read_text())["containerdConfigPatches"]
    handler = yaml.safe_load((ROOT / "runtimeclasses/gvisor.yaml").read_text())["handler"]
    runtime = tomllib.loads(patch)["plugins"]["io.containerd.grpc.v1.cri"]["containerd"]["runtimes"][handler]
    assert f"COPY runsc.toml {runtime['options']['ConfigPath']}\n" in (kind.NODE_FILES / "Dockerfile").read_text()
    assert tomllib.loads((kind.NODE_FILES / "runsc.toml").read_text())["runsc_config"]["systemd-cgroup"] == "true"


@pytest.fixture
def engine(tmp_path, monkeypatch):
    """A `docker` that answers as told, fails where told None, and returns a way to read the commands it got."""

    def install(answers):
        (tmp_path / "docker").write_text(FAKE_DOCKER.format(python=sys.executable, answers=answers))
        (tmp_path / "docker").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        for name in ("KIND_BASE", "PLATFORMS"):
            monkeypatch.delenv(name, raising=False)
        return lambda: (tmp_path / "docker.log").read_text().splitlines()

    return install


def info(cgroups="2", store=()):
    return {"info": json.dumps({"CgroupVersion": cgroups, "DriverStatus": list(store)}), "context show": "default"}


def builder(name, *platforms):
    return {"buildx ls": json.dumps({"Name": name, "Nodes": [{"Platforms": platforms}]})}


@pytest.mark.parametrize(
    ("answers", "need"),
    [({"info": None}, "Docker engine"), (info() | {"buildx version": None}, "buildx"), (info("1"), "cgroup v2")],
)
def test_a_docker_that_would_fail_later_is_passed_over_or_refused_at_once(engine, answers, need):
    engine(answers)
    assert choose({}, native_lacks=list).name == "native"
    with pytest.raises(SetupError, match=f"kind needs .*{need}"):
        choose({}, native_lacks=lambda: ["Linux"])
    engine(info())
    assert choose({}, native_lacks=list).name == "kind"


@pytest.mark.parametrize("image", images.PRODUCT, ids=lambda image: image.name)
def test_every_image_is_pushed_for_both_platforms_by_a_builder_that_can(engine, image):
    commands = engine(info() | {"buildx inspect sandboxrun": None} | builder("sandboxrun", *BOTH))
    images.push(image, Docker(), "registry.test/team")
    assert [line for line in commands() if line.startswith("buildx create --name sandboxrun --driver=docker-container")]
    assert commands()[-1].startswith("buildx build --builder sandboxrun --platform linux/amd64,linux/arm64 --push")


def test_an_engine_that_stores_in_containerd_needs_no_other_builder(engine):
    commands = engine(info(store=[["driver-type", "io.containerd.snapshotter.v1"]]) | builder("default", *BOTH))
    images.push(images.CLI, Docker(), "registry.test/team")
    assert commands()[-1].startswith("buildx build --builder default --platform linux/amd64,linux/arm64")


def test_a_missing_emulator_is_named_before_the_build_but_the_runner_needs_none(engine):
    commands = engine(info() | builder("sandboxrun", "linux/amd64"))
    with pytest.raises(SetupError, match=r"cannot build for linux/arm64.*QEMU.*PLATFORMS"):
        images.push(images.CLI, Docker(), "registry.test/team")
    assert not [line for line in commands() if line.startswith("buildx build")]
    images.push(images.RUNNER, Docker(), "registry.test/team")
    assert "--platform linux/amd64,linux/arm64" in commands()[-1]


@pytest.mark.parametrize(("system", "machine"), [("Linux", "aarch64"), ("Darwin", "x86_64")])
def test_where_conda_forge_lacks_kubectl_the_machines_own_serves_or_is_asked_for(system, machine):
    assert not [spec for spec in clients(system, machine, has_kubectl=True).specs if "kubernetes-client" in spec]
    with pytest.raises(SetupError, match=f"{system} on {machine}. Install kubectl"):
        clients(system, machine, has_kubectl=False)


def test_kinds_node_has_the_minor_version_of_kubectl():
    minor = KUBERNETES_VERSION.rpartition(".")[0]
    assert f"kindest/node:v{minor}." in (kind.NODE_FILES / "Dockerfile").read_text()


def test_the_images_share_their_first_layers():
    """A layer is reused only where every instruction up to it is the same."""
    texts = [image.dockerfile.read_text() for image in images.PRODUCT if image is not images.RUNNER]
    assert len({re.search(r"FROM \$\{BASE\} AS interpreter\n.*", text)[0] for text in texts}) == 1
    shared = {re.search(rf"FROM interpreter AS {images.SHARED_STAGE}\n.*", text) for text in texts} - {None}
    assert len({found[0] for found in shared}) == 1


def test_nodes_that_never_get_ready_come_with_kindnets_log(monkeypatch, tmp_path):
    class NeverReady(kind.Kind):
        stop = _build_node_image = _start_registry = _kind = lambda *_, **__: None

        def _kubectl(self, verb, *arguments):
            if verb == "wait":
                raise SetupError("timed out")
            return "no nfqueue" if (verb, arguments[0]) == ("logs", "--selector=app=kindnet") else ""

    monkeypatch.setattr(kind, "SETTINGS", tmp_path / "settings")
    with pytest.raises(SetupError, match="timed out\nkindnet says:\nno nfqueue"):
        NeverReady().start()
    assert not kind.SETTINGS.exists()


def test_an_intel_mac_is_refused_before_anything_is_installed(tmp_path):
    (tmp_path / "platform.py").write_text("system, machine = lambda: 'Darwin', lambda: 'x86_64'")
    for name in ("pyproject.toml", "requirements"):
        (tmp_path / name).symlink_to(ROOT / name)
    command = ["make", "-f", ROOT / "Makefile", f"PYTHON={sys.executable}", ".venv/installed"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "Intel Mac" in done.stderr) == (2, True)
    assert not (tmp_path / ".venv").exists()
