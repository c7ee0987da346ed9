"""A cell in an open session, against the same cell through jupyter_client and ipykernel in the same sandbox."""

import tempfile
from pathlib import Path

from bench.client import Bench
from bench.parts.sessions import expect, seconds_of
from bench.report import Report, Target
from cluster.shell import run, step
from dev.paths import ROOT
from sandboxrun import Client, Session

ROUNDS, SAMPLES = 5, 40
SETUP = "import pandas; frame = pandas.DataFrame({'a': [1, 2] * 50, 'b': range(100)})"
CELLS = {"print(42)": "print(42)", "a table": "frame.groupby('a').b.describe()"}
# It runs in the sandbox, so Jupyter's time lacks the trip through the API server that ours has.
JUPYTER = """
import time
from jupyter_client import KernelManager
manager = KernelManager(transport="ipc", ip="/tmp/kernel")
manager.start_kernel()
client = manager.client()
client.start_channels()
client.wait_for_ready()
def timed(code):
    began = time.perf_counter()
    reply = client.execute_interactive(code, output_hook=lambda message: None)
    assert reply["content"]["status"] == "ok", reply
    return time.perf_counter() - began
"""


async def measure(bench: Bench, report: Report) -> None:
    with (
        step("Cells, beside ipykernel"),
        Client(bench.namespace) as client,
        client.session(memory="1Gi", scratch="256Mi", network="Loopback") as box,
    ):
        _install_jupyter(box)
        expect(box.run(f"{JUPYTER}\ntimed({SETUP!r})").stderr, "")
        expect(box.run(SETUP, display=True).stderr, "")
        for name, code in CELLS.items():
            ours, theirs = f"SDK: a cell, {name}", f"ipykernel: a cell, {name}"
            for _ in range(ROUNDS):
                for seconds in box.run(f"print(*(timed({code!r}) for _ in range({SAMPLES})))").stdout.split():
                    report.add(theirs, float(seconds))
                for _ in range(SAMPLES):
                    report.add(ours, seconds_of(lambda code=code: expect(box.run(code, display=True).ok, True)))  # type: ignore[misc]
            report.targets.append(Target(f"Cell, {name} / ipykernel's", report.ratio(ours, theirs), "at most", 1))
    await bench.settle()


def _install_jupyter(box: Session) -> None:
    site = box.run("import site; print(site.getusersitepackages(), end='')").stdout
    with tempfile.TemporaryDirectory() as folder:
        pinned = ("--no-deps", "--require-hashes", "-r", ROOT / "requirements/jupyter.txt")
        platform = ("--python-version", Path(site).parent.name.removeprefix("python"), "--only-binary=:all:")
        run(ROOT / ".venv/bin/pip", "install", "--quiet", "--no-compile", "--target", folder, *platform, *pinned)
        box.upload(f"{folder}/.", site)
