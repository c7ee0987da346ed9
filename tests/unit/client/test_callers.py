"""The clients from threads, event loops and processes, and what an interruption leaves behind."""

import asyncio
import inspect
import subprocess
import sys
import threading

import anyio
import pytest

from sandboxrun import AsyncClient, AsyncSession, Client, Session
from tests.unit.client.waiting import SECONDS, run, until, wait_until


@pytest.mark.parametrize(("blocking", "awaitable"), [(Client, AsyncClient), (Session, AsyncSession)])
def test_both_clients_have_the_same_documented_methods(blocking, awaitable):
    def methods(cls):
        public = {name: member for name, member in inspect.getmembers(cls, callable) if not name.startswith("_")}
        assert all(member.__doc__ for member in public.values())
        found = {name: dict(inspect.signature(member).parameters) for name, member in public.items()}
        if "map" in found:
            # The twin also takes an asynchronous iterable.
            found["map"]["cases"] = found["map"]["cases"].replace(annotation=None)
        return found

    assert methods(blocking) == methods(awaitable)


def test_listeners_and_progress_run_on_the_callers_thread_even_inside_an_event_loop(cluster):
    threads = set()

    def note(_):
        threads.add(threading.current_thread())

    async def main():
        client = Client(kubeconfig=cluster.kubeconfig, progress=note)
        assert client.get_session("box").run("a", on_stdout=note).ok

    run(main())
    assert threads == {threading.current_thread()}


def test_a_listener_that_raises_ends_its_command_alone(any_cluster):
    def leave(_):
        raise KeyboardInterrupt

    box = Client(kubeconfig=any_cluster.kubeconfig).get_session("box")
    with pytest.raises(KeyboardInterrupt):
        box.exec(["flood"], on_stdout=leave)
    wait_until(lambda: any_cluster.runner.aborted == ["flood"])
    assert box.run("a").stdout == "a"


def test_an_async_session_serves_one_event_loop_after_another(cluster):
    box = run(AsyncClient(kubeconfig=cluster.kubeconfig).get_session("box"))
    assert [run(box.run(code)).stdout for code in "ab"] == ["a", "b"]
    assert cluster.runner.attempts == 1


def test_a_session_is_deleted_although_its_task_is_cancelled_at_every_await(cluster):
    async def main():
        cluster.release()
        with anyio.CancelScope() as scope:
            async with AsyncClient(kubeconfig=cluster.kubeconfig).session("mine"):
                scope.cancel()
                await asyncio.Event().wait()

    run(main())
    wait_until(lambda: "mine" not in cluster.objects["sandboxsessions"])


def test_so_is_a_session_that_was_still_being_stored(cluster):
    async def main():
        client, scope = AsyncClient(kubeconfig=cluster.kubeconfig), anyio.CancelScope()

        async def enter():
            with scope:
                async with client.session("slow"):
                    pass

        task = asyncio.create_task(enter())
        await until(lambda: cluster.requests)
        scope.cancel()
        await task
        await until(lambda: ("GET", "sandboxsessions", "slow") in cluster.requests)
        cluster.release()

    run(main())
    wait_until(lambda: ("DELETE", "sandboxsessions", "slow") in cluster.requests)


def test_a_run_that_is_cancelled_while_it_is_being_stored_is_cancelled_once_it_is(cluster):
    async def main():
        client = AsyncClient(kubeconfig=cluster.kubeconfig)
        task = asyncio.create_task(client.run("1", name="slow"))
        await until(lambda: cluster.requests)
        task.cancel()
        # A whole call gives a clean-up that does not wait the time to come too early.
        await client.get_session("box")
        cluster.release()
        await asyncio.wait([task])

    run(main())
    assert cluster.objects["sandboxruns"]["slow"]["spec"]["cancel"]


def test_a_client_works_after_a_fork_and_at_exit_and_never_holds_up_the_exit(cluster):
    program = """
import atexit, os, sys, threading, sandboxrun
box = sandboxrun.Client(kubeconfig=sys.argv[1]).get_session("box")
print(box.exec(["first"], stdin=iter(threading.Event().wait, None)).stdout, flush=True)
if not os.fork():
    print(box.exec(["cat"], stdin=iter([b"child"])).stdout, flush=True)
    box.close()
    os._exit(0)
os.wait()
atexit.register(lambda: print(box.run("last").stdout))
"""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", program, cluster.kubeconfig]
    done = subprocess.run(command, capture_output=True, text=True, timeout=SECONDS)
    assert (done.stdout.split(), done.stderr, cluster.runner.attempts) == (["first", "child", "last"], "", 2)
