"""What a detailed cell tells beyond an ordinary one: its error as fields, and the data in its tables and charts.

Each is a further format of a result. The first result is the cell's own report.
"""

from __future__ import annotations

import sys

from sandboxrun_kernel import execution, results
from sandboxrun_kernel.imports import without_working_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

REPORT, VALUE, TABLE, CHART = (f"application/vnd.sandboxrun.{name}" for name in ("report", "value", "table", "chart"))
MAX_CELLS, MAX_ERROR_CHARACTERS = 50_000, 16_000


def begin(collected: results.Collected) -> None:
    collected.is_detailed, execution.held_errors = True, []
    for stream in (sys.stdout, sys.stderr):
        # Its client takes each piece of output for a line.
        stream.reconfigure(line_buffering=True, write_through=False)  # type: ignore[union-attr]


def finish(collected: results.Collected, exit_code: int, count: int) -> None:
    errors, execution.held_errors = execution.held_errors or [], None
    report: dict[str, Any] = {"count": count}
    if exit_code and errors:
        name, value, traceback = errors.pop()
        report["error"] = [name, value[:MAX_ERROR_CHARACTERS], traceback[-MAX_ERROR_CHARACTERS:]]
    for _, _, traceback in errors:
        print(traceback, end="", file=sys.__stderr__)
    collected.put_first({REPORT: _as_json(report)})


def _as_json(value: object) -> bytes:
    with without_working_folder():
        import json

    return json.dumps(value, default=str, allow_nan=False).encode()


def formats_of(value: Any) -> dict[str, bytes]:
    """None for a value whose data is too large, or of a kind that JSON lacks."""
    pandas, figure = sys.modules.get("pandas"), sys.modules.get("matplotlib.figure")
    try:
        if pandas and isinstance(value, pandas.DataFrame) and value.size <= MAX_CELLS:
            cells = value.astype(object).where(value.notna(), None)
            return {TABLE: _as_json({str(name): column.tolist() for name, column in cells.items()})}
        if figure and isinstance(value, figure.Figure):
            from sandboxrun_kernel import charts

            return {CHART: _as_json(charts.describe(value))}
        if type(value) in (dict, list) and len(value) <= MAX_CELLS:
            return {"application/json": _as_json(value)}
    except Exception:
        pass
    return {}
