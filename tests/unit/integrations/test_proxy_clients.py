"""What common clients need in mode Proxy."""

import pytest

from sandboxrun.core.egress import grants
from tests.unit.core.test_egress import plan, referenced
from tests.unit.samples import new_run, sandbox_class


@pytest.mark.parametrize("name", ["GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "HTTPLIB2_CA_CERTS"])
def test_clients_with_roots_of_their_own_are_pointed_to_ours(name):
    request = plan(network={"mode": "Proxy"}).request
    assert request.env[name] == request.trust.path


def test_balanced_has_githubs_hosts_for_lfs_and_patches():
    run = new_run(network={"presets": ["balanced"]})
    assert set(grants.build_grant(run, run.spec.network, sandbox_class(), referenced(), None).allow) > {
        "lfs.github.com",
        "github-cloud.githubusercontent.com",
        "github-cloud.s3.amazonaws.com",
        "media.githubusercontent.com",
        "patch-diff.githubusercontent.com",
    }
