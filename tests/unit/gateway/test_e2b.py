"""What the gateway decides for E2B's sandboxes: their hosts, and their fate at a timeout."""

import time
from types import SimpleNamespace

import pytest

from sandboxrun import SandboxError
from sandboxrun.api.key import E2BSettings
from sandboxrun.gateway.e2b.processes import Input
from sandboxrun.gateway.e2b.records import Settings
from sandboxrun.gateway.e2b.requests import Egress, allow_list
from sandboxrun.gateway.e2b.timeouts import step_for
from sandboxrun.gateway.tenants.inventory import Entry

HOSTS, ALL = ["a.example", "*.b.example"], "0.0.0.0/0"
PAST, FUTURE = "1", str(int(time.time()) + 10**6)
STORED, AUTO = {"has_storage": True}, {"has_storage": True, "auto_pause": True}


def hosts(**asked):
    return allow_list(E2BSettings(allow=HOSTS), Egress.model_validate(asked))


def test_a_request_can_narrow_the_keys_hosts():
    assert hosts() == hosts(allowOut=[ALL], denyOut=[ALL]) == HOSTS
    assert hosts(denyOut=[ALL]) == hosts(allow_internet_access=False) == []
    assert hosts(allowOut=["x.b.example"], denyOut=[ALL]) == ["x.b.example"]


@pytest.mark.parametrize(
    "asked", [{"allowOut": ["c.example"]}, {"allowOut": ["192.0.2.0/24"]}, {"denyOut": ["a.example"]}, {"rules": [1]}]
)
def test_a_rule_that_widens_them_or_cannot_be_kept_is_refused(asked):
    with pytest.raises(SandboxError):
        hosts(**asked)


def entry(uid="a", phase="Ready", settings=None, **marks):
    marks = {"id": "id", "start": PAST, "settings": Settings(**settings or {}).model_dump_json()} | marks
    return Entry(("team", "key"), ("sandboxsessions", uid), uid, True, phase, {}, marks, "1")


def methods(*entries):
    inventory = SimpleNamespace(by_mark={"id": {each.uid: each for each in entries}})
    return [(step_for(inventory, each) or [None])[0] for each in entries]


@pytest.mark.parametrize(
    ("sandbox", "method"),
    [
        (entry(end=FUTURE), None),
        (entry(end=PAST), "DELETE"),
        (entry(end=PAST, settings=STORED), "DELETE"),
        (entry(end=PAST, settings=AUTO), "PATCH"),
        (entry(end=PAST, settings=STORED, paused="yes"), "PATCH"),
        (entry(end=PAST, pausing=FUTURE), None),
        (entry(end=FUTURE, pausing=PAST), None),
        (entry(phase="Ended", end=FUTURE), "DELETE"),
        (entry(phase="Ended", end=PAST, settings=AUTO), None),
        (entry(phase="Ended", settings=STORED | {"source": "other"}), None),
    ],
)
def test_a_timeout_deletes_only_files_that_nobody_asked_to_keep(sandbox, method):
    assert methods(sandbox) == [method]


def test_every_replica_keeps_the_same_one_of_the_sessions_with_one_id():
    old, first, second = entry("c"), entry("a", settings={"generation": 1}), entry("b", settings={"generation": 1})
    assert methods(old, first, second) == methods(first, old, second) == ["DELETE", "DELETE", None]
    assert methods(second, first) == [None, "DELETE"]


def test_null_is_no_input():
    assert Input.model_validate_json('{"stdin": null}').stdin == b""
