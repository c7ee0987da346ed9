"""What code can and cannot do from inside, and what happens when isolation cannot be proven."""

import json

import pytest

from dev.images import STOCK_IMAGE
from sandboxrun.core.sandbox.canary import PORTS_POLICY
from tests.e2e.faults import system
from tests.e2e.harness import eventually, existing, kubectl, manifest, never_started, shell, unique

LOOPBACK = {"mode": "Loopback"}
ALLOW_ALL = {"podSelector": {}, "policyTypes": ["Ingress", "Egress"], "ingress": [{}], "egress": [{}]}
ATTEMPT = """
import ctypes, errno, json, os, platform, socket, sys, time
results = {}
def attempt(name, action):
    try:
        action()
        results[name] = "ok"
    except OSError as error:
        results[name] = errno.errorcode.get(error.errno, type(error).__name__)
"""
REPORT = "\nprint(json.dumps(results))"
SYSCALLS = """
libc = ctypes.CDLL(None, use_errno=True)
def call(x86, arm, *arguments):
    number = x86 if platform.machine() == "x86_64" else arm
    if libc.syscall(*map(ctypes.c_long, (number, *arguments, 0, 0, 0, 0))) < 0:
        raise OSError(ctypes.get_errno(), "")
attempt("ptrace", lambda: call(101, 117, 0))
attempt("process_vm_readv", lambda: call(310, 270, os.getpid(), 0))
attempt("bpf", lambda: call(321, 280))
attempt("io_uring", lambda: call(425, 425, 1))
attempt("chroot", lambda: call(161, 51, 0))
attempt("mount", lambda: call(165, 40, 0))
attempt("unshare", lambda: os.unshare(os.CLONE_NEWUSER))
attempt("clone a namespace", lambda: call(56, 220, os.CLONE_NEWUSER | 17))
attempt("clone3", lambda: call(435, 435))
attempt("unshare files", lambda: os.unshare(os.CLONE_FILES))
"""
SERVER = ["python", "-u", "-m", "http.server", "8000"]


def attempts(space, code, **spec):
    return json.loads(space.output(code=ATTEMPT + code + REPORT, **spec))


def policy(name, spec):
    return manifest("networking.k8s.io/v1", "NetworkPolicy", name, spec=spec)


@pytest.fixture(params=["built in", "injected"])
def either_runner(request, any_image, registry):
    return {} if request.param == "built in" else {"className": any_image, "image": STOCK_IMAGE.reference(registry)}


def test_dangerous_system_calls_are_refused(common, either_runner):
    results = attempts(common, SYSCALLS, **either_runner)
    assert (results.pop("clone3"), results.pop("unshare files")) == ("ENOSYS", "ok")
    assert results == dict.fromkeys(results, "EPERM")
    assert len(results) == 8


def test_dns_and_sockets_fail_at_once(common):
    code = """
began = time.monotonic()
attempt("dns", lambda: socket.getaddrinfo("kubernetes.default.svc.cluster.local", 443))
attempt("tcp", lambda: socket.socket())
attempt("udp6", lambda: socket.socket(socket.AF_INET6, socket.SOCK_DGRAM))
attempt("vsock", lambda: socket.socket(40))
attempt("unix", lambda: socket.socket(socket.AF_UNIX))
results["waited"] = time.monotonic() - began > 4
"""
    expected = {"dns": "gaierror", "tcp": "EPERM", "udp6": "EPERM", "vsock": "EPERM", "unix": "ok", "waited": False}
    assert attempts(common, code) == expected


def test_only_scratch_can_be_written(common, either_runner):
    code = """
for folder in ("/", "/etc", "/usr", "/var/tmp", "/.sandboxrun", "/workspace", "/tmp", os.environ["HOME"]):
    attempt(folder, lambda: open(f"{folder}/new", "w"))
attempt("/etc/hosts", lambda: open("/etc/hosts", "a"))
attempt("the runner's memory", lambda: open("/proc/1/mem", "rb"))
"""
    results = attempts(common, code, **either_runner)
    assert [name for name, result in results.items() if result == "ok"] == ["/workspace", "/tmp", "/home/sandbox"]


def test_the_code_has_no_privilege_and_no_credential(common):
    code = """
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
results["capabilities"] = {name: int(value, 16) for name, value in status.items() if name.startswith("Cap")}
results["ids"] = [*os.getresuid(), *os.getresgid()]
results["token"] = [path for path in ("/var/run/secrets", "/run/secrets/kubernetes.io") if os.path.exists(path)]
results["variables"] = [name for name in os.environ if "KUBERNETES" in name]
results["descriptors"] = sorted(os.listdir("/proc/self/fd"))
attempt("setuid", lambda: os.setuid(0))
"""
    results = attempts(common, code)
    capabilities = results.pop("capabilities")
    assert capabilities.keys() >= {"CapInh", "CapPrm", "CapEff", "CapBnd"}
    assert set(capabilities.values()) == {0}
    # Descriptor 3 is the listing's own.
    assert results == {"ids": [1000] * 6, "token": [], "variables": [], "descriptors": list("0123"), "setuid": "EPERM"}


def test_the_termination_log_cannot_fill_the_nodes_disk(common):
    code = "head -c 50M /dev/zero > /dev/termination-log; stat -c %s /dev/termination-log"
    status = common.run(**shell(code, resources={"scratch": "1Mi"}))
    assert int(status["stdout"]) <= 2 * 1024 * 1024


def test_the_namespaces_of_these_tests_do_enforce_restricted(space, python_image):
    with pytest.raises(Exception, match="violates PodSecurity"):
        space.start_pod(python_image, "true", user=0)
    assert space.output(code="print(1)") == "1\n"


def test_loopback_answers_locally_and_reaches_nothing_else(space, python_image):
    pod = space.start_pod(python_image, *SERVER)
    neighbour = space.printed(space.submit(command=SERVER, network=LOOPBACK, timeoutSeconds=300), "Serving")
    eventually(
        lambda: (
            "Serving" in ((space.get("pod", pod)["status"]["phase"] == "Running" and space.kubectl("logs", pod)) or "")
        )
    )
    targets = {
        "pod": [space.get("pod", pod)["status"]["podIP"], 8000],
        "sandbox": [space.get("pod", neighbour)["status"]["podIP"], 8000],
        "api": [kubectl("get", "-ndefault", "service/kubernetes", "-ojsonpath={.spec.clusterIP}"), 443],
    }
    code = f"""
server = socket.create_server(("127.0.0.1", 0))
for name, address in {targets | {"local": None}}.items():
    attempt(name, lambda: socket.create_connection(tuple(address or server.getsockname()), timeout=1.5))
"""
    dns = "attempt('dns', lambda: socket.getaddrinfo('kubernetes.default.svc.cluster.local', 443))"
    results = attempts(space, code + dns, network=LOOPBACK)
    assert [name for name, result in results.items() if result == "ok"] == ["local"]
    assert len(results) == 5
    # The same dials from an ordinary Pod: the targets are alive, and the sandbox takes no calls.
    control = json.loads(space.kubectl("exec", pod, "--", "python", "-c", ATTEMPT + code + REPORT))
    assert [name for name, result in control.items() if result == "ok"] == ["pod", "api", "local"]


def test_a_class_that_points_at_runc_starts_nothing(space, make_class, witness):
    runtime = unique("runc")
    with existing(manifest("node.k8s.io/v1", "RuntimeClass", runtime, handler="runc")):
        status = space.run(**witness.spec("true"), className=make_class(runtimeClassName=runtime))
        never_started(status, "IsolationUnverified", "shares its node's kernel", runtime)
        assert witness.starts() == []
        opted_out = make_class(runtimeClassName=runtime, unsafeSkipProofs={"kernel": True})
        assert space.output(code="print(1)", className=opted_out) == "1\n"


def test_a_runtime_that_the_node_lacks_starts_nothing(space, make_class):
    runtime = unique("absent")
    with existing(manifest("node.k8s.io/v1", "RuntimeClass", runtime, handler="absent")):
        status = space.run(code="1", className=make_class(runtimeClassName=runtime))
    never_started(status, "StartFailed", "lacks the runtime", runtime)


def test_an_allow_all_policy_is_named_and_nothing_starts(space, witness):
    space.create(policy("allow-all", ALLOW_ALL))
    names = [space.submit(**witness.spec("true"), network={"mode": mode}) for mode in ("None", "Loopback")]
    for name in names:
        never_started(space.ending(name), "IsolationUnverified", "allow-all", "operator: DoesNotExist")
    assert "allow-all" in space.events(names[0])["PolicyClash"]["message"]
    exempt = {"matchExpressions": [{"key": "sandboxrun.dev/sandbox", "operator": "DoesNotExist"}]}
    space.patch("networkpolicy", "allow-all", {"spec": {"podSelector": exempt}})
    assert witness.starts() == []
    assert space.output(code="print(1)", network=LOOPBACK) == "1\n"


def test_a_narrow_policy_is_only_a_warning_without_sockets(space):
    space.create(policy("dns", {"podSelector": {}, "policyTypes": ["Egress"], "egress": [{"ports": [{"port": 53}]}]}))
    name = space.submit(code="print(1)")
    assert space.ending(name)["stdout"] == "1\n"
    assert eventually(lambda: space.events(name).get("PolicyClash"))["type"] == "Warning"
    never_started(space.run(code="1", network=LOOPBACK), "IsolationUnverified", "NetworkPolicy dns")


BREACHES = {
    "policy deleted": (
        lambda space, pod: space.kubectl("delete", "networkpolicy", "sandboxrun-loopback"),
        "changed or deleted",
    ),
    "policy opened": (
        lambda space, pod: space.patch("networkpolicy", "sandboxrun-loopback", {"spec": {"egress": [{}]}}),
        "changed or deleted",
    ),
    "policy added": (lambda space, pod: space.create(policy("late", ALLOW_ALL)), "NetworkPolicy late"),
    "mode label changed": (lambda space, pod: space.kubectl("label", "pod", pod, "sandboxrun.dev/network-"), "labels"),
    "public label removed": (
        lambda space, pod: space.kubectl("label", "pod", pod, "sandboxrun.dev/sandbox-"),
        "labels",
    ),
}


@pytest.mark.parametrize(("breach", "word"), BREACHES.values(), ids=BREACHES)
def test_a_pod_goes_when_what_it_relied_on_changes(space, breach, word):
    name = space.submit(**shell("sleep 600", network=LOOPBACK, timeoutSeconds=600))
    breach(space, space.running(name)["sandbox"]["podName"])
    status = space.ending(name)
    assert status["reason"] == "SandboxLost"
    assert word in status["message"]
    eventually(lambda: not space.list("pods"))
    if "deleted" in word:
        assert space.output(code="print('repaired')", network=LOOPBACK) == "repaired\n"


@pytest.mark.disruptive
def test_a_default_deny_around_the_canary_neither_stops_runs_nor_passes_for_their_policy(space):
    """It opens the Service's port alone, as an admin well might, and so would stop the denied dial by itself."""
    deny = {"podSelector": {}, "policyTypes": ["Ingress"], "ingress": [{"ports": [{"port": 7001}]}]}
    assert not system.get("networkpolicy", PORTS_POLICY)
    system.create(policy("default-deny", deny))
    try:
        eventually(lambda: system.get("networkpolicy", PORTS_POLICY))
        # This opens the denied port at the sandbox's end, so only the canary's end could still block it.
        space.create(policy("allow-all", ALLOW_ALL))
        never_started(space.run(code="1"), "IsolationUnverified", "reached a port that its NetworkPolicy forbids")
        space.kubectl("delete", "networkpolicy", "allow-all")
        name = space.submit(code="print(1)", network=LOOPBACK)
        space.wait(name, "jsonpath={.status.message}=Waiting for the NetworkPolicy to cover all of the Pod's traffic.")
        assert space.ending(name)["stdout"] == "1\n"
    finally:
        system.kubectl("delete", "networkpolicy", "default-deny")
    eventually(lambda: not system.get("networkpolicy", PORTS_POLICY))
