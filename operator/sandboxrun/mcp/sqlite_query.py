"""Runs inside a sandbox. It reads a request on stdin, and prints a table or exits with a message."""

import csv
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
            yield (row + [""] * width)[:width]


def load_csv(database: sqlite3.Connection, path: str) -> None:
    """A column is numeric only if all its values are, so that no value changes its meaning."""
    rows = read_rows(path)
    names = [name.strip() or f"column{index}" for index, name in enumerate(next(rows, []), 1)]
    if not names:
        sys.exit(f"{path} is empty.")
    numeric = set(range(len(names)))
    for row in rows:
        numeric -= {index for index in numeric if row[index].strip() and not NUMBER.fullmatch(row[index].strip())}
    table = quoted(re.sub(r"\W", "_", Path(path).stem))
    columns = (f"{quoted(name)} {'NUMERIC' if index in numeric else 'TEXT'}" for index, name in enumerate(names))
    database.execute(f"CREATE TEMP TABLE {table} ({', '.join(columns)})")
    rows = read_rows(path)
    next(rows)
    values = ([value if value.strip() else None for value in row] for row in rows)
    database.execute("BEGIN")
    database.executemany(f"INSERT INTO temp.{table} VALUES ({', '.join('?' * len(names))})", values)
    database.execute("COMMIT")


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
            load_csv(database, path)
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
