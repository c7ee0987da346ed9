"""What the operator makes of a network, a class and their Secrets."""

import base64
import ssl
import subprocess

import pytest

from sandboxrun.api.network import NetworkMode
from sandboxrun.common.constants import NETWORK_MODES
from sandboxrun.common.credentials import header_value, parse_credential
from sandboxrun.core.egress import grants
from sandboxrun.core.run.plans import plan_run
from sandboxrun.core.sandbox.pod_builder import Installation, InstalledProxy, build_template
from sandboxrun.core.spec.references import Referenced, Unread
from sandboxrun.core.verdicts import RefusedError
from sandboxrun.serving.certificates import certificate_of, check_authority, new_authority
from tests.unit.samples import new_run, plan_for, sandbox_class

CREDENTIAL = {"secretName": "github", "key": "token", "env": "TOKEN"}


def referenced(value=b"s3cret\n", hosts="github.com,\n *.example.org:8443", headers=""):
    secret = {
        "metadata": {"annotations": {"sandboxrun.dev/hosts": hosts, "sandboxrun.dev/headers": headers}},
        "data": {"token": base64.b64encode(value).decode()},
    }
    return Referenced("team", "system", {("Secret", "github"): secret})


def plan(secrets=None, chosen=None, **spec):
    run = new_run(**spec)
    return plan_run(run.uid, run.spec, chosen or sandbox_class(), secrets or referenced())


def refusal(action):
    with pytest.raises(RefusedError) as error:
        action()
    return error.value.failure.message


def test_the_clients_list_of_modes_is_the_operators():
    assert tuple(NetworkMode) == NETWORK_MODES


def test_the_request_has_a_placeholder_and_the_grant_has_the_value():
    run = new_run(network={"credentials": [CREDENTIAL], "presets": ["balanced"]})
    request = plan(**run.stored["spec"]).request
    grant = grants.build_grant(run, run.spec.network, sandbox_class(), referenced(), None)
    assert "s3cret" not in request.model_dump_json() + repr(grant)
    assert [(each.placeholder, each.value) for each in grant.credentials] == [(request.env["TOKEN"], "s3cret")]
    assert {"api.openai.com", "*.example.org:8443"} < set(grant.allow)


def test_a_credential_that_is_withdrawn_grants_nothing_and_the_rest_holds():
    run = new_run(network={"credentials": [CREDENTIAL], "allow": ["example.net", "1.2.3"]})
    for secrets in (referenced(hosts=""), Referenced("team", "system", {("Secret", "github"): Unread.MISSING})):
        grant = grants.build_grant(run, run.spec.network, sandbox_class(), secrets, None)
        assert (grant.credentials, grant.allow) == ([], ["example.net"])


@pytest.mark.parametrize(
    ("secrets", "spec", "words"),
    [
        (referenced(hosts="https://github.com"), {}, "without a scheme"),
        (referenced(hosts="*"), {}, "in the hosts of Secret"),
        (referenced(headers="Authorization: s3cret"), {}, "name alone"),
        (referenced(b"s3cret\r\nX-Injected: 1"), {}, "one line"),
        (referenced(), {"env": [{"name": "TOKEN", "value": "a"}]}, "both set TOKEN"),
    ],
)
def test_a_bad_credential_is_refused_without_its_value(secrets, spec, words):
    message = refusal(lambda: plan(secrets, network={"credentials": [CREDENTIAL]}, **spec))
    assert words in message
    assert "s3cret" not in message


def test_a_list_must_lie_within_the_ceiling():
    narrow = sandbox_class(network={"allowedHosts": ["*.example.org:443", "example.net:*"]})
    assert plan(chosen=narrow, network={"allow": ["*.a.example.org", "example.net:22"]}).shape.network == "Proxy"
    for host in ("*.org", "example.org", "a.example.org:22", "*.example.net"):
        assert "allowedHosts" in refusal(lambda host=host: plan(chosen=narrow, network={"allow": [host]}))


@pytest.mark.parametrize(
    "network",
    [
        {"allowedHosts": ["a/b"]},
        {"allowedCIDRs": ["10.0.0.1/8"]},
        {"presets": {"a": ["*"]}},
        {"trustedCAs": "text"},
        {"upstreamProxy": {"url": "http://proxy.test:99999"}},
    ],
)
def test_a_class_with_a_bad_network_names_the_field(network):
    assert f"spec.network.{next(iter(network))}" in refusal(lambda: sandbox_class(network=network))


def test_the_list_is_no_part_of_the_shape_but_the_ca_is():
    def shape(authority, **network):
        installation = Installation("system", "runner", "10.96.0.7", InstalledProxy("10.96.0.8", authority, "link"))
        return build_template(plan(network=network).shape, installation).hash

    assert shape("one", mode="Proxy") == shape("one", allow=["example.net"], credentials=[CREDENTIAL])
    assert shape("one", mode="Proxy") != shape("two", mode="Proxy")
    assert shape("one", mode="Loopback") == shape("two", mode="Loopback")
    assert "proxy.enabled" in refusal(lambda: plan_for(new_run(network={"allow": []})))


@pytest.mark.parametrize("saved", [b"a b", b"a b\n", b"\xef\xbb\xbfa b\r\n", b" a b \n\n"])
def test_a_value_is_the_same_however_it_was_saved(saved):
    assert header_value(saved) == "a b"


@pytest.mark.parametrize("saved", [b"", b"\n", b"a\nb", "ab".encode("utf-16"), "é".encode(), b"a" * 20_000])
def test_a_value_that_no_header_can_hold(saved):
    with pytest.raises(ValueError, match="one line"):
        header_value(saved)


def test_a_value_in_place_of_a_secrets_name_is_not_repeated():
    assert parse_credential("A=github") == {"env": "A", "secretName": "github", "key": "token"}
    with pytest.raises(ValueError, match="VARIABLE=SECRET") as error:
        parse_credential("A=ghp_Value")
    assert "ghp" not in str(error.value)


def test_a_ca_must_come_with_its_own_key():
    ours, other = new_authority("ours"), new_authority("other")
    ssl.create_default_context(cadata=certificate_of(ours))
    check_authority(ours)
    with pytest.raises(ValueError, match="its own"):
        check_authority(ours.removesuffix(certificate_of(ours)) + certificate_of(other))


def test_an_admins_ca_must_have_what_strict_clients_want():
    def made_by_openssl(*options):
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "-", "-subj", "/CN=ours"]
        return subprocess.run([*request, *options], capture_output=True, text=True, check=True).stdout

    check_authority(made_by_openssl("-addext", "keyUsage=keyCertSign"))
    for options in ((), ("-addext", "keyUsage=digitalSignature")):
        with pytest.raises(ValueError, match="keyUsage"):
            check_authority(made_by_openssl(*options))
