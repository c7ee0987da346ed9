"""Reads CSV files and workbooks as rows of text, and Parquet files as typed rows."""

import csv
import datetime
import itertools
import json
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal

from sandboxrun.mcp.sqlite.columns import NUMBER_LIKE, Typed

# A row's line or number, and its cells.
Row = tuple[int, list[str]]
DELIMITERS = ",;\t|"
# A delimiter that no line has, so that 1,50 stays whole.
ONE_COLUMN = "\x1f"
SAMPLE_LINES, SAMPLE_CHARACTERS = 60, 2**16
# Excel's way to name the delimiter, on a file's first line.
DECLARATION = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)


class UnreadableError(Exception):
    """Its text says what is wrong with a file, without the file's name."""


@dataclass(frozen=True)
class Sheet:
    # Gives the rows from the start, each time that it is called.
    rows: Callable[[], Iterable[Row]]
    name: str = ""
    # Empty in a workbook.
    delimiter: str = ""


def read_csv(path: str) -> Sheet:
    with open(path, encoding="utf-8-sig", newline="") as file:
        sample = file.read(SAMPLE_CHARACTERS)
    if "\0" in sample:
        raise UnreadableError("it is not UTF-8 text. Save it as CSV UTF-8, .xlsx or Parquet")
    lines = re.split("\r\n|\r|\n", sample)[:SAMPLE_LINES]
    declared = DECLARATION.fullmatch(lines[0])
    delimiter = declared[1] if declared else _find_delimiter(lines)
    return Sheet(lambda: _csv_rows(path, delimiter, skip=int(bool(declared))), delimiter=delimiter)


def _find_delimiter(lines: list[str]) -> str:
    first, *others = [line for line in lines if line.strip()] or [""]
    sample = "\n".join([first, *others])
    present = [each for each in DELIMITERS if each in sample]
    # A delimiter in quotes or brackets is part of a name.
    names = re.sub(r'"[^"]*"|\([^()]*\)', "", first)
    in_names, commonest = [each for each in present if each in names], max(DELIMITERS, key=names.count)
    if len(in_names) == 1 and (
        in_names == present or {line.count(commonest) for line in others} == {names.count(commonest)}
    ):
        return commonest
    if not present or (present == [","] and all(NUMBER_LIKE.fullmatch(line.strip()) for line in others)):
        return ONE_COLUMN
    try:
        from clevercsv import Sniffer
    except ImportError:
        # An image of the user's own may have only the standard library.
        return commonest
    dialect = Sniffer().sniff(sample, delimiters=present)
    return str(dialect.delimiter) if dialect and dialect.delimiter else commonest if in_names else ONE_COLUMN


def _csv_rows(path: str, delimiter: str, skip: int) -> Iterator[Row]:
    taken: list[str] = []

    def noting(lines: Iterable[str]) -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    with open(path, encoding="utf-8-sig", newline="") as file:
        lines, number = noting(itertools.islice(file, skip, None)), 1 + skip
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        while True:
            try:
                cells = next(reader, None)
            except csv.Error:
                # Text after a closing quote does no harm. A quote that is not closed would swallow the next rows.
                if len(taken) > 1 or taken[0].count('"') % 2:
                    raise UnreadableError(f"line {number} opens a quote that is not closed") from None
                cells = next(csv.reader(taken, delimiter=delimiter, skipinitialspace=True))
            if cells is None:
                return
            yield number, [cell.strip() for cell in cells]
            number += len(taken)
            taken.clear()


def read_workbook(path: str) -> list[Sheet]:
    import openpyxl  # type: ignore[import-untyped]

    sheets = []
    with open(path, "rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for each in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            # Some programs store a wrong size.
            each.reset_dimensions()
            values = list(each.values)
            # A workbook stores a date as midnight. In a column that has other times, midnight is a time too.
            timed = {place for row in values for place, value in enumerate(row) if _has_time(value)}
            rows = [
                (number, [_cell_text(value, is_timed=place in timed) for place, value in enumerate(row)])
                for number, row in enumerate(values, 1)
            ]
            if any(any(cells) for _, cells in rows):
                sheets.append(Sheet(rows.__iter__, each.title))
    return sheets


def _has_time(value: object) -> bool:
    return isinstance(value, datetime.datetime) and value.time() != datetime.time()


def _cell_text(value: object, *, is_timed: bool) -> str:
    if isinstance(value, datetime.datetime) and not is_timed:
        return value.date().isoformat()
    if isinstance(value, (int, float)):
        return Typed(int(value) if isinstance(value, bool) else value)
    return "" if value is None else str(value).strip()


def gaps_in_workbook(path: str) -> Iterator[str]:
    """Notes on cells that a spreadsheet shows with a value, and that are stored without one."""
    with zipfile.ZipFile(path) as book:
        sheets = [book.read(name) for name in book.namelist() if re.fullmatch(r"xl/worksheets/[^/]*\.xml", name)]
    if any(re.search(rb"</f>(<v ?/>|<v></v>|</c>)", sheet) for sheet in sheets):
        yield "formulas that no spreadsheet has calculated are NULL"
    merged = (rows for sheet in sheets for rows in re.findall(rb'<mergeCell ref="[A-Z]+(\d+):[A-Z]+(\d+)"', sheet))
    if any(first != last for first, last in merged):
        yield "cells that are merged over several rows are NULL below the first"


def read_parquet(path: str) -> tuple[list[tuple[str, bool]], Iterator[list[object]]]:
    """Each column's name and whether it is text, and the rows."""
    from pyarrow import parquet  # type: ignore[import-not-found,import-untyped,unused-ignore]

    file = parquet.ParquetFile(path)
    batches = ([column.to_pylist() for column in batch.columns] for batch in file.iter_batches(4096, use_threads=False))
    rows = (list(map(_storable, row)) for columns in batches for row in zip(*columns))  # noqa: B905 - Python 3.9
    return [(field.name, str(field.type).endswith("string")) for field in file.schema_arrow], rows


def _storable(value: object) -> object:
    if isinstance(value, Decimal) or (isinstance(value, int) and value >= 2**63):
        return whole if (whole := int(value)) == value and abs(whole) < 2**63 else float(value)
    if isinstance(value, (list, dict)):
        return json.dumps(value, default=str, ensure_ascii=False)
    return value if value is None or isinstance(value, (int, float, str, bytes)) else str(value)
