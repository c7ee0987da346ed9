"""Shows matplotlib's figures as a notebook does: at `show()`, or else at the end of their cell.

It wraps `show` and is no backend, because much code begins with `matplotlib.use("Agg")`.
"""

from __future__ import annotations

import io
import sys
from _weakrefset import WeakSet

from sandboxrun_kernel import results
from sandboxrun_kernel.imports import after_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The figures that this cell has shown, or found open at its start. matplotlib marks one as stale at any change.
# The references are weak, so that a loop over many figures does not fill the memory.
_seen: WeakSet[Any] = WeakSet()
_shown: WeakSet[Any] = WeakSet()


def is_figure(value: object) -> bool:
    module = sys.modules.get("matplotlib.figure")
    return module is not None and isinstance(value, module.Figure)


def is_shown(value: Any) -> bool:
    return is_figure(value) and value in _shown and not value.stale


def render(figure: Any) -> bytes:
    """Past the cap on images it gives no bytes, since drawing takes time and the image is only counted."""
    image = io.BytesIO()
    try:
        if results.current and results.current.takes_images:
            figure.savefig(image, format="png", bbox_inches="tight")
    finally:
        figure.stale = False
        _shown.add(figure)
    return image.getvalue()


def _open_figures() -> list[Any]:
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    managers = helpers.Gcf.get_all_fig_managers() if helpers else []
    return [manager.canvas.figure for manager in sorted(managers, key=lambda manager: manager.num)]


def _show(figures: list[Any]) -> None:
    """One figure that cannot be drawn does not keep the others back."""
    failure = None
    for figure in figures:
        try:
            shown = {results.TEXT: repr(figure), results.PNG: render(figure)}
            results.publish({**shown, **(results.current.details_of(figure) if results.current else {})})
        except Exception as error:
            failure = failure or error
    if failure:
        raise failure


def begin() -> None:
    """A run that is no cell may have left figures open. They are shown only if this cell changes or shows them."""
    _seen.update(_open_figures())
    for figure in _seen:
        figure.stale = False


def show_changed() -> None:
    changed = [figure for figure in _open_figures() if figure.stale or not (figure in _seen or figure in _shown)]
    # A figure with nothing but its background is left out.
    _show([figure for figure in changed if len(figure.get_children()) > 1])


def close_all() -> None:
    _seen.clear()
    _shown.clear()
    if _open_figures():
        sys.modules["matplotlib._pylab_helpers"].Gcf.destroy_all()


def _wrap_show(pyplot: Any) -> None:
    show_all, show_one = pyplot.show, pyplot.Figure.show

    def show(*arguments: object, **options: object) -> None:
        if not results.current:
            show_all(*arguments, **options)
            return
        try:
            _show([figure for figure in _open_figures() if not is_shown(figure)])
        finally:
            pyplot.close("all")

    def show_figure(figure: object, *arguments: object, **options: object) -> None:
        _show([figure]) if results.current else show_one(figure, *arguments, **options)

    pyplot.show, pyplot.Figure.show = show, show_figure


after_import("matplotlib.pyplot", _wrap_show)
