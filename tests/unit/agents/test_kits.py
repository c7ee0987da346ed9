import pytest

from sandboxrun import InvalidRequestError
from sandboxrun.agents.kits import find_kit, known_kits, read_kit, users_kits
from sandboxrun.agents.services import SERVICES

CLEAN = "install:\n  - echo é\nenv: {VERSION: '1.10', DEBUG: 'no'}\nhosts: [example.test]\ncommand: [tool, a b]\n"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))


def kit_of(folder, content):
    (file := folder / "kit.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_kit(file)


def test_the_shipped_kits_use_well_known_keys_and_run_unattended():
    kits = {name: read_kit(file) for name, file in known_kits().items()}
    assert set(kits) == {"claude", "codex", "gemini", "opencode", "shell"}
    assert all(
        kit.unattended and {key.secret_name for key in kit.credentials} <= SERVICES.keys() for kit in kits.values()
    )


def test_a_name_means_the_users_kit_and_never_a_file_in_the_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("claude", "claude.yaml", "planted.yaml"):
        (tmp_path / name).write_text(CLEAN)
    assert find_kit("claude").parent.name == "shipped"
    with pytest.raises(InvalidRequestError, match="claude, codex"):
        find_kit("planted")
    users_kits().mkdir(parents=True)
    (own := users_kits() / "claude.yml").write_text(CLEAN)
    assert find_kit("claude") == own


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"---\n# Mine\n{CLEAN}\n\npassEnv:\n",
        "install: echo é\nenv:\n  VERSION: 1.10\n  DEBUG: no\nhosts: example.test\ncommand: tool 'a b'",
        "install: echo é\nenv:\n  VERSION: 1.10\n  DEBUG: no\nhosts: example.test\ncommand: tool\u00a0'a b'",
    ],
)
def test_a_kit_as_people_type_it(tmp_path, typed):
    assert kit_of(tmp_path, typed) == kit_of(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "mapping"),
        ("install: a", "command: Field required"),
        ("command: a\nhost: b", "host: Extra"),
        ("command: a\ncommand: b", "command is given twice"),
        ("command: a\nhosts: ['https://a.test/']", "without a scheme"),
        ("command: a\nhosts:\n\t- b", "line 3"),
        ("command: echo 'a", "quotation"),
        ("command: a\n---\ncommand: b", "line 2"),
        ("command: é".encode("latin-1"), "UTF-8"),
        ("[" * 5000, "nested"),
        ("#" * 70_000, "over 65536 bytes"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_kit_gets_its_cause(tmp_path, content, words):
    with pytest.raises(InvalidRequestError, match=words):
        kit_of(tmp_path, content)
