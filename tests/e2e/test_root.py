"""`privileges: Root`: what root can do, and what it cannot."""

import json
import time
from contextlib import contextmanager

import pytest

from dev.images import STOCK_IMAGE
from sandboxrun import InvalidRequestError, NotStartedError, SandboxLostError
from tests.e2e.egress import BEARER, CURL, TOKEN, new_path, output
from tests.e2e.harness import (
    API_VERSION,
    BARE_IMAGE,
    PROCESSES,
    KubectlError,
    Namespace,
    eventually,
    existing,
    kubectl,
    manifest,
    never_started,
    shell,
    unique,
)
from tests.e2e.machines import dial

BASELINE_CAPABILITIES = "00000000a80405fb"


@pytest.fixture(scope="module")
def box(machines):
    with machines.session(credentials=[TOKEN], disk="64Mi") as made:
        yield made


def spec_of(machines, code, **spec):
    return shell(code, className=machines.class_name, privileges="Root", **spec)


def test_apt_pip_and_npm_install_for_the_whole_system(machines, box):
    machines.install_package(box)
    index = f"https://{machines.mock.api}"
    pip = box.exec(f"pip install --quiet --index-url {index}/simple mocked")
    assert (pip.exit_code, pip.stderr) == (0, "")
    output(box.exec(f"npm install --global --no-audit {index}/npm/mocked.tgz"))
    code = "mocked; python -c 'import mocked; print(mocked.__file__)'; command -v mocked-js; mocked-js"
    installed, module, script, answer = output(box.exec(code, user="mocked")).split()
    assert (installed, script, answer) == ("installed", "/usr/local/bin/mocked-js", "42")
    assert module.startswith("/usr/local/lib/")


def test_a_command_runs_as_any_user_of_the_image(machines, box):
    who = 'echo "$(id -un) $(id -g) $USER $HOME" >/dev/stdout; touch /etc/x 2>/dev/null || echo refused; touch own'
    assert output(box.exec(who, user="nobody")) == "nobody 65534 nobody /nonexistent\nrefused\n"
    assert output(box.exec("id -u; id -G", user="4242:daemon")) == "4242\n1\n"
    assert output(box.run("import os; print(os.getuid())", user="sandbox")) == "1000\n"
    assert machines.space.cli_output("exec", box.name, "--user=daemon", "--", "id", "-un") == b"daemon\n"
    with pytest.raises(NotStartedError, match='no user "absent"'):
        box.exec("true", user="absent")
    assert machines.space.output(**spec_of(machines, "id -un", user="sandbox")) == "sandbox\n"


def test_sudo_works_for_every_user_and_keeps_the_proxy(machines, box):
    assert output(
        box.exec("echo in | sudo -n tee /etc/made; sudo -u daemon A=b sh -c 'id -un; echo $A'", user="nobody")
    ) == ("in\ndaemon\nb\n")
    assert output(box.exec(f"sudo {CURL} https://{machines.mock.api}/unlogged", user="sandbox")) == "ok\n"
    assert output(box.exec("sudo -iu sandbox pwd; su daemon -s /bin/sh -c 'id -un'")) == "/home/sandbox\ndaemon\n"
    assert box.exec("sudo sh -c 'exit 7'", user="sandbox").exit_code == 7
    assert "not found" in box.exec("sudo absent", user="sandbox").stderr


def test_a_timeout_ends_the_processes_of_other_users(box):
    code = "setsid sleep 99 & sudo setsid sleep 99 & sudo -u daemon sleep 99"
    assert box.exec(code, user="sandbox", timeout_seconds=2).reason == "TimedOut"
    assert "(sleep) S" not in output(box.exec(PROCESSES))


def test_a_job_that_passes_the_disk_is_ended_and_the_session_goes_on(box):
    bystander = box.spawn("sleep 60")
    filling = box.exec("mkdir /fill; for i in $(seq 1000); do head -c 1000000 /dev/zero >/fill/$i; done")
    assert (filling.reason, filling.limits_reached) == ("Signaled", ["disk"])
    assert int(output(box.exec("ls /fill | wc -l; rm -r /fill"))) < 100
    assert box.exec("head -c 30000000 /dev/zero >/tmp/fits; rm /tmp/fits").ok
    assert bystander.id in [each.id for each in box.processes() if each.running]
    bystander.kill()


def test_a_job_that_passes_the_processes_with_several_users_is_ended(box):
    each = "for i in $(seq 30); do sleep 60 & done; wait"
    code = f"for user in $(seq 2001 2004); do sudo -u $user sh -c '{each}' & done; wait"
    forking = box.exec(code, timeout_seconds=45)
    assert (forking.reason, forking.limits_reached) == ("Signaled", ["processes"])
    assert "(sleep) S" not in output(box.exec(PROCESSES))


def test_root_has_only_the_baseline_and_cannot_change_the_runner(machines, box):
    assert output(box.exec("grep -E 'Cap(Eff|Bnd)' /proc/self/status")).split()[1::2] == [BASELINE_CAPABILITIES] * 2
    assert box.exec("chroot / true").ok
    before = output(box.exec("cksum /.sandboxrun/runner"))
    for attempt in (
        *(": >/.sandboxrun/runner", ": >/proc/1/exe", "chmod 777 /.sandboxrun/runner", "chown 0 /.sandboxrun/runner"),
        *("rm /.sandboxrun/runner", "mv /.sandboxrun /moved", "umount /.sandboxrun", "unshare --user true"),
        *("mount -t tmpfs x /mnt", "exec 3</proc/1/mem"),
    ):
        assert not box.exec(attempt).ok, attempt
    with pytest.raises(NotStartedError):
        box.run("pass", files={"/.sandboxrun/runner": "through the runner"})
    assert machines.space.cli_output("exec", box.name, "--", "cksum", "/.sandboxrun/runner").decode() == before


def test_root_reaches_only_its_hosts_and_never_a_credential(machines, box):
    with machines.session("None", network="Loopback") as other:
        other.spawn("python -m http.server 8080")
        assert output(box.exec(["bash", "-c", dial(machines.forbidden_targets(other))])) == "canary\n"
    assert "403" in box.exec(f"{CURL} https://{machines.mock.unlisted}/").stderr
    output(box.exec(f"{CURL} {BEARER} https://{machines.mock.api}{(path := new_path())}"))
    assert machines.authorizations(path) == [f"Bearer {machines.mock.token}"]
    assert machines.mock.token not in box.exec("cat /proc/*/environ /tmp/.sandboxrun* /etc/apt/apt.conf.d/*").stdout
    forging = "import socket; socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW)"
    assert "PermissionError" in box.run(forging).stderr
    assert "PermissionError" in box.run("import socket; socket.socket(socket.AF_PACKET, socket.SOCK_RAW)").stderr
    assert not box.run("import socket; socket.socket().bind(('10.244.3.250', 0))").ok


def test_root_does_not_outlive_its_deadline(machines):
    began = time.monotonic()
    status = machines.space.run(**spec_of(machines, "kill -STOP 1; sleep 600", timeoutSeconds=2))
    assert status["reason"] in ("TimedOut", "SandboxLost")
    assert time.monotonic() - began < 90
    machines.space.kubectl("wait", "--for=delete", f"pod/{status['sandbox']['podName']}", "--timeout=60s")


def test_root_that_stops_the_runner_and_fills_the_disk_loses_its_pod(machines):
    with machines.session(disk="64Mi") as box, pytest.raises(SandboxLostError, match=r"resources\.disk"):
        box.exec("sleep 1; kill -STOP 1; for i in $(seq 40); do head -c 50000000 /dev/zero >/$i; done; sleep 60")


def test_root_cannot_write_to_or_empty_a_read_only_mount(machines, node_folder):
    with Namespace.temporary("baseline") as space, space.claim(node_folder) as claim:
        mount = {"claimName": claim, "subPath": claim, "path": "/data"}
        space.output(
            **spec_of(machines, "echo kept >/data/file; mkdir /data/out", mounts=[mount | {"readOnly": False}])
        )
        inner = {"claimName": claim, "subPath": f"{claim}/out", "path": "/data/out", "readOnly": False}
        code = "(: >/data/file) 2>/dev/null; rm /data/file 2>/dev/null; cat /data/file; echo written | tee /data/out/a"
        assert space.output(**spec_of(machines, code, mounts=[mount, inner])) == "kept\nwritten\n"
        engine = spec_of(machines, "true", mounts=[mount]) | {"privileges": "Engine"}
        never_started(space.run(**engine), "Rejected", "read-only mount")


def test_a_pool_serves_root_only_to_those_who_ask(machines):
    with Namespace.temporary("baseline") as space:
        space.pool(className=machines.class_name, privileges="Root")
        plain = space.run(className=machines.class_name, language="dev", code="import os; print(os.getuid())")
        assert (plain["stdout"], plain["sandbox"]["warm"]) == ("1000\n", False)
        code = "import os; open('/etc/made', 'w'); print(os.getuid())"
        root = space.run(className=machines.class_name, privileges="Root", code=code)
        assert (root["stdout"], root["sandbox"]["warm"], root["sandbox"]["resources"]["disk"]) == ("0\n", True, "4Gi")


def test_an_image_without_users_or_a_shell_has_root_too(machines, registry):
    spec = {"className": machines.class_name, "privileges": "Root", "image": BARE_IMAGE.reference(registry)}
    status = machines.space.run(command=["sudo", "absent"], **spec)
    assert (status["exitCode"], status["stderr"].startswith("sudo: absent")) == (1, True)


def test_only_an_admin_can_allow_it(machines, make_class, common):
    for privileges in ("Root", "Engine"):
        status = machines.space.run(code="1", privileges=privileges)
        never_started(status, "Rejected", f"--set 'classes.default.allowedPrivileges={{{privileges}}}'")
    never_started(common.run(**spec_of(machines, "true")), "Rejected", "Pod Security level restricted", "=baseline")
    never_started(common.run(code="1", user="root"), "Rejected", "spec.user needs")
    never_started(common.run(code="1", resources={"disk": "1Gi"}), "Rejected", "spec.resources.disk needs")
    with pytest.raises(KubectlError, match="needs the kernel proof"):
        make_class(allowedPrivileges=["Root"], unsafeSkipProofs={"kernel": True})


@contextmanager
def listed_in_the_fence(runtime):
    fence, path = "validatingadmissionpolicy/sandboxrun-operator-root-pods", "/spec/validations/0/expression"
    before = json.loads(kubectl("get", fence, "-ojson"))["spec"]["validations"][0]["expression"]

    def replace(rule):
        patch = json.dumps([{"op": "replace", "path": path, "value": rule}])
        kubectl("patch", fence, "--type=json", "--field-manager=helm", f"--patch={patch}")

    replace(f"{before} + ['{runtime}']")
    try:
        yield
    finally:
        replace(before)


def test_no_root_starts_under_runc(machines, make_class):
    """The fence stops the Pod, and without the fence the proof does. test_fences.py tries a hijacked operator."""
    with existing(manifest("node.k8s.io/v1", "RuntimeClass", runtime := unique("runc"), handler="runc")):
        name = make_class(runtimeClassName=runtime, allowedPrivileges=["Root", "Engine"])
        for privileges in ("Root", "Engine"):
            status = machines.space.run(className=name, privileges=privileges, code="print(1)")
            never_started(status, "Rejected", "fences.rootRuntimeClasses")
        with listed_in_the_fence(runtime):
            for privileges in ("Root", "Engine"):

                def ending(privileges=privileges):
                    status = machines.space.run(className=name, privileges=privileges, code="print(1)")
                    return status["reason"] != "Rejected" and status

                # An engine's warden may fail first, for lack of namespaces.
                status = eventually(ending)
                assert status["reason"] in ("IsolationUnverified", "StartFailed")
                never_started(status, status["reason"])


def test_code_without_root_cannot_empty_an_injected_runner(machines, registry):
    code = "(: >/.sandboxrun/runner) 2>/dev/null; test -s /.sandboxrun/runner && echo whole"
    spec = shell(code, className=machines.class_name, image=STOCK_IMAGE.reference(registry))
    assert machines.space.output(**spec) == "whole\n"


def test_cases_are_refused(machines, box):
    with pytest.raises(NotStartedError, match="without privileges"):
        box.run("1", isolated=True)
    with pytest.raises(KubectlError, match="remove privileges"):
        machines.space.create(manifest(API_VERSION, "SandboxRun", "a", spec=spec_of(machines, "", cases=[{}])))
    with pytest.raises(InvalidRequestError):
        box.run("1", isolated=True, user="root")


def test_the_doctor_tries_what_the_class_allows(machines):
    _, stdout, _ = machines.space.cli("doctor", "--class", machines.class_name, "--timeout=4m", "-ojson")
    checks = {each["check"]: each for each in json.loads(stdout)["checks"]}
    assert [checks[name]["status"] for name in ("root", "engine", "fences")] == ["passed"] * 3, checks
