"""Inputs that other sandboxes have got wrong, on cold and warm Pods alike."""

import base64
import json
import time
import zlib
from datetime import datetime

import pytest

from tests.e2e.harness import Namespace, eventually, never_started, shell

ALL_BYTES = base64.b64encode(bytes(range(256))).decode()


SHAPE = ("className", "image", "size", "resources", "network")


class WarmNamespace(Namespace):
    """Has a ready Pod of each run's shape, and checks that the run took it."""

    def submit(self, name=None, **spec):
        shape = {field: spec[field] for field in SHAPE if field in spec}
        pool = f"pool-{zlib.crc32(repr(shape).encode())}"
        if not self.get("sandboxpool", pool):
            self.pool(pool, wait=False, preload=["numpy"], **shape)
        if "no-such-image" in spec.get("image", ""):
            self.wait(pool, "condition=Stalled", kind="sandboxpool")
            return super().submit(name, **spec)
        self.full(pool)
        name = super().submit(name, **spec)
        assert self.wait(name, "jsonpath={.status.sandbox.podName}")["sandbox"]["warm"]
        return name


@pytest.fixture(scope="module", params=[Namespace, WarmNamespace], ids=["cold", "warm"])
def runs(request):
    with request.param.temporary() as space:
        yield space


def seconds_between(status):
    start, end = (datetime.fromisoformat(status[key]) for key in ("startTime", "completionTime"))
    return (end - start).total_seconds()


def test_bytes_that_are_not_utf8_come_back_exactly(runs):
    status = runs.run(**shell(r"printf 'a\377b'; printf '\0\376' >&2"))
    assert (status["exitCode"], status["stdout"], status["stdoutBytes"]) == (0, "a\ufffdb", 3)
    assert base64.b64decode(status["stdoutBase64"]) == b"a\xffb"
    assert base64.b64decode(status["stderrBase64"]) == b"\0\xfe"


@pytest.mark.parametrize(
    ("code", "stdout"),
    [
        (r"printf '\303'; sleep 0.2; printf '\251'", "é"),
        (r"printf 'x\r\n\ny\rz'", "x\r\n\ny\rz"),
        ("""printf '{"k": true,  "n": 1.0}'""", '{"k": true,  "n": 1.0}'),
        ("cat", ""),
    ],
    ids=["a character in two writes", "line ends", "JSON", "no stdin"],
)
def test_text_is_unchanged(runs, code, stdout):
    status = runs.run(**shell(code))
    assert (status["reason"], status["stdout"]) == ("Completed", stdout)
    assert "stdoutBase64" not in status


def test_stdin_is_closed_after_its_text(runs):
    assert runs.output(**shell("cat", stdin="hi")) == "hi"


def test_stdin_that_is_never_read_holds_nothing_up(runs):
    assert runs.output(**shell("echo done", stdin="x" * 400_000)) == "done\n"


def test_endless_output_is_cut_and_the_log_is_bounded(runs):
    status = runs.run(**shell("yes", timeoutSeconds=2))
    assert (status["reason"], status["stdoutTruncated"]) == ("TimedOut", True)
    assert len(status["stdout"]) == 64 * 1024 < status["stdoutBytes"]
    pod = status["sandbox"]["podName"]
    assert f"logs {pod}" in status["message"]
    eventually(lambda: runs.get("pod", pod)["status"]["phase"] == "Succeeded")
    on_disk = runs.kubectl("logs", "--timestamps", pod)
    assert "the log is cut here" in on_disk[-200:]
    assert 1024 * 1024 < len(on_disk) <= 8 * 1024 * 1024


def test_cut_output_keeps_its_head_and_its_tail(runs):
    status = runs.run(code="print('first', '€' * 100_000, 'last', end='')")
    assert status["stdout"].startswith("first €€")
    assert status["stdout"].endswith("€€ last")
    assert (status["stdoutBytes"], status["stdoutTruncated"]) == (300_011, True)
    assert "stdoutBase64" not in status


def test_unflushed_text_survives_a_timeout(runs):
    code = "import time\nopen('so-far.txt', 'w').close()\nprint('so far', end='')\ntime.sleep(60)"
    status = runs.run(code=code, timeoutSeconds=1, outputs=["*.txt"])
    assert (status["reason"], status["stdout"]) == ("TimedOut", "so far")
    assert status["outputs"] == [{"path": "so-far.txt", "bytes": 0, "content": ""}]
    assert 1000 <= status["timing"]["runMs"] < 6000
    assert "timeoutSeconds" in status["message"]


def test_dollars_arrive_as_written(runs):
    text = "$$ $(HOME) $HOME `id` \"'\n"
    code = f"import json, os, sys\nprint(json.dumps([{text!r}, sys.argv[1], os.environ['A'], sys.stdin.read()]))"
    printed = runs.output(code=code, args=[text], env=[{"name": "A", "value": text}], stdin=text)
    assert json.loads(printed) == [text] * 4


def test_a_background_process_does_not_hold_the_run(runs):
    status = runs.run(**shell("sleep 60 & setsid sleep 60 & echo up"))
    assert (status["exitCode"], status["stdout"]) == (0, "up\n")
    assert seconds_between(status) < 30


@pytest.mark.parametrize("code", [124, 137])
def test_an_exit_code_is_not_mistaken_for_a_timeout_or_signal(runs, code):
    status = runs.run(**shell(f"exit {code}"))
    assert (status["phase"], status["reason"], status["exitCode"]) == ("Failed", "NonZeroExit", code)
    assert "signal" not in status


def test_a_signal_is_named(runs):
    status = runs.run(code="import os; os.abort()")
    assert (status["reason"], status["signal"], status["exitCode"]) == ("Signaled", "SIGABRT", 134)


def test_out_of_memory_keeps_what_was_printed(runs):
    status = runs.run(code="print('before')\nfill = b'x' * 2**30", resources={"memory": "256Mi"})
    assert (status["reason"], status["stdout"]) == ("OutOfMemory", "before\n"), status
    assert "256Mi" in status["message"]


def test_forking_without_end_meets_the_process_limit(runs):
    code = """
import errno, os, time
try:
    for count in range(10_000):
        if os.fork() == 0:
            time.sleep(60)
except OSError as error:
    print(errno.errorcode[error.errno], count)
    raise SystemExit(1)
"""
    # Under a current gVisor, 60 forks of a Python with numpy fill the default memory.
    bomb, neighbour = runs.submit(code=code, resources={"memory": "1Gi"}), runs.submit(code="print(1)")
    status = runs.ending(bomb)
    error, count = status["stdout"].split()
    assert (error, status["reason"]) == ("EAGAIN", "NonZeroExit")
    assert 56 <= int(count) <= 64
    assert (status["limitsReached"], "64 processes" in status["message"]) == (["processes"], True)
    assert runs.ending(neighbour)["stdout"] == "1\n"


def test_a_fork_bomb_is_ended_at_its_timeout(runs):
    code = "import os\nwhile True:\n    try: os.fork(); os.setsid()\n    except OSError: pass"
    status = runs.run(code=code, timeoutSeconds=2, resources={"processes": 16})
    assert status["reason"] == "TimedOut"


def test_scratch_is_one_total(runs):
    code = "head -c 60M /dev/zero > ~/a; head -c 60M /dev/zero > /workspace/b; head -c 60M /dev/zero > /tmp/c"
    status = runs.run(**shell(code))
    assert status["reason"] == "NonZeroExit"
    assert "No space left on device" in status["stderr"]
    assert (status["limitsReached"], "128Mi" in status["message"]) == (["scratch"], True)


def test_killing_the_runner_makes_up_no_success(runs):
    status = runs.run(**shell("kill -9 1; sleep 60", timeoutSeconds=5))
    # Linux itself, and so Kata, protects process 1.
    assert status["reason"] in ("SandboxLost", "TimedOut")
    assert status["phase"] == "Failed"
    assert "startTime" in status


def test_stopping_the_runner_does_not_outlive_the_deadline(runs):
    status = runs.run(**shell("sleep 0.2; kill -STOP 1; sleep 600", timeoutSeconds=1))
    assert status["reason"] == "TimedOut", status["message"]
    assert seconds_between(status) < 30
    eventually(lambda: not runs.get("pod", status["sandbox"]["podName"]))


def test_killing_the_bridge_loses_no_output(runs):
    code = """
echo one
for p in /proc/[0-9]*; do grep -qs bridg[e] $p/cmdline && kill -9 ${p#/proc/} && echo killed && break; done
echo two
"""
    assert runs.output(**shell(code)) == "one\nkilled\ntwo\n"


def test_garbage_on_the_channel_ends_only_that_run(runs):
    code = "for p in /proc/[0-9]*; do grep -qs bridg[e] $p/cmdline && echo garbage > $p/fd/1; done; sleep 2"
    status = runs.run(**shell(code))
    # Newer kernels refuse the write.
    assert status["reason"] == "SandboxLost" or "denied" in status["stderr"], status
    assert runs.output(code="print(1)") == "1\n"


def test_thread_counts_follow_the_cpu_limit(runs):
    code = """
import numpy, scipy.linalg, os
scipy.linalg.inv(numpy.eye(300))
print(len(os.listdir("/proc/self/task")), os.cpu_count(), os.environ["OMP_NUM_THREADS"])
"""
    assert runs.output(code=code) == "1 1 1\n"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing(runs, method):
    code = f"""
import multiprocessing
def square(x): return x * x
if __name__ == "__main__":
    with multiprocessing.get_context({method!r}).Pool(2) as pool:
        print(pool.map(square, range(4)))
"""
    assert runs.output(code=code) == "[0, 1, 4, 9]\n"


def test_a_plot_comes_back_as_a_png(runs):
    code = "import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.savefig('line.png')"
    status = runs.run(code=code, outputs=["*.png"])
    assert (status["reason"], status["stderr"]) == ("Completed", "")
    (plot,) = status["outputs"]
    image = base64.b64decode(plot["contentBase64"])
    assert (plot["path"], plot["bytes"]) == ("line.png", len(image))
    assert image.startswith(b"\x89PNG\r\n\x1a\n")
    assert image.endswith(b"IEND\xaeB`\x82")


def test_a_traceback_has_no_frame_of_ours(runs):
    status = runs.run(code="a = 1\nb = 2\nraise ValueError(a + b)\n")
    assert status["stderr"].splitlines() == [
        "Traceback (most recent call last):",
        '  File "/workspace/main.py", line 3, in <module>',
        "    raise ValueError(a + b)",
        "ValueError: 3",
    ]


def test_every_byte_goes_in_and_comes_out(runs):
    wrapped = base64.encodebytes(bytes(range(256))).decode()
    files = [{"path": "in/all bytes", "contentBase64": wrapped}]
    status = runs.run(**shell("mkdir -p out/deep; cp in/* out/deep/copy", files=files, outputs=["**/copy"]))
    assert status["outputs"] == [{"path": "out/deep/copy", "bytes": 256, "contentBase64": ALL_BYTES}]


def test_links_fifos_and_large_outputs_are_marked(runs):
    code = """
ln -s /etc/passwd link.out; ln -s /etc folder; mkfifo pipe.out
head -c 1M /dev/zero > big.out; echo a > z.out; false
"""
    status = runs.run(**shell(code, outputs=["*.out", "folder/*"]))
    assert status["outputs"] == [
        {"path": "big.out", "bytes": 1024 * 1024, "omitted": True},
        {"path": "link.out", "bytes": 0, "omitted": True},
        {"path": "pipe.out", "bytes": 0, "omitted": True},
        {"path": "z.out", "bytes": 2, "content": "a\n"},
    ]
    assert "omitted" in status["message"]


def test_ten_thousand_outputs_are_cut_and_marked(runs):
    status = runs.run(code="for n in range(10_000): open(f'{n}.out', 'w').close()", outputs=["*.out"])
    assert (status["reason"], status["outputsTruncated"]) == ("Completed", True)
    assert len(status["outputs"]) <= 100


@pytest.mark.parametrize("code", ["x = 1\r\nprint(x)\r\n", "\ufeffx = 1\nprint(x)\n"], ids=["CRLF", "BOM"])
def test_python_saved_on_windows_runs(runs, code):
    assert runs.output(code=code) == "1\n"


@pytest.mark.parametrize(
    ("code", "cause"), [("if true; then\r\necho a\r\nfi\r\n", "CRLF"), ("\ufeffecho a\n", "byte-order mark")]
)
def test_a_shell_script_saved_on_windows_is_told_why_it_failed(runs, code, cause):
    status = runs.run(**shell(code))
    assert status["reason"] == "NonZeroExit"
    assert cause in status["message"]


def test_a_missing_image_fails_in_seconds(runs, any_image, registry):
    began = time.monotonic()
    status = runs.run(className=any_image, image=f"{registry}/no-such-image:1", command=["true"])
    never_started(status, "ImagePullFailed", "no-such-image", "spec.image")
    assert time.monotonic() - began < 45


def test_a_missing_command(runs):
    status = runs.run(command=["no-such-command"])
    assert (status["reason"], status["exitCode"]) == ("CommandNotFound", 127)
    assert "no-such-command" in status["message"]


def test_a_script_runs_only_if_it_is_executable(runs):
    script = {"path": "go.sh", "content": '#!/bin/sh\necho "$@"'}
    assert runs.output(command=["./go.sh", "a"], args=["b"], files=[script | {"executable": True}]) == "a b\n"
    status = runs.run(command=["./go.sh"], files=[script])
    assert (status["reason"], status["exitCode"]) == ("CommandNotFound", 126)
    assert "executable: true" in status["message"]
