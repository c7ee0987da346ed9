"""Reads the data back out of a matplotlib figure, for clients that draw charts themselves."""

from __future__ import annotations

import math
import re
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_POINTS = 10_000


def _kind(artist: object) -> str:
    return type(artist).__name__


def describe(figure: Any) -> dict[str, Any]:
    charts = [_chart(axes) for axes in figure.axes if axes.get_label() != "<colorbar>"]
    if len(charts) == 1:
        return charts[0]
    return {"type": "superchart", "title": figure.get_suptitle() or None, "elements": charts}


def _chart(axes: Any) -> dict[str, Any]:
    chart: dict[str, Any] = {"type": "unknown", "title": axes.get_title() or None, "elements": []}
    dots = [each for each in axes.collections if _kind(each) == "PathCollection"]
    bars = [each for each in axes.containers if _kind(each) == "BarContainer"]
    if wedges := [each for each in axes.patches if _kind(each) == "Wedge"]:
        slices = [
            {"label": each.get_label(), "angle": round(float(each.theta2 - each.theta1), 4), "radius": float(each.r)}
            for each in wedges
        ]
        return {**chart, "type": "pie", "elements": slices}
    for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        unit = re.search(r"\s[(\[]([^()\[\]]*)[)\]]\s*$", label := axis.get_label_text())
        chart.update({f"{name}_label": label or None, f"{name}_unit": unit and unit[1]})
    if bars:
        return {**chart, "type": "bar", "elements": [bar for group in bars for bar in _bars(axes, group)]}
    if boxes := _boxes(axes):
        return {**chart, "type": "box_and_whisker", "elements": boxes}
    if dots or axes.lines:
        series = [(each, each.get_offsets()) for each in dots] or [(each, each.get_xydata()) for each in axes.lines]
        return {**chart, "type": "scatter" if dots else "line", **_points(axes, series)}
    return chart


def _scale(axis: Any) -> str:
    converter = _kind(axis.get_converter() if hasattr(axis, "get_converter") else axis.converter)
    return "datetime" if "Date" in converter else "categorical" if "Category" in converter else str(axis.get_scale())


def _value(axis: Any, scale: str, number: float) -> float | str:
    if scale == "datetime":
        return str(sys.modules["matplotlib.dates"].num2date(number).replace(tzinfo=None).isoformat())
    return _label_at(axis, number) if scale == "categorical" else float(number)


def _label_at(axis: Any, place: float) -> str:
    """The label of the nearest tick, or on an axis of numbers the number."""
    if _kind(axis.get_major_locator()) not in ("StrCategoryLocator", "FixedLocator"):
        return f"{place:g}"
    labelled = zip(axis.get_ticklocs(), axis.get_ticklabels())  # noqa: B905 - Python 3.8
    return str(min(labelled, key=lambda each: abs(each[0] - place))[1].get_text())


def _name(artist: Any, default: str) -> str:
    return default if (label := str(artist.get_label())).startswith("_") else label


def _points(axes: Any, series: list[tuple[Any, Any]]) -> dict[str, Any]:
    if sum(len(points) for _, points in series) > MAX_POINTS:
        raise OverflowError
    both, fields = [(axis, _scale(axis)) for axis in (axes.xaxis, axes.yaxis)], {}
    for name, (axis, scale) in zip("xy", both):  # noqa: B905
        ticks, labels = axis.get_ticklocs(), [label.get_text() for label in axis.get_ticklabels()]
        fields.update({f"{name}_ticks": [_value(axis, scale, tick) for tick in ticks], f"{name}_tick_labels": labels})
    elements = [
        {
            "label": _name(artist, f"Series {index + 1}"),
            "points": [[_value(*both[0], x), _value(*both[1], y)] for x, y in points if math.isfinite(x + y)],
        }
        for index, (artist, points) in enumerate(series)
    ]
    return {**fields, "x_scale": both[0][1], "y_scale": both[1][1], "elements": elements}


def _bars(axes: Any, group: Any) -> list[dict[str, Any]]:
    axis, along = (axes.yaxis, 1) if group.orientation == "horizontal" else (axes.xaxis, 0)
    return [
        {"label": _label_at(axis, bar.get_center()[along]), "group": _name(group, "Bars"), "value": float(value)}
        for bar, value in zip(group.patches, group.datavalues)  # noqa: B905
    ]


def _boxes(axes: Any) -> list[dict[str, Any]]:
    """matplotlib draws each box as two whiskers, two caps, its median and its outliers, perhaps after its outline."""
    lines = [line.get_xydata() for line in axes.lines]
    size = 6 if axes.patches else 7
    groups = [lines[start + size - 6 : start + size] for start in range(0, len(lines), size)]
    if len(lines) % size or not all(len(line) == 2 for group in groups for line in group[:5]):
        return []
    boxes = []
    for lower, upper, cap, _, median, outliers in groups:
        up = int(lower[0][0] == lower[1][0] == upper[0][0])
        if cap[0][up] != lower[1][up]:
            return []
        values = {"min": lower[1], "first_quartile": lower[0], "median": median[0], "third_quartile": upper[0]}
        box: dict[str, Any] = {name: float(point[up]) for name, point in {**values, "max": upper[1]}.items()}
        label = _label_at(axes.xaxis if up else axes.yaxis, lower[0][1 - up])
        boxes.append({**box, "label": label, "outliers": [float(point[up]) for point in outliers]})
    return boxes
