"""`sandboxrun agent` with kits of the test's own, and `sandboxrun sync`. tests/platforms has the real agents."""

import json
import os
import pty
import re
import select
import shlex
import subprocess

import pytest

from tests.e2e.egress import BEARER, CURL, new_path, output
from tests.e2e.harness import eventually, unique
from tests.e2e.projects import Project
from tests.unit.sync.pairs import files_of, write

MEND = "sed -i 's/a - b/a + b/' calculator.py && python -m unittest -q && git commit -qam Mended"


@pytest.fixture
def project(world, tmp_path):
    return Project(world, tmp_path)


def suggested(said, beginning):
    """The arguments of the command that a message gives."""
    return shlex.split(re.search(rf"sandboxrun --namespace=\S+ ({beginning}.*)", said)[1])


def test_a_job_from_the_missing_key_to_the_fetched_commit(world, project):
    mock, path, key = world.mock, new_path(), unique("key")
    project.variables |= {"OPENAI_API_KEY": key, "OPENAI_BASE_URL": f"https://{mock.api}{path}"}
    kit = project.kit(f"""
install: pip install -q mocked && {CURL} --fail https://{mock.unlisted} && echo >>~/installs
credentials: [{{env: TOKEN, secretName: openai}}]
passEnv: [OPENAI_BASE_URL]
command: bash
unattended: bash
""")
    task = f'{CURL} {BEARER} "$OPENAI_BASE_URL" && env >~/seen && {MEND}; exit 3'
    code, _, said = project.agent(kit, "-p", task)
    assert (code, suggested(said, "secret")) == (125, ["secret", "import", "openai"])
    assert project.cli("secret", "import", "openai")[:2] == (0, f"Stored OPENAI_API_KEY as openai, for {mock.api}.\n")
    code, _, said = project.agent(kit, "-p", task)
    _, _, name, refused = mend = suggested(said, "session allow")
    assert (code, refused, "without root" in said) == (125, f"{mock.unlisted}:443", True)
    assert project.cli(*mend)[0] == 0
    eventually(lambda: project.cli("exec", name, "--", "curl", "-f", f"https://{mock.unlisted}")[0] == 0)

    code, stdout, said = project.agent(kit, "-p", task)
    assert (code, stdout, world.authorizations(path)) == (3, "ok\n", [f"Bearer {key}"]), said
    assert project.git("log", "--format=%s", f"main..sandbox-{name}/main") == "Mended\n"
    assert (f"..sandbox-{name}/main" in said, project.git("status", "--porcelain")) == (True, "")

    policy = json.loads(project.cli("session", "policy", name, "-o", "json")[1])
    assert {(rule["source"], rule["host"]) for rule in policy["rules"]} == {
        *(("allow", mock.other), ("allow", refused), ("credential", mock.api))
    }
    assert re.search(rf"{refused} +\d+ +NotListed", project.cli("session", "policy", name)[1])

    assert project.cli("session", "suspend", name)[0] == 0
    code, seen, said = project.agent(kit, "--rm", "-p", "-", stdin=b"wc -l <~/installs; ls -A; cat ~/seen; touch loose")
    assert (code, seen[:2], "not committed go with it" in said) == (0, "1\n", True), said
    assert [word for word in (key, "s3cret", ".env\n") if word in seen] == []
    eventually(lambda: not world.space.get("sandboxsession", name))

    again = "git checkout -q --detach && git commit -q --allow-empty -m Again"
    assert project.agent("shell", "--name", name, "--storage=0", "-p", again)[0] == 0
    assert set(project.git("log", "--all", "--format=%s").split()) == {"Begin", "Mended", "Again"}
    elsewhere = Project(world, project.place / "elsewhere").agent("shell", "--name", name, "-p", "true")
    assert (elsewhere[0], "another kit, folder" in elsewhere[2]) == (125, True)
    project.cli("session", "rm", name)


def test_on_a_terminal_with_root_and_a_live_folder(machines, tmp_path):
    project = Project(machines, tmp_path)
    write(project.folder, {"calculator.py": b"uncommitted\n"})
    project.git("config", "core.hooksPath", ".")
    ours, its = pty.openpty()
    command = machines.space.command("agent", "shell", "--sync", "--rm", "--storage=0", "--class", machines.class_name)
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), its)
    screen = bytearray()

    def shows(text):
        while select.select([ours], [], [], 0)[0]:
            screen.extend(os.read(ours, 65536))
        return text in screen

    with subprocess.Popen(command, cwd=project.folder, env=project.environment, **streams) as process:
        try:
            eventually(lambda: shows(b"/workspace#"))
            assert (shows(b"can so plant"), shows(b"with root")) == (True, True)
            plant = b"printf '#!/bin/sh\\ntouch ran' | install /dev/stdin reference-transaction"
            os.write(ours, b"git status --short >status; until cat go; do sleep 0.1; done; rm test_*.py; ")
            os.write(ours, plant + b"; exit 7\n")
            eventually(lambda: files_of(project.folder).get("status") == b" M calculator.py\n?? status\n")
            write(project.folder, {"go": b""})
            eventually(lambda: shows(b"\0") or process.poll() is not None)
        finally:
            process.kill()
            os.close(ours)
            os.close(its)
    assert (process.returncode, (project.folder / "test_calculator.py").exists()) == (7, False), screen
    assert project.cli("versions", "restore", "test_calculator.py")[0] == 0
    assert project.git("status", "--short") == " M calculator.py\n?? go\n?? reference-transaction\n?? status\n"


def test_a_live_folder_outlives_its_helper_its_client_and_a_suspend(world, project):
    def reaches_here(name, content):
        return (project.folder / name).exists() and (project.folder / name).read_bytes() == content

    with world.session(storage="1Gi") as box:
        command = world.space.command("sync", box.name)
        with subprocess.Popen(command, cwd=project.folder, env=project.environment, stderr=subprocess.PIPE) as process:
            try:
                assert any(b"is in sync" in line for line in process.stderr)
                output(box.exec("mkdir -p a/b; echo 1 >a/b/c; ln -s /etc link; git init -q"))
                eventually(lambda: reaches_here("a/b/c", b"1\n"))
                output(box.exec("mv a moved; sleep 0.5; echo 2 >>moved/b/c"))
                eventually(lambda: reaches_here("moved/b/c", b"1\n2\n"))
                output(box.exec("pkill -f 'runner syn[c]'; echo 3 >after"))
                eventually(lambda: reaches_here("after", b"3\n"))
                box.suspend()
                write(project.folder, {"meanwhile": b"4"})
                box.resume()
                eventually(lambda: box.exec("cat meanwhile").stdout == "4")
            finally:
                process.kill()
        write(project.folder, {"after": b"mine"})
        box.write("after", "theirs")
        code, _, said = project.cli("sync", box.name, "--once")
        assert (code, "Both sides changed after" in said) == (0, True)
        assert output(box.exec("cat after after.*; test ! -e .env")) == "minetheirs"
    assert sorted(each.read_bytes() for each in project.folder.glob("after*")) == [b"mine", b"theirs"]
    assert not (project.folder / "link").is_symlink()


def test_a_kit_saved_as_a_template_is_not_installed_again(machines, tmp_path, stock):
    project, image = Project(machines, tmp_path), stock.replace("stock", "kit")
    kit = project.kit(f"image: {stock}\ninstall: echo once >>/etc/installed\ncommand: sh\nunattended: sh")
    code, saved, said = project.agent(kit, "--save", image)
    assert code == 0, said
    flags = ("--image", saved.strip(), "--no-workspace", "--storage=0", "--rm")
    assert project.agent(kit, *flags, "-p", "cat /etc/installed; ls -A")[:2] == (0, "once\n")


def test_secrets_are_set_listed_and_removed(space):
    def listed():
        return {each["name"]: each["hosts"] for each in json.loads(space.cli_output("secret", "ls", "-ojson"))["items"]}

    space.kubectl("create", "secret", "generic", "plain", "--from-literal=a=b")
    space.cli_output("secret", "set", "own", "--host", "a.test", "--command", "printf 's3cret\\r\\n'")
    assert space.get("secret", "own")["data"] == {"token": "czNjcmV0"}
    for command in ("echo other; false", "true", "yes"):
        code, _, said = space.cli("secret", "set", "own", "--host", "a.test", "--command", command)
        assert (code, b"Nothing was stored" in said) == (1, True)
    variables = {name: os.environ[name] for name in ("PATH", "KUBECONFIG")}
    assert space.cli("secret", "import", env=variables | {"GH_TOKEN": "a", "OPENAI_API_KEY": "a\nb"})[0] == 1
    assert listed() == {"own": ["a.test"]}
    space.cli_output("secret", "import", env=variables | {"GH_TOKEN": "a", "OPENAI_API_KEY": " "})
    assert b"s3cret" not in space.cli_output("secret", "ls")
    assert (space.cli("secret", "rm", "own", "plain")[0], set(listed())) == (1, {"own", "github"})
    space.cli_output("secret", "rm", "own")
    assert (listed(), bool(space.get("secret", "plain"))) == ({"github": ["github.com", "api.github.com"]}, True)
