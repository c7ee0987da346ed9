"""A program that exits, forks or is suspended while it uses the SDK."""

import signal
import subprocess
import sys
import time

from tests.unit.client.waiting import SECONDS, wait_until

PRELUDE = "import os, sys, sandboxrun\nclient = sandboxrun.Client(kubeconfig=sys.argv[1])\n"


def command(cluster, program):
    return [sys.executable, "-W", "ignore::DeprecationWarning", "-c", PRELUDE + program, cluster.kubeconfig]


def output_of(cluster, program):
    done = subprocess.run(command(cluster, program), capture_output=True, text=True, timeout=SECONDS)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_a_session_whose_block_is_still_open_at_exit_is_deleted(cluster):
    cluster.release()
    output_of(cluster, "block = client.session('mine')\nblock.__enter__()")
    assert "mine" not in cluster.objects["sandboxsessions"]


def test_an_object_can_delete_its_session_while_the_interpreter_shuts_down(cluster):
    program = """
class Tool:
    def __init__(self):
        self.client, self.box = client, client.get_session("box")
    def __del__(self):
        self.box.write("last", iter([b"words"]))
        self.box.delete()
        self.client.close()
tool = Tool()
tool.box.run("a")
"""
    output_of(cluster, program)
    assert (cluster.runner.files, cluster.objects["sandboxsessions"]) == ({"last": b"words"}, {})


def test_an_asynchronous_call_is_refused_while_the_interpreter_shuts_down(cluster):
    program = """
import asyncio
class Tool:
    def __init__(self):
        self.client, self.loop = sandboxrun.AsyncClient(kubeconfig=sys.argv[1]), asyncio.new_event_loop()
    def __del__(self):
        try:
            self.loop.run_until_complete(self.client.close())
        except RuntimeError:
            os.write(1, b"refused")
tool = Tool()
"""
    assert output_of(cluster, program) == ["refused"]


def test_a_forked_child_that_exits_in_full_leaves_its_parents_connections_alone(cluster):
    program = """
box = client.get_session("box")
box.run("a")
if not os.fork():
    sys.exit()
os.wait()
print(box.run("b").stdout)
"""
    assert (output_of(cluster, program), cluster.runner.attempts) == (["b"], 1)


def test_a_result_that_came_while_the_program_was_suspended_is_not_lost(cluster):
    program = """
from sandboxrun.client.attach import remote
remote.RESULT_GRACE_SECONDS = 2
print(client.get_session("box").exec(["hold"], timeout_seconds=1).reason)
"""
    with subprocess.Popen(command(cluster, program), stdout=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: cluster.runner.now["exec"])
            # The pause lets the program learn that its command has started.
            time.sleep(0.3)
            process.send_signal(signal.SIGSTOP)
            time.sleep(0.1)
            cluster.release()
            time.sleep(3)
            process.send_signal(signal.SIGCONT)
            assert process.communicate(timeout=SECONDS)[0] == "Completed\n"
        finally:
            process.kill()
