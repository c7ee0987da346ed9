"""Gives each run the standard streams as they were at the kernel's start, whatever the run before did to them."""

from __future__ import annotations

import io
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Descriptor(io.FileIO):
    def write(self, data: Any) -> int:
        """A signal can cut a write short, and the text layer would drop the rest."""
        rest = whole = memoryview(data).cast("B") if len(data) else memoryview(b"")
        while rest:
            rest = rest[os.write(self.fileno(), rest) :]
        return len(whole)

    def close(self) -> None:
        """A wrapper that the code has put around this closes it when that wrapper is dropped."""


class _Output(io.TextIOWrapper):
    """It stays the same object and stays usable, because logging handlers keep it from run to run."""

    def __init__(self, number: int, name: str) -> None:
        original = getattr(sys, name)
        self._settings = {"encoding": original.encoding, "errors": original.errors, "write_through": True}
        raw = _Descriptor(number, "w", closefd=False)
        raw.name = f"<{name}>"
        super().__init__(raw, newline="\n", **self._settings)
        vars(self).update(mode="w", _is_reconfigured=False)
        self._attributes = dict(vars(self))

    def close(self) -> None:
        self.flush()

    def detach(self) -> Any:
        self.flush()
        return self.buffer

    def reconfigure(self, **settings: Any) -> None:
        self._is_reconfigured = True
        super().reconfigure(**settings)

    def reset(self) -> None:
        if self._is_reconfigured:
            super().reconfigure(newline="\n", line_buffering=False, **self._settings)
        attributes = self._attributes
        vars(self).clear()
        vars(self).update(attributes, _attributes=attributes)


class Streams:
    def __init__(self) -> None:
        self._descriptors = [os.dup(number) for number in range(3)]
        self._outputs = {"stdout": _Output(1, "stdout"), "stderr": _Output(2, "stderr")}
        self._stdin: Any = None
        self.restore()

    def begin(self, stdin: bytes) -> None:
        if stdin:
            with open(os.memfd_create("stdin"), "w+b") as file:
                file.write(stdin)
                file.seek(0)
                os.dup2(file.fileno(), 0)
            self._open_stdin()
            self._stdin = None

    def restore(self) -> None:
        for name, ours in self._outputs.items():
            for stream in (getattr(sys, name, None), ours):
                try:  # noqa: SIM105 - contextlib is slow to import
                    stream.flush()  # type: ignore[union-attr]
                except Exception:
                    pass
            ours.reset()
            setattr(sys, name, ours)
            setattr(sys, f"__{name}__", ours)
        # A file of the code's closes its descriptor when it is dropped. So all are dropped before those are restored.
        if must_reopen := not self._is_stdin_intact():
            vars(sys).update(stdin=None, __stdin__=None)
        for number, saved in enumerate(self._descriptors):
            os.dup2(saved, number)
            if number:
                os.set_blocking(number, True)
        if must_reopen:
            self._open_stdin()

    def _is_stdin_intact(self) -> bool:
        try:
            return sys.stdin is self._stdin and not sys.stdin.closed
        except (AttributeError, ValueError):
            return False

    def _open_stdin(self) -> None:
        self._stdin = open(0, closefd=False)  # noqa: SIM115 - it outlives the call
        vars(sys).update(stdin=self._stdin, __stdin__=self._stdin)
