"""Reads a request on stdin, and prints a table. Notes and errors go to stderr."""

import csv
import json
import math
import re
import sqlite3
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sandboxrun.mcp.sqlite.readers import UnreadableError
from sandboxrun.mcp.sqlite.tables import load, quoted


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


def summed_text(database: sqlite3.Connection, query: str) -> Iterator[str]:
    """The text columns of loaded files that the query adds up. SQLite takes text for 0, and says nothing."""
    summed = " ".join(re.findall(r"(?i)\b(?:sum|avg|total)\s*\(((?:[^()]|\([^()]*\))*)\)", query))
    for (table,) in database.execute("SELECT name FROM sqlite_temp_master WHERE type = 'table'").fetchall():
        for _, name, kind, *_ in database.execute(f"PRAGMA table_info({quoted(table)})"):
            # A column that is only compared is counted rightly.
            alone = rf"(?i)(?<!\w){re.escape(name)}(?!\w|\W?\s*([=!<>]|(in|is|like|not)\b))"
            if kind == "TEXT" and re.search(alone, summed):
                yield name


def load_files(database: sqlite3.Connection, paths: list[str]) -> None:
    csv.field_size_limit(2**30)
    for path in paths:
        try:
            if notes := load(database, str(Path(path).expanduser())):
                print(f"{path}: {'; '.join(notes)}.", file=sys.stderr)
        except UnicodeDecodeError:
            sys.exit(f"{path} is not UTF-8. Save it as CSV UTF-8 or .xlsx, or convert it with code.")
        except ImportError as error:
            sys.exit(f"Cannot load {path}: this image lacks the Python package {error.name}.")
        except (UnreadableError, OSError, sqlite3.Error) as error:
            sys.exit(f"Cannot load {path}: {error}.")
        except Exception as error:
            # The libraries have no common error for a damaged file.
            sys.exit(f"Cannot load {path}, which may be damaged: {type(error).__name__}: {error}.")


def main() -> None:
    request = json.load(sys.stdin)
    query, path = request["query"], Path(request["database"]).expanduser()
    if request["database"] and not path.exists() and not re.search(r"(?i)\bcreate\b", query):
        sys.exit(f"There is no database {request['database']}.")
    try:
        database = sqlite3.connect(path if request["database"] else ":memory:", isolation_level=None)
    except sqlite3.Error as error:
        sys.exit(f"Cannot load {request['database']}: {error}.")
    load_files(database, request["csv_files"])
    try:
        for name in summed_text(database, query):
            print(f"The column {name[:40]} is text, so its sum or average may be wrong.", file=sys.stderr)
        print(dumps(run_query(database, query, request["room"])))
    except sqlite3.Error as error:
        sys.exit(f"{error}. The tables: {describe_tables(database) or 'none'}.")
