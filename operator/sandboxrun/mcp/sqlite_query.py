"""Runs inside a sandbox. It reads a request on stdin and prints a table. Notes and errors go to stderr."""

import csv
import itertools
import json
import math
import re
import sqlite3
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

DELIMITERS = ",;\t|"
# With a leading zero, or too long for 64 bits, digits are an identifier.
NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})?(\.[0-9]+)?(?<=[0-9])([eE][-+]?[0-9]{1,2})?")
NUMBER_LIKE = re.compile(r"\W{0,2}\d[\d.,\s]*\W?")


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def read_rows(path: str) -> Iterator[list[str]]:
    """The header first. Its commonest delimiter is the file's."""
    with open(path, encoding="utf-8-sig", newline="") as file:
        header = re.sub('"[^"]*"', "", next((line for line in file if line.strip()), ""))
        file.seek(0)
        reader = csv.reader(file, delimiter=max(DELIMITERS, key=header.count), skipinitialspace=True)
        width = 0
        for row in (row for row in reader if any(map(str.strip, row))):
            width = width or len(row)
            if any(map(str.strip, row[width:])) or (width == 1 and len(row) > 1):
                problem = f"{len(row)} values under {width} names"
                sys.exit(f"{path}, line {reader.line_num}: {problem}. The first row must name the columns.")
            yield [*map(str.strip, row), *[""] * width][:width]


def survey(path: str) -> tuple[dict[int, str], set[int], list[str]]:
    """The names of the columns in use, which of them are numeric, and what a query might get wrong."""
    rows, notes = read_rows(path), []
    if not (header := next(rows, [])):
        sys.exit(f"{path} is empty.")
    used = {index for index, name in enumerate(header) if name}
    number_like, odd, row = set(), dict[int, str](), header
    for row in rows:
        for index, value in enumerate(row):
            used |= {index} if value else set()
            number_like |= {index} if NUMBER_LIKE.fullmatch(value) else set()
            if value and not NUMBER.fullmatch(value):
                odd.setdefault(index, value[:40])
    names = {index: header[index] or f"column{index + 1}" for index in sorted(used)}
    if not all(header[index] for index in used):
        notes.append(f"{path}: some columns have no name, so its first row may be a title.")
    if mixed := [f"{names[index][:40]} has {odd[index]!r}" for index in sorted(number_like & odd.keys())]:
        notes.append(f"{path}: kept as text, so clean before arithmetic: {', '.join(mixed[:5])}.")
    if re.fullmatch(r"(?i)(grand )?(total|sum)s?:?", row[0]):
        notes.append(f"{path}: its last row may be a total.")
    return names, used - odd.keys(), notes


def load_csv(database: sqlite3.Connection, path: str) -> list[str]:
    """A column is numeric only if all its values are, so that no value changes its meaning."""
    names, numeric, notes = survey(path)
    table = quoted(re.sub(r"\W", "_", Path(path).stem))
    columns = (f"{quoted(name)} {'NUMERIC' if index in numeric else 'TEXT'}" for index, name in names.items())
    database.execute(f"CREATE TEMP TABLE {table} ({', '.join(columns)})")
    values = ([row[index] or None for index in names] for row in itertools.islice(read_rows(path), 1, None))
    database.execute("BEGIN")
    database.executemany(f"INSERT INTO temp.{table} VALUES ({', '.join('?' * len(names))})", values)
    database.execute("COMMIT")
    return notes


def statements(query: str) -> Iterator[str]:
    statement = ""
    for piece in query.split(";"):
        statement += piece + ";"
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
    yield statement


def as_json(value: object) -> object:
    if isinstance(value, bytes):
        return f"x'{value.hex()}'"
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def run_query(database: sqlite3.Connection, query: str, room: int) -> dict[str, Any]:
    table: dict[str, Any] = {}
    before = database.total_changes
    for cursor in map(database.execute, statements(query)):
        if not cursor.description:
            continue
        table = {"columns": [column[0] for column in cursor.description], "rows": []}
        # The rest is for the other fields.
        left = room - len(dumps(table)) - 60
        for row in ([*map(as_json, row)] for row in cursor):
            left -= len(dumps(row)) + 1
            if left < 0:
                table["truncated"] = True
                break
            table["rows"].append(row)
        cursor.close()
    return table | {"rows_changed": database.total_changes - before}


def dumps(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def describe_tables(database: sqlite3.Connection) -> str:
    listing = "SELECT name FROM sqlite_temp_master UNION SELECT name FROM sqlite_master WHERE type IN ('table', 'view')"
    try:
        return "; ".join(
            f"{name}({', '.join(column[1] for column in database.execute(f'PRAGMA table_info({quoted(name)})'))})"
            for (name,) in database.execute(listing).fetchall()
        )
    except sqlite3.Error:
        return ""


def main() -> None:
    request, path = json.load(sys.stdin), ""
    if (
        request["database"]
        and not Path(request["database"]).exists()
        and not re.search(r"(?i)\bcreate\b", request["query"])
    ):
        sys.exit(f"There is no database {request['database']}.")
    csv.field_size_limit(2**30)
    try:
        database = sqlite3.connect(request["database"] or ":memory:", isolation_level=None)
        for path in request["csv_files"]:
            for note in load_csv(database, path):
                print(note, file=sys.stderr)
    except UnicodeDecodeError:
        sys.exit(f"{path} is not UTF-8. Convert it first.")
    except (OSError, csv.Error, sqlite3.Error) as error:
        sys.exit(f"Cannot load {path or request['database']}: {error}.")
    try:
        print(dumps(run_query(database, request["query"], request["room"])))
    except sqlite3.Error as error:
        sys.exit(f"{error}. The tables: {describe_tables(database) or 'none'}.")


if __name__ == "__main__":
    main()
