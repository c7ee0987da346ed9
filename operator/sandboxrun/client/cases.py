"""Checks a case's arguments, and turns them into the runner's request. No I/O."""

import base64
import difflib
import math
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sandboxrun.client.errors import InvalidRequestError
from sandboxrun.common import patterns
from sandboxrun.common.constants import BYTE_UNITS, MIB, WORKSPACE, Object
from sandboxrun.common.grading import CHECKER_FILES, COMPARISONS, DEFAULT_CASE_SECONDS

DEFAULT_OUTPUT_BYTES, MAX_OUTPUT_BYTES = 4 * MIB, 64 * MIB
MAX_SECONDS = 7 * 24 * 3600
# A case, as `Client.map` takes it. Text alone is its code.
Case = str | Mapping[str, Any]


def _is_text(value: object) -> bool:
    return isinstance(value, str) and "\0" not in value


def _is_content(value: object) -> bool:
    return isinstance(value, str | bytes)


def _is_list_of(is_item: Callable[[Any], object]) -> Callable[[object], bool]:
    return lambda value: isinstance(value, list | tuple) and all(map(is_item, value))


def _is_map_of(is_key: Callable[[Any], object], is_item: Callable[[Any], object]) -> Callable[[object], bool]:
    return lambda value: isinstance(value, Mapping) and all(is_key(key) and is_item(value[key]) for key in value)


def _is_number(value: object, least: float, most: float, kind: type = float) -> bool:
    return type(value) is not bool and isinstance(value, int | kind) and least <= value <= most  # type: ignore[operator]


def _is_own_path(path: Any) -> bool:
    return _is_text(path) and not path.startswith("/") and posixpath.normpath(path).split("/")[0] not in (".", "..")


def _byte_count(amount: object) -> int:
    """Zero for what is no amount."""
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?)([A-Za-z]*)", str(amount))
    return min(math.ceil(float(match[1]) * BYTE_UNITS.get(match[2], 0)), 2**53) if match else 0


_CONTENT = _is_content, "text or bytes"
_WORDS = _is_list_of(_is_text), "a list of texts without NUL"
_SECONDS = lambda value: _is_number(value, 0.001, MAX_SECONDS), "a number of seconds from 0.001"
_AMOUNT = lambda value: _byte_count(value) >= MIB, "an amount from 1Mi, such as '256Mi'"
# Each argument's check, and what that wants.
ARGUMENTS: dict[str, tuple[Callable[[Any], object], str]] = {
    "code": _CONTENT,
    "language": (_is_text, "text"),
    "command": (lambda value: value and (_is_text(value) or _WORDS[0](value)), "text for sh, or a list of texts"),
    "args": _WORDS,
    "stdin": _CONTENT,
    "env": (
        _is_map_of(lambda name: _is_text(name) and name and "=" not in name, _is_text),
        "a mapping of names to texts",
    ),
    "files": (_is_map_of(_is_own_path, _is_content), "a mapping of paths under the working folder to text or bytes"),
    "outputs": (_is_list_of(_is_own_path), "a list of globs under the working folder"),
    "preload": (
        _is_list_of(lambda name: _is_text(name) and re.fullmatch(patterns.MODULE_NAME, name)),
        "a list of modules",
    ),
    "timeout_seconds": _SECONDS,
    "cpu_seconds": _SECONDS,
    "memory": _AMOUNT,
    "scratch": _AMOUNT,
    "processes": (lambda value: _is_number(value, 1, 32768, int), "a whole number from 1"),
    "output_bytes": (lambda value: 0 < _byte_count(value) <= MAX_OUTPUT_BYTES, "an amount up to '64Mi'"),
    "expected_stdout": _CONTENT,
    "compare": (lambda value: _is_text(value) and value.title() in COMPARISONS, "'trimmed', 'exact' or 'words'"),
    "checker": (lambda value: isinstance(value, str | Mapping), "Python code, or a case of its own"),
}


@dataclass(frozen=True, repr=False)
class CasePlan:
    request: Object
    # These stay in the client.
    stdin: bytes
    expected: bytes | None
    comparison: str
    checker: "CasePlan | None"

    def check_of(self, stdout: bytes) -> "CasePlan":
        """The checker's case for this output."""
        assert self.checker
        data = _files(dict(zip(CHECKER_FILES, (self.stdin, stdout, self.expected or b""), strict=True)))
        return self.checker.with_isolation(data=data)

    def with_isolation(self, **fields: object) -> "CasePlan":
        request = self.request | {"case": self.request["case"] | fields}
        return CasePlan(request, self.stdin, self.expected, self.comparison, self.checker)


def check_case(case: Case, defaults: Mapping[str, Any] | None = None) -> None:
    """Raise `InvalidRequestError` if `Client.map` would refuse this case. It needs no cluster."""
    plan_case(case, checked_arguments(defaults or {}))


def plan_case(case: Case, defaults: Mapping[str, Any] | None = None) -> CasePlan:
    own, shared = checked_arguments(case), dict(defaults or {})
    if own.keys() & {"code", "command"}:
        shared = {name: value for name, value in shared.items() if name not in ("code", "command")}
    options = shared | own
    if ("code" in options) == ("command" in options):
        raise InvalidRequestError("Invalid", "Give exactly one of code and command.")
    command = options.get("command", [])
    stdin, expected = _bytes(options.get("stdin", b"")), options.get("expected_stdout")
    expected = None if expected is None else _bytes(expected)
    job = {
        "command": [*(["sh", "-c", command] if isinstance(command, str) else command), *options.get("args", [])],
        "env": dict(options.get("env", {})),
        "stdin": _base64(stdin),
        "files": _files(options.get("files", {})),
        "outputs": list(options.get("outputs", [])),
    }
    if "code" in options:
        job["source"] = {"language": options.get("language", ""), "text": _base64(options["code"])}
    isolation: Object = {"limits": _limits(options, len(expected or b"")), "preload": list(options.get("preload", []))}
    checker = _plan_checker(options["checker"], isolation["preload"]) if "checker" in options else None
    request = {"operation": "case", "job": job, "case": isolation}
    return CasePlan(request, stdin, expected, options.get("compare", COMPARISONS[0]).title(), checker)


def checked_arguments(case: object) -> Object:
    """The arguments that are not None."""
    if isinstance(case, str):
        return {"code": case}
    if not isinstance(case, Mapping):
        raise InvalidRequestError("Invalid", f"A case is code, or a mapping of arguments, and not {_shown(case)}.")
    for name, value in case.items():
        if name not in ARGUMENTS:
            similar = difflib.get_close_matches(str(name), ARGUMENTS, 1)
            advice = f"Did you mean {similar[0]}?" if similar else f"It has: {', '.join(ARGUMENTS)}."
            raise InvalidRequestError("Invalid", f"A case has no {_shown(name)}. {advice}")
        is_valid, wanted = ARGUMENTS[name]
        if value is not None and not is_valid(value):
            raise InvalidRequestError("Invalid", f"{name} must be {wanted}, and not {_shown(value)}.")
    return {name: value for name, value in case.items() if value is not None}


def _plan_checker(checker: Case, preload: Sequence[str]) -> CasePlan:
    try:
        options = checked_arguments({"code": checker, "language": "python"} if isinstance(checker, str) else checker)
        if unfit := options.keys() & {"checker", "expected_stdout", "compare"}:
            raise InvalidRequestError("Invalid", f"It cannot have {min(unfit)}.")
        command = options.get("command")
        # The first word after a script for sh would become its name.
        lead = ["checker"] if isinstance(command, str) else []
        return plan_case(options | {"args": [*lead, *options.get("args", []), *CHECKER_FILES]}, {"preload": preload})
    except InvalidRequestError as error:
        raise InvalidRequestError(error.reason, f"In the checker: {error.message}") from None


def _limits(options: Object, expected_bytes: int) -> Object:
    # The sandbox learns no more of the expected output than its order of magnitude.
    output = min(max(DEFAULT_OUTPUT_BYTES, 2 << expected_bytes.bit_length()), MAX_OUTPUT_BYTES)
    return {
        "wallMs": round(1000 * options.get("timeout_seconds", DEFAULT_CASE_SECONDS)),
        "cpuMs": round(1000 * options.get("cpu_seconds", 0)),
        "memoryBytes": _byte_count(options.get("memory")),
        "processes": options.get("processes", 0),
        "scratchBytes": _byte_count(options.get("scratch")),
        "outputBytes": _byte_count(options.get("output_bytes")) or output,
    }


def _files(contents: Mapping[str, str | bytes]) -> list[Object]:
    """A file that begins with #! can be run."""
    return [
        {
            "path": posixpath.join(WORKSPACE, path),
            "content": _base64(content),
            "executable": _bytes(content[:2]) == b"#!",
        }
        for path, content in contents.items()
    ]


def _bytes(content: str | bytes) -> bytes:
    """Generated code can hold half of a surrogate pair. That is for the interpreter to refuse, and not for us."""
    return content.encode(errors="surrogatepass") if isinstance(content, str) else content


def _base64(content: str | bytes) -> str:
    return base64.b64encode(_bytes(content)).decode()


def _shown(value: object) -> str:
    return text if len(text := repr(value)) <= 60 else f"{text[:60]}..."
