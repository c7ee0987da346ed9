"""Makes a Debian package, an npm package and an image, as the paths of a mirror and a registry."""

import gzip
import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

OCI = "application/vnd.oci.image"


def output(*command):
    return subprocess.check_output(command, text=True)


def write(path, content, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    path.chmod(mode)


def archive(files):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as made:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            made.addfile(entry, io.BytesIO(content))
    return data.getvalue()


def make_debian_package(folder, architecture):
    """Like a server's package, it adds a user."""
    control = (
        f"Package: mocked\nVersion: 1.0\nArchitecture: {architecture}\nMaintainer: SandboxRun\nDescription: A test\n"
    )
    with tempfile.TemporaryDirectory() as source:
        os.chmod(source, 0o755)
        write(Path(source, "DEBIAN/control"), control)
        write(Path(source, "DEBIAN/postinst"), "#!/bin/sh\nexec useradd --system --create-home mocked\n", 0o755)
        write(Path(source, "usr/bin/mocked"), "#!/bin/sh\necho installed\n", 0o755)
        folder.mkdir(parents=True)
        output("dpkg-deb", "--build", source, folder / "mocked.deb")
    content = (folder / "mocked.deb").read_bytes()
    facts = f"Filename: mocked.deb\nSize: {len(content)}\nSHA256: {hashlib.sha256(content).hexdigest()}\n"
    write(folder / "Packages", control + facts)


def make_npm_package(folder):
    description = json.dumps({"name": "mocked", "version": "1.0.0", "bin": {"mocked-js": "main.js"}})
    files = {"package/package.json": description.encode(), "package/main.js": b"#!/usr/bin/env node\nconsole.log(42)\n"}
    write(folder / "mocked.tgz", gzip.compress(archive(files)))


def make_image(folder, architecture):
    """It has a shell, curl, and Perl for a server."""
    files = {"bin/sh": Path("/bin/bash").read_bytes()}
    for program in map(shutil.which, ("bash", "cat", "sleep", "curl", "perl")):
        for path in (program, *re.findall(r"/\S+", output("ldd", program))):
            files[path[1:]] = Path(path).read_bytes()

    def blob(kind, content):
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        write(folder / ("manifests" if kind.startswith("manifest") else "blobs") / digest, content)
        return {"mediaType": f"{OCI}.{kind}", "digest": digest, "size": len(content)}

    layer = archive(files)
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
    config = {"os": "linux", "architecture": architecture, "config": {"Env": ["PATH=/usr/bin:/bin"]}, "rootfs": rootfs}
    parts = {
        "config": blob("config.v1+json", json.dumps(config).encode()),
        "layers": [blob("layer.v1.tar+gzip", gzip.compress(layer, 1))],
    }
    manifest = json.dumps({"schemaVersion": 2, "mediaType": f"{OCI}.manifest.v1+json", **parts}).encode()
    blob("manifest.v1+json", manifest)
    write(folder / "manifests/latest", manifest)


root, architecture = Path(sys.argv[1]), output("dpkg", "--print-architecture").strip()
make_debian_package(root / "apt", architecture)
make_npm_package(root / "npm")
make_image(root / "v2/tools", architecture)
