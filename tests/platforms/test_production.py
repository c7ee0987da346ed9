"""values-production.yaml as it is shipped, and the runbook's rollback and backup."""

import json
import re

import pytest

from cluster.shell import run
from dev import install, replicas
from dev.paths import CHART, ROOT
from tests.e2e.faults import can_operator
from tests.e2e.harness import API_VERSION, Namespace, existing, kubectl, manifest, never_started, shell, unique

RELEASE = (install.RELEASE, f"--namespace={install.NAMESPACE}")


def await_rollouts():
    for part in ("operator", "canary", "proxy"):
        replicas.await_rollout(f"sandboxrun-{part}")


def default_class():
    return json.loads(kubectl("get", "sandboxclass/default", "-ojson"))["spec"]


def assert_is_closed(listed, unlisted):
    never_started(listed.run(code="1", network={"allow": ["example.invalid"]}), "Rejected", "allowedHosts")
    never_started(listed.run(code="1", image="python:3.13"), "Rejected", "allowedImages")
    never_started(listed.run(code="1", size="large"), "Rejected", "cpu")
    assert [can_operator("create", "pods", "-n", each.name) for each in (listed, unlisted)] == [True, False]
    assert default_class()["namespaces"] == [{"name": listed.name, "maxPods": 20}]
    assert "sandboxrun.dev" not in kubectl("get", "clusterrole/edit", "-ojsonpath={.rules}")


@pytest.mark.disruptive
def test_the_production_values_are_closed_and_a_rollback_undoes_them_without_losing_work(
    registry, provider, space, make_class
):
    listed, before = Namespace("sandboxes"), default_class()
    # The chart's classes change after its operator, which judges a waiting run by the class as it then is.
    open_class = make_class()
    revision = json.loads(run("helm", "status", *RELEASE, "--output=json"))["version"]
    production = [f"--values={CHART / 'values-production.yaml'}", "--wait"]
    with existing(manifest("v1", "Namespace", listed.name, {"pod-security.kubernetes.io/enforce": "restricted"})):
        try:
            run("helm", "upgrade", *install.HELM_TARGET, *production, stdin=json.dumps(install.image_values(registry)))
            await_rollouts()
            ignored = space.submit(code="print(1)", className=open_class)
            checks = json.loads(listed.cli("doctor", "-ojson")[1])["checks"]
            others = [(check["check"], check["status"]) for check in checks if check["status"] != "passed"]
            assert others == [("gateway", "skipped")], checks
            assert_is_closed(listed, space)
            session = listed.session()
            listed.output(code="x = 42", sessionName=session)
            pod = listed.get("pod", listed.session_in(session, "Ready")["sandbox"]["podName"])
            resources = pod["spec"]["containers"][0]["resources"]
            assert (resources["requests"]["cpu"], resources["limits"]["cpu"]) == ("990m", "1")
            assert resources["requests"]["memory"] == resources["limits"]["memory"]
            assert "phase" not in space.status(ignored)

            run("helm", "rollback", *RELEASE, str(revision), "--wait")
            await_rollouts()
            assert default_class() == before
            assert listed.output(code="print(x)", sessionName=session) == "42\n"
            status = space.ending(ignored)
            assert status["stdout"] == "1\n", status["message"]
            assert space.output(code="print(2)") == "2\n"
        finally:
            install.install(provider)


def run_runbook_block(first_words, folder, space):
    """The runbook's own commands, with a test's namespace in place of `team`."""
    (block,) = re.findall(rf"```sh\n(# {first_words}.*?)```", (ROOT / "docs/runbook.md").read_text(), re.DOTALL)
    run("bash", "-euc", block.replace("-n team", f"-n {space.name}"), cwd=folder)


def test_the_runbooks_backup_restores_classes_pools_and_a_sessions_files(space, tmp_path):
    name = unique("class")
    own_class = manifest(API_VERSION, "SandboxClass", name, spec=default_class() | {"allowedImages": ["a/b"]})
    with existing(own_class):
        pool = space.pool(replicas=1, className=name)
        space.session("work", storage={"size": "1Gi"})
        space.output(**shell("mkdir .git; echo kept > .git/file; ln -s .git/file link", sessionName="work"))
        run_runbook_block("Back up", tmp_path, space)
        assert "images:" in (tmp_path / "backup/values.yaml").read_text()
        assert "name: default" not in (tmp_path / "backup/objects.yaml").read_text()

        space.kubectl("delete", "sandboxpools,sandboxsessions", "--all")
        kubectl("delete", "sandboxclass", name)
        run_runbook_block("Restore", tmp_path, space)
        assert kubectl("get", "sandboxclass", name, "-ojsonpath={.spec.allowedImages}") == '["a/b"]'
        space.full(pool)
        assert space.output(**shell("cat link", sessionName="work")) == "kept\n"
