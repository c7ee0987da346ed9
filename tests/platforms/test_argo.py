"""Argo's own controller and executor on the shipped templates, in a namespace that enforces `restricted`."""

import json
from pathlib import Path

import pytest
import yaml

from cluster.packages import GoTools
from dev import images
from dev.paths import ROOT
from tests.e2e.harness import Namespace, eventually, kubectl, manifest, unique
from tests.e2e.steps import shipped

MODULE, VERSION = "github.com/argoproj/argo-workflows/v4", "v4.0.5"
PROGRAMS = tuple((name, f"./cmd/{name}") for name in ("workflow-controller", "argoexec"))
LINKS = (("workflow/executor/osspecific/signal_linux.go", "signal_darwin.go"),)
ARGO = GoTools("argo", MODULE, VERSION, PROGRAMS, (f"{MODULE}.version={VERSION}",), system="linux", links=LINKS)
TEMPLATES = ["light", "full"]
AWKWARD = 'a: "b" \'c\'\r\n- $$ $(HOME) $(ARGO_POD_NAME) `id` \\n é # <&>\n{"k": true,  "n": {"m": 1.0}}'
ECHO = "import sys; sys.stdout.write(open(0, newline='').read())"
SECONDS = 240


@pytest.fixture(scope="module")
def argo_image(provider, registry):
    image = images.Image(f"test-argo-{VERSION}", "tests/images/argo", context=str(ARGO.install() / "bin"))
    images.deliver(provider, image)
    return image.reference(registry)


@pytest.fixture(scope="module")
def kinds(argo_image):
    """A cluster that has Argo keeps its own definitions."""
    paths = sorted((ARGO.source() / "manifests/base/crds/full").glob("argoproj.io_*.yaml"))
    present = kubectl("get", "crds", "-oname")
    added = [f"--filename={path}" for path in paths if f"/{path.stem.partition('_')[2]}.argoproj.io" not in present]
    if not added:
        yield
        return
    try:
        kubectl("create", *added)
        kubectl("wait", "--for=condition=Established", "--timeout=90s", *added)
        yield
    finally:
        kubectl("delete", "--ignore-not-found", *added)


def start_artifact_store(space, image):
    pod = space.start_pod(image, "python", "-c", Path(__file__).with_name("artifact_store.py").read_text())
    space.kubectl("create", "secret", "generic", "store", "--from-literal=login=unused")
    address, login = space.wait(pod, "condition=Ready", kind="pod")["podIP"], {"name": "store", "key": "login"}
    return {"artifactory": {"repoURL": f"http://{address}:8080", "usernameSecret": login, "passwordSecret": login}}


@pytest.fixture(scope="module")
def team(kinds, argo_image, python_image, registry):
    """The controller has the rights and the Deployment that Argo ships, and serves this namespace alone."""
    folder = ARGO.source() / "manifests"
    deployment = yaml.safe_load((folder / "base/workflow-controller/workflow-controller-deployment.yaml").read_text())
    pod = deployment["spec"]["template"]["spec"]
    del pod["priorityClassName"]
    pod["securityContext"]["seccompProfile"] = {"type": "RuntimeDefault"}
    pod["containers"][0] |= {"image": argo_image, "args": ["--namespaced", f"--executor-image={argo_image}"]}
    pod["containers"][0]["env"].append({"name": "DEFAULT_REQUEUE_TIME", "value": "1s"})
    with Namespace.temporary() as space:
        config = {"artifactRepository": json.dumps(start_artifact_store(space, python_image))}
        space.kubectl("create", "--kustomize", folder / "namespace-install/workflow-controller-rbac")
        space.create(
            manifest("v1", "ServiceAccount", "argo"),
            manifest("v1", "ConfigMap", "workflow-controller-configmap", data=config),
            *shipped("argo", registry),
            deployment,
        )
        space.kubectl("rollout", "status", "deployment/workflow-controller", "--timeout=90s")
        yield space


def step(template, name="step", **parameters):
    arguments = {"parameters": [{"name": key, "value": value} for key, value in parameters.items()]}
    return {"name": name, "templateRef": {"name": "sandboxrun", "template": template}, "arguments": arguments}


def submit(space, *steps, **fields):
    """A Workflow of steps that run side by side."""
    main = {"name": "main", "steps": [list(steps)], **fields}
    spec = {"serviceAccountName": "sandboxrun-argo", "entrypoint": "main", "templates": [main]}
    space.create(manifest("argoproj.io/v1alpha1", "Workflow", name := unique("flow"), spec=spec))
    return name


def ending(space, workflow, phase):
    """The Workflow's steps that are Pods."""
    status = space.wait(workflow, "condition=Completed", SECONDS, kind="workflow")
    nodes = list(status.get("nodes", {}).values())
    assert status["phase"] == phase, [each.get("message") for each in (status, *nodes)]
    return [node for node in nodes if node["type"] == "Pod"]


def outputs(node):
    return {each["name"]: each.get("value") for each in node["outputs"]["parameters"]}


def runs_of(space, workflow):
    return [run for run in space.list("sandboxruns") if run["metadata"]["ownerReferences"][0]["name"] == workflow]


def test_the_fan_out_example(team):
    name = team.kubectl("create", "-f", ROOT / "examples/argo/fan-out.yaml", "-ojsonpath={.metadata.name}")
    (gather,) = [node for node in ending(team, name, "Succeeded") if node["displayName"] == "gather"]
    assert outputs(gather)["stdout"].splitlines() == ["Completed 0 99000000", "Completed 0 2000000", "NonZeroExit 1 "]


def test_parameters_stay_text(team):
    name = submit(team, *(step(template, template, code=ECHO, stdin=AWKWARD) for template in TEMPLATES))
    assert {node["displayName"]: outputs(node) for node in ending(team, name, "Succeeded")} == {
        "light": {"stdout": AWKWARD, "stdoutTruncated": "false"},
        "full": {"stdout": AWKWARD, "exitCode": "0", "reason": "Completed"},
    }


def test_code_and_stdin_share_90_kib(team):
    def of_size(template, kib):
        return step(
            template, template, code="print(len(input()), end='') #".ljust(kib * 512, "x"), stdin="x" * kib * 512
        )

    fitting, too_large = submit(team, *(of_size(each, 90) for each in TEMPLATES)), submit(team, of_size("full", 100))
    assert [outputs(node)["stdout"] for node in ending(team, fitting, "Succeeded")] == [str(45 * 1024)] * 2
    (refused,) = ending(team, too_large, "Failed")
    assert 'cannot create resource "configmaps"' in refused["message"]


def test_failed_code_fails_the_step_and_each_retry_is_a_new_run(team):
    failing = (step(template, template, code="print('so far'); exit(3)") for template in TEMPLATES)
    name = submit(team, *failing, retryStrategy={"limit": "1"})
    nodes = ending(team, name, "Failed")
    assert [node["phase"] for node in nodes] == ["Failed"] * 4
    assert [outputs(node) for node in nodes if node["displayName"] == "full"] == [
        {"stdout": "so far", "exitCode": "3", "reason": "NonZeroExit"}
    ] * 2
    assert [run["status"]["exitCode"] for run in runs_of(team, name)] == [3] * 4


def test_a_light_step_that_sends_its_manifest_again_makes_one_run(team):
    """The executor does so when an answer is lost. Here a copy of its Pod does."""
    name = submit(team, step("light", code="print(1)"))
    ending(team, name, "Succeeded")
    (pod,) = team.list("pods", f"workflows.argoproj.io/workflow={name},!sandboxrun.dev/sandbox")
    team.create(manifest("v1", "Pod", copy := unique("copy"), spec=pod["spec"]))
    team.wait(copy, "jsonpath={.status.phase}=Succeeded", kind="pod")
    assert len(runs_of(team, name)) == 1


def test_stopping_a_workflow_cancels_its_runs_and_deleting_it_removes_them(team):
    name = submit(
        team, *(step(each, each, code="sleep 300", language="shell", timeoutSeconds="300") for each in TEMPLATES)
    )
    eventually(lambda: [run.get("status", {}).get("phase") for run in runs_of(team, name)] == ["Running"] * 2, SECONDS)
    team.patch("workflow", name, {"spec": {"shutdown": "Stop"}})
    ending(team, name, "Failed")
    assert [team.ending(run["metadata"]["name"])["reason"] for run in runs_of(team, name)] == ["Cancelled"] * 2
    team.kubectl("delete", "workflow", name)
    eventually(lambda: not runs_of(team, name))


def test_the_step_that_grades(team):
    cases = [{"stdin": AWKWARD, "expectedStdout": AWKWARD}, {"stdin": "$$", "expectedStdout": "$"}]
    name = submit(team, step("grade", code=ECHO, cases=json.dumps(cases), caseLimits='{"timeoutSeconds": 20.5}'))
    (node,) = ending(team, name, "Succeeded")
    wanted = {"reason": "WrongOutput", "casesPassed": "1", "verdicts": "Completed WrongOutput"}
    assert wanted.items() <= outputs(node).items()
    assert runs_of(team, name)[0]["spec"]["cases"] == cases
