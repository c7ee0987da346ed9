"""IPython's shell, in the namespace of the session's other runs. cells.py executes the code."""

from __future__ import annotations

import builtins
import io
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace
from typing import Any

from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.text import LSString, SList
from traitlets.config import Config

from sandboxrun_kernel import execution, figures, results

# IPython keeps a thousand values, and with them the memory of every table that a cell has ended in.
VALUE_NAMES = ("_", "__", "___")


def _in_shell(command: str) -> list[str]:
    return [shutil.which("bash") or "sh", "-c", command]


class Publisher(DisplayPublisher):
    def publish(self, data: Any, *_: Any, transient: Any = None, update: bool = False, **__: Any) -> None:
        results.publish(data, (transient or {}).get("display_id"), update=update)

    def clear_output(self, wait: bool = False) -> None:
        if results.current:
            results.current.clear(wait=wait)


class Shell(InteractiveShell):
    @classmethod
    def start(cls, first_folder: str) -> Shell:
        config = Config()
        config.HistoryManager.enabled = False
        config.InteractiveShell.colors = "nocolor"
        main = sys.modules["__main__"]
        variables = dict(vars(main))
        shell: Any = cls.instance(config=config, user_module=main, display_pub_class=Publisher)
        vars(main).update(variables)
        shell._first_folder = shell.user_ns["_dh"][0] = first_folder
        vars(builtins)["get_ipython"] = shell.get_ipython
        shell.display_formatter.formatters[results.PNG].for_type_by_name("matplotlib.figure", "Figure", figures.render)
        results.rich_formats = shell.rich_formats
        return shell  # type: ignore[no-any-return]

    def __init__(self, **settings: Any) -> None:
        self._values: dict[int, object] = {}
        self._cell = SimpleNamespace()
        self._has_failed, self._first_folder = False, ""
        super().__init__(**settings)

    def init_user_ns(self) -> None:
        """IPython's own `exit` ends a shell, and its `open` refuses the standard streams."""
        super().init_user_ns()
        for name in ("exit", "quit", "open"):
            self.user_ns.pop(name, None)

    def reset(self, *arguments: Any, **options: Any) -> None:
        self._values.clear()
        super().reset(*arguments, **options)

    def del_var(self, *arguments: Any, **options: Any) -> None:
        self._values.clear()
        super().del_var(*arguments, **options)

    def before_cell(self, raw: str, text: str) -> None:
        # `%cd` lasts, unless the cell has a working folder of its own.
        folders = self.user_ns.get("_dh")
        if isinstance(folders, list) and folders and os.getcwd() == self._first_folder and os.path.isdir(folders[-1]):
            os.chdir(folders[-1])
        self._has_failed = False
        self._cell = SimpleNamespace(
            raw_cell=raw, transformed_cell=text, store_history=True, silent=False, cell_id=None
        )
        self.history_manager.store_inputs(self.execution_count, text, raw)  # type: ignore[union-attr]
        self.events.trigger("pre_execute")
        self.events.trigger("pre_run_cell", self._cell)

    def remember_value(self, value: object) -> None:
        """Sets `Out`, and `_` unless the code uses that name itself."""
        latest = list(reversed(self._values.values()))
        self._values[self.execution_count] = value
        outputs = self.history_manager.output_hist  # type: ignore[union-attr]
        outputs[self.execution_count] = value
        for count in list(self._values)[: -len(VALUE_NAMES)]:
            del self._values[count]
            outputs.pop(count, None)
        for name, old, new in zip(VALUE_NAMES, [*latest, "", "", ""], [value, *latest]):  # noqa: B905 - Python 3.8
            if self.user_ns.get(name, old) is old:
                self.user_ns[name] = self.user_ns_hidden[name] = new

    def after_cell(self, exit_code: int) -> int:
        """A magic such as `%run` prints an error and does not raise it. The cell has failed all the same."""
        exit_code = exit_code or int(self._has_failed)
        errors = dict.fromkeys(("result", "error_before_exec", "error_in_exec"))
        self.events.trigger("post_execute")
        self.events.trigger("post_run_cell", SimpleNamespace(info=self._cell, success=not exit_code, **errors))
        self.execution_count += 1
        return exit_code

    def rich_formats(self, value: object) -> dict[str, Any]:
        """An error in one format is printed, and does not fail the cell. A figure that cannot be drawn does."""
        if figures.is_figure(value):
            return {results.PNG: figures.render(value)}
        formats, _ = self.display_formatter.format(value, exclude=[results.TEXT])  # type: ignore[union-attr]
        return dict(formats)

    def showtraceback(self, exc_tuple: Any = None, *_: Any, **__: Any) -> None:
        if error := (exc_tuple or sys.exc_info())[1]:
            # `%%capture` must not hide it. Only a formatter passes its error in, and that does not fail the cell.
            exit_code = execution.report(error, sys.__stderr__)
            self._has_failed = self._has_failed or bool(exit_code and not exc_tuple)
            if isinstance(error, KeyboardInterrupt):
                raise error

    def showsyntaxerror(self, *_: Any, **__: Any) -> None:
        self.showtraceback()

    def showindentationerror(self) -> None:
        self.showtraceback()

    def system(self, cmd: str) -> None:
        """`!` commands. IPython's own would mix the two streams, on a terminal."""
        command = _in_shell(self.var_expand(cmd, depth=1))
        # `%%capture` replaces Python's streams, which a child does not see.
        pipes = [subprocess.PIPE if isinstance(stream, io.StringIO) else None for stream in (sys.stdout, sys.stderr)]
        done = subprocess.run(command, stdout=pipes[0], stderr=pipes[1], errors="replace")
        sys.stdout.write(done.stdout or "")
        sys.stderr.write(done.stderr or "")
        self.user_ns["_exit_code"] = done.returncode

    def getoutput(self, cmd: str, split: bool = True, depth: int = 0) -> Any:
        """`names = !command`, in the same shell."""
        command = _in_shell(self.var_expand(cmd, depth=depth + 1))
        text = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace").stdout
        return SList(text.splitlines()) if split else LSString(text)

    def enable_matplotlib(self, gui: object = None) -> tuple[None, str]:
        """Figures are always shown inline."""
        return None, "inline"

    def enable_gui(self, gui: object = None) -> None:
        """There is no screen."""
