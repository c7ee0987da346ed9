"""A commit of this repository, or the working tree, with its own images, chart and SDK.

The benchmark's comparison and the upgrade test install one revision over another.
"""

import json
import shutil
import sys
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cluster.provider import Provider
from cluster.shell import HOME, SetupError, alone, holds_within, run, step
from dev import images, install, replicas
from dev.paths import ROOT
from sandboxrun.common.constants import Object

# A revision's own Python runs this. We build and load its images ourselves, because its provider would replace the
# cluster of another revision.
DESCRIBE = """
import dataclasses, json, sys
from dev import images, install
def describe(image):
    parents = [(argument, describe(parent)) for argument, parent in image.parents]
    earlier = getattr(image, "built_after", None)
    more = {"tag": image.tag, "parents": parents, "built_after": earlier and describe(earlier)}
    return dataclasses.asdict(image) | more
values = install.development_values(sys.argv[1])
print(json.dumps({"images": list(map(describe, images.PRODUCT)), "values": values}, default=str))
"""


@dataclass(frozen=True)
class Revision:
    name: str
    root: Path
    provider: Provider

    @classmethod
    def working_tree(cls, provider: Provider) -> "Revision":
        return cls("working tree", ROOT, provider)

    @classmethod
    def of_commit(cls, name: str, provider: Provider) -> "Revision":
        """Unpacks the commit into the cache folder, and installs its own Python packages there."""
        try:
            commit = run("git", "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}", cwd=ROOT).strip()
        except SetupError:
            raise SetupError(f"{name} is not a commit of this repository. A shallow clone may lack it.") from None
        root = HOME / "revisions" / commit
        with alone(f"revision-{commit}"):
            if not (root / ".venv/installed").exists():
                with (
                    step(f"Unpacking {name}, with its Python packages"),
                    tempfile.NamedTemporaryFile() as tar,
                ):
                    shutil.rmtree(root, ignore_errors=True)
                    root.mkdir(parents=True)
                    run("git", "archive", "--output", tar.name, commit, cwd=ROOT)
                    run("tar", "--extract", "--file", tar.name, cwd=root)
                    run("make", ".venv/installed", f"PYTHON={Path(sys.executable).resolve()}", cwd=root)
        return cls(name, root, provider)

    @property
    def python(self) -> Path:
        """An interpreter that imports this revision's SDK. Its command `sandboxrun` lies beside it."""
        return self.root / ".venv/bin/python"

    @property
    def product_images(self) -> list[images.Image]:
        return [self._image(described) for described in self._description["images"]]

    def deliver(self) -> None:
        images.deliver(self.provider, *self.product_images)

    def install(self) -> None:
        """Upgrades or downgrades the release, and returns once no Pod of the other revision is left."""
        self.deliver()
        with step(f"Installing {self.name}"):
            install.upgrade(self._description["values"], timeout="5m", chart=self.root / "manifests")
            replicas.await_rollout()
            if not holds_within(120, lambda: "deletionTimestamp" not in replicas.kubectl("get", "pods", "-ojson")):
                raise SetupError(f"A Pod in {install.NAMESPACE} does not stop.")
            run("kubectl", "wait", "--for=condition=Ready", "sandboxclass/default", "--timeout=60s")

    @cached_property
    def _description(self) -> Object:
        return dict(json.loads(run(self.python, "-c", DESCRIBE, images.registry_of(self.provider), cwd=self.root)))

    def _image(self, described: Object) -> images.Image:
        return images.Image(
            described["name"],
            described["folder"],
            described["context"],
            parents=tuple((argument, self._image(parent)) for argument, parent in described["parents"]),
            cross_compiles=described.get("cross_compiles", False),
            arguments=tuple(map(tuple, described.get("arguments", []))),
            target=described.get("target", ""),
            built_after=self._image(earlier) if (earlier := described.get("built_after")) else None,
            root=self.root,
            known_tag=described["tag"],
        )
