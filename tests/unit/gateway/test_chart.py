import pytest
import yaml

from cluster.shell import SetupError
from dev import install


def rendered(gateway, **values):
    objects = filter(
        None, yaml.load_all(install.render({"gateway": gateway | {"enabled": True}} | values), yaml.CSafeLoader)
    )
    return [each for each in objects if each["metadata"]["name"] == "sandboxrun-gateway"]


def test_it_has_rights_only_where_the_operator_serves_or_where_it_is_told():
    for gateway, wanted in (({}, ["a", "b"]), ({"namespaces": ["b"]}, ["b"])):
        objects = rendered(gateway, operator={"namespaces": ["a"], "shards": {"more": ["b"]}})
        assert [each["metadata"].get("namespace") for each in objects if each["kind"].endswith("RoleBinding")] == wanted


def test_the_ingress_and_the_route_cover_the_api_and_the_ports():
    routes = {"ingress": {"enabled": True}, "httpRoute": {"enabled": True, "parentRefs": [{"name": "edge"}]}}
    specs = {
        each["kind"]: each.get("spec")
        for each in rendered(routes | {"host": "api.example", "domain": "box.example:8443"})
    }
    assert (
        [rule["host"] for rule in specs["Ingress"]["rules"]]
        == specs["HTTPRoute"]["hostnames"]
        == ["api.example", "*.box.example"]
    )
    with pytest.raises(SetupError, match=r"gateway\.host"):
        rendered(routes)
