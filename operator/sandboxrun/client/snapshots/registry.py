"""Pushes a template with crane, which speaks the registry's protocol and uses Docker's logins."""

import gzip
import hashlib
import json
import shutil
import subprocess
from pathlib import Path

from sandboxrun.client.errors import InvalidRequestError, TransferError
from sandboxrun.client.runtime.workers import run_blocking
from sandboxrun.common.constants import HOME, MIB, WORKSPACE, Object

OCI = "application/vnd.oci.image"


def require_crane() -> None:
    if not shutil.which("crane"):
        advice = "Install it, say with Homebrew or from conda-forge, and log in with `crane auth login` or Docker."
        raise InvalidRequestError("Invalid", f"Saving an image needs the program crane. {advice}")


async def crane(*arguments: str | Path, advice: str = "") -> str:
    process = subprocess.Popen(  # noqa: ASYNC220 - asyncio's own needs another event loop on Windows
        ["crane", *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        errors="replace",
    )
    try:
        printed, errors = await run_blocking(process.communicate)
    finally:
        process.kill()
    if process.returncode:
        cause = errors.strip().rpartition("\n")[2].removeprefix("Error: ")
        raise TransferError("TransferFailed", f"crane {arguments[0]} failed: {cause}. {advice}".strip())
    return printed.strip()


async def push_onto(base: str, layer: Path, image: str, architecture: str, *, as_root: bool) -> str:
    settings = [f"--workdir={WORKSPACE}", f"--env=HOME={HOME}", *(["--user=0:0"] if as_root else [])]
    # The flag takes a list with commas, which a temporary folder's name may have.
    appended = '--append="{}"'.format(str(layer).replace('"', '""'))
    return await crane("mutate", base, f"--platform=linux/{architecture}", appended, *settings, f"--tag={image}")


def write_layout(layer: Path, folder: Path, architecture: str, env: list[str], *, as_root: bool) -> None:
    """Makes a folder that holds an image of this one layer."""
    (blobs := folder / "blobs/sha256").mkdir(parents=True)

    def digest_of(path: Path) -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def stored(media_type: str, path: Path) -> Object:
        size, digest = path.stat().st_size, digest_of(path)
        path.rename(blobs / digest)
        return {"mediaType": f"{OCI}.{media_type}", "digest": f"sha256:{digest}", "size": size}

    def document(kind: str, content: Object) -> Object:
        (folder / kind).write_text(json.dumps(content))
        return stored(f"{kind}.v1+json", folder / kind)

    with layer.open("rb") as plain, gzip.GzipFile(folder / "layer", "wb", compresslevel=1, mtime=0) as packed:
        shutil.copyfileobj(plain, packed, MIB)
    settings = {"Env": [*env, f"HOME={HOME}"], "WorkingDir": WORKSPACE, "Cmd": ["/bin/sh"]}
    config = {
        "os": "linux",
        "architecture": architecture,
        "config": settings | {"User": "0:0" if as_root else "1000:1000"},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest_of(layer)}"]},
    }
    parts = {"config": document("config", config), "layers": [stored("layer.v1.tar+gzip", folder / "layer")]}
    manifest = document("manifest", {"schemaVersion": 2, "mediaType": f"{OCI}.manifest.v1+json", **parts})
    (folder / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [manifest]}))
    (folder / "oci-layout").write_text(json.dumps({"imageLayoutVersion": "1.0.0"}))
