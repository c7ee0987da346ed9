"""Each field of a run, and what comes back in its status."""

import base64
import json

import pytest

from dev.images import STOCK_IMAGE
from tests.e2e.faults import operator_log, status_refused
from tests.e2e.harness import (
    BARE_IMAGE,
    SYSTEM,
    KubectlError,
    eventually,
    manifest,
    never_started,
    offered,
    shell,
    unique,
)


def test_a_run_reports_everything_and_leaves_no_pod(space):
    name = space.submit(
        code="import sys\nprint(6 * 7)\nprint('note', file=sys.stderr)\nx = b'x' * 50_000_000\nsum(range(10**7))"
    )
    status = space.ending(name)
    assert [status[key] for key in ("phase", "reason", "exitCode", "stdout", "stderr", "observedGeneration")] == [
        "Succeeded",
        "Completed",
        0,
        "42\n",
        "note\n",
        1,
    ]
    assert min(status["timing"][key] for key in ("startupMs", "runMs", "cpuMs")) > 20
    assert 50_000_000 < status["peakMemoryBytes"] < 150_000_000
    assert status["startTime"] < status["completionTime"]
    assert status["sandbox"]["resources"] == {"cpu": "1", "memory": "512Mi", "processes": 64, "scratch": "128Mi"}
    assert "sha256:" in status["sandbox"]["imageID"]
    conditions = {condition["type"]: condition["status"] for condition in status["conditions"]}
    assert conditions == {"Finished": "True", "Succeeded": "True", "Reconciling": "False", "Stalled": "False"}
    header, row = (line.split() for line in space.kubectl("get", "sbr").splitlines())
    assert header == ["NAME", "PHASE", "REASON", "EXIT", "DURATION", "AGE"]
    assert row[:5] == [name, "Succeeded", "Completed", "0", status["duration"]]
    space.assert_no_pod_is_left()
    assert not space.events(name)


def test_the_python_image_has_its_tools_and_no_others(common):
    code = """
python -c 'import numpy, pandas, scipy, matplotlib, sqlite3' || exit
echo 'digraph { a -> b }' | dot -Tsvg | grep -c '</svg>'
sqlite3 :memory: 'select 6 * 7'
for tool in pip pip3 gcc cc g++ clang curl wget; do command -v $tool; done
python -c 'import importlib.util as u; print(u.find_spec("pip"))'
"""
    assert common.output(**shell(code)) == "1\n42\nNone\n"


def test_an_image_without_our_files_gets_the_runner(common, any_image, registry):
    code = """
import getpass, os
open(os.path.expanduser("~/a"), "w")
print(os.environ["FROM_THE_IMAGE"], getpass.getuser(), os.getuid())
"""
    assert common.output(className=any_image, image=STOCK_IMAGE.reference(registry), code=code) == "yes sandbox 1000\n"


def test_the_image_id_is_recorded_with_an_injected_runner_too(common, any_image, registry):
    name = common.submit(className=any_image, image=STOCK_IMAGE.reference(registry), command=["true"])
    assert "sha256:" in common.wait(name, "jsonpath={.status.sandbox.imageID}")["sandbox"]["imageID"]


def test_an_image_without_a_shell_works(common, any_image, registry):
    printed = common.output(
        className=any_image, image=BARE_IMAGE.reference(registry), command=["/ldconfig", "--version"]
    )
    assert printed.startswith("ldconfig")


def test_the_working_folder_holds_files_and_outputs(common):
    files = [{"path": "a.txt", "content": "a"}]
    status = common.run(**shell("pwd; cp a.txt b.txt", workingDir="/workspace/app/", files=files, outputs=["b.txt"]))
    assert (status["stdout"], status["outputs"][0]["content"]) == ("/workspace/app\n", "a")


def test_a_read_only_working_folder_takes_code_but_no_files(common):
    assert common.output(**shell("pwd", workingDir="/usr")) == "/usr\n"
    status = common.run(**shell("pwd", workingDir="/usr", files=[{"path": "a", "content": ""}]))
    never_started(status, "StartFailed", "/usr/a", "spec.workingDir")


def test_a_size_gives_resources_that_a_run_may_override(common):
    status = common.run(**shell("echo $GOMAXPROCS", size="small", resources={"memory": "1Gi"}))
    assert status["sandbox"]["resources"] == {"cpu": "2", "memory": "1Gi", "processes": 256, "scratch": "1024Mi"}
    assert (status["stdout"], status["limits"]["timeoutSeconds"]) == ("2\n", 300)


def test_a_class_sets_user_environment_caps_and_pod_metadata(space, make_class):
    chosen = make_class(
        user={"uid": 2000, "gid": 3000},
        env=[{"name": "A", "value": "class"}, {"name": "B", "value": "class"}],
        output={"stdoutBytes": 40, "logBytes": 0},
        pod={"labels": {"team": "a", "sandboxrun.dev/network": "open"}, "annotations": {"note": "b"}},
    )
    status = space.run(
        **shell("echo $(id -u) $(id -g) $A $B; seq 100", className=chosen, env=[{"name": "B", "value": "run"}])
    )
    assert (status["stdout"][:20], len(status["stdout"])) == ("2000 3000 class run\n", 40)
    (pod,) = space.sandboxes()
    assert (pod["metadata"]["labels"]["team"], pod["metadata"]["annotations"]["note"]) == ("a", "b")
    assert pod["metadata"]["labels"]["sandboxrun.dev/network"] == "none"
    assert space.kubectl("logs", pod["metadata"]["name"]) == ""


def test_secrets_and_config_maps_arrive_and_show_nowhere_else(space):
    secret, marker = unique("hunter2"), unique("marker")
    space.kubectl(
        "create",
        "rolebinding",
        "secrets",
        "--clusterrole=sandboxrun-secrets",
        f"--serviceaccount={SYSTEM}:sandboxrun-operator",
    )
    space.create(
        manifest("v1", "Secret", "token", offered(), stringData={"token": secret}),
        manifest(
            "v1",
            "ConfigMap",
            "data",
            offered(),
            data={"a": "text"},
            binaryData={"b": base64.b64encode(b"\xff").decode()},
        ),
    )
    name = space.submit(
        **shell(f"echo ${{#TOKEN}} $A; od -An -tx1 b; echo {marker}; sleep 2; exit 1"),
        env=[
            {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "token", "key": "token"}}},
            {"name": "A", "valueFrom": {"configMapKeyRef": {"name": "data", "key": "a"}}},
        ],
        files=[{"path": "b", "configMapKeyRef": {"name": "data", "key": "b"}}],
    )
    pod = space.get("pod", space.running(name)["sandbox"]["podName"])
    assert space.ending(name)["stdout"] == f"{len(secret)} text\n ff\n{marker}\n"
    eventually(lambda: "NonZeroExit" in space.events(name))
    log = operator_log()
    for place in (json.dumps(pod), json.dumps(space.list("events")), log):
        assert secret not in place
        assert marker not in place
    lines = [json.loads(line) for line in log.splitlines()]
    assert [line["phase"] for line in lines if (line.get("run"), line["message"]) == (name, "run changed")][-2:] == [
        "Running",
        "Failed",
    ]


def test_a_claim_is_read_only_unless_asked(space, claim):
    mount = {"claimName": claim, "subPath": claim, "path": "/data"}
    assert space.output(**shell("echo kept > /data/a", mounts=[mount | {"readOnly": False}])) == ""
    status = space.run(
        **shell(
            "cat a /workspace/again/a; echo lost > a",
            workingDir="/data",
            mounts=[mount, mount | {"path": "/workspace/again"}],
        )
    )
    assert (status["reason"], status["stdout"]) == ("NonZeroExit", "kept\nkept\n")


def test_a_volume_that_the_node_mounts_read_only_cannot_be_emptied(space, claim, node_folder):
    """gVisor empties a file on O_TRUNC before it looks at its own mount, so the node's mount has to refuse."""
    mount = {"claimName": claim, "subPath": claim, "path": "/data"}
    space.output(**shell("echo kept > /data/a", mounts=[mount | {"readOnly": False}]))
    with space.claim({"local": node_folder["hostPath"], "nodeAffinity": node_folder["nodeAffinity"]}) as local:
        status = space.run(**shell("cat /data/a; echo lost > /data/a", mounts=[mount | {"claimName": local}]))
    assert (status["reason"], status["stdout"]) == ("NonZeroExit", "kept\n")
    assert space.output(**shell("cat /data/a", mounts=[mount])) == "kept\n"


def test_cancel_ends_the_code_and_keeps_its_output(space):
    name = space.submit(**shell("echo going; sleep 600", timeoutSeconds=600))
    space.printed(name, "going")
    space.patch("sbr", name, {"spec": {"cancel": True}})
    status = space.ending(name)
    assert (status["reason"], status["stdout"], status["observedGeneration"]) == ("Cancelled", "going\n", 2)
    with pytest.raises(KubectlError, match="cannot be taken back"):
        space.patch("sbr", name, {"spec": {"cancel": None}})
    space.assert_no_pod_is_left()


def test_a_run_that_no_node_takes_says_so_and_can_be_cancelled_or_time_out(space, make_class):
    nowhere = make_class(pod={"nodeSelector": {"no-such": "node"}})
    patient, hasty = (space.submit(code="1", className=nowhere, startTimeoutSeconds=limit) for limit in (600, 4))
    status = space.wait(patient, "jsonpath={.status.reason}=Unschedulable")
    assert status["phase"] == "Pending"
    space.patch("sbr", patient, {"spec": {"cancel": True}})
    never_started(space.ending(patient), "Cancelled")
    never_started(space.ending(hasty), "StartTimedOut", "startTimeoutSeconds", "Waiting for a node")
    space.assert_no_pod_is_left()


def test_a_full_quota_means_waiting(space):
    space.create(manifest("v1", "ResourceQuota", "tight", spec={"hard": {"pods": "0"}}))
    space.wait("tight", "jsonpath={.status.hard.pods}=0", kind="quota")
    name = space.submit(code="print(1)")
    assert "tight" in space.wait(name, "jsonpath={.status.reason}=QuotaExceeded")["message"]
    space.patch("quota", "tight", {"spec": {"hard": {"pods": "1"}}})
    assert space.ending(name)["stdout"] == "1\n"


def test_the_ttl_removes_a_run_and_the_pod_that_kept_its_log(space, make_class):
    chosen = make_class(ttl={"minSeconds": 0, "defaultSeconds": 1})
    kept = space.submit(**shell("seq 100000", className=chosen, ttlSecondsAfterFinished=-1))
    pod = space.ending(kept)["sandbox"]["podName"]
    expiring = space.submit(code="1", className=chosen)
    eventually(lambda: not space.get("sbr", expiring))
    assert space.kubectl("logs", pod).splitlines()[-1] == "100000"
    space.patch("sbr", kept, {"spec": {"ttlSecondsAfterFinished": 3600}})
    assert space.wait(kept, "jsonpath={.status.observedGeneration}=2")["stdout"].startswith("1\n2\n")
    space.patch("sbr", kept, {"spec": {"ttlSecondsAfterFinished": 0}})
    eventually(lambda: not space.get("sbr", kept))
    space.assert_no_pod_is_left()


def test_output_shrinks_to_fit_beside_a_large_spec(common):
    code = "import sys\nopen('a', 'w').write('<' * 500_000)\nprint('<' * 99_999)\nprint('>' * 99_999, file=sys.stderr)"
    status = common.run(code=code, stdin="<" * 170_000, outputs=["a"])
    assert (status["reason"], status["stdoutTruncated"], status["stdoutBytes"]) == ("Completed", True, 100_000)
    assert 10_000 < len(status["stdout"]) < 64 * 1024
    assert status["outputs"] == [{"path": "a", "bytes": 500_000, "omitted": True}]


def test_a_minimal_ending_follows_a_refused_one(space):
    with status_refused(space, "has(status.stdout) && status.stdout != ''", {"stdout": "a"}):
        status = space.run(**shell("echo a; exit 3"))
    assert (status["exitCode"], status["stdout"], status["stdoutBytes"], status["stdoutTruncated"]) == (3, "", 2, True)
    assert "refused the full result" in status["message"]


def test_a_deleted_pod_is_reported_and_never_replaced(space, witness):
    name = space.submit(**witness.spec("echo going; sleep 600"))
    space.kubectl("delete", "pod", space.printed(name, "going"))
    status = space.ending(name)
    assert (status["reason"], status["stdout"]) == ("SandboxLost", "going\n")
    assert "exitCode" not in status
    assert witness.starts() == ["start"]


def test_a_namesake_never_shows_the_old_result(space):
    for finished in (True, False):
        space.submit("same", **shell("echo old" if finished else "echo old; sleep 2"))
        space.ending("same") if finished else space.printed("same", "old")
        space.kubectl("delete", "sbr", "same")
        space.submit("same", **shell("sleep 2; echo new"))
        assert "stdout" not in space.status("same")
        assert space.ending("same")["stdout"] == "new\n"
        space.kubectl("delete", "sbr", "same", "--cascade=orphan")
    space.assert_no_pod_is_left()
