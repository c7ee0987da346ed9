"""Flags that stand for fields of a spec."""

import os
import re

import click

from sandboxrun.cli.common import stacked
from sandboxrun.common.constants import BYTE_UNITS, NETWORK_MODES, PRIVILEGES, Object
from sandboxrun.common.credentials import FORM

SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def _amount(text: str, units: dict[str, int], examples: str) -> int:
    if not (match := re.fullmatch(r"(-1|[0-9]+)([A-Za-z]*)", str(text).strip())) or match[2] not in units:
        raise ValueError(f"{text!r} is not an amount such as {examples}.")
    return int(match[1]) * units[match[2]]


def duration(text: str) -> int:
    return _amount(text, SECONDS, "90, 90s, 5m or 2h")


def seconds(text: str) -> float:
    if not (match := re.fullmatch(r"([0-9]*\.?[0-9]+)(ms|s|m|h|)", str(text).strip())):
        raise ValueError(f"{text!r} is not an amount such as 2, 0.5s, 500ms or 5m.")
    return float(match[1]) * SECONDS.get(match[2], 0.001)


def size(text: str) -> int:
    return _amount(text, BYTE_UNITS, "500Mi or 2Gi")


def mount(text: str) -> Object:
    if not (match := re.fullmatch(r"([^:/]+)(?:/([^:]+))?:(/[^:]*)(?::(ro|rw))?", text)):
        raise ValueError(f"{text!r} is not CLAIM[/FOLDER]:/PATH[:rw].")
    parsed: Object = {"claimName": match[1], "path": match[3], "readOnly": match[4] != "rw"}
    return parsed | ({"subPath": match[2]} if match[2] else {})


def pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise ValueError(f"{text!r} is not NAME=VALUE.")
    return name, value


def variable(text: str) -> tuple[str, str]:
    if "=" not in text and text not in os.environ:
        raise ValueError(f"{text!r} is not NAME=VALUE, nor a variable that is set here.")
    return pair(text) if "=" in text else (text, os.environ[text])


def key_reference(text: str) -> tuple[str, Object]:
    if not (match := re.fullmatch(r"([^=]+)=([^/]+)/(.+)", text)):
        raise ValueError(f"{text!r} is not NAME=OBJECT/KEY.")
    return match[1], {"name": match[2], "key": match[3]}


shape_flags = stacked(
    click.option("--class", "class_name", help="The SandboxClass."),
    click.option("-l", "--language", help="One of the class's languages."),
    click.option("--image", help="Any image that the class allows."),
    click.option("--size", help="Resources by name, such as small."),
    click.option("--cpu", help="Such as 2 or 500m."),
    click.option("--memory", help="Such as 1Gi."),
    click.option("--processes", type=int, help="Most processes and threads."),
    click.option("--scratch", help="Room for files, such as 512Mi. It counts as memory."),
    click.option(
        "--privileges",
        type=click.Choice(PRIVILEGES, case_sensitive=False),
        help="Be root on a writable image, or have a Docker engine too. Default: none.",
    ),
    click.option("--disk", help="With --privileges: room for files, such as 10Gi."),
    click.option(
        "--mount", "mounts", type=mount, multiple=True, metavar="CLAIM[/FOLDER]:/PATH[:rw]", help="Mount a claim."
    ),
    click.option("--network", type=click.Choice(NETWORK_MODES, case_sensitive=False), help="Default: none."),
    click.option("--allow", multiple=True, metavar="HOST[:PORT]", help="Let it reach a host, or *.SUFFIX."),
    click.option("--preset", "presets", multiple=True, metavar="NAME", help="Hosts by name, such as balanced."),
    click.option("--credential", "credentials", multiple=True, metavar=FORM, help="A Secret to use and never see."),
    click.option("--label", "labels", type=pair, multiple=True, metavar="NAME=VALUE", help="A label for the object."),
)
dry_run_flag = click.option("--dry-run", is_flag=True, help="Print the manifest, and do nothing.")
process_flags = stacked(
    click.option("-e", "--env", type=variable, multiple=True, metavar="NAME[=VALUE]", help="Set a variable."),
    click.option("-w", "--workdir", "working_dir", metavar="FOLDER", help="Default: /workspace."),
    click.option("-u", "--user", metavar="USER[:GROUP]", help="With privileges: one of the image's users."),
    click.option("--timeout", "timeout_seconds", type=duration, help="How long the code may run."),
)
download_limit_flag = click.option(
    "--max-download",
    "max_download_bytes",
    type=size,
    default="1Gi",
    show_default=True,
    help="Refuse a larger download.",
)


def as_options(flags: Object) -> Object:
    options = {name: value for name, value in flags.items() if value not in (None, ()) and value is not False}
    return options | {name: dict(options[name]) for name in ("labels", "env") if name in options}
