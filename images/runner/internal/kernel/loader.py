"""Turns a waiting interpreter into a kernel. sitecustomize.py executes this, and calls `serve`.

The kernel's modules arrive over the socket and stay in memory, since the code can delete any file that it can see.
Each is compiled only when it is first needed.
"""

import sys
from _frozen_importlib import ModuleSpec
from io import BufferedReader

PACKAGE = "sandboxrun_kernel"


class Importer:
    def __init__(self, sources: "dict[str, bytes]") -> None:
        self.sources = sources

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name not in self.sources:
            return None
        return ModuleSpec(name, self, is_package=name == PACKAGE)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: object) -> None:
        exec(compile(self.sources[vars(module)["__name__"]], "<kernel>", "exec"), vars(module))


def serve(orders: BufferedReader) -> None:
    """The first order has each module's name and source."""
    fields = [orders.read(int(size)) for size in orders.readline().split()]
    sys.meta_path.insert(0, Importer({fields[at].decode(): fields[at + 1] for at in range(0, len(fields), 2)}))
    from sandboxrun_kernel import server

    server.serve(orders)
