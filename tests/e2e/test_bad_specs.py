"""A bad spec gets a message that names the field and the remedy, and no Pod."""

import json
import re
import shlex

import pytest

from tests.e2e.harness import (
    API_VERSION,
    KubectlError,
    Namespace,
    eventually,
    kubectl,
    manifest,
    never_started,
    offered,
    unique,
)

REFUSED_AT_APPLY = {
    "both": ({"code": "1", "command": ["true"]}, "exactly one of code and command"),
    "neither": ({}, "exactly one of code and command"),
    "too large": ({"code": "#" * 300_000, "stdin": "x" * 300_000}, "too large.*ConfigMap"),
    "a path that climbs": ({"code": "", "files": [{"path": "a/../../b", "content": ""}]}, r"files\[0\].path.*'\.\.'"),
    "an absolute path": ({"code": "", "files": [{"path": "/etc/a", "content": ""}]}, r"files\[0\].path.*relative"),
    "an output that climbs": ({"code": "", "outputs": ["../*"]}, r"outputs\[0\].*'\.\.'"),
    "a file without content": ({"code": "", "files": [{"path": "a"}]}, r"files\[0\].*exactly one of content"),
    "a variable twice": ({"code": "", "env": [{"name": "A"}, {"name": "A"}]}, r"env\[1\]: Duplicate"),
    "a number for text": ({"code": "", "env": [{"name": "A", "value": 1}]}, r"env\[0\].value.*string"),
    "a unit that is none": ({"code": "", "resources": {"memory": "1GB"}}, "resources.memory.*such as 512Mi"),
    "an unknown mode": ({"code": "", "network": {"mode": "Open"}}, 'network.mode.*"None", "Loopback"'),
    "a Pod template": ({"code": "", "podTemplate": {}}, 'unknown field "spec.podTemplate"'),
}
REJECTED = {
    "unknown class": ({"className": "nope"}, ["spec.className", "default"]),
    "unknown language": ({"language": "cobol"}, ["spec.language", "python, shell"]),
    "unknown size": ({"size": "huge"}, ["spec.size", "micro"]),
    "memory over the class's": ({"resources": {"memory": "64Gi"}}, ["spec.resources.memory", "32Gi", "another class"]),
    "memory without a unit": ({"resources": {"memory": 512}}, ["spec.resources.memory", "64Mi"]),
    "timeout over the class's": ({"timeoutSeconds": 7200}, ["spec.timeoutSeconds", "3600", "Lower it"]),
    "TTL under the class's": ({"ttlSecondsAfterFinished": 9}, ["spec.ttlSecondsAfterFinished", "Use 10 to"]),
    "image not allowed": ({"image": "example.test/tool"}, ["spec.image", "allowedImages"]),
    "not base64": ({"files": [{"path": "a", "contentBase64": "é!"}]}, ["spec.files[0].contentBase64", "use content"]),
    "the code's own file": ({"files": [{"path": "./main.py", "content": ""}]}, ["spec.files[0].path", "another name"]),
    "missing claim": ({"mounts": [{"claimName": "a", "path": "/data"}]}, ["spec.mounts[0].claimName", "Create it"]),
    "mount over the runner": (
        {"mounts": [{"claimName": "a", "path": "/.sandboxrun"}]},
        ["spec.mounts[0].path", "/data"],
    ),
    "too large once encoded": ({"stdin": "<" * 240_000}, ["spec is too large", "contentBase64"]),
}


@pytest.fixture(scope="module")
def barren():
    with Namespace.temporary() as space:
        yield space


@pytest.mark.parametrize(("spec", "message"), REFUSED_AT_APPLY.values(), ids=REFUSED_AT_APPLY)
def test_the_schema_refuses(barren, spec, message):
    with pytest.raises(KubectlError, match=message):
        barren.submit(**spec)


@pytest.mark.parametrize(("spec", "words"), REJECTED.values(), ids=REJECTED)
def test_the_operator_rejects(barren, spec, words):
    status = barren.run(code="print(1)", **spec)
    never_started(status, "Rejected", *words)
    assert "sandbox" not in status
    assert barren.list("pods") == []


@pytest.mark.parametrize(
    "change", [{"code": "2"}, {"stdin": "added"}, {"args": None}, {"network": {"mode": "Loopback"}}]
)
def test_a_spec_is_frozen(barren, change):
    name = barren.submit(code="1", args=["a"], network={"mode": "None"}, className="nope")
    with pytest.raises(KubectlError, match=f"spec.{next(iter(change))}.*cannot change"):
        barren.patch("sbr", name, {"spec": change})


def mend(status):
    kubectl(*shlex.split(re.search(r"kubectl (.*)", status["message"])[1]))


def test_each_refusal_of_a_secret_gives_the_command_that_mends_it(space):
    space.create(manifest("v1", "Secret", "token", stringData={"key": "value"}))
    spec = {
        "command": ["printenv", "A"],
        "env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "token", "key": "key"}}}],
    }
    status = space.run(**spec)
    never_started(status, "Rejected", "spec.env[0].valueFrom.secretKeyRef", "may not read Secrets")
    mend(status)
    status = eventually(lambda: "not offered" in (again := space.run(**spec))["message"] and again)
    never_started(status, "Rejected", "spec.env[0].valueFrom.secretKeyRef")
    assert space.list("pods") == []
    mend(status)
    assert space.output(**spec) == "value\n"


def test_a_claim_offered_to_read_is_not_written(space):
    request = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    space.create(manifest("v1", "PersistentVolumeClaim", "data", offered("read"), spec=request))
    status = space.run(code="1", mounts=[{"claimName": "data", "path": "/data", "readOnly": False}])
    never_started(status, "Rejected", "spec.mounts[0].claimName", "sandboxrun.dev/use=write")


def test_a_limit_range_rejects(space):
    space.create(
        manifest("v1", "LimitRange", "small", spec={"limits": [{"type": "Container", "max": {"memory": "100Mi"}}]})
    )
    never_started(space.run(code="1"), "Rejected", "maximum memory", "spec.resources")


def test_a_class_is_ready_only_while_its_runtime_class_exists(barren, make_class):
    runtime = unique("runtime")
    chosen = make_class(runtimeClassName=runtime)
    (ready,) = barren.wait(chosen, "condition=Ready=False", kind="sandboxclass")["conditions"]
    assert ready["reason"] == "RuntimeClassMissing"
    never_started(barren.run(code="1", className=chosen), "Rejected", runtime, "spec.runtimeClassName")
    kubectl("create", "-f-", stdin=json.dumps(manifest("node.k8s.io/v1", "RuntimeClass", runtime, handler="runsc")))
    try:
        barren.wait(chosen, "condition=Ready=True", kind="sandboxclass")
    finally:
        kubectl("delete", "runtimeclass", runtime)


def test_a_class_that_contradicts_itself_is_not_ready(barren, make_class):
    chosen = make_class(resources={"max": {"memory": "256Mi"}})
    (ready,) = barren.wait(chosen, "condition=Ready=False", kind="sandboxclass")["conditions"]
    assert "spec.resources.default.memory is 512Mi" in ready["message"]


def test_a_new_object_is_not_taken_for_done(barren):
    run = json.dumps(manifest(API_VERSION, "SandboxRun", "new", spec={"code": "1"}))
    stored = json.loads(barren.kubectl("create", "--dry-run=server", "-ojson", "-f-", stdin=run))
    assert stored["status"] == {"observedGeneration": -1}
