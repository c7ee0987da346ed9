"""Runs each `async def` test on a virtual clock, in a cluster whose operator is leading."""

import asyncio
import inspect
import logging

import pytest

from tests.controllers.fakes.cluster import Cluster
from tests.controllers.fakes.loop import VirtualLoop


@pytest.fixture
def cluster(caplog):
    yield Cluster
    # The work queue logs and retries any exception, so a bug could otherwise pass for a delay.
    bugs = [record for record in caplog.get_records("call") if record.exc_info or record.levelno >= logging.ERROR]
    assert not bugs, logging.Formatter().format(bugs[0])


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if not inspect.iscoroutinefunction(test := pyfuncitem.obj):
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}

    async def in_cluster():
        # Built here, as it needs the loop.
        cluster = arguments["cluster"]()
        cluster.start_operator()
        await asyncio.sleep(5)
        await test(**arguments | {"cluster": cluster})

    VirtualLoop().run_test(in_cluster())
    return True
