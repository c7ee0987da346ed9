"""Runs code as a notebook cell: with `await` at its top level, the value of its last expression, and its figures.

IPython's shell adds its syntax, magics and formatters where the image has it. The execution is always this module's,
so tracebacks, exits and interrupts are those of the session's other runs.
"""

from __future__ import annotations

import _ast
import builtins
import sys

from sandboxrun_kernel import execution, figures, results, tables
from sandboxrun_kernel.imports import after_import, without_working_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sandboxrun_kernel.shell import Shell

IS_COROUTINE = 0x80
LACKS_IPYTHON = "Magics and ! commands need IPython, which this image lacks.\n"
_shell: Shell | None = None
_is_starting_shell = False
_loop: Any = None
vars(builtins).setdefault("display", results.display)


def start_shell(first_folder: str) -> None:
    global _shell, _is_starting_shell
    _is_starting_shell = True
    try:
        with without_working_folder():
            from sandboxrun_kernel.shell import Shell

            _shell = _shell or Shell.start(first_folder)
    except ImportError:
        pass
    finally:
        _is_starting_shell = False


def start_shell_on_import(first_folder: str) -> None:
    """A module that a cell imports may use IPython's `display`, which only prints without a shell."""
    after_import("IPython", lambda _: start_shell(first_folder) if results.current and not _is_starting_shell else None)


def needs_ipython(source: bytes) -> bool:
    """Whether a cell could tell that IPython's shell is missing. Loading that takes about a second."""
    text = source.decode("utf-8-sig", "replace")
    return bool(sys.modules.get("IPython")) or "ipython" in text.lower() or _parse_if_python(text, "<cell>") is None


def _namespace() -> dict[str, Any]:
    return vars(sys.modules["__main__"])


def _compile(source: Any, name: str, mode: str, flags: int = 0) -> Any:
    return compile(source, name, mode, flags | _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)


def _parse_if_python(text: str, name: str) -> Any:
    """None also for a line such as `ls -l`. It is valid Python, but names no variable, and so is meant as a magic."""
    try:
        tree = _compile(text, name, "exec", _ast.PyCF_ONLY_AST)
    except (SyntaxError, ValueError):
        return None
    if len(tree.body) == 1 and isinstance(tree.body[0], _ast.Expr) and "\n" not in text.strip():
        word = text.split()[0]
        is_unknown = word not in _namespace() and not hasattr(builtins, word)
        if word.isidentifier() and word not in ("await", "lambda", "not") and is_unknown:
            return None
    return tree


def _has_magics(text: str) -> bool:
    is_marked = any(line.lstrip().startswith(("%", "!")) for line in text.splitlines())
    return is_marked and _parse_if_python(text, "<cell>") is None


def run_cell(source: bytes, name: str, room: int, count: int | None = None) -> tuple[int, bytes]:
    """Returns the exit code, and what was displayed as the end of a reply. A detailed cell has a count."""
    collected, exit_code = results.Collected(), 1
    results.current = collected
    if count is not None:
        from sandboxrun_kernel import details

        details.begin(collected)
    try:
        tables.widen()
        figures.begin()
        exit_code = _run_and_show(source.decode("utf-8-sig", "replace"), name, room, collected)
    finally:
        results.current = None
        if count is not None:
            details.finish(collected, exit_code, count)
        figures.close_all()
    return exit_code, collected.encode(room)


def _run_and_show(raw: str, name: str, room: int, collected: results.Collected) -> int:
    exit_code = execution.guarded(lambda: _execute(raw, name, collected))
    if _shell:
        exit_code = _shell.after_cell(exit_code)
    elif exit_code and _has_magics(raw):
        sys.stderr.write(LACKS_IPYTHON)
    # An interrupted cell has little time left before its interpreter is killed.
    if exit_code != execution.INTERRUPTED_EXIT and not execution.lacked_memory:
        for step in (figures.show_changed, lambda: collected.shrink_images(room)):
            if (step_exit_code := execution.guarded(step)) == execution.INTERRUPTED_EXIT:
                return step_exit_code
            exit_code = exit_code or step_exit_code
    return exit_code


def leave() -> None:
    """Undoes what only cells are meant to see, before a run that is no cell."""
    tables.restore()


def _execute(raw: str, name: str, collected: results.Collected) -> None:
    tree = _parse_if_python(raw, name)
    text = _shell.transform_cell(raw) if _shell and tree is None else raw
    execution.remember_source(name, text)
    if _shell:
        _shell.before_cell(raw, text)
    tree = tree or _compile(text, name, "exec", _ast.PyCF_ONLY_AST)
    if _shell and _shell.ast_transformers:
        tree = _shell.transform_ast(tree)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], _ast.Expr) else None
    # Both parts are compiled first, so that a syntax error anywhere runs nothing.
    body, expression = _compile(tree, name, "exec"), last and _compile(_ast.Expression(last.value), name, "eval")
    parts = [body, expression] if expression else [body]
    if any(code.co_flags & IS_COROUTINE for code in parts):
        value = _await(_evaluate_in_loop(parts))
    else:
        value = [eval(code, _namespace()) for code in parts][-1]
    if value is not None and not _ends_with_semicolon(text, last):
        collected.show_value(value)
        if _shell:
            _shell.remember_value(value)


def _ends_with_semicolon(text: str, last: Any) -> bool:
    if ";" not in text:
        return False
    line: bytes = text.encode().splitlines()[last.end_lineno - 1]
    return line[last.end_col_offset :].lstrip().startswith(b";")


async def _evaluate_in_loop(parts: list[Any]) -> object:
    """The part without `await` runs in the event loop too, as it may create tasks."""
    value = None
    for code in parts:
        value = eval(code, _namespace())
        value = await value if code.co_flags & IS_COROUTINE else value
    return value


def _await(coroutine: Any) -> object:
    """All cells share one event loop, so that connections and tasks carry over. It runs only while a cell awaits."""
    global _loop
    with without_working_folder():
        import asyncio

    if _loop is None or _loop.is_closed():
        _loop = asyncio.new_event_loop()
    asyncio.set_event_loop(_loop)
    task = _loop.create_task(coroutine)
    try:
        return _loop.run_until_complete(task)
    finally:
        # An interrupted cell must not go on during the next one.
        if task.cancel():
            _loop.run_until_complete(asyncio.wait([task], timeout=1))
        if task.done() and not task.cancelled():
            task.exception()
