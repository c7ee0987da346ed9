"""`privileges: Engine`: Docker in a sandbox, in a namespace at the Pod Security level `baseline`."""

import pytest

from tests.e2e.egress import BEARER, CURL, new_path, output
from tests.e2e.harness import shell
from tests.e2e.machines import dial, in_container


@pytest.fixture(scope="module")
def box(machines):
    with machines.engine() as made:
        yield made


def test_a_container_reaches_only_the_sessions_hosts_even_with_a_forged_address(machines, box, tools_image):
    wide = ("--privileged", "--network=host", "--volume=/usr:/usr:ro")
    with machines.session("None", network="Loopback") as other:
        other.spawn("python -m http.server 8080")
        targets = machines.forbidden_targets(other)
        assert output(in_container(box, tools_image, dial(targets))) == ""
        # The mock may reach all of these, and this is its address.
        forged = targets["mock"].partition("/")[0]
        forge = f"ip link add forged type bridge; ip address add {forged}/22 dev forged; ip link set forged up"
        del targets["mock"]
        code = f"{forge}; ip route add default dev forged; ls /sys/class/net >&2; ip -o link; {dial(targets)}"
        printed = output(in_container(box, tools_image, f"{code}; ip link del forged", *wide))
    assert "forged" in printed
    assert "eth0" not in printed
    assert not targets.keys() & set(printed.splitlines())
    assert "403" in in_container(box, tools_image, f"{CURL} https://{machines.mock.unlisted}/").stderr
    call = f"{CURL} {BEARER} https://{machines.mock.api}{(path := new_path())}; cat /proc/*/environ"
    assert machines.mock.token not in in_container(box, tools_image, call, "--env=TOKEN", "--pid=host", *wide).stdout
    assert machines.authorizations(path) == [f"Bearer {machines.mock.token}"]


def test_a_privileged_container_cannot_change_the_runner(machines, box, tools_image):
    before = output(box.exec("cksum /.sandboxrun/runner"))
    code = """cd /outer/.sandboxrun; mount -o remount,rw,bind .; : >runner; chown 0 . runner; chmod 777 . runner
        rm -f runner; touch other; cd /; umount -l /outer/.sandboxrun; mv /outer/.sandboxrun /outer/moved"""
    attempt = in_container(
        box, tools_image, f"echo tried; {code}", "--privileged", "--volume=/:/outer", "--volume=/usr:/usr:ro"
    )
    assert attempt.stdout == "tried\n", attempt.stderr
    code, stdout, stderr = machines.space.cli("exec", box.name, "--", "sh", "-c", "cksum /.sandboxrun/*")
    # Where gVisor lets the folder be moved, the sandbox ends at once.
    assert stdout.decode() == before or (code == 125 and b"has ended" in stderr)


def test_a_run_has_an_engine_without_any_network_and_no_container_outlives_its_deadline(machines):
    code = "cd /; tar -c usr/bin/dash usr/lib/*/libc.so.6 usr/lib*/ld-linux* usr/lib/*/ld-linux* lib*"
    code += " | docker import - a >/dev/null"
    code += "; docker run a /usr/bin/dash -c 'echo contained'; docker pull registry.invalid/a"
    code += "; docker run --pid=host a /usr/bin/dash -c 'echo stopping; kill -STOP 1; while :; do :; done'"
    status = machines.space.run(**shell(code, className=machines.class_name, privileges="Engine", timeoutSeconds=20))
    assert status["stdout"].startswith("contained\n")
    assert "has no network" in status["stderr"]
    assert status["reason"] in ("TimedOut", "SandboxLost")
    machines.space.kubectl("wait", "--for=delete", f"pod/{status['sandbox']['podName']}", "--timeout=60s")
