"""Suspending with installed packages, copies, and templates."""

import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from cluster.registry import ADDRESS
from dev.images import STOCK_IMAGE
from sandboxrun import InvalidRequestError, NotStartedError, TransferError
from tests.e2e.egress import output
from tests.e2e.harness import Namespace, shell, unique

CHANGES = """set -e; rm /usr/bin/tac; rm -r /usr/share/doc/bash; mkdir -m 750 /srv/data; echo x >/srv/data/a
    ln /srv/data/a /srv/data/b; ln -s a /srv/data/c; chown -R daemon:mail /srv/data; touch -d @1000000000.5 /srv/data/a
    echo work >/workspace/w; echo home >~/h"""
FACTS = """mocked; id -un mocked; ls /usr/bin/tac /usr/share/doc/bash 2>/dev/null; cat /workspace/w ~/h
    stat -c '%n %a %U %G %h %F' /srv/data /srv/data/*; stat -c %y /srv/data/a"""


@pytest.fixture(scope="module")
def prepared(machines, stock):
    with machines.session(image=stock, allow=[machines.mock.api], storage="1Gi") as box:
        machines.install_package(box)
        output(box.exec(CHANGES))
        yield box


@pytest.fixture(scope="module")
def facts(prepared):
    found = output(prepared.exec(FACTS))
    assert found.startswith("installed\nmocked\nwork\nhome\n/srv/data 750 daemon mail")
    return found


def on_claim(machines, box, code):
    mounts = [{"claimName": box.status["claimName"], "path": "/claim", "readOnly": False}]
    return machines.space.output(**shell(code, className=machines.class_name, privileges="Root", mounts=mounts))


def test_packages_outlast_two_suspends_and_a_moved_tag(machines, prepared, facts, stock):
    pod = prepared.status["sandbox"]["podUID"]
    running = machines.space.submit(sessionName=prepared.name, command=["sleep", "99"], timeoutSeconds=99)
    machines.space.running(running)
    prepared.suspend()
    assert machines.space.ending(running)["reason"] == "SandboxLost"
    subprocess.run(["crane", "mutate", "--label=moved=yes", stock], check=True, capture_output=True)
    prepared.resume()
    assert output(prepared.exec(FACTS)) == facts
    assert (
        "@sha256:" in machines.space.get("pod", prepared.status["sandbox"]["podName"])["spec"]["containers"][0]["image"]
    )
    assert machines.space.cli_output("session", "suspend", prepared.name) == b""
    assert int(on_claim(machines, prepared, "stat -c %s /claim/snapshot/layer.tar")) < 20 * 2**20
    assert machines.space.cli_output("session", "resume", prepared.name) == b""
    prepared.resume()
    assert (output(prepared.exec(FACTS)), prepared.status["sandbox"]["podUID"] != pod) == (facts, True)


def test_a_copy_has_the_files_and_the_shape(machines, prepared, facts, tmp_path):
    space = machines.space
    space.cli_output("session", "export", prepared.name, file := tmp_path / "box.tar")
    assert file.stat().st_mode & 0o777 == 0o600
    with tarfile.open(file) as archive:
        names = archive.getnames()
    assert {"usr/bin/mocked", "usr/bin/.wh.tac", "workspace/w"} <= set(names)
    assert not [name for name in names if "sandboxrun" in name or name.endswith("bin/sudo") or name.startswith("tmp")]
    for origin in (file, prepared.name):
        name = space.cli_output("session", "create", "--from", origin).decode().strip()
        assert space.cli_output("exec", name, "--", "sh", "-c", FACTS).decode() == facts
        space.cli_output("session", "rm", name)


def test_a_damaged_or_misplaced_snapshot_is_refused_whole(machines, prepared, python_image, tmp_path):
    prepared.export(file := tmp_path / "box.tar")
    client, content = machines.space.client(), file.read_bytes()
    with pytest.raises(InvalidRequestError, match="belongs to the image"):
        client.create_session("refused", source=file, image=python_image)
    with pytest.raises(TransferError, match="needs privileges"):
        client.create_session("refused", source=file, privileges="None")
    with pytest.raises(TransferError, match="over 1000 bytes"):
        prepared.export(file, max_bytes=1000)
    assert file.read_bytes() == content
    for damaged in (content[:-9000], content[:5000] + b"?" + content[5001:]):
        file.write_bytes(damaged)
        code, _, stderr = machines.space.cli("session", "create", "refused", "--from", file)
        assert (code, b"cut short, corrupt" in stderr) == (1, True)
    assert not machines.space.get("sandboxsession", "refused")


def test_ten_sessions_start_from_a_template_through_a_pool(machines, prepared, facts):
    template = f"{ADDRESS}/{unique('template')}:1"
    saved = machines.space.cli_output("session", "save", prepared.name, template).decode().strip()
    assert saved.startswith(f"{template.removesuffix(':1')}@sha256:")
    with Namespace.temporary("baseline") as space:
        space.pool(className=machines.class_name, image=template, privileges="Root", replicas=10)

        def use(_):
            with space.client().session(image=template, **machines.options()) as box:
                return output(box.exec(FACTS)), box.status["sandbox"]["warm"]

        with ThreadPoolExecutor(10) as threads:
            assert list(threads.map(use, range(10))) == [(facts, True)] * 10
    code = "mocked; echo more >>w; cat w ~/h"
    spec = {"className": machines.class_name, "image": template}
    assert machines.space.output(**shell(code, **spec)) == "installed\nwork\nmore\nhome\n"
    with machines.session(image=template, storage="1Gi") as box:
        assert output(box.exec(f"{code}; rm w")) == "installed\nwork\nmore\nhome\n"
        box.suspend()
        box.resume()
        assert output(box.exec("ls")) == ""


def test_a_session_without_root_has_snapshots_too(machines, registry, python_image):
    plain = machines.options("None")
    with machines.session("None", image=STOCK_IMAGE.reference(registry)) as box:
        output(box.exec("mkdir locked; echo a >locked/a; ln locked/a b; echo h >~/h; chmod 0 locked/a locked"))
        with machines.space.client().session(source=box, image=python_image) as copy:
            assert (
                output(copy.exec("stat -c %a locked; chmod 700 locked; stat -c '%a %h' locked/a; cat ~/h"))
                == "0\n0 2\nh\n"
            )
        output(box.exec("chmod -R u+rwX locked"))
        template = box.save(f"{ADDRESS}/{unique('whole')}:1")
    with machines.space.client().session(image=template, **plain) as box:
        assert output(box.exec("echo more >>b; cat locked/a ~/h; echo $FROM_THE_IMAGE")) == "a\nmore\nh\nyes\n"


def test_a_failed_or_interrupted_suspend_loses_nothing_and_a_damaged_one_is_not_restored(machines, stock):
    with machines.session(image=stock, storage="1Gi", disk="64Mi") as box:
        output(box.exec("echo first >/etc/kept; echo first >w"))
        box.suspend()
        box.resume()
        output(box.exec("echo second | tee /etc/kept >w; for i in $(seq 9); do truncate -s 60M /sparse$i; done"))
        with pytest.raises(TransferError, match=r"larger than resources\.disk"):
            box.suspend()
        assert output(box.exec("cat /etc/kept; rm /sparse[3-9]")) == "second\n"
        # These two come back whole, and so over the disk's limit.
        box.suspend()
        box.resume()
        output(box.exec("rm /sparse*; echo third | tee /etc/kept >w"))
        box.spawn("sleep 1; kill -STOP 1")
        machines.space.kubectl("exec", (pod := box.status["sandbox"]["podName"]), "--", "sleep", "2")
        machines.space.patch("sandboxsession", box.name, {"spec": {"suspend": True}})
        machines.space.wait(box.name, "jsonpath={.status.reason}=Saving", kind="sandboxsession")
        machines.space.kubectl("delete", "pod", pod)
        assert "deleted" in machines.space.session_in(box.name, "Suspended")["snapshotError"]
        box.suspend()
        box.resume()
        assert output(box.exec("cat /etc/kept w")) == "second\nthird\n"
        box.suspend()
        on_claim(machines, box, "truncate -s -600 /claim/snapshot/layer.tar")
        with pytest.raises(NotStartedError, match="cut short or corrupt"):
            box.resume()
        box.suspend()
        on_claim(machines, box, "rm /claim/snapshot/layer.tar")
        box.resume()
        assert output(box.exec("cat w; ls /etc/kept 2>/dev/null; true")) == "third\n"


def test_a_call_while_an_idle_session_saves_is_not_lost(machines, stock):
    with machines.session(image=stock, storage="1Gi", idle_action="Suspend", idle_timeout_seconds=5) as box:
        output(box.exec("head -c 100000000 /dev/zero >/slow"))
        machines.space.wait(box.name, "jsonpath={.status.reason}=Saving", kind="sandboxsession")
        output(box.exec("rm /slow; echo kept >/etc/kept"))
        box.suspend()
        box.resume()
        assert output(box.exec("cat /etc/kept")) == "kept\n"


def test_an_idle_session_sleeps_and_any_use_wakes_it(machines, stock):
    space = machines.space
    with machines.session(image=stock, storage="1Gi", idle_action="Suspend", idle_timeout_seconds=5) as box:
        output(box.exec("echo kept >/etc/kept"))
        assert space.session_in(box.name, "Suspended")["reason"] == "IdleTimeout"
        assert output(box.exec("cat /etc/kept")) == "kept\n"
        space.session_in(box.name, "Suspended")
        assert space.output(sessionName=box.name, command=["cat", "/etc/kept"]) == "kept\n"
        box.suspend()
        with pytest.raises(NotStartedError, match="session resume"):
            box.exec("true")
