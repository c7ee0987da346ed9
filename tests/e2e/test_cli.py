import fcntl
import json
import os
import pty
import random
import select
import signal
import subprocess
import sys
import termios
import urllib.request
from contextlib import contextmanager

import pytest
import yaml

from cluster.shell import run
from dev.images import OPERATOR
from dev.paths import ROOT
from tests.e2e.harness import SCRIPTS, KubectlError, Namespace, eventually, kubectl

ALL_BYTES = bytes(range(256))
IN_BOX = ("--session", "box")


@pytest.fixture(scope="module")
def shared():
    with Namespace.temporary() as space:
        assert space.cli_output("session", "create", "box", "--network", "loopback", "-l", "dev") == b"box\n"
        yield space


@contextmanager
def started(command, **options):
    with subprocess.Popen(command, **{"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE} | options) as process:
        try:
            yield process
        finally:
            process.kill()


def test_run_gives_the_codes_own_bytes_and_exit_code(shared, tmp_path):
    script = tmp_path / "script.sh"
    script.write_text('cat; printf "a\\377b$1$2" >&2; exit 3')
    assert shared.cli("run", script, "x", "--", "--y", stdin=b"in\r\n") == (3, b"in\r\n", b"a\xffbx--y")


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ((*IN_BOX, "--timeout", "1s", "--", "sleep", "9"), 124, "after 1 s"),
        ((*IN_BOX, "--", "no-such"), 127, "not found"),
        ((*IN_BOX, "-c", "print('x' * 99999)"), 0, "stdout of 100000 bytes was cut"),
        (("--size", "vast", "-c", "1"), 125, "micro"),
        (("--follow", "--timeout", "2d", "-c", "1"), 125, "over the limit"),
        (("--follow", "--size", "xl", "--start-timeout", "1", "-c", "1"), 125, "within 1 s"),
        (("-n", "absent", "-c", "1"), 125, "namespace"),
    ],
)
def test_each_failure_gets_its_exit_code_and_one_line(shared, arguments, code, words):
    actual, _, stderr = shared.cli("run", *arguments)
    assert (actual, stderr.count(b"\n")) == (code, 1), stderr
    assert words in stderr.decode()


def test_no_cluster_no_crd_and_no_permission(shared, tmp_path):
    def complaint(change):
        config = json.loads(kubectl("config", "view", "--raw", "--flatten", "--minify", "-ojson"))
        change(config["clusters"][0]["cluster"], config["users"][0]["user"])
        (tmp_path / "config").write_text(json.dumps(config))
        code, _, stderr = shared.cli("ls", "--kubeconfig", tmp_path / "config")
        assert (code, stderr.count(b"\n")) == (1, 1), stderr
        return stderr.decode()

    assert "Cannot reach" in complaint(lambda cluster, _: cluster.update(server="https://127.0.0.1:1"))
    # Under this path the real server knows our kinds no more than one without the CRDs does.
    assert "not installed" in complaint(lambda cluster, _: cluster.update(server=cluster["server"] + "/apis/none"))
    assert "create rolebinding" in complaint(lambda _, user: user.update({"as": "nobody"}))


def test_data_of_any_size_goes_in_and_out(space, tmp_path):
    data = random.Random(2).randbytes(50 << 20)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/in").write_bytes(data)
    (tmp_path / "main.py").write_text("word = 'imported'")
    code = (
        "import main, os, shutil, sys; os.mkdir('out'); os.rename('data/in', 'out/copy')\n"
        "print(main.word, file=sys.stderr)\n"
        "shutil.copyfileobj(sys.stdin.buffer, sys.stdout.buffer); sys.exit(4)"
    )
    flags = ["--upload", "data/in", "--upload", "main.py", "--download", "out/*"]
    piped = ALL_BYTES * 20_000
    assert space.cli("run", "-c", code, *flags, stdin=piped, cwd=tmp_path) == (4, piped, b"imported\n")
    assert (tmp_path / "out/copy").read_bytes() == data
    assert space.list("sandboxsessions") == []


def test_ctrl_c_cancels_a_followed_run_and_removes_its_session(space):
    with started(space.command("run", "--name=slow", "--follow", "--", "sh", "-c", "echo begun; sleep 99")) as process:
        assert process.stdout.readline() == b"begun\n"
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 128 + signal.SIGINT
    assert space.ending("slow")["reason"] == "Cancelled"
    space.assert_no_pod_is_left()


def test_a_followed_run_that_is_repeated_with_unreadable_stdin_runs_once(shared):
    command = shared.command("run", *IN_BOX, "--name=again", "--follow", "--", "sh", "-c", "echo x >> count; cat count")
    with open(os.devnull, "wb") as unreadable:
        results = [subprocess.run(command, stdin=unreadable, capture_output=True, timeout=60) for _ in range(2)]
    assert [(done.returncode, done.stdout, done.stderr) for done in results] == [(0, b"x\n", b"")] * 2


def test_a_follower_that_stalls_or_dies_costs_only_its_run(shared):
    with started(shared.command("run", *IN_BOX, "--name=stalled", "--follow", "--timeout=3", "--", "yes")):
        eventually(lambda: shared.get("sandboxrun", "stalled"))
        assert shared.ending("stalled")["exitCode"] == 137
    command = shared.command("run", *IN_BOX, "--name=killed", "--", "sh", "-c", "echo begun; cat && touch committed")
    with started(command, stdin=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"begun\n"
    assert shared.ending("killed")["reason"] == "Cancelled"
    assert shared.cli("exec", "box", "--", "test", "-e", "committed")[0] == 1


def test_a_dry_run_prints_a_manifest_in_which_text_stays_text(shared):
    text = "a: 'b'\n- \"$$\" #\r\n"
    printed = shared.cli_output(
        "run", "--dry-run", "-c", text, "-e", f"A={text}", "-e", "B=1", "--cpu", "0.5", "--ttl", "2m"
    )
    stored = json.loads(shared.kubectl("create", "--dry-run=server", "-ojson", "-f-", stdin=printed.decode()))
    env = [{"name": "A", "value": text}, {"name": "B", "value": "1"}]
    assert stored["spec"] == {"code": text, "env": env, "resources": {"cpu": "0.5"}, "ttlSecondsAfterFinished": 120}


@pytest.mark.parametrize("place", [{}, {"sessionName": "box"}], ids=["alone", "in a session"])
def test_logs_ls_cancel_and_rm(shared, place):
    name = shared.submit(command=["sh", "-c", "echo begun; sleep 99"], **place)
    with started(shared.command("logs", "-f", name)) as process:
        assert process.stdout.readline() == b"begun\n"
        assert shared.cli_output("logs", name) == b"begun\n"
        assert [name, "Running"] in [row.split()[:2] for row in shared.cli_output("ls").decode().splitlines()]
        shared.cli_output("cancel", name)
        assert process.wait(30) == 0
    assert shared.ending(name)["reason"] == "Cancelled"
    assert shared.cli_output("logs", name) == b"begun\n"
    shared.cli_output("rm", name)
    assert name not in [item["metadata"]["name"] for item in yaml.safe_load(shared.cli_output("ls", "-oyaml"))["items"]]


def test_it_is_a_kubectl_plugin_and_completes_names(shared):
    env = {"PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"}
    printed = run("kubectl", "sandboxrun", "run", "-n", shared.name, *IN_BOX, "-c", "print(1)", "-ojson", env=env)
    assert json.loads(printed)["status"]["stdout"] == "1\n"
    words = {
        "COMP_WORDS": f"sandboxrun exec -n {shared.name} b",
        "COMP_CWORD": "4",
        "_SANDBOXRUN_COMPLETE": "bash_complete",
    }
    assert run(SCRIPTS / "sandboxrun", env=words) == "plain,box\n"
    assert "box\n" in run("kubectl", "__complete", "sandboxrun", "exec", "-n", shared.name, "b", env=env)
    assert b"complete -o nosort" in shared.cli_output("completion", "bash")


def test_exec_and_cp(shared, tmp_path):
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/file").write_bytes(ALL_BYTES)
    shared.cli_output("cp", tmp_path / "tree", "box:/tmp")
    script = "cat - /tmp/tree/file; ln -s /etc/passwd /tmp/tree/link; echo $A >&2; exit 9"
    done = shared.cli("exec", "-i", "-e", "A=b", "box", "--", "sh", "-c", script, stdin=ALL_BYTES)
    assert done == (9, ALL_BYTES * 2, b"b\n")
    code, _, stderr = shared.cli("cp", "box:/tmp/tree", tmp_path / "back")
    assert code == 0, stderr
    assert (code, os.listdir(tmp_path / "back"), (tmp_path / "back/file").read_bytes()) == (0, ["file"], ALL_BYTES)
    assert b"link" in stderr


def test_the_terminal_through_a_real_pty(shared):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (30, 100))
    before = termios.tcgetattr(ours)

    def type_and_expect(keys, text):
        os.write(ours, keys)
        seen = b""
        while text not in seen:
            assert select.select([ours], [], [], 30)[0], seen
            seen += os.read(ours, 4096)

    options = {"stdin": theirs, "stdout": theirs, "stderr": theirs, "start_new_session": True}
    options["preexec_fn"] = lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    with started(shared.command("exec", "-it", "box", "--", "bash", "--norc"), **options) as process:
        type_and_expect(b"", b"$ ")
        type_and_expect(b"stty size\r", b"30 100")
        type_and_expect(b"sh -c 'trap \"stty size\" WINCH; echo wait$((1+1)); while sleep 0.1; do :; done'\r", b"wait2")
        termios.tcsetwinsize(ours, (40, 120))
        type_and_expect(b"", b"40 120")
        type_and_expect(b"\x03", b"$ ")
        type_and_expect(b"echo status $?\r", b"status 130")
        os.write(ours, b"exit 5\r")
        assert process.wait(30) == 5
    assert termios.tcgetattr(ours) == before


def test_port_forward(shared):
    serve = "head -c 5000000 /dev/zero > /tmp/page; python -m http.server -d /tmp 8000 2>/dev/null & "
    shared.cli_output("exec", "box", "--", "sh", "-c", serve + "until curl -sI localhost:8000; do sleep 0.2; done")
    with started(shared.command("port-forward", "box", ":8000")) as process:
        address = process.stdout.readline().decode().split()[2]
        for _ in range(3):
            assert urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                f"http://{address}/page"
            ).read() == bytes(5_000_000)


def test_a_commit_made_inside_is_fetched_out_and_nothing_else(space, tmp_path):
    def git(*arguments):
        return run("git", "-C", tmp_path, *arguments, env={"PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"})

    git("init", "--initial-branch=trunk")
    git("config", "user.name", "Test")
    git("config", "user.email", "test@example.test")
    (tmp_path / "file").write_text("outside\n")
    git("add", "file")
    git("commit", "--message=first")
    space.cli_output("session", "create", "work", "--clone", tmp_path)
    script = (
        f"echo inside >> file && git commit -qam second && git tag planted && pip --version &&"
        f" git config core.fsmonitor 'touch {tmp_path}/ran' && echo 'touch {tmp_path}/ran' > .git/hooks/post-merge"
    )
    space.cli_output("exec", "work", "--", "sh", "-c", script)
    git("fetch", "sandbox-work")
    git("merge", "sandbox-work/trunk")
    assert (tmp_path / "file").read_text() == "outside\ninside\n"
    assert (git("log", "--format=%an %s"), git("tag")) == ("Test second\nTest first\n", "")
    assert sorted(os.listdir(tmp_path)) == [".git", "file"]


def test_a_scoped_token_reaches_its_session_and_nothing_else(shared, tmp_path):
    config = tmp_path / "config"
    config.write_bytes(shared.cli_output("session", "token", "box"))
    other = shared.session()
    own_pod, other_pod = (shared.session_in(name, "Ready")["sandbox"]["podName"] for name in ("box", other))
    assert shared.cli_output("exec", "--kubeconfig", config, "box", "--", "echo", "in") == b"in\n"
    for refused in (
        ["exec", other, "--", "true"],
        ["run", *IN_BOX, "-c", "1"],
        ["session", "rm", "box"],
        ["session", "ls"],
        ["ls"],
    ):
        assert b"forbidden" in shared.cli("--kubeconfig", config, *refused)[2]
    for request in (
        ["exec", own_pod, "--", "true"],
        ["exec", own_pod, "--", "/.sandboxrun/runner", "bridge"],
        ["exec", other_pod, "--", "/.sandboxrun/runner", "attach"],
        ["get", "secrets"],
        ["logs", own_pod],
    ):
        with pytest.raises(KubectlError, match="orbidden"):
            shared.kubectl("--kubeconfig", config, *request)
    # kubectl gives up at reading the Pod, so ask for the exec itself.
    for pod, words in ((own_pod, "may only attach"), (other_pod, "cannot get resource")):
        with pytest.raises(KubectlError, match=words):
            kubectl(
                "--kubeconfig",
                config,
                "get",
                "--raw",
                f"/api/v1/namespaces/{shared.name}/pods/{pod}/exec?stdout=1&command=id",
            )


def test_the_user_role_suffices_and_execs_nothing_but_attach(space, python_image):
    space.kubectl("create", "rolebinding", "user", "--clusterrole=sandboxrun-user", "--user=someone")
    space.kubectl("create", "role", "pods", "--verb=get", "--resource=pods")
    space.kubectl("create", "rolebinding", "pods", "--role=pods", "--user=someone")
    foreign, (spare,) = space.start_pod(python_image, "sleep", "99"), space.full(space.pool())
    with pytest.raises(KubectlError, match="may only attach"):
        space.kubectl("--as=someone", "exec", foreign, "--", "true")
    greeting = space.kubectl("--as=someone", "exec", spare, "--", "/.sandboxrun/runner", "attach")
    assert greeting.endswith('{"sessionUID":""}')


def test_it_finds_its_cluster_in_a_pod(space, registry):
    space.kubectl(
        "create", "rolebinding", "user", "--clusterrole=sandboxrun-user", f"--serviceaccount={space.name}:default"
    )
    code = "import sandboxrun\nwith sandboxrun.Client().session() as box: print(box.run('print(42)').stdout)"
    pod = space.start_pod(OPERATOR.reference(registry), "python", "-c", code)
    space.wait(pod, "jsonpath={.status.phase}=Succeeded", kind="pod")
    assert space.kubectl("logs", pod) == "42\n\n"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_works_when_installed_outside_the_checkout(shared, tmp_path, source):
    if source == "wheel":
        run(sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={tmp_path}", cwd=ROOT)
    package = next(tmp_path.glob("*.whl"), f"git+{ROOT.as_uri()}")
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    run(SCRIPTS / "pip", "--python", tmp_path / "venv/bin/python", "install", "--no-compile", package, cwd=tmp_path)
    assert not [*tmp_path.glob("venv/lib/*/site-packages/k[ou][pb]*")]
    assert run(tmp_path / "venv/bin/sandboxrun", "run", "-n", shared.name, "-c", "print(6 * 7)", cwd=tmp_path) == "42\n"
