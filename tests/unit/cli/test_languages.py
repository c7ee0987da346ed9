import click
import pytest

from sandboxrun.cli import languages

CHART = {"python": "main.py", "bash": "main.sh", "c": "main.c", "cpp": "main.cpp", "shell": "main.sh"}
OWN = {"golang": "main.go", "node": "main.js", "shell": "main.sh"}
BASH = "#!/usr/bin/env bash\n"


@pytest.mark.parametrize(
    ("name", "code", "offered", "options", "expected"),
    [
        ("a.PY", "", None, {}, "python"),
        ("a.sh", "#!/bin/sh\n# not bash", CHART, {}, "shell"),
        ("a.sh", BASH, CHART, {}, "bash"),
        ("tool", BASH, None, {}, "bash"),
        ("a.sh", BASH, OWN, {}, "shell"),
        ("a.cc", "", CHART, {}, "cpp"),
        ("a.cpp", "", None, {}, "cpp"),
        ("a.js", "", OWN, {}, "node"),
        ("a.js", "", {"node": "main.js", "javascript": "main.js"}, {}, "node"),
        ("a.sh", BASH, CHART, {"image": "alpine"}, "shell"),
        ("a.go", "", OWN, {}, "golang"),
        ("a.go", "", None, {"class_name": "go"}, None),
        ("report.2024", "", CHART, {}, None),
    ],
)
def test_a_files_language(monkeypatch, name, code, offered, options, expected):
    monkeypatch.setattr(languages, "_offered_languages", lambda _: offered)
    assert languages.language_of(name, code, options) == expected


@pytest.mark.parametrize(("name", "offered"), [("a.rs", CHART), ("a.rs", None), ("a.cpp", OWN)])
def test_source_of_another_language_is_not_run_as_python(monkeypatch, name, offered):
    monkeypatch.setattr(languages, "_offered_languages", lambda _: offered)
    with pytest.raises(click.UsageError, match="--language"):
        languages.language_of(name, "", {})
