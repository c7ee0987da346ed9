"""A user's repository with a failing test, and a shell to start `sandboxrun agent` from."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from cluster.shell import run
from tests.e2e.egress import World
from tests.unit.sync.pairs import write

FILES = {
    ".gitignore": b".env\n__pycache__/\n",
    ".env": b"SECRET=1\n",
    "calculator.py": b"def add(a, b):\n    return a - b\n",
    "test_calculator.py": b"""import unittest, calculator
class Sum(unittest.TestCase):
    def test(self):
        self.assertEqual(calculator.add(1, 2), 3)
""",
}


@dataclass
class Project:
    world: World
    place: Path
    variables: dict = field(default_factory=dict)

    def __post_init__(self):
        write(self.folder, FILES)
        self.git("init", "--quiet", "--initial-branch=main")
        self.git("add", ".")
        self.git("-c", "user.name=a", "-c", "user.email=a@localhost", "commit", "--message=Begin")

    @property
    def folder(self):
        return self.place / "My project"

    @property
    def environment(self):
        """Every index is the mock's, and no key of this machine's is passed on."""
        kept = {name: os.environ[name] for name in ("PATH", "KUBECONFIG")}
        index = f"https://me:s3cret@{self.world.mock.other}"
        mirrors = {"PIP_INDEX_URL": f"{index}/simple", "npm_config_registry": f"{index}/added/npm/", "GOPROXY": "off"}
        return kept | mirrors | {"GOSUMDB": "off", "HOME": str(self.place / "home")} | self.variables

    def git(self, *arguments):
        return run("git", "-C", self.folder, *arguments)

    def cli(self, *arguments, **options):
        code, stdout, stderr = self.world.space.cli(*arguments, cwd=self.folder, env=self.environment, **options)
        return code, stdout.decode(), stderr.decode()

    def agent(self, kit, *arguments, **options):
        return self.cli("agent", kit, "--class", self.world.class_name, *arguments, **options)

    def kit(self, text):
        write(self.place, {"kit.yaml": text.encode()})
        return self.place / "kit.yaml"
