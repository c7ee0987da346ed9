"""The choice of a cluster, and what can be checked of kind without Docker."""

import tomllib

import pytest
import yaml

from cluster import kind
from cluster.choice import choose
from cluster.shell import SetupError
from dev.paths import ROOT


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
