import json
from contextlib import suppress

import pytest

from dev.images import STOCK_IMAGE
from tests.e2e.faults import admission_rule, send_signal
from tests.e2e.harness import SYSTEM, KubectlError, Namespace, eventually, manifest, offered, shell

SELF_PORTRAIT = """
import atexit, json, os, signal, sys, threading, time
print(json.dumps({
    "main": [__name__, __file__, type(__loader__).__name__, sorted(globals()), sys._getframe().f_back],
    "argv": [sys.argv, sys.orig_argv], "path": sys.path, "flags": str(sys.flags), "stdin": sys.stdin.read(),
    "environment": dict(os.environ), "child's": os.popen("printenv TOKEN PYTHONPATH").read(),
    "hooks": [len(sys.meta_path), getattr(sys.modules.get("sitecustomize"), "__file__", None)],
    "streams": [sys.stdout.encoding, sys.stdout.write_through, sorted(os.listdir("/proc/self/fd"))],
    "signals": [str(signal.getsignal(number)) for number in (signal.SIGINT, signal.SIGPIPE, signal.SIGHUP)],
    "files": [os.getcwd(), os.listdir("."), os.listdir("/tmp")],
}))
def makes_a_cycle(): pass
class Finalised:
    def __del__(self): print("finalised")
kept = Finalised()
unflushed = open("out", "w")
unflushed.write("flushed at exit")
atexit.register(print, "atexit")
threading.Thread(target=lambda: (time.sleep(0.1), print("thread"))).start()
sys.exit("goodbye")
"""
IS_PRELOADED = "import sys; print('numpy' in sys.modules, end=' ')\n"


@pytest.fixture(scope="module")
def pooled():
    with Namespace.temporary() as space:
        space.pool("numpy", preload=["numpy.random"])
        yield space


def warm_run(space, pool="numpy", **spec):
    space.full(pool)
    status = space.run(**spec)
    assert status["sandbox"]["warm"], status["message"]
    return status


def ready_condition(space, pool, state="Ready=False"):
    return space.wait(pool, f"condition={state}", kind="sandboxpool")["conditions"][0]


def test_the_started_python_cannot_be_told_from_a_new_one(pooled, common):
    spec = {"code": SELF_PORTRAIT, "args": ["a b", "", "é"], "stdin": "in", "outputs": ["out"]}
    spec["env"] = [{"name": "TOKEN", "value": "a=b"}]
    cold, warm = common.run(**spec), warm_run(pooled, **spec)
    (cold_facts, *cold_rest), (warm_facts, *warm_rest) = (status["stdout"].splitlines() for status in (cold, warm))
    assert json.loads(warm_facts) == json.loads(cold_facts)
    assert warm_rest == cold_rest == ["thread", "atexit", "finalised"]
    for field in ("stderr", "exitCode", "outputs"):
        assert warm[field] == cold[field]
    assert not cold["sandbox"]["warm"]


@pytest.mark.parametrize(
    ("spec", "code", "stdout"),
    [
        (
            {"env": [{"name": "A", "value": "b"}], "files": [{"path": "own.py", "content": "x = 1"}]},
            "import own; print(own.x)",
            "True 1\n",
        ),
        ({"env": [{"name": "PYTHONOPTIMIZE", "value": "1"}]}, "print(__debug__)", "False False\n"),
        ({"files": [{"path": "numpy.py", "content": "print('mine')"}]}, "import numpy", "False mine\n"),
        ({"workingDir": "/tmp/a"}, "print(__file__)", "False /tmp/a/main.py\n"),
    ],
    ids=["harmless", "a start-up variable", "a shadowing file", "another folder"],
)
def test_a_new_interpreter_is_used_only_where_the_start_would_differ(pooled, spec, code, stdout):
    assert warm_run(pooled, code=IS_PRELOADED + code, **spec)["stdout"] == stdout


def test_no_run_sees_anything_of_another(pooled):
    pooled.kubectl(
        "create",
        "rolebinding",
        "s",
        "--clusterrole=sandboxrun-secrets",
        f"--serviceaccount={SYSTEM}:sandboxrun-operator",
    )
    pooled.create(manifest("v1", "Secret", "token", offered(), stringData={"key": "mine"}))
    code = """
import glob, numpy, os, random, subprocess
commands = [open(path).read() for path in glob.glob("/proc/[0-9]*/cmdline")]
folders = [".", "/tmp", "/dev/shm", os.environ["HOME"]]
print(os.environ.get("TOKEN"), any("sleep" in command for command in commands))
print(any(os.path.exists(f"{folder}/left") for folder in folders))
print(random.random(), numpy.random.rand(), hash("a"))
for folder in folders: open(f"{folder}/left", "w")
subprocess.Popen(["sleep", "600"])
"""
    env = [{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "token", "key": "key"}}}]
    first, second = (warm_run(pooled, code=code, **spec)["stdout"].split() for spec in ({"env": env}, {}))
    assert (first[:3], second[:3]) == (["mine", "False", "False"], ["None", "False", "False"])
    assert not set(first[3:]) & set(second[3:])


def test_usage_counts_the_run_and_not_the_preload(space):
    cold = space.run(code="import pandas")
    warm = warm_run(space, space.pool(preload=["pandas"]), code="import pandas")
    assert warm["timing"]["cpuMs"] < cold["timing"]["cpuMs"] / 2
    assert warm["peakMemoryBytes"] < cold["peakMemoryBytes"] / 2


def test_other_images_and_languages_are_warm_too(space, any_image, registry):
    shape = {"className": any_image, "image": STOCK_IMAGE.reference(registry)}
    pool = space.pool(preload=["decimal"], **shape)
    assert warm_run(space, pool, code="import sys; print('decimal' in sys.modules)", **shape)["stdout"] == "True\n"
    pool = space.pool(language="shell")
    assert warm_run(space, pool, **shell("echo a"))["stdout"] == "a\n"


def test_an_event_says_why_a_pool_did_not_fit(pooled):
    pooled.full("numpy")
    name = pooled.submit(code="1", resources={"memory": "256Mi"}, network={"mode": "Loopback"})
    assert not pooled.ending(name)["sandbox"]["warm"]
    event = eventually(lambda: pooled.events(name).get("ColdStart"))
    assert event["message"] == "SandboxPool numpy differs in spec.resources and spec.network."


def test_a_failed_preload_is_reported(space):
    pool = space.pool(wait=False, preload=["no_such_module"])
    ready = ready_condition(space, pool, "Stalled")
    assert (ready["status"], ready["reason"]) == ("False", "PreloadFailed")
    assert "No module named 'no_such_module'" in ready["message"]


def test_a_pool_that_its_class_does_not_allow_is_rejected(space):
    ready = ready_condition(space, space.pool(wait=False, resources={"cpu": "64"}), "Stalled")
    assert (ready["reason"], "spec.resources.cpu" in ready["message"]) == ("Rejected", True)


def test_scaling_and_replacing_dead_pods(space):
    pool = space.pool()
    space.kubectl("scale", f"sbp/{pool}", "--replicas=2")
    before = space.full(pool)
    assert space.kubectl("get", "sbp").split()[:9] == [
        "NAME",
        "DESIRED",
        "READY",
        "REASON",
        "AGE",
        pool,
        "2",
        "2",
        "Full",
    ]
    killed, unlabelled = before
    # The Pod may be gone before kubectl has its answer.
    with suppress(KubectlError):
        send_signal(space, killed, "main.py", "SIGKILL")
    space.kubectl("label", "pod", unlabelled, "sandboxrun.dev/sandbox-")
    eventually(lambda: not space.get("pod", killed) and not space.get("pod", unlabelled))
    space.full(pool)
    space.kubectl("delete", "sbp", pool)
    space.assert_no_pod_is_left()


def test_a_run_whose_adoption_is_refused_starts_cold_and_once(space, witness):
    (spare,) = space.full(space.pool(mounts=witness.mounts, network=(network := {"mode": "Loopback"})))

    def is_active():
        with suppress(KubectlError):
            return not space.kubectl("label", "pod", spare, "a=b", "--dry-run=server")
        return True

    with admission_rule(space, "", "pods", "request.operation == 'CREATE'", is_active):
        status = space.run(**witness.spec("echo done"), network=network)
    assert (status["stdout"], status["sandbox"]["warm"]) == ("done\n", False)
    assert witness.starts() == ["start"]
