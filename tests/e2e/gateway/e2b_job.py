"""A whole job with whichever release of E2B's Python packages is on the path."""

import time
import urllib.request

from e2b import CommandExitException, FileType, NotFoundException, PtySize, SandboxQuery, TimeoutException
from e2b_code_interpreter import Sandbox


def raised(kind, call, *arguments, **options):
    try:
        call(*arguments, **options)
    except kind as error:
        return error
    raise AssertionError(f"no {kind.__name__}")


def commands(box):
    done = box.commands.run("echo $GREETING $OWN; pwd >&2", envs={"OWN": "you"})
    assert (done.stdout, done.stderr) == ("hello you\n", "/home/user\n"), done
    assert raised(CommandExitException, box.commands.run, "exit 3").exit_code == 3
    raised(TimeoutException, box.commands.run, "sleep 30", timeout=1)
    assert box.commands.run("seq 500000").stdout.split() == [str(number + 1) for number in range(500000)]
    reader = box.commands.run("read word; echo got $word", background=True, stdin=True)
    assert reader.pid in [each.pid for each in box.commands.list()]
    again = box.commands.connect(reader.pid)
    box.commands.send_stdin(reader.pid, "it\n")
    assert again.wait().stdout == "got it\n"
    sleeper = box.commands.run("sleep 300", background=True)
    assert sleeper.kill()
    assert not box.commands.kill(999999)


def terminal(box):
    shell, shown = box.pty.create(PtySize(rows=24, cols=80)), []
    box.pty.resize(shell.pid, PtySize(rows=30, cols=100))
    box.pty.send_stdin(shell.pid, b"stty size; exit\n")
    shell.wait(on_pty=shown.append)
    assert b"30 100" in b"".join(shown), shown


def files(box):
    assert box.files.make_dir("data")
    assert not box.files.make_dir("data")
    watch = box.files.watch_dir("data")
    assert box.files.write("data/é b.bin", bytes(range(256))).path == "/home/user/data/é b.bin"
    assert ("é b.bin", "create") in [(event.name, event.type.value) for event in watch.get_new_events()]
    watch.stop()
    box.files.rename("data/é b.bin", "data/deep/c.bin")
    assert box.files.read("data/deep/c.bin", format="bytes") == bytes(range(256))
    listed = [(each.name, each.type) for each in box.files.list("data", depth=2)]
    assert listed == [("deep", FileType.DIR), ("c.bin", FileType.FILE)]
    with urllib.request.urlopen(box.download_url("data/deep/c.bin", use_signature_expiration=60)) as answer:
        assert answer.read() == bytes(range(256))
    box.files.remove("data")
    raised(NotFoundException, box.files.read, "data/deep/c.bin")


def git(box):
    box.git.init("project")
    box.files.write("project/a.txt", "a")
    box.git.add("project")
    box.git.commit("project", "First", author_name="Agent", author_email="agent@example.test")
    assert box.git.status("project").is_clean


def interpreter(box):
    assert box.run_code("x = 6; print('a')").logs.stdout == ["a\n"]
    other = box.create_code_context(cwd="/tmp")
    assert box.run_code("x", context=other).error.name == "NameError"
    assert box.run_code("import os; os.getcwd()", context=other).text == "/tmp"
    box.remove_code_context(other)
    assert box.run_code("x * 7").text == "42"
    (figure,) = box.run_code("import matplotlib.pyplot as p; p.bar(['a'], [x]); p.show()").results
    assert (figure.png[:5], figure.chart.elements[0].value) == ("iVBOR", 6)


with Sandbox.create(metadata={"job": (mark := f"a b&{time.time()}")}, envs={"GREETING": "hello"}) as sandbox:
    (found,) = Sandbox.list(SandboxQuery(metadata={"job": mark})).next_items()
    for part in (commands, terminal, files, git, interpreter):
        part(Sandbox.connect(found.sandbox_id))
    sandbox.set_timeout(1000)
    assert 900 < sandbox.get_info().end_at.timestamp() - time.time() <= 1000
assert not sandbox.is_running()
raised(NotFoundException, Sandbox.connect, sandbox.sandbox_id)
print("done")
