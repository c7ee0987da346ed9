import asyncio
import time

from sandboxrun import Client
from sandboxrun.client.calls.logs import REPLAY_SECONDS
from sandboxrun.protocol.frames import OFFSET, Kind
from tests.unit.client.scripted import KIB, TIME


def test_a_slow_listener_gets_all_the_output_that_a_session_holds(cluster):
    async def replay(stream):
        await stream.send(Kind.STATE, b'{"runUID": "uid-one"}')
        for offset in range(0, 768 * KIB, 32 * KIB):
            await stream.send(Kind.STDOUT, OFFSET.pack(offset) + bytes(32 * KIB))
        await asyncio.Event().wait()

    def listen(data):
        time.sleep(0 if heard else 2 * REPLAY_SECONDS)
        heard.extend(data)

    cluster.runner.do_watch, heard = replay, bytearray()
    manifest = {"metadata": {"name": "one"}, "spec": {"sessionName": "box"}}
    cluster.store("sandboxruns", manifest, {"phase": "Running", "startTime": TIME})
    Client(kubeconfig=cluster.kubeconfig).read_logs("one", on_stdout=listen, on_stderr=listen)
    assert len(heard) == 768 * KIB
