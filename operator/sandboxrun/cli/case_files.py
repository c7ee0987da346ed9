"""Reads cases from JSON Lines, and the results that an earlier `sandboxrun batch` has written."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import click

from sandboxrun.common.constants import MIB, Object

MAX_LINE_BYTES = 16 * MIB
UTF_16_MARKS = (b"\xff\xfe", b"\xfe\xff")
UTF_8_MARK = b"\xef\xbb\xbf"


@dataclass(frozen=True)
class Line:
    number: int
    fields: Object
    # Why the line is no case. The fields are then empty.
    problem: str = ""


def read_lines(file: BinaryIO, name: str) -> Iterator[Line]:
    """Every line that is not blank."""
    number = 0
    while data := file.readline(MAX_LINE_BYTES + 1):
        number += 1
        if number == 1:
            _require_json_lines(data, name)
        if len(data) > MAX_LINE_BYTES:
            while data and not data.endswith(b"\n"):
                data = file.readline(MIB)
            yield Line(number, {}, "It is over 16 MiB.")
        elif data := data.removeprefix(UTF_8_MARK).strip():
            yield _parse(number, data)


def _require_json_lines(first: bytes, name: str) -> None:
    if first.startswith(UTF_16_MARKS) or b"\0" in first[:4]:
        raise click.UsageError(f"{name} is not UTF-8 text. Save it as UTF-8.")
    if first.removeprefix(UTF_8_MARK).lstrip().startswith(b"[") and not _is_one_of_several(first):
        raise click.UsageError(f"{name} is a JSON list. Put each case on a line of its own: jq -c '.[]' {name}")


def _is_one_of_several(first: bytes) -> bool:
    """A list without objects in it is only a bad line."""
    return first.rstrip().endswith(b"]") and b"{" not in first


def _parse(number: int, data: bytes) -> Line:
    try:
        fields = json.loads(data.decode())
    except UnicodeDecodeError as error:
        return Line(number, {}, f"It is not UTF-8 at byte {error.start + 1}.")
    except json.JSONDecodeError as error:
        return Line(number, {}, f"It is not JSON: {error.msg} at column {error.colno}.")
    except (RecursionError, ValueError):
        return Line(number, {}, "It is nested too deeply, or has too long a number.")
    return (
        Line(number, fields) if isinstance(fields, dict) else Line(number, {}, 'It is no object, such as {"code": …}.')
    )


def key_of(case_id: object, number: object) -> str:
    """What --resume knows a case by: its id, or else its line."""
    return f"line {number}" if case_id is None else json.dumps(case_id, sort_keys=True)


def read_results(file: BinaryIO, name: str) -> dict[str, str]:
    """The verdict of each case in an output file, by key. It cuts off a last line that a kill left unfinished."""
    verdicts: dict[str, str] = {}
    file.seek(0)
    for number, data in enumerate(iter(file.readline, b""), 1):
        fields = _parse(number, data.removeprefix(UTF_8_MARK)).fields
        if isinstance(fields.get("reason"), str) and "line" in fields:
            verdicts[key_of(fields.get("id"), fields["line"])] = fields["reason"]
            if not data.endswith(b"\n"):
                file.write(b"\n")
        elif not data.endswith(b"\n") and b'{"line": '.startswith(data[:9]):
            file.truncate(file.tell() - len(data))
        elif data.strip():
            raise click.UsageError(f"Line {number} of {name} is no result of `sandboxrun batch`. Name another file.")
    return verdicts
