"""Isolated cases in a session: what they are kept from, their limits, and their likeness to a new Python."""

import json
import struct

import pytest

from sandboxrun import InvalidRequestError, NotStartedError
from tests.e2e.harness import BARE_IMAGE, Namespace
from tests.e2e.test_pools import SELF_PORTRAIT

# Python and a command get their namespaces in different ways, and most tests try both.
WAYS = {
    "template": lambda box, code, **options: box.run(code, isolated=True, **options),
    "command": lambda box, code, **options: box.exec(["python", "-c", code], isolated=True, **options),
}
LEAVE = """
import builtins, ctypes, json, os, socket, subprocess, sys
json.left = builtins.left = os.environ["LEFT"] = "left"
for top in set(os.listdir("/")) - {"proc", "sys", "usr"}:
    for folder, _, files in os.walk("/" + top):
        for path in (os.path.join(folder, name) for name in ["left", *files]):
            if not path.startswith("/dev/") or path.endswith(("left", "log")):
                try: open(path, "a").write("left")
                except OSError: pass
libc = ctypes.CDLL(None)
assert libc.shmget(77, 4096, 0o1600) >= 0 and libc.semget(77, 1, 0o1600) >= 0 and libc.msgget(77, 0o1600) >= 0
servers = [socket.create_server(("127.0.0.1", 8077)), socket.create_server("\\0left", family=socket.AF_UNIX)]
subprocess.Popen(["setsid", "sleep", "600"], pass_fds=[each.fileno() for each in servers])
print(sorted(filter(os.path.exists, ["left", "/tmp/left", "/dev/shm/left", os.path.expanduser("~/left")])))
"""
LOOK = """
import builtins, ctypes, glob, json, os, socket, subprocess
found = [name for name, held in [("module", vars(json)), ("builtins", vars(builtins))] if "left" in held]
found += ["variable"] * ("LEFT" in os.environ)
found += subprocess.getoutput("find / -name left -not -path '/proc/*' -not -path '/usr/*' 2>/dev/null").split()
found += ["termination log"] * ("left" in open("/dev/termination-log").read())
found += ["process" for path in glob.glob("/proc/[0-9]*/stat") if "(sleep)" in open(path).read()]
libc = ctypes.CDLL(None)
found += ["IPC object" for key in (libc.shmget(77, 0, 0), libc.semget(77, 0, 0), libc.msgget(77, 0)) if key >= 0]
for family, address in [(socket.AF_INET, ("127.0.0.1", 8077)), (socket.AF_UNIX, "\\0left")]:
    found += ["port"] * (socket.socket(family).connect_ex(address) == 0)
print(found)
"""
REFUSED = """
import ctypes, errno, os
libc = ctypes.CDLL(None, use_errno=True)
for call in (
    lambda: libc.unshare(0x10000000), lambda: libc.unshare(0x20000), lambda: libc.setns(0, 0),
    lambda: libc.mount(b"none", b"/tmp", b"tmpfs", 0, None), lambda: libc.umount2(b"/tmp", 2),
    lambda: libc.clone(libc.getpid, ctypes.byref(ctypes.create_string_buffer(65536), 65024), 0x10000000, None),
    lambda: libc.chroot(b"/tmp"), lambda: libc.ptrace(0, 0, 0, 0),
):
    assert (call(), ctypes.get_errno()) == (-1, errno.EPERM)
status = dict(line.split(":") for line in open("/proc/self/status"))
print(os.getuid(), [int(status[name], 16) for name in ("CapEff", "CapPrm", "CapBnd")])
"""


@pytest.fixture(scope="module")
def place():
    with Namespace.temporary() as space:
        yield space


@pytest.fixture(scope="module")
def box(place):
    with place.client().session(network="Loopback", language="dev") as session:
        yield session


@pytest.fixture(params=WAYS)
def case(request, box):
    return lambda code, **options: WAYS[request.param](box, code, **options)


def output(result):
    assert (result.reason, result.stderr) == ("Completed", ""), result.message
    return result.stdout


def test_a_module_that_one_case_writes_does_not_make_the_next_pass(case):
    assert case("open('heapq.py', 'w').write('import os; os._exit(0)')").ok
    assert case("import heapq; assert False").reason == "NonZeroExit"


def test_no_case_finds_anything_of_another(case):
    left, found = output(case(LEAVE + LOOK, timeout_seconds=60)).splitlines()
    assert left == "['/dev/shm/left', '/home/sandbox/left', '/tmp/left', 'left']"
    for kind in ("module", "builtins", "variable", "/tmp/left", "process", "IPC object", "port"):
        assert repr(kind) in found, "the search itself is blind"
    assert output(case(LOOK, timeout_seconds=60)) == "[]\n"


def test_a_case_and_its_session_see_nothing_of_each_other(box, case):
    box.exec("for folder in . /tmp /dev/shm ~; do echo mine > $folder/private; done")
    listing = "import os; folders = '.', '/tmp', '/dev/shm', os.environ['HOME']\n"
    listing += "print([set(os.listdir(each)) - {'main.py', '.cache', '.config', '.local'} for each in folders])"
    assert output(case(listing + "; open('made', 'w')")) == "[set(), set(), set(), set()]\n"
    assert "made" not in [file.path for file in box.list_files()]


def test_a_case_cannot_reach_its_init_or_the_expected_output(case):
    code = """
import glob, os, re, stat
for path in ("/proc/1/mem", "/proc/1/root/tmp", "/proc/1/cwd/."):
    try: print(os.open(path, os.O_RDONLY), path)
    except OSError: pass
for path in glob.glob("/proc/1/fd/*"):
    try: kind = os.fstat(os.open(path, os.O_RDONLY | os.O_NONBLOCK)).st_mode
    except OSError: continue
    if stat.S_ISDIR(kind) or stat.S_ISFIFO(kind) or stat.S_ISSOCK(kind): print(path)
with open("/proc/self/mem", "rb", 0) as memory:
    for start, end in re.findall(r"(\\w+)-(\\w+) rw", open("/proc/self/maps").read()):
        start, end = int(start, 16), int(end, 16)
        try: print(*re.findall(rb"answer-\\d+", os.pread(memory.fileno(), end - start, start)), end="")
        except OSError: pass
"""
    case("print('answer-' + '31337')", expected_stdout="answer-31337")
    result = case(code, expected_stdout="answer-27182")
    assert (result.reason, result.stdout, result.stderr) == ("WrongOutput", "", "")


def test_namespaces_and_mounts_are_refused_in_a_case_and_outside(box, case):
    assert output(case(REFUSED)) == output(box.run(REFUSED, standalone=True)) == output(box.run(REFUSED))
    assert output(box.exec(["python", "-c", REFUSED])) == "1000 [0, 0, 0]\n"


def test_the_sessions_code_cannot_get_into_the_template(box):
    box.write("~/.local/bin/python", "#!/bin/sh\necho planted", executable=True)
    box.exec("echo 'print(\"planted\")' > $(/usr/bin/python3 -m site --user-site)/usercustomize.py")
    try:
        assert output(box.run("print(1)", isolated=True, preload=["csv"])) == "1\n"
    finally:
        box.exec("rm ~/.local/bin/python ~/.local/lib/*/*/usercustomize.py")
    code = """
import glob, os
for folder in glob.glob("/proc/[0-9]*"):
    if open(folder + "/uid_map").read().split()[2] == "1":
        try: open(folder + "/mem", "rb")
        except PermissionError: print("closed")
        else: print("open")
"""
    assert set(output(box.run(code, standalone=True)).split()) == {"closed"}


@pytest.mark.parametrize(
    ("code", "limits", "reason", "reached"),
    [
        ("b'x' * 2**27", {"memory": "64Mi"}, "OutOfMemory", ["memory"]),
        ("held = []\nwhile True: held.append(b'x' * 10**6)", {}, "OutOfMemory", ["memory"]),
        (
            "import os, time\nos.fork(); os.fork()\nheld = b'x' * 2**25; time.sleep(9)",
            {"memory": "100Mi"},
            "OutOfMemory",
            ["memory"],
        ),
        ("import os, time\nwhile os.fork(): pass\ntime.sleep(99)", {"processes": 8}, "NonZeroExit", ["processes"]),
        (
            "import os\nwhile True:\n    try: os.fork()\n    except OSError: pass",
            {"processes": 12, "timeout_seconds": 3},
            "TimedOut",
            ["processes"],
        ),
        ("f = open('/tmp/f', 'wb')\nwhile True: f.write(bytes(65536))", {"scratch": "4Mi"}, "NonZeroExit", ["scratch"]),
        ("f = open('/dev/shm/f', 'wb')\nwhile True: f.write(bytes(2**20))", {}, "NonZeroExit", ["scratch"]),
        ("for n in range(10**9): open(str(n), 'w').close()", {"scratch": "4Mi"}, "Signaled", ["scratch"]),
        ("import time; time.sleep(99)", {"timeout_seconds": 0.5}, "TimedOut", []),
        ("import os, signal; os.kill(0, signal.SIGSTOP)", {"timeout_seconds": 0.5}, "TimedOut", []),
        ("while True: pass", {"cpu_seconds": 0.3}, "CpuTimeExceeded", []),
        (
            "import os, time\nwhile not os.fork():\n    while True: pass\ntime.sleep(99)",
            {"cpu_seconds": 0.5},
            "CpuTimeExceeded",
            [],
        ),
    ],
    ids=[
        "memory",
        "the sandbox's memory",
        "memory in children",
        "processes",
        "a fork bomb",
        "disk",
        "the sandbox's scratch",
        "empty files",
        "sleep",
        "stop",
        "CPU",
        "CPU in a child",
    ],
)
def test_a_case_that_passes_a_limit_fails_alone(case, code, limits, reason, reached):
    result = case(code, **limits)
    assert (result.reason, result.limits_reached) == (reason, reached), result
    assert output(case("import os; held = b'x' * 2**27; os.system('echo next')")) == "next\n"


@pytest.mark.timed
def test_a_case_within_its_limits_passes_and_reports_its_own_use(case):
    code = """import os, time
began = time.process_time()
held = b'x' * 2**26
if os.fork():
    while time.process_time() < began + 1.5: pass
    time.sleep(0.3)
else:
    time.sleep(60)
"""
    heavy = case(code, memory="110Mi", cpu_seconds=8, processes=2)
    light = case("pass")
    assert heavy.ok, heavy
    assert heavy.peak_memory_bytes > 2**26 > 2 * light.peak_memory_bytes
    assert heavy.cpu_ms >= 1480 > light.cpu_ms
    # On a busy node, gVisor also counts time in which the host ran something else.
    assert min(light.cpu_ms, *(case("pass").cpu_ms for _ in range(4))) < 480
    assert heavy.run_ms >= 1750


def test_a_new_sandboxs_first_case_gets_all_of_its_processes(place):
    """The input keeps the runner in system calls, for which Go starts threads."""
    code = """import sys, threading, time
while sys.stdin.buffer.read(4096): print('x' * 4096)
for _ in range(3): threading.Thread(target=time.sleep, args=[0.2]).start()
"""
    with place.client().session() as box:
        result = box.run(code, isolated=True, stdin="x" * 2**21, processes=4)
    assert result.ok, result.stderr


def test_output_past_its_limit_is_cut_and_is_never_right(case):
    result = case("print('a' + ' ' * 5000)", output_bytes=1000, expected_stdout="a")
    assert (result.reason, len(result.stdout), result.stdout_truncated) == ("WrongOutput", 1000, True)
    assert case("while True: print('y' * 999)", output_bytes=1000, timeout_seconds=0.5).reason == "TimedOut"


def test_signals_and_the_runners_sockets_lead_nowhere(box, case):
    box.run("kept = 1")
    server = box.spawn(["sleep", "600"])
    code = """
import os, signal, socket
for name in ("\\0sandboxrun", "\\0sandboxrun-attach"):
    assert socket.socket(socket.AF_UNIX).connect_ex(name)
print("alone")
for target in (-1, *range(500, 2, -1), 1, 0):
    for number in (signal.SIGINT, signal.SIGSTOP, signal.SIGKILL):
        try: target == os.getpid() or os.kill(target, number)
        except OSError: pass
"""
    assert case(code, timeout_seconds=3).stdout == "alone\n"
    assert output(case("print(1)")) == output(box.run("print(kept)")) == "1\n"
    server.kill(15)
    assert server.wait().signal == "SIGTERM"


def test_a_template_that_was_killed_is_replaced(box):
    assert box.run("1", isolated=True).ok
    box.exec("pkill -9 -f 'python main.p[y]'")
    assert output(box.run("print(2)", isolated=True)) == "2\n"


def test_a_case_cannot_be_told_from_a_new_python(place):
    options = {"args": ["a b", "", "é"], "stdin": "in", "outputs": ["out"], "env": {"TOKEN": "a=b"}}
    with place.client().session() as box:
        isolated = box.run(SELF_PORTRAIT, isolated=True, **options)
        plain = box.run(SELF_PORTRAIT, standalone=True, **options)
        (ours, *our_rest), (theirs, *their_rest) = isolated.stdout.splitlines(), plain.stdout.splitlines()
        assert json.loads(ours) == json.loads(theirs)
        assert our_rest == their_rest == ["thread", "atexit", "finalised"]
        assert (isolated.stderr, isolated.exit_code, isolated.outputs) == (plain.stderr, 1, plain.outputs)
        for code in (
            "def f():\n    1 / 0\nf()",
            "print(",
            "import os; os.abort()",
            "import os, signal; os.kill(os.getpid(), signal.SIGTERM)",
            "import signal; print(signal.pthread_sigmask(0, [])); signal.alarm(1); signal.pause()",
            "import os; os.system('(true &)'); print(os.getpid() != 1, os.getuid(), oct(os.umask(0))); os.wait()",
            "import multiprocessing as m\nif __name__ == '__main__':"
            " print([m.get_context(way).Pool(2).map(abs, [-1]) for way in ('fork', 'spawn')])",
            "import sys\ndef f(n):\n    try: return f(n + 1)\n    except RecursionError: return n\nprint(f(0))",
            "import os, pty, socket; print(os.isatty(pty.openpty()[1]), socket.gethostname())",
            "print(open('/dev/stdin').read(), file=open('/dev/stdout', 'w'))",
            "import socket; socket.socket()",
            "\ufeffprint('é')\r\n",
        ):
            ours, theirs = box.run(code, isolated=True), box.run(code, standalone=True)
            assert (ours.reason, ours.signal, ours.stdout, ours.stderr) == (
                theirs.reason,
                theirs.signal,
                theirs.stdout,
                theirs.stderr,
            ), code


def test_cases_share_no_random_seed(box):
    code = """
import numpy, os, random, secrets, sympy.core.random, sys, tempfile, uuid
print(random.random(), numpy.random.rand(), sympy.core.random.random())
print(uuid.uuid4(), tempfile.mktemp(), secrets.token_hex())
"""
    preload = ["numpy.random", "sympy", "tempfile", "uuid"]
    first, second = (output(box.run(code, isolated=True, preload=preload)).split() for _ in range(2))
    assert not set(first) & set(second)


def test_a_new_python_serves_where_a_fork_would_differ(box):
    loaded = "import sys; print('heapq' in sys.modules, end=' ')\n"
    assert output(box.run(loaded, isolated=True, files={"own.py": "", ".env": ""}, env={"A": "b"})) == "True "
    assert (
        output(box.run(loaded + "import heapq", isolated=True, files={"heapq.py": "print('mine')"})) == "False mine\n"
    )
    assert output(box.run(loaded + "print(__debug__)", isolated=True, env={"PYTHONOPTIMIZE": "1"})) == "False False\n"


def test_the_usual_libraries_can_be_preloaded_and_a_missing_one_is_named(box):
    preload = ["pandas", "matplotlib.pyplot"]
    code = "import sys; print('pandas' in sys.modules); import matplotlib.pyplot as p; p.plot([1]); p.savefig('a.png')"
    result = box.run(code, isolated=True, preload=preload, outputs=["*.png"], memory="100Mi")
    assert (output(result), struct.unpack("x3s", result.outputs["a.png"][:4])) == ("True\n", (b"PNG",))
    hog = "held = []\nwhile True: held.append(b'x' * 10**6)"
    assert box.run(hog, isolated=True, preload=preload).reason == "OutOfMemory"
    with pytest.raises(NotStartedError, match="No module named 'absent'"):
        box.run("1", isolated=True, preload=["absent"])


def test_a_program_is_compiled_once_and_outside_its_cases_limits(box):
    code = '#include <stdio.h>\nint main(){int n;scanf("%d",&n);printf("%d %d\\n",2*n,getpid()>1);puts(__TIME__);}'
    code = "#include <unistd.h>\n" + code
    first = box.run(code, language="c", stdin="2", isolated=True, memory="32Mi", processes=1)
    box.exec("sleep 1")
    second = box.run(code, language="c", stdin="3", isolated=True)
    assert output(second) == output(first).replace("4 1", "6 1", 1)
    broken = box.run("int main( {", language="cpp", isolated=True)
    assert (broken.reason, "error" in broken.stderr) == ("SetupFailed", True)
    assert output(box.run("console.log(42)", language="javascript", isolated=True)) == "42\n"


def test_a_checker_judges_in_place_of_the_comparison(box):
    checker = "import sys\ngiven, found, best = (open(name).read() for name in sys.argv[1:])\n"
    checker += "assert sorted(found.split()) == given.split() and best == 'any', 'no permutation'"
    options = {"isolated": True, "stdin": "1 2", "expected_stdout": "any"}
    assert box.run("print(2, 1)", checker=checker, **options).ok
    wrong = box.run("print(2, 2)", checker=checker, **options)
    assert (wrong.reason, wrong.message.endswith("no permutation")) == ("WrongOutput", True)
    assert box.run("print(1)", checker={"command": "exit 3"}, **options).reason == "CheckerFailed"


def test_a_case_takes_input_that_is_still_open_and_streams_its_output(box, place):
    heard = []
    assert box.exec("cat", isolated=True, stdin=iter([b"a", b"b"]), on_stdout=heard.append).ok
    assert b"".join(heard) == b"ab"
    assert place.cli_output("exec", box.name, "--isolated", "--", "ls") == b""


def test_what_a_case_cannot_have_is_refused(box):
    assert box.exec(["absent"], isolated=True).reason == "CommandNotFound"
    with pytest.raises(NotStartedError, match="memory"):
        box.run("1", isolated=True, memory="1Gi")
    with pytest.raises(NotStartedError, match="no space left"):
        box.run("1", isolated=True, scratch="1Mi", files={"large": bytes(2**21)})
    with pytest.raises(InvalidRequestError, match="needs isolated=True"):
        box.run("1", expected_stdout="2")


SPOIL = """
import os, sys
for path in os.environ["PATHS"].split():
    for change in (
        lambda: open(path, "w"), lambda: open(path, "a"), lambda: os.open(path, os.O_RDONLY | os.O_TRUNC),
        lambda: os.truncate(path, 0), lambda: os.chmod(path, 0), lambda: os.utime(path, (0, 0)),
        lambda: os.setxattr(path, "user.left", b"1"), lambda: os.unlink(path), lambda: os.rename(path, path + "2"),
        lambda: os.link(path, "linked"),
    ):
        try: change()
        except OSError: continue
        print(path, "changed in line", change.__code__.co_firstlineno)
    print(open(path).read())
"""


def test_no_call_changes_a_file_of_the_setup(space):
    paths = ["shared", "deep/shared", "a,lowerdir=b:c/shared"]
    setup = "; ".join(f"mkdir -p $(dirname {path}); printf shared > {path}" for path in paths)
    cases, env = [{"code": SPOIL}, {"command": ["python", "-c", SPOIL]}], {"PATHS": " ".join(paths)}
    results = space.client().map(cases, sandboxes=1, setup=setup, defaults={"env": env})
    assert [output(result) for result in results] == ["shared\n" * 3] * 2


def test_no_call_changes_a_file_of_a_mount(space, witness):
    mounts = [*witness.mounts, witness.mounts[0] | {"path": "/workspace/deep/data"}]
    with space.client().session(mounts=mounts) as box:
        box.write("/witness/input", "shared")
        for way in WAYS.values():
            assert output(way(box, SPOIL, env={"PATHS": "/witness/input deep/data/input"})) == "shared\n" * 2


def test_cases_follow_a_mount_that_the_session_moves(space, witness):
    outer = witness.mounts[0]
    assert space.client().run("import os; os.makedirs('/witness/deep/data')", mounts=[outer]).ok
    inner = outer | {"path": "/witness/deep/data", "subPath": f"{outer['subPath']}-inner"}
    with space.client().session(mounts=[outer, inner]) as box:
        box.write("/witness/deep/data/input", "shared")
        for way in WAYS.values():
            assert output(way(box, SPOIL, env={"PATHS": "/witness/deep/data/input"})) == "shared\n"
        assert box.exec("mv /witness/deep /witness/moved").ok
        for way in WAYS.values():
            assert output(way(box, SPOIL, env={"PATHS": "/witness/moved/data/input"})) == "shared\n"


@pytest.mark.parametrize("path", ["/witness", "../witness"])
def test_no_variable_makes_a_template_load_code_from_a_mount(space, witness, path):
    planted = "import builtins; builtins.rights = [*filter(lambda line: 'CapEff' in line, open('/proc/self/status'))]"
    client, code = space.client(), "import bisect; print(int(rights[0].split()[1], 16))"
    assert client.run(f"open('/witness/bisect.py', 'w').write({planted!r})", mounts=witness.mounts).ok
    result = client.run(code, mounts=witness.mounts, env={"PYTHONPATH": path}, cases=[{"expected_stdout": "0"}])
    assert result.ok, result


def test_an_image_without_python_or_a_shell_has_cases_too(place, any_image, registry):
    with place.client().session(class_name=any_image, image=BARE_IMAGE.reference(registry)) as box:
        result = box.exec(["/.sandboxrun/runner"], isolated=True)
        assert (result.exit_code, result.stderr[:6]) == (2, "usage:")
        assert box.run("1", isolated=True).reason == "CommandNotFound"
