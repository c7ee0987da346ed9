"""The TypeScript client's tools."""

import hashlib
import json
import sys
import tempfile
from pathlib import Path

from cluster.packages import NODE, add_to_path
from cluster.shell import SetupError, alone, run, step
from dev.paths import ROOT

FOLDER = ROOT / "clients/typescript"
SCHEMA = FOLDER / "src/schema.ts"


def npm(*arguments: str | Path) -> str:
    """Installs Node and the client's packages first, unless they are current."""
    add_to_path(NODE)
    mark = (
        FOLDER
        / "node_modules"
        / f".installed-{hashlib.sha256((FOLDER / 'package-lock.json').read_bytes()).hexdigest()}"
    )
    with alone("npm"):
        if not mark.exists():
            with step("Installing the TypeScript client's packages"):
                run("npm", "ci", "--ignore-scripts", cwd=FOLDER)
                mark.touch()
    return run("npm", "--loglevel=error", *arguments, cwd=FOLDER)


def schema() -> str:
    from sandboxrun.gateway.api.app import document

    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "openapi.json")).write_text(json.dumps(document()))
        return npm("exec", "--", "openapi-typescript", path, "--default-non-nullable=false")


def pack(folder: Path) -> Path:
    return folder / npm("pack", "--silent", f"--pack-destination={folder}").split()[-1]


if __name__ == "__main__":
    try:
        npm("run", sys.argv[1])
    except SetupError as error:
        sys.exit(f"error: {error}")
