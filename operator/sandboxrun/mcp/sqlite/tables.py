"""Loads a file into temporary tables, and says what a query might get wrong about them."""

import itertools
import re
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from sandboxrun.mcp.sqlite.columns import NUMBER_LIKE, POINT, Column
from sandboxrun.mcp.sqlite.readers import (
    Row,
    Sheet,
    UnreadableError,
    gaps_in_workbook,
    read_csv,
    read_parquet,
    read_workbook,
)

SURVEYED_ROWS, MOST_TITLE_ROWS, MOST_REMARKS = 60, 20, 8
YEAR = re.compile(r"(19|20)\d\d")
TOTAL = re.compile(r"(?i)\b(sub-?)?(totals?|totale|sum|summe|gesamt\w*)\b|合计|合計|总计")


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _table_name(*words: str) -> str:
    return re.sub(r"\W", "_", "_".join(words))


def load(database: sqlite3.Connection, path: str) -> list[str]:
    """Returns notes. The file's first bytes tell its format, as a name may not."""
    with open(path, "rb") as file:
        signature, table = file.read(4), _table_name(Path(path).stem)
    if signature == b"PAR1":
        fields, rows = read_parquet(path)
        _create(database, table, [quoted(name) + " TEXT" * is_text for name, is_text in fields], rows)
        return []
    if signature == b"\xd0\xcf\x11\xe0":
        raise UnreadableError("it is an old .xls workbook, or has a password. Save it as .xlsx, without one")
    if signature != b"PK\x03\x04":
        return _load_sheet(database, table, read_csv(path))
    sheets, notes, tables = read_workbook(path), list(gaps_in_workbook(path)), []
    if len(sheets) < 2:
        return notes + _load_sheet(database, table, sheets[0] if sheets else Sheet(list))
    for sheet in sheets:
        try:
            found = _load_sheet(database, name := _table_name(table, sheet.name), sheet)
            tables.append(name)
        except (UnreadableError, sqlite3.Error) as error:
            found = [f"it is left out, as {error}"]
        notes += [f"sheet {sheet.name}: {note}" for note in found]
    if tables:
        database.execute(f"CREATE TEMP VIEW {quoted(table)} AS SELECT * FROM {quoted(tables[0])}")
    return [f"its sheets are the tables {', '.join(tables)}, and {table} is the first", *notes]


def _create(database: sqlite3.Connection, table: str, columns: list[str], rows: Iterable[Sequence[object]]) -> None:
    database.execute(f"CREATE TEMP TABLE {quoted(table)} ({', '.join(columns)})")
    database.execute("BEGIN")
    with database:
        database.executemany(f"INSERT INTO temp.{quoted(table)} VALUES ({', '.join('?' * len(columns))})", rows)


def _extent(cells: list[str]) -> int:
    """The number of cells up to the last that has a value."""
    return max((index for index, cell in enumerate(cells, 1) if cell), default=0)


def _count_title_rows(rows: list[list[str]]) -> int:
    """A title is narrower than the table, and the row after it holds names and no numbers but years."""
    widths = Counter(_extent(cells) for cells in rows if sum(map(bool, cells)) > 1)
    width = max(widths, key=lambda each: (widths[each], each), default=0)
    index = next((index for index, cells in enumerate(rows) if _extent(cells) >= width), 0)
    has_numbers = any(NUMBER_LIKE.fullmatch(cell) and not YEAR.fullmatch(cell) for cell in rows[index])
    # The last column may merely lack a name.
    above = rows[index - 1] if index else []
    if sum(map(bool, above)) == width - 1 >= 2 and not any(re.search(r"\d", cell) for cell in above):
        return index - 1
    return 0 if has_numbers or index > MOST_TITLE_ROWS or index == len(rows) - 1 else index


def _load_sheet(database: sqlite3.Connection, table: str, sheet: Sheet) -> list[str]:
    def filled_rows() -> Iterator[Row]:
        return (row for row in sheet.rows() if any(row[1]))

    if not (first := [cells for _, cells in itertools.islice(filled_rows(), SURVEYED_ROWS)]):
        raise UnreadableError("it is empty")
    titles = _count_title_rows(first)
    header = first[titles]
    notes = (
        [f"the header is taken to be {header[0][:40]!r} and so on, under a title of {titles} rows"] if titles else []
    )

    def body() -> Iterator[list[str]]:
        for number, cells in itertools.islice(filled_rows(), titles + 1, None):
            if any(cells[len(header) :]) and sheet.delimiter:
                problem = f"{_extent(cells)} values under {len(header)} names"
                raise UnreadableError(f"line {number} has {problem}. A value with the delimiter in it needs quotes")
            # Files that were joined repeat their header.
            if cells != header or len(header) < 2:
                yield cells

    columns = _survey(header, body(), notes)
    marks = {column.decimal_mark for column in columns.values()} - {None}
    # Where a comma is the decimal mark, spreadsheets separate values with semicolons.
    likely = POINT if sheet.delimiter in ("", ",") else None
    proven = marks.pop() if len(marks) == 1 and not likely else None
    notes += filter(None, [column.settle(proven, likely) for column in columns.values()])
    definitions = [f"{quoted(each.name)} {'NUMERIC' if each.is_numeric else 'TEXT'}" for each in columns.values()]
    converters = [(index, column.convert) for index, column in columns.items()]
    rows = (
        [convert(cells[index]) if index < len(cells) and cells[index] else None for index, convert in converters]
        for cells in body()
    )
    _create(database, table, definitions, rows)
    return notes[:MOST_REMARKS] + [f"{len(notes) - MOST_REMARKS} more such notes"] * (len(notes) > MOST_REMARKS)


def _survey(header: list[str], rows: Iterable[list[str]], notes: list[str]) -> dict[int, Column]:
    """The columns that have a name or a value, by their place."""
    columns = {index: Column(" ".join(name.splitlines())) for index, name in enumerate(header) if name}
    named, total, cells = len(columns), "", header
    for cells in rows:
        for index, cell in enumerate(cells):
            if cell:
                (columns.get(index) or columns.setdefault(index, Column(f"column{index + 1}"))).add(cell)
        label = next(filter(None, cells))
        total = label if len(label) < 40 and TOTAL.search(label) else total
    if len(columns) > named:
        notes.append("some columns have no name, so its first row may be a title")
    if total:
        notes.append(f"the row {total!r} may be a total, which a sum would count again")
    elif named > 2 and _extent(cells) == 1:
        notes.append(f"its last row, {cells[0][:40]!r}, may be a footnote")
    return dict(sorted(columns.items()))
