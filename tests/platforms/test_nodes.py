"""What takes several nodes: a drain, and a node that is lost."""

import subprocess
from contextlib import contextmanager

import pytest

from cluster.shell import run
from dev import replicas
from tests.e2e.faults import system
from tests.e2e.harness import HOSTNAME, eventually, kubectl

pytestmark = pytest.mark.disruptive
WAITS = {"language": "shell", "code": "echo going; until [ -e /tmp/go ]; do sleep 0.2; done; echo done"}
PARTS = ("sandboxrun-operator", "sandboxrun-canary", "sandboxrun-proxy")
UNREACHABLE = {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute"}
# Kubernetes notices a lost node in about a minute.
NOTICED_SECONDS = 150


def node_of(space, pod):
    return space.get("pod", pod)["spec"]["nodeName"]


def nodes_of(part):
    return {node_of(system, pod) for pod in replicas.pods(part)}


@pytest.fixture(autouse=True)
def workers(provider):
    """Both workers, with a replica of each part on each, as after an install."""
    workers = provider.nodes()[1:]
    assert len(workers) == 2, "These tests need WORKERS=2."
    for part in PARTS:
        replicas.await_rollout(part)
        if len(nodes_of(part)) == 1:
            system.kubectl("delete", "pod", replicas.pods(part)[0], "--grace-period=1")
            replicas.await_rollout(part)
        assert nodes_of(part) == set(workers)
    return workers


@contextmanager
def cordoned(node):
    kubectl("cordon", node)
    try:
        yield
    finally:
        kubectl("uncordon", node)


@contextmanager
def lost(node):
    """Cut off first, so that its connections go silent, as they do when a machine loses power."""
    run("docker", "exec", node, "ip", "link", "set", "eth0", "down")
    run("docker", "kill", node)
    try:
        yield
    finally:
        run("docker", "start", node)
        kubectl("wait", f"node/{node}", "--for=condition=Ready", "--timeout=180s")
        for part in PARTS:
            replicas.await_rollout(part)


def other(workers, node):
    (found,) = set(workers) - {node}
    return found


def test_a_drain_waits_for_a_run_and_moves_a_pool(space, workers):
    drained, rest = workers
    with cordoned(rest):
        name = space.submit(**WAITS, timeoutSeconds=280)
        pod, pool = space.printed(name, "going"), space.pool(replicas=1)
    (idle,) = space.full(pool)
    assert {node_of(space, pod), node_of(space, idle)} == {drained}
    # The budget follows the start of the work by up to 4 s, and nothing holds up a drain before then.
    eventually(space.budgets_in_force, 10)
    command = ["kubectl", "drain", drained, "--ignore-daemonsets", "--delete-emptydir-data", "--timeout=240s"]
    # The drain would wait for the proxy's open connections otherwise.
    with cordoned(drained), subprocess.Popen([*command, "--grace-period=5"]) as drain:
        eventually(lambda: not space.get("pod", idle))
        assert {node_of(space, each) for each in space.full(pool)} == {rest}
        assert space.output(code="print(1)") == "1\n"
        assert (drain.poll(), space.status(name)["phase"]) == (None, "Running")
        space.kubectl("exec", pod, "--", "touch", "/tmp/go")
        assert space.ending(name)["stdout"] == "going\ndone\n"
        assert drain.wait() == 0
        assert space.output(code="print(2)") == "2\n"


def test_a_lost_node_ends_its_runs_and_its_session_and_its_warm_pods_are_replaced(space, workers, make_class):
    node = other(workers, node_of(system, replicas.leader()))
    impatient = make_class(pod={"tolerations": [UNREACHABLE | {"tolerationSeconds": 10}]})
    with cordoned(other(workers, node)):
        session = space.session(className=impatient)
        evicted = space.submit(**WAITS, timeoutSeconds=280, className=impatient)
        in_session = space.submit(**WAITS, timeoutSeconds=280, sessionName=session)
        pod = space.printed(evicted, "going")
        space.running(in_session)
        late = space.submit(**WAITS, timeoutSeconds=60)
        space.printed(late, "going")
        pool = space.pool(replicas=1)
    (idle,) = space.full(pool)
    assert {each["spec"]["nodeName"] for each in space.sandboxes()} == {node}
    with lost(node):
        status = space.ending(evicted, NOTICED_SECONDS)
        assert (status["reason"], status["stdout"]) == ("SandboxLost", "going\n")
        assert [each["reason"] for each in space.endings([in_session, late])] == ["SandboxLost"] * 2
        assert space.session_in(session, "Ended")["reason"] == "SandboxLost"
        eventually(lambda: idle not in [each["metadata"]["name"] for each in space.spare_pods(pool)], 30)
        (replacement,) = space.full(pool)
        assert space.run(code="print(1)")["sandbox"]["podName"] == replacement
        space.kubectl("delete", "sandboxruns,sandboxsessions", "--all", "--timeout=60s")
    eventually(lambda: not space.get("pod", pod))


def test_a_run_outlives_the_node_of_the_leader(space, workers, make_class):
    leader = replicas.leader()
    node = node_of(system, leader)
    elsewhere = make_class(pod={"nodeSelector": {HOSTNAME: other(workers, node)}})
    name = space.submit(**WAITS, timeoutSeconds=280, className=elsewhere)
    pod = space.printed(name, "going")
    with lost(node):
        eventually(lambda: replicas.holder() not in ("", leader))
        # Kubernetes has yet to notice, so the canary's Service still leads to the lost node too.
        assert space.output(code="print(1)", className=elsewhere) == "1\n"
        space.kubectl("exec", pod, "--", "touch", "/tmp/go")
        assert space.ending(name)["stdout"] == "going\ndone\n"
        kubectl("wait", f"node/{node}", "--for=condition=Ready=Unknown", f"--timeout={NOTICED_SECONDS}s")
        assert space.output(code="print(2)") == "2\n"


def test_the_nodes_share_no_cgroup(provider):
    """A node's systemd removes a service's empty cgroup. In a shared one, that fails another node's start."""
    listing = ("find", "/sys/fs/cgroup", "-path", "*/containerd.service/cgroup.procs", "-exec", "cat", "{}", "+")
    for node in provider.nodes():
        pids = provider.enter(*listing, node=node).split()
        # A process of another PID namespace is listed as 0.
        assert pids, node
        assert "0" not in pids, node
