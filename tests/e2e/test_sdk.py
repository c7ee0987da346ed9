import asyncio
import hashlib
import os
import random
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

import sandboxrun
from sandboxrun import AsyncClient, Client
from sandboxrun.client.kube import bodies, websocket
from tests.e2e.harness import GO_IMAGE, PROCESSES, UNWATCHED_HOG, Namespace, eventually

ALL_BYTES = bytes(range(256))


@pytest.fixture(scope="module")
def box():
    with Namespace.temporary() as space, space.client() as client, client.session(scratch="64Mi") as session:
        yield session


def test_a_failure_of_the_code_is_a_result(common):
    code = """import sys; print('{"k": true,  "n": 1.0}'); sys.stderr.buffer.write(open('in', 'rb').read()); exit(3)"""
    result = common.client().run(code=code, files={"in": ALL_BYTES}, outputs=["in"])
    assert (result.ok, result.reason, result.exit_code) == (False, "NonZeroExit", 3)
    assert result.stdout == '{"k": true,  "n": 1.0}\n'
    assert result.stderr_bytes == result.outputs["in"] == ALL_BYTES


def test_a_failure_to_run_it_is_a_typed_error(common):
    client = common.client()
    with pytest.raises(sandboxrun.NotStartedError, match=r"spec\.size") as refused:
        client.run("1", size="vast")
    assert refused.value.reason == "Rejected"
    with pytest.raises(sandboxrun.InvalidRequestError, match="512Mi or 2Gi"):
        client.run("1", memory="2 GB")
    with pytest.raises(sandboxrun.NotFoundError, match="absent"):
        client.get_session("absent")
    with pytest.raises(sandboxrun.NotStartedError, match="vast"):
        client.create_session("refused", size="vast")
    assert not common.get("sandboxsession", "refused")


@contextmanager
def relay_that_loses_the_first_answer(folder):
    """A kubeconfig for the real API server, through a relay that cuts its first connection at the first long answer."""
    config = yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_text())
    cluster = config["clusters"][0]["cluster"]
    upstream, cuts = urlsplit(cluster["server"]), []

    def copy(source, target, request_seen, is_upward):
        with suppress(OSError):
            while data := source.recv(65536):
                if is_upward and len(data) > 4000:
                    request_seen.set()
                elif not is_upward and request_seen.is_set() and len(data) > 4000 and not cuts:
                    cuts.append(True)
                    break
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def serve(listener):
        with suppress(OSError):
            while near := listener.accept()[0]:
                far, seen = socket.create_connection((upstream.hostname, upstream.port)), threading.Event()
                for ends in ((near, far, seen, True), (far, near, seen, False)):
                    threading.Thread(target=copy, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=(listener,), daemon=True).start()
        cluster["server"] = f"https://127.0.0.1:{listener.getsockname()[1]}"
        cluster.setdefault("tls-server-name", upstream.hostname)
        (folder / "config").write_text(yaml.safe_dump(config))
        yield folder / "config", cuts


def test_a_retried_request_never_runs_code_twice(space, witness, tmp_path):
    spec = witness.spec("echo done #" + "x" * 10_000)
    with relay_that_loses_the_first_answer(tmp_path) as (config, cuts):
        first = Client(space.name, kubeconfig=config).run(**spec)
    again = space.client().run(**spec, name=first.resource["metadata"]["name"])
    assert (cuts, first.stdout, again.stdout, witness.starts()) == ([True], "done\n", "done\n", ["start"])
    with pytest.raises(sandboxrun.InvalidRequestError, match="already exists"):
        space.client().run("other code", name=first.resource["metadata"]["name"])


def test_statements_share_variables_and_tracebacks_show_only_the_code(box):
    assert box.run("def fail():\n\n    raise ValueError(x)\nx = 41").ok
    assert box.run("x += 1; print(x)").stdout == "42\n"
    failed = box.run("fail()")
    assert (failed.reason, failed.exit_code, failed.state_lost) == ("NonZeroExit", 1, False)
    assert "line 3, in fail\n    raise ValueError(x)\n" in failed.stderr
    assert failed.stderr.count('File "') == failed.stderr.count('File "<run-') == 2
    assert [
        box.run(code).exit_code for code in ("exit(7)", "(", "\ufeffx\r\nx\r\n", "import sys; sys.stdin.read()")
    ] == [7, 1, 0, 0]
    assert box.run("import os\nif os.fork(): os.wait(); print('parent')").stdout == "parent\n"
    pooled = "import multiprocessing as m\nwith m.get_context('fork').Pool(2) as p: print(p.map(abs, [-1, -2]))"
    assert box.run(pooled).stdout == "[1, 2]\n"
    assert box.run("print('x' in globals(), __file__)", standalone=True).stdout == "False /workspace/main.py\n"
    assert box.run("echo $1 > out", language="shell", args=["a"], outputs=["out", "main.*"]).outputs == {"out": b"a\n"}


def test_exec_streams_both_ways_without_a_cap(box):
    data, digest, errors = random.Random(1).randbytes(20 << 20), hashlib.sha256(), []
    result = box.exec("cat; echo apart >&2; exit 3", stdin=data, on_stdout=digest.update, on_stderr=errors.append)
    assert (result.exit_code, digest.digest(), b"".join(errors)) == (3, hashlib.sha256(data).digest(), b"apart\n")
    assert box.exec(r"printf '\303'; sleep 0.2; printf '\251'").stdout == "é"
    assert box.exec(["echo", "$$", "$(HOME)"]).stdout == "$$ $(HOME)\n"
    assert (box.exec(["no-such"]).reason, box.exec(["no-such"]).exit_code) == ("CommandNotFound", 127)
    assert box.exec("sleep 99", stdin=data, timeout_seconds=1).reason == "TimedOut"


def test_the_api_server_answers_the_pings_of_a_quiet_command(box, monkeypatch):
    monkeypatch.setattr(websocket, "PING_SECONDS", 0.5)
    monkeypatch.setattr(websocket, "SILENCE_SECONDS", 3)
    assert box.exec("sleep 5; echo awake").stdout == "awake\n"


def test_attached_work_is_as_confined_as_a_run(box):
    probe = "import socket; socket.socket()"
    assert "PermissionError" in box.exec(["python", "-c", probe]).stderr
    assert "PermissionError" in box.run(probe).stderr
    bomb = box.exec(
        ["python", "-c", "import threading as t\nwhile True: t.Thread(target=t.Event().wait).start()"],
        timeout_seconds=4,
    )
    assert "can't start new thread" in bomb.stderr
    assert (bomb.limits_reached, "limit of processes" in bomb.message) == (["processes"], True)


def test_a_caller_that_leaves_takes_its_processes_along(box):
    def leave(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        box.exec("setsid tail -f /dev/null & yes", on_stdout=leave)
    eventually(lambda: not {"(tail)", "(yes)"} & set(box.exec(PROCESSES).stdout.split()), seconds=10)


def test_several_threads_at_once(box):
    box.exec("mkfifo /tmp/meeting")
    with ThreadPoolExecutor() as threads:
        results = list(threads.map(box.exec, ["cat /tmp/meeting", "echo met > /tmp/meeting"]))
    assert results[0].stdout == "met\n"


def test_a_default_session_serves_crowds_beside_a_terminal_that_nobody_reads(space):
    async def main():
        async with AsyncClient(space.name) as client, asyncio.timeout(180), client.session() as box:
            stuck = asyncio.Event()

            async def never_return(_):
                stuck.set()
                await asyncio.Event().wait()

            terminal = asyncio.create_task(box.exec("yes", terminal=sandboxrun.Terminal(), on_stdout=never_return))
            await stuck.wait()
            runs = [box.run("print(42)") for _ in range(250)]
            results = await asyncio.gather(*runs, *(box.exec(["echo", "42"], timeout_seconds=30) for _ in range(100)))
            assert not terminal.done()
            terminal.cancel()
            return [(result.reason, result.stdout) for result in results]

    assert asyncio.run(main()) == [("Completed", "42\n")] * 350


def test_runs_are_submitted_listed_awaited_cancelled_and_deleted(space):
    client = space.client()
    quick, slow = client.submit("print(42)", labels={"pace": "quick"}), client.submit(command=["sleep", "99"])
    assert [run.name for run in client.list_runs("pace=quick")] == [quick.name]
    assert client.wait_for_run(quick.name).stdout == "42\n"
    space.running(slow.name)
    client.cancel_run(slow)
    assert client.wait_for_run(slow).reason == "Cancelled"
    client.delete_run(slow)
    assert [(run.name, run.ended) for run in client.list_runs()] == [(quick.name, True)]


def test_the_largest_code_that_the_client_lets_through_is_stored_and_runs(common):
    count = (bodies.MAX_STORED_BYTES - 4096) // 6
    assert common.client().run(f"print(len('{'<' * count}'))").stdout == f"{count}\n"


def test_files_and_folders_go_in_and_come_out(box, tmp_path):
    source = tmp_path / "tree"
    (source / "empty").mkdir(parents=True)
    files = {"bytes": ALL_BYTES * 5000, "nothing": b"", "a b/é.sh": b"#!/bin/sh\necho ran"}
    (source / "a b").mkdir()
    for name, content in files.items():
        (source / name).write_bytes(content)
    (source / "a b/é.sh").chmod(0o755)
    (source / "link").symlink_to("/etc/passwd")
    assert box.upload(source).size == sum(map(len, files.values()))
    assert box.exec("'tree/a b/é.sh'; readlink tree/link").stdout == "ran\n/etc/passwd\n"
    assert box.download("tree", tmp_path / "back").skipped == ["link"]
    assert {name: (tmp_path / "back" / name).read_bytes() for name in files} == files
    assert sorted(os.listdir(tmp_path / "back")) == ["a b", "bytes", "empty", "nothing"]
    assert os.access(tmp_path / "back/a b/é.sh", os.X_OK)
    box.write("new/folder/file", "é")
    assert box.read("/workspace/new/folder/file") == "é".encode()
    assert box.list_files("new/folder") == [sandboxrun.FileInfo("file", "file", 2)]
    with pytest.raises(sandboxrun.NotFoundError, match="absent"):
        box.read("absent")


def test_a_transfer_that_fails_leaves_no_half_file(box, tmp_path):
    box.exec("mkdir -p half; echo old > half/file; mkfifo /tmp/fifo; head -c 3000000 /dev/zero > /tmp/large")
    with pytest.raises(sandboxrun.TransferError, match=r"half/file: .*scratch"):
        box.write("half/file", bytes(70 << 20))
    assert box.exec("ls -A half; cat half/file").stdout == "file\nold\n"
    with pytest.raises(sandboxrun.TransferError, match="limit of 2000000"):
        box.download("/tmp/large", tmp_path, max_bytes=2_000_000)
    with pytest.raises(sandboxrun.TransferError, match="not a regular file"):
        box.read("/tmp/fifo")
    assert os.listdir(tmp_path) == []


def test_a_session_is_removed_on_any_exit_and_a_memory_kill_is_a_result(space):
    def fail_inside():
        with space.client().session(memory="256Mi") as session:
            result = session.run("print('begun'); import time; time.sleep(0.2); " + UNWATCHED_HOG)
            assert (result.reason, result.stdout, result.state_lost) == ("OutOfMemory", "begun\n", True)
            session.run("1")

    with pytest.raises(sandboxrun.NotStartedError, match="256Mi"):
        fail_inside()
    assert space.list("sandboxsessions") == []


def test_a_call_ends_although_the_code_has_stopped_the_runner(space, monkeypatch):
    monkeypatch.setattr("sandboxrun.client.attach.remote.RESULT_GRACE_SECONDS", 2)
    monkeypatch.setattr("sandboxrun.client.attach.remote.VERDICT_PATIENCE_SECONDS", 0.1)
    with space.client().session() as session, pytest.raises(sandboxrun.SandboxLostError, match="no answer in time"):
        session.exec("kill -STOP 1; sleep 99", timeout_seconds=1)


def test_a_cell_gives_its_value_and_figures(box, common):
    code = "import importlib.util as u; u.find_spec('matplotlib.pyplot')\n"
    code += "import matplotlib.pyplot as plt\nfor n in (1, 2): plt.plot([0, n]); plt.show()\nprint('a')\n{'k': 6 * 7}"
    for runner in (box, common.client()):
        result = runner.run(code, display=True)
        assert (result.value, result.stdout, result.stderr) == ("{'k': 42}", "a\n", "")
        assert [figure[:4] for figure in set(result.figures)] == [b"\x89PNG"] * 2
    assert box.run("x = 1", display=True).value is None
    assert box.run("'x' * 99999", display=True).value.endswith("[cut: 100001 characters in all]")
    assert box.run("1\n1 / 0", display=True).stderr.count("File ") == 1


def test_a_go_program_in_an_image_with_none_of_our_files(common, any_image, registry):
    with common.client().session(
        class_name=any_image, image=GO_IMAGE.reference(registry), cpu=2, memory="1Gi"
    ) as session:
        session.write("main.go", "package main\nfunc main() { println(6 * 7) }\n")
        # It compiles Go's runtime first, with the small share of the CPU that a sandbox requests.
        result = session.exec(["go", "run", "main.go"], timeout_seconds=300)
        assert (result.exit_code, result.stderr) == (0, "42\n")
        assert session.run("print(1)").reason == "CommandNotFound"
