"""E2B's interpreter through the gateway, against our own SDK with a kubeconfig."""

import asyncio
import time

from e2b_code_interpreter.code_interpreter_sync import Sandbox

from bench.client import Bench, unique
from bench.parts.cold import CODE, STDOUT
from bench.parts.sessions import expect, seconds_of
from bench.parts.warm import PAUSE_SECONDS, full_pool
from bench.report import Report, Target
from cluster.shell import step
from dev import gateway
from sandboxrun import Client, Session
from sandboxrun.api.key import Template
from sandboxrun.common.constants import Object
from sandboxrun.gateway.e2b.requests import spec_of

STARTS, CELLS = 12, 200
# A warm Pod's interpreter is still starting when its pool is full.
SETTLING_SECONDS = 2


def _our_cell(session: Session) -> None:
    expect(session.run(CODE, language="python", display=True).stdout, STDOUT)


def _their_cell(sandbox: Sandbox) -> None:
    expect("".join(sandbox.run_code(CODE).logs.stdout), STDOUT)


async def measure(bench: Bench, report: Report) -> None:
    key, shape = gateway.create_key(bench.namespace, unique("key"), "--rate=1000000", "--e2b"), spec_of(Template())
    with gateway.served(bench.namespace) as reached, Client(bench.namespace) as client, step("E2B's interpreter"):
        access: Object = {"api_key": key, "api_url": reached.url, "sandbox_url": reached.url}
        async with full_pool(bench, 2, [], {"mode": "Loopback"}, shape) as refill:
            for turn in range(STARTS):
                await asyncio.sleep(SETTLING_SECONDS)
                began = time.perf_counter()
                with client.session(language=shape["language"], network="Loopback", **shape["resources"]) as session:
                    _our_cell(session)
                    report.add("SDK: a warm session with a first cell", time.perf_counter() - began)
                    expect(session.status["sandbox"]["warm"], True)
                    await asyncio.sleep(SETTLING_SECONDS + PAUSE_SECONDS)
                    began = time.perf_counter()
                    with Sandbox.create(**access) as sandbox:
                        _their_cell(sandbox)
                        report.add("E2B: create with a first run_code", time.perf_counter() - began)
                        if not turn:
                            await asyncio.sleep(3 * SETTLING_SECONDS)
                            _later_cells(report, session, sandbox)
                await asyncio.sleep(PAUSE_SECONDS)
                await refill()
    first = report.ratio("E2B: create with a first run_code", "SDK: a warm session with a first cell")
    added = report.median("E2B: a later run_code") - report.median("SDK: a later cell")
    report.targets.append(Target("E2B's create with a first run_code / our own", first, "at most", 1.5))
    report.targets.append(Target("E2B's later run_code: ms added", added, "at most", 10))
    await bench.settle()


def _later_cells(report: Report, session: Session, sandbox: Sandbox) -> None:
    for _ in range(CELLS):
        report.add("SDK: a later cell", seconds_of(lambda: _our_cell(session)))
        report.add("E2B: a later run_code", seconds_of(lambda: _their_cell(sandbox)))
