"""A real Docker engine in namespaces of its own, with stand-ins for the public base images."""

import os
import shutil
import tempfile
from pathlib import Path

from cluster import kind, native
from cluster.enclosure import Enclosure
from cluster.packages import GoTools, install_debian, unpack_debian
from cluster.shell import HOME, SetupError, holds_within, run, step, succeeds
from dev.builders import Buildah
from dev.images import Image, build

# Beside the native cluster's, so that both can be up.
API_PORT, REGISTRY_PORT = "16444", "5002"
ENGINE = Enclosure(HOME / "engine", f"sandboxrun-{API_PORT}")
PACKAGES = ("docker.io", "docker-cli", "docker-buildx", "tini")
KUBE_ROUTER = GoTools(
    "kube-router",
    "github.com/cloudnativelabs/kube-router/v2",
    "v2.1.0",
    (("kube-router", "./cmd/kube-router"),),
    system="linux",
)
NODE_FILES = Path(__file__).parents[1] / "node"
SHARED_WITH_NATIVE = ("mirror.py", "provision_volumes.py", "storage-class.yaml", "pack-image")


def node_image(stage, context=""):
    sources = tuple(f"cluster/native-node/{name}" for name in SHARED_WITH_NATIVE)
    return Image(f"stand-in-{stage}", "tests/platforms/node", context, sources, arguments=(("STAGE", stage),))


def environment():
    """What leads the project's commands to this engine."""
    if lacking := native.lacks():
        raise SetupError(f"These tests need {kind.lacks()[0]}, or else {', and '.join(lacking)}.")
    programs = unpack_debian(PACKAGES) / "usr/bin"
    return {
        "CLUSTER": "kind",
        "DOCKER_HOST": f"unix://{ENGINE.state}/docker.sock",
        "DOCKER_CONFIG": str(ENGINE.state / "client"),
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "KIND_BASE": node_image("node").reference(),
        # gVisor's releases are on the internet, and this machine may reach package registries only.
        "GVISOR": "source",
        "SANDBOXRUN_API_PORT": API_PORT,
        "SANDBOXRUN_REGISTRY_PORT": REGISTRY_PORT,
    }


def start():
    """Needs `environment` in effect."""
    if not (ENGINE.pid("node") and succeeds("docker", "info")):
        stop()
        _boot()
    _load_stand_ins()


def stop():
    if ENGINE.state.exists():
        with step("Removing the Docker engine"):
            ENGINE.remove()


def _boot():
    install_debian([*native.HOST_PACKAGES, "slirp4netns"])
    docker, containerd = unpack_debian(PACKAGES), unpack_debian(native.UNPACKED_PACKAGES)
    path = f"{docker}/usr/sbin:{docker}/usr/bin:{containerd}/usr/bin:{native.NODE_TOOLS.install()}/bin"
    env = {"PATH": f"{path}:/usr/sbin:/usr/bin:/sbin:/bin", "PORT": API_PORT, "REGISTRY_PORT": REGISTRY_PORT}
    with step("Starting a Docker engine"):
        state = ENGINE.state
        (state / "log").mkdir(parents=True)
        (state / "client").mkdir()
        (state / "client/config.json").write_text("{}")
        (state / "client/cli-plugins").symlink_to(docker / "usr/libexec/docker/cli-plugins")
        for script in (Path(__file__).parent / "init", native.NODE_FILES / "boot", native.NODE_FILES / "prepare.sh"):
            shutil.copy(script, state)
        ENGINE.relay("api", API_PORT, env)
        ENGINE.relay("registry", REGISTRY_PORT, env)
        ENGINE.boot([str(state / "boot"), str(state / "init")], env)
        if holds_within(30, (state / "entered").exists):
            ENGINE.spawn("uplink", ["slirp4netns", "--disable-host-loopback", ENGINE.init(), "tap0"], env)
        if not holds_within(120, lambda: (state / "ready").exists() and succeeds("docker", "info")):
            raise SetupError(f"The Docker engine did not start. Its logs are in {state}/log.")


def _load_stand_ins():
    """Each goes by its public name, so the Dockerfiles find it and nothing is pulled."""
    buildah = Buildah()
    bases = buildah.bases("ARG BASE= ARG GO_BASE= ARG NODE_BASE=")
    public = {"BASE": "debian:trixie-slim", "GO_BASE": "golang:1.26", "NODE_BASE": "node:26-slim"}
    for argument, name in public.items():
        _load(buildah, bases[argument], name)
    with tempfile.TemporaryDirectory(dir=HOME) as context:
        registry, control, node = (node_image(stage, context) for stage in ("registry", "control", "node"))
        if not (buildah.has(node.reference()) and buildah.has(registry.reference())):
            _gather(Path(context))
            build(registry, buildah)
            build(control, buildah)
            buildah.save(control.reference(), Path(context, "control.tar"))
            build(node, buildah)
    _load(buildah, registry.reference(), kind.REGISTRY_IMAGE)
    _load(buildah, node.reference(), node.reference())


def _gather(context):
    shutil.copytree(NODE_FILES, context, dirs_exist_ok=True)
    for name in SHARED_WITH_NATIVE:
        shutil.copy(native.NODE_FILES / name, context)
    conda, debian = native.NODE_TOOLS.install() / "bin", unpack_debian(native.UNPACKED_PACKAGES) / "usr/bin"
    control = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubectl", "coredns")
    programs = {
        "control": [*(conda / name for name in control), debian / "etcd", KUBE_ROUTER.install() / "bin/kube-router"],
        "node": [conda / name for name in ("kubeadm", "kubelet", "kubectl")],
        "registry": [debian / "docker-registry"],
    }
    for stage, paths in programs.items():
        (context / stage).mkdir()
        for path in paths:
            shutil.copy(path, context / stage)


def _load(buildah, reference, name):
    """The engine keeps its images, so the public name may still stand for an earlier stand-in."""
    if not succeeds("docker", "image", "inspect", reference):
        with step(f"Giving Docker a stand-in for {name}"), tempfile.TemporaryDirectory(dir=HOME) as folder:
            buildah.save(reference, Path(folder, "image.tar"))
            run("docker", "load", "--input", Path(folder, "image.tar"))
    run("docker", "tag", reference, name)
