from collections.abc import Callable


class Terminal:
    """Pass one to `Session.exec` to run the command on a pseudo-terminal. All its output then arrives as stdout.

    `on_open` is called like a listener, once the session is reached and before any of stdin is read.
    """

    def __init__(self, rows: int = 24, columns: int = 80, *, on_open: Callable[[], object] | None = None) -> None:
        self.on_open = on_open
        self._size = _checked_size(rows, columns)
        # The running command sets this.
        self._on_resize: Callable[[], object] = lambda: None

    def resize(self, rows: int, columns: int) -> None:
        """This is safe from any thread, and from a signal handler."""
        self._size = _checked_size(rows, columns)
        self._on_resize()


def _checked_size(rows: int, columns: int) -> dict[str, int]:
    if not all(isinstance(count, int) and 0 <= count < 2**16 for count in (rows, columns)):
        raise ValueError("rows and columns must be whole numbers from 0 to 65535")
    return {"rows": rows, "columns": columns}
