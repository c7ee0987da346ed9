"""Chooses the language of a file that `sandboxrun run` is given."""

import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import click

from sandboxrun import SandboxError
from sandboxrun.cli import common
from sandboxrun.common.constants import API_VERSION, Object

SHIPPED = {".py": "python", ".sh": "shell", ".bash": "bash", ".c": "c"}
SHIPPED |= dict.fromkeys((".js", ".mjs", ".cjs"), "javascript") | dict.fromkeys((".cpp", ".cc", ".cxx", ".c++"), "cpp")
# Source files that the default language would only choke on. Any other name runs in the default language.
FOREIGN = {".cs", ".dart", ".ex", ".exs", ".go", ".h", ".hpp", ".hs", ".ipynb", ".java", ".jl", ".jsx", ".kt", ".lua"}
FOREIGN |= {".ml", ".php", ".pl", ".ps1", ".r", ".rb", ".rs", ".scala", ".sql", ".swift", ".ts", ".tsx", ".zig", ".zsh"}
BASH_SCRIPT = re.compile(r"\ufeff?#!.*\bbash\b")


def language_of(file_name: str, code: str, options: Object) -> str | None:
    """None stands for the default language."""
    suffix = Path(file_name).suffix.lower()
    # Another image may lack bash.
    is_bash = suffix in ("", ".sh") and BASH_SCRIPT.match(code) and "image" not in options
    shipped = "bash" if is_bash else SHIPPED.get(suffix)
    if shipped in ("python", "shell") or not (shipped or suffix in FOREIGN):
        return shipped
    # An admin's class may lack the other shipped languages, or have its own.
    if (offered := _offered_languages(options)) is None:
        # The class may well be made for this file, and the operator reports a language that it lacks.
        if shipped or _may_have_own_default(options):
            return shipped
        offered = {}
    fitting = [name for name, known in offered.items() if Path(known).suffix.lower() == (suffix or ".sh")]
    if fitting and fitting[0] == next(iter(offered)) and not is_bash:
        return fitting[0]
    if shipped in offered and (is_bash or shipped in fitting or not fitting):
        return shipped
    if fitting:
        return fitting[0]
    choices = f" one of {', '.join(offered)}" if offered else " one"
    raise click.UsageError(
        f"No language is known for {file_name}. Name{choices} with --language,"
        " or run a command: --image IMAGE --upload FILE -- COMMAND."
    )


def _may_have_own_default(options: Object) -> bool:
    if "session_name" not in options:
        return "class_name" in options
    spec = common.open_client().get_session(options["session_name"]).resource["spec"]
    return spec["language"] not in (*SHIPPED.values(), "dev") if "language" in spec else "className" in spec


def _offered_languages(options: Object) -> dict[str, str] | None:
    """The file name of each of the class's languages, the default one first. None if the class cannot be read."""
    with suppress(SandboxError):
        client, class_name = common.open_client(), options.get("class_name", "default")
        if "session_name" in options:
            class_name = client.get_session(options["session_name"]).resource["spec"].get("className", "default")
        spec = client.request("GET", f"/apis/{API_VERSION}/sandboxclasses/{quote(class_name, safe='')}")["spec"]
        names = sorted(spec["languages"], key=lambda name: name != spec.get("defaultLanguage"))
        return {name: spec["languages"][name]["fileName"] for name in names}
    return None
