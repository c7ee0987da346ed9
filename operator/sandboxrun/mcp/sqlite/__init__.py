"""The program behind `run_sqlite_query`. Its modules run inside a sandbox, which does not have this package."""

from functools import cache
from importlib.resources import files

# Each imports only those before it.
MODULES = ("columns", "readers", "tables", "query")
LOADER = """
import sys, types
# A file of the user's must not stand in for a library.
sys.path[:] = [path for path in sys.path if path not in ("", __file__.rpartition("/")[0])]
for name, source in SOURCES.items():
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(source, name, "exec"), vars(module))
module.main()
"""


@cache
def program() -> str:
    """All the modules as one script."""
    sources = {f"{__name__}.{name}": files(__name__).joinpath(f"{name}.py").read_text("utf-8") for name in MODULES}
    return f"SOURCES = {sources!a}{LOADER}"
