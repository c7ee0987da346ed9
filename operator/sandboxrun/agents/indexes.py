"""The package indexes that the user's own pip, npm and Go are set to.

A project's own settings are never read: a sandbox may have written them.
"""

import configparser
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from platformdirs import user_config_path

from sandboxrun import InvalidRequestError
from sandboxrun.agents.urls import rule_for, without_login

PIP_DEFAULTS = "from pip._internal.models.index import PyPI as p; print(p.simple_url, p.file_storage_domain)"


@dataclass
class Indexes:
    hosts: list[str] = field(default_factory=list)
    # The variables that point the sandbox's programs at them.
    env: dict[str, str] = field(default_factory=dict)

    def add(self, urls: Iterable[str], *variables: str, separator: str = " ") -> None:
        reachable = {without_login(url): rule for url in urls if (rule := rule_for(url))}
        self.hosts += [rule for rule in dict.fromkeys(reachable.values()) if rule not in self.hosts]
        self.env |= dict.fromkeys(variables if reachable else (), separator.join(reachable))


def read_indexes() -> Indexes:
    found = Indexes()
    with ThreadPoolExecutor() as pool:
        pip = pool.submit(_ask, "python3", "-I", "-c", PIP_DEFAULTS)
        npm = pool.submit(_ask, "npm", "config", "list", "--json", "--global")
        go = pool.submit(_ask, "go", "env", "-json", "GOPROXY", "GOSUMDB")
    _add_pip(found, pip.result().split())
    for name, value in (json.loads(npm.result() or "{}") | _npm_settings()).items():
        if re.fullmatch(r"(@[-.\w]+:)?registry", name) and isinstance(value, str):
            found.add([value], f"npm_config_{name}")
    settings = json.loads(go.result() or "{}")
    found.add(map(_with_scheme, re.split("[,|]", settings.get("GOPROXY", ""))), "GOPROXY", separator=",")
    if (checksums := settings.get("GOSUMDB", "")) == "off":
        found.env["GOSUMDB"] = checksums
    elif checksums:
        found.add([_with_scheme(checksums.split()[-1].partition("+")[0])])
    return found


def _with_scheme(entry: str) -> str:
    """As Go reads its settings, where a word without a dot is a keyword."""
    return f"https://{entry.strip()}" if "." in entry and ":/" not in entry else entry.strip()


def _ask(program: str, *arguments: str) -> str:
    """The output of a program that the user may not have."""
    if not (path := shutil.which(program)):
        return ""
    with tempfile.TemporaryDirectory() as nowhere:
        variables = os.environ | {"GOTOOLCHAIN": "local", "npm_config_update_notifier": "false"}
        command = [os.path.abspath(path), *arguments]
        done = subprocess.run(command, cwd=nowhere, env=variables, stdin=subprocess.DEVNULL, capture_output=True)
    return "" if done.returncode else done.stdout.decode()


def _npm_settings() -> dict[str, str]:
    """`npm config` leaves out a URL that has a login."""
    variables = {key.lower()[11:]: text for key, text in os.environ.items() if key.lower().startswith("npm_config_")}
    file = Path(variables.get("userconfig") or Path.home() / ".npmrc")
    lines = file.read_text("utf-8-sig", errors="replace").splitlines() if file.is_file() else []
    pairs = (re.match(r"""\s*([^=\s]+)\s*=\s*["']?([^"'\s]+)""", line) for line in lines)
    return {pair[1]: os.path.expandvars(pair[2]) for pair in pairs if pair} | variables


def _add_pip(found: Indexes, defaults: list[str]) -> None:
    settings = _pip_settings()
    index, extras = settings.get("index-url", "").split(), settings.get("extra-index-url", "").split()
    found.add(index, "PIP_INDEX_URL", "UV_DEFAULT_INDEX")
    found.add(extras, "PIP_EXTRA_INDEX_URL", "UV_INDEX")
    if trusted := settings.get("trusted-host", "").split():
        found.env["PIP_TRUSTED_HOST"] = " ".join(trusted)
    # pip's default index keeps its files on a second host.
    if defaults and (not index or rule_for(defaults[0]) in map(rule_for, index + extras)):
        found.add([defaults[0], f"https://{defaults[1]}"])


def _pip_settings() -> dict[str, str]:
    """`pip config` would also read the file of a virtual environment, which lies in the project."""
    name, own = "pip.ini" if os.name == "nt" else "pip.conf", os.environ.get("PIP_CONFIG_FILE", "")
    folders = (Path.home() / ".pip", Path.home() / ".config/pip", user_config_path("pip", False, roaming=True))
    users = [Path(own)] if own and os.path.exists(own) else [folder / name for folder in folders]
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for file in [] if own == os.devnull else [Path("/etc/xdg/pip", name), Path("/etc", name), *users]:
        parser = configparser.RawConfigParser()
        try:
            parser.read(file, "utf-8-sig")
        except (configparser.Error, UnicodeDecodeError):
            # The error would quote a line, which may have a password.
            raise InvalidRequestError(
                "Invalid", f"{file} is not an INI file in UTF-8. See `pip config list`."
            ) from None
        for section in sections.keys() & parser.sections():
            sections[section] |= {key.replace("_", "-").removeprefix("--"): text for key, text in parser.items(section)}
    variables = {key[4:].lower().replace("_", "-"): text for key, text in os.environ.items() if key.startswith("PIP_")}
    return sections["global"] | sections["install"] | {key: text for key, text in variables.items() if text}
