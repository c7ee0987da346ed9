"""Runs code as a notebook cell: it keeps the value of a last expression, and the figures that were shown.

kernel.py loads this on first use. It keeps to old syntax too.
"""

import _ast
import io
import sys

MAX_FIGURES = 20
MAX_VALUE_CHARACTERS = 16_000
# The value first, then each figure as PNG. None outside a run that asked for them.
shown: "list[bytes] | None" = None


def capture_show(pyplot: object) -> None:
    original = vars(pyplot)["show"]

    def show(*args: object, **options: object) -> object:
        if shown is None:
            return original(*args, **options)
        functions = vars(pyplot)
        for number in functions["get_fignums"]()[: MAX_FIGURES + 1 - len(shown)]:
            image = io.BytesIO()
            functions["figure"](number).savefig(image, format="png", bbox_inches="tight")
            shown.append(image.getvalue())
        return functions["close"]("all")

    vars(pyplot)["show"] = show


class PyplotWatcher:
    """Importing pyplot ourselves would cost every run a second."""

    def find_spec(self, name: str, path: "list[str] | None", target: object = None) -> object:
        if name != "matplotlib.pyplot":
            return None
        spec = __import__("importlib.machinery").machinery.PathFinder.find_spec(name, path)
        if not spec:
            return None
        load = spec.loader.exec_module

        def load_and_capture(module: object) -> None:
            load(module)
            capture_show(module)

        spec.loader.exec_module = load_and_capture
        return spec


def run_cell(source: bytes, name: str, namespace: "dict[str, object]", into: "list[bytes]") -> None:
    global shown
    shown = into
    into.append(b"")
    try:
        tree = compile(source, name, "exec", int(_ast.PyCF_ONLY_AST), dont_inherit=True)
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], _ast.Expr) else None
        exec(compile(tree, name, "exec", dont_inherit=True), namespace)
        value = last and eval(compile(_ast.Expression(last.value), name, "eval", dont_inherit=True), namespace)
        if value is not None:
            text = repr(value)
            if len(text) > MAX_VALUE_CHARACTERS:
                text = text[:MAX_VALUE_CHARACTERS] + "\n[cut: " + str(len(text)) + " characters in all]"
            into[0] = text.encode(errors="replace")
    finally:
        shown = None


if "matplotlib.pyplot" in sys.modules:
    capture_show(sys.modules["matplotlib.pyplot"])
else:
    sys.meta_path.insert(0, PyplotWatcher())  # type: ignore[arg-type]
