import pytest

from cluster.shell import run
from dev.paths import ROOT
from tests.unit.sync.pairs import Pair


@pytest.fixture(scope="session")
def runner(tmp_path_factory):
    run("go", "build", "-C", ROOT / "images/runner", "-o", built := tmp_path_factory.mktemp("built") / "runner")
    return built


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in ("XDG_STATE_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name))


@pytest.fixture
def pair(tmp_path, runner):
    made = Pair(tmp_path, [runner, "sync"])
    yield made
    made.kill()
