"""Follows each page of docs/guides, and the README's first example, as a reader would.

A code block is one of three things, and any other block fails the test:

- a file, if the sentence before it ends with "save this as `NAME`:";
- commands, if it is marked `sh`. They all run in one shell, and each must succeed;
- output, if it is marked `text`. It must equal what the commands just before it printed, on stdout and stderr together.
"""

import os
import re
import shlex
import subprocess
from dataclasses import dataclass

import pytest

from dev.paths import ROOT
from tests.e2e.harness import LONGEST_COMMAND, SCRIPTS, kubectl, unique

BLOCK = re.compile(
    r"(?:[Ss]ave\sthis\sas\s`(?P<file>[^`]+)`:\n\n)?^```(?P<language>\w*)\n(?P<text>.*?)^```$", re.M | re.S
)
# tests/platforms follows this one, as it needs Docker.
IMAGE_GUIDE = ROOT / "docs/guides/build-an-image.md"
GUIDES = sorted({*(ROOT / "docs/guides").glob("*.md")} - {IMAGE_GUIDE})
TIMED_GUIDE = ROOT / "docs/guides/grade-submissions.md"
# A guide that creates a namespace gives it this name.
TEAM = "team-a"


@dataclass
class Step:
    commands: str
    shown_output: str | None = None


def steps_of(markdown):
    steps = []
    for block in BLOCK.finditer(markdown):
        if block["file"]:
            steps.append(Step(f"printf %s {shlex.quote(block['text'])} > {shlex.quote(block['file'])}\n"))
        elif block["language"] == "sh":
            steps.append(Step(block["text"]))
        else:
            assert block["language"] == "text", f"This block is neither a file, commands nor output:\n{block[0]}"
            assert steps[-1].shown_output is None, f"This output follows no commands:\n{block[0]}"
            steps[-1].shown_output = block["text"]
    assert any(step.shown_output for step in steps), "The page shows no output to compare."
    return steps


@pytest.fixture
def follow(space, tmp_path):
    """Runs a page's steps in an empty folder, with a kubeconfig whose default namespace is the test's own."""
    kubeconfig, folder = tmp_path / "kubeconfig", tmp_path / "home"
    folder.mkdir()
    kubeconfig.write_text(kubectl("config", "view", "--flatten", "--minify"))
    kubectl("--kubeconfig", kubeconfig, "config", "set-context", "--current", "--namespace", space.name)
    variables = {
        "KUBECONFIG": str(kubeconfig),
        "PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}",
        "GIT_CONFIG_GLOBAL": os.devnull,
    }

    def run(markdown):
        steps = steps_of(markdown)
        # A NUL byte ends each step's output.
        script = "".join(f"{step.commands}printf '\\0'\n" for step in steps)
        done = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", script],
            cwd=folder,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=LONGEST_COMMAND,
        )
        *outputs, unfinished = done.stdout.split("\0")
        assert len(outputs) == len(steps), f"These commands failed:\n{steps[len(outputs)].commands}\n{unfinished}"
        for step, output in zip(steps, outputs, strict=True):
            if step.shown_output is not None:
                assert output == step.shown_output, step.commands

    return run


def test_the_readmes_first_example_prints_what_it_shows(follow):
    introduction, _ = (ROOT / "README.md").read_text().split("\n## ", 1)
    follow(introduction)


@pytest.mark.parametrize(
    "guide", [pytest.param(each, id=each.stem, marks=[pytest.mark.timed] * (each == TIMED_GUIDE)) for each in GUIDES]
)
def test_a_guides_commands_print_what_it_shows(follow, guide):
    team = unique("team")
    try:
        follow(guide.read_text().replace(TEAM, team))
    finally:
        kubectl("delete", "namespace", team, "--ignore-not-found", "--wait=false")
