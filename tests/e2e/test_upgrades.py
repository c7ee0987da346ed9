"""Upgrading, confining and uninstalling, with work going on."""

import json

import pytest
import yaml

from cluster.shell import run
from dev import install, replicas
from dev.paths import ROOT
from sandboxrun.core.sandbox.budgets import BUSY_ANNOTATIONS
from tests.e2e.faults import can_operator, system
from tests.e2e.harness import Namespace, eventually, kubectl, shell, unique
from tests.unit.packaging.test_released import is_within

WAITS = "echo going; until [ -e /tmp/go ]; do sleep 0.2; done; echo done"


@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/released/*.yaml")), ids=lambda path: path.stem)
def test_the_api_server_takes_stored_objects_whole(space, path):
    for stored in yaml.safe_load_all(path.read_text()):
        # No operator acts on a class that is missing, and a status can be tried only on an object that exists.
        tried = json.loads(space.kubectl("create", "--dry-run=server", "-ojson", "-f-", stdin=json.dumps(stored)))
        assert is_within(stored["spec"], tried["spec"])
        has_class = stored["kind"] not in ("SandboxClass", "SandboxKey") and "sessionName" not in stored["spec"]
        inert = {"className": "none"} if has_class else {}
        name = f"{space.name}-{stored['metadata']['name']}"
        space.create(stored | {"metadata": {"name": name}, "spec": stored["spec"] | inert})
        if stored["kind"] != "SandboxKey":
            patch = json.dumps([{"op": "add", "path": "/status", "value": stored["status"]}])
            options = ("--subresource=status", "--type=json", "--dry-run=server", "-ojson", "-p", patch)
            assert is_within(stored["status"], json.loads(space.kubectl("patch", path.stem, name, *options))["status"])
        space.kubectl("delete", path.stem, name)


@pytest.mark.disruptive
def test_an_upgrade_that_confines_and_shards_the_operator_loses_no_work(registry, space, witness):
    """It also restores an edited CRD, and adds a class and a pool, which the upgrade back removes."""
    values = install.development_values(registry)
    pool, session = space.pool(replicas=1, resources={"memory": "200Mi"}), space.session()
    warm, before = space.full(pool), set(replicas.pods())
    space.output(code="x = 42", sessionName=session)
    alone = space.submit(**witness.spec(WAITS), timeoutSeconds=600)
    inside, behind = space.submit_many(
        [shell(WAITS, sessionName=session, timeoutSeconds=600), {"code": "print(x)", "sessionName": session}]
    )
    pods = [space.printed(name, "going") for name in (alone, inside)]
    crd, extra = "crd/sandboxruns.sandboxrun.dev", unique("extra")
    removal = [{"op": "remove", "path": "/spec/versions/0/additionalPrinterColumns"}]
    kubectl("patch", crd, "--type=json", "-p", json.dumps(removal))
    added = {
        "classes": {extra: {"runtimeClassName": "gvisor", "timeouts": {"defaultSeconds": 7}}},
        "pools": [{"name": "chart", "namespace": space.name, "spec": {"className": extra}}],
    }
    with Namespace.temporary() as sharded, Namespace.temporary() as unserved, Namespace.temporary() as sulking:
        try:
            confined = {"namespaces": [sulking.name, space.name], "shards": {"b": [sharded.name]}}
            install.upgrade(values | added | {"operator": confined | {"spareBusyPods": False}})
            replicas.await_rollout()
            assert not before & set(replicas.pods())
            assert kubectl("get", "sandboxclass", extra, "-ojsonpath={.spec.timeouts.defaultSeconds}") == "7"
            assert "Duration" in kubectl("get", crd, "-ojsonpath={.spec.versions[0].additionalPrinterColumns}")
            space.full("chart")
            ignored = unserved.submit(code="print(1)")
            unspared = sharded.submit(**shell(WAITS))
            pod = sharded.printed(unspared, "going")
            assert not sharded.get("pod", pod)["metadata"]["annotations"].keys() & BUSY_ANNOTATIONS.keys()
            sharded.kubectl("exec", pod, "--", "touch", "/tmp/go")
            assert sharded.ending(unspared)["stdout"] == "going\ndone\n"
            assert sharded.name not in "".join(system.kubectl("logs", pod) for pod in replicas.pods())
            assert space.output(code="print(1)") == "1\n"
            assert "phase" not in unserved.status(ignored)
            spaces = (space, sharded, unserved)
            assert [can_operator("list", "pods", "-n", each.name) for each in spaces] == [True, True, False]
            # A tenant that shuts the operator out stops nobody else, not even after a restart.
            sulking.kubectl("delete", "rolebinding", "sandboxrun-operator")
            system.kubectl("delete", "pods", *replicas.pods())
            replicas.await_rollout()
            assert space.output(code="print(1)") == "1\n"
        finally:
            install.upgrade(values)
            replicas.await_rollout()
        assert unserved.ending(ignored)["stdout"] == "1\n"
    assert (space.get("sandboxpool", "chart"), space.get("sandboxclass", extra)) == (None, None)
    for pod in pods:
        space.kubectl("exec", pod, "--", "touch", "/tmp/go")
    outputs = [status["stdout"] for status in space.endings([alone, inside, behind])]
    assert outputs == ["going\ndone\n", "going\ndone\n", "42\n"]
    assert witness.starts() == ["start"]
    assert space.full(pool) == warm


@pytest.mark.disruptive
def test_an_uninstall_ends_every_sandbox_and_keeps_users_objects(provider, space):
    pool = space.pool(replicas=1, resources={"memory": "200Mi"})
    plain, stored = space.session(), space.session(storage={"size": "1Gi", "storageClassName": "standard"})
    done = space.submit(**shell("echo kept > file; echo kept", sessionName=stored))
    live = space.submit(**shell("sleep 600", timeoutSeconds=600))
    space.ending(done)
    pinned = space.running(live)["sandbox"]["podName"]
    space.patch("pod", pinned, {"metadata": {"finalizers": ["example.org/keep"]}})
    try:
        try:
            run("helm", "uninstall", install.RELEASE, "--namespace", install.NAMESPACE, "--wait")
            assert "terminated" in space.get("pod", pinned)["status"]["containerStatuses"][0]["state"]
        finally:
            space.patch("pod", pinned, {"metadata": {"finalizers": None}})
        eventually(lambda: not space.get("pod", pinned))
        assert not kubectl("get", "pods", "--all-namespaces", "--selector=sandboxrun.dev/sandbox", "-oname")
        assert space.list("networkpolicies") + space.list("pdb") == []
        assert space.status(done)["stdout"] == "kept\n"
        assert (space.status(live)["reason"], space.get("sbs", plain)["status"]["phase"]) == ("SandboxLost", "Ended")
    finally:
        install.install(provider)
    assert space.output(**shell("cat file", sessionName=stored)) == "kept\n"
    space.full(pool)
