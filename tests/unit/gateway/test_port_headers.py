import pytest

from sandboxrun.gateway.ports import headers
from sandboxrun.gateway.ports.access import port_host

ORIGIN, ID = "https://80-a.example", "0" * 32


@pytest.mark.parametrize(
    ("cookie", "passed"),
    [
        ("a=b;domain=example;Path=/", "a=b;Path=/"),
        ("a=b; DOMAIN = example; Domain", "a=b"),
        ("domain=kept", "domain=kept"),
        ("__host-SANDBOXRUN=a", None),
        ("=__Host-sandboxrun=a", None),
    ],
)
def test_a_sandboxs_cookie_stays_on_its_own_host(cookie, passed):
    assert dict(headers.outward([("set-cookie", cookie)], ORIGIN, 80)).get("set-cookie") == passed


def test_a_redirect_to_localhost_leads_to_the_ports_url():
    for given, sent in {
        "http://localhost:80/a": f"{ORIGIN}/a",
        "http://localhost:8000/": "http://localhost:8000/",
    }.items():
        assert dict(headers.outward([("location", given)], ORIGIN, 80))["location"] == sent


def test_the_server_sees_its_own_origin_as_localhost_and_another_as_it_is():
    for given, seen in {ORIGIN: "http://localhost:80", "https://other.example": "https://other.example"}.items():
        assert dict(headers.inward([("origin", given)], ORIGIN, 80))["origin"] == seen


@pytest.mark.parametrize("host", [f"80-{ID}.a.example.evil", f"80-{ID}.aXexample", f"x.80-{ID}.a.example", "a.example"])
def test_only_a_ports_own_host_is_taken_for_one(host):
    assert (port_host(host, "a.example"), port_host(f"80-{ID}.A.example:8", "a.example:8")[1]) == (None, 80)
