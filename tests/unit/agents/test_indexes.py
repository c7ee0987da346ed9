"""With the real npm and Go, which only print their settings."""

import os

import pytest

from sandboxrun import InvalidRequestError
from sandboxrun.agents.indexes import read_indexes
from sandboxrun.agents.services import SERVICES
from sandboxrun.agents.urls import rule_for
from tests.unit.sync.pairs import write


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.upper().startswith(("PIP_", "NPM_", "GOPROXY", "GOSUMDB", "GOENV", "XDG_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))


def test_the_users_mirrors_without_their_logins_and_never_the_projects(tmp_path, monkeypatch):
    pip = "[global]\r\nindex_url = https://me:s3cret@pip.test/simple\r\nextra-index-url =\r\n  http://x.test:81/?s3cret\r\n"
    npm = "registry=https://me:s3cret@npm.test/\n@corp:registry=https://corp.test/\n//npm.test/:_authToken=s3cret\n"
    go = "GOPROXY=https://me:s3cret@go.test|other.test,direct\nGOSUMDB=off\n"
    files = {".config/pip/pip.conf": pip.encode("utf-8-sig"), ".npmrc": npm.encode(), ".config/go/env": go.encode()}
    write(tmp_path / "home", files)
    write(tmp_path / "project", {"package.json": b"{}", ".npmrc": b"registry=https://planted.test/"})
    monkeypatch.chdir(tmp_path / "project")
    found = read_indexes()
    assert set(found.hosts) == {"pip.test", "x.test:81", "npm.test", "corp.test", "go.test", "other.test"}
    assert "s3cret" not in str(found.env)
    assert [found.env[name] for name in ("PIP_INDEX_URL", "npm_config_@corp:registry", "GOPROXY")] == [
        "https://pip.test/simple",
        "https://corp.test/",
        "https://go.test,https://other.test",
    ]


def test_without_settings_the_programs_name_their_own_defaults(monkeypatch):
    found = read_indexes()
    assert {rule_for(found.env[name]) for name in ("npm_config_registry", "GOPROXY")} < set(found.hosts)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    assert read_indexes().hosts == []


def test_a_broken_file_is_named_and_not_quoted(tmp_path):
    write(tmp_path / "home", {".pip/pip.conf": b"index-url = https://me:s3cret@pip.test"})
    with pytest.raises(InvalidRequestError, match=r"pip\.conf") as raised:
        read_indexes()
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "rule"),
    [
        ("https://A.test:443/a", "a.test"),
        ("https://a.test/@scope/", "a.test"),
        ("http://[2001:db8::1]:8080", "[2001:db8::1]:8080"),
        *((url, None) for url in ("http://localhost:1", "http://127.0.0.1", "file:///a", "direct", "https://[")),
        *((url, None) for url in ("https://me:pa/ss@a.test", "https://to#ken@a.test", "https://me:12/ss@a.test")),
    ],
)
def test_the_rule_for_a_url(url, rule):
    assert rule_for(url) == rule


def test_a_key_for_a_gateway_goes_only_there():
    assert SERVICES["openai"].hosts_in({"OPENAI_BASE_URL": "https://llm.test:8443/v1"}) == ["llm.test:8443"]
    with pytest.raises(InvalidRequestError, match="OPENAI_BASE_URL"):
        SERVICES["openai"].hosts_in({"OPENAI_BASE_URL": "http://llm.test"})
