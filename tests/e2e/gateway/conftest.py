import pytest

from dev import gateway
from tests.e2e.gateway.callers import Caller
from tests.e2e.harness import Namespace


@pytest.fixture(scope="module")
def team():
    with Namespace.temporary() as made:
        yield made


@pytest.fixture(scope="module")
def caller(gateways, team):
    return Caller.with_new_key(gateways[0], team, "--rate=100000")


@pytest.fixture(scope="module")
def box(caller):
    return caller.session("work", network={"mode": "Proxy"}, idleTimeoutSeconds=900)


@pytest.fixture(scope="module")
def own_gateway(team):
    """`sandboxrun serve`, for tests that break connections or read its log."""
    with gateway.served(team.name, "--max-upload=64Mi") as reached:
        yield reached


@pytest.fixture
def no_request_failed(own_gateway):
    yield
    assert '"level": "ERROR"' not in own_gateway.log.read_text()
