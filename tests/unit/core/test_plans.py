import base64
import json
import sys
from pathlib import PurePosixPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandboxrun.api.quantity import byte_count, millicores
from sandboxrun.common.images import DOCKER_HUB
from sandboxrun.core.spec import images, shapes
from sandboxrun.core.verdicts import RefusedError, plain, quoted
from tests.unit.samples import new_run, plan_for

OFFERED = {"metadata": {"labels": {"sandboxrun.dev/use": "read"}}}


def refusal(run, objects=None, **class_spec):
    with pytest.raises(RefusedError) as caught:
        plan_for(run, objects, **class_spec)
    return caught.value.failure.message


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")))
def test_users_text_reaches_the_runner_and_never_the_pod(text):
    admitted = plan_for(new_run(code=text, args=[text], stdin=text, env=[{"name": "A", "value": text}]))
    sent = json.loads(admitted.plan.request.model_dump_json())
    assert [sent["command"][-1], sent["env"]["A"]] == [text, text]
    assert [base64.b64decode(value).decode() for value in (sent["stdin"], sent["files"][0]["content"])] == [text, text]
    assert admitted.template == plan_for(new_run()).template


@given(st.text())
def test_quoted_text_cannot_steer_a_terminal(text):
    assert quoted(text).isprintable()
    assert len(plain(text * 100)) <= 603


@pytest.mark.parametrize(
    ("paths", "index"),
    [(["a", "./a"], 1), (["a", "a/b"], 1), (["a/b", "a"], 1), (["."], 0), (["main.py/a"], 0), (["../a"], 0)],
)
def test_files_that_collide_or_climb(paths, index):
    assert f"spec.files[{index}].path" in refusal(new_run(files=[{"path": path, "content": ""} for path in paths]))


@pytest.mark.parametrize(
    "path", ["/", "/workspace", "/home", "//proc/sys", "/dev/./shm", "/.sandboxrun/runner", "/tmp/"]
)
def test_mounts_that_would_hide_the_sandboxs_own_folders(path):
    assert "spec.mounts[0].path" in refusal(new_run(mounts=[{"claimName": "a", "path": path}]))


PATHS = st.text("ab./", max_size=8).map(shapes.normal_path)


@given(PATHS, PATHS)
def test_paths_nest_as_pathlib_says(path, folder):
    assert shapes.is_within(path, folder) == PurePosixPath(path).is_relative_to(folder)
    assert shapes.parents_of(path) == set(map(str, PurePosixPath(path).parents))


def test_planning_interns_none_of_the_users_paths(monkeypatch):
    run = new_run(files=[{"path": "mine/a", "content": ""}], mounts=[{"claimName": "a", "path": "/mine"}])
    interned = []
    monkeypatch.setattr(sys, "intern", lambda text: interned.append(text) or text)
    plan_for(run, {("PersistentVolumeClaim", "a"): OFFERED})
    assert "mine" not in interned


@pytest.mark.parametrize(
    ("value", "words"),
    [(b"\xffsecret", "UTF-8"), (b"secret\0", "NUL"), (b"secret" * 30_000, "too large")],
    ids=["binary", "NUL", "large"],
)
def test_a_secret_that_no_variable_can_hold_is_refused_and_not_quoted(value, words):
    run = new_run(env=[{"name": "A", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}])
    message = refusal(run, {("Secret", "s"): OFFERED | {"data": {"k": base64.b64encode(value).decode()}}})
    assert words in message
    assert "secret" not in message


def test_config_maps_cannot_bring_unbounded_input():
    files = [{"path": str(index), "configMapKeyRef": {"name": "m", "key": "k"}} for index in range(100)]
    assert "spec.files[4]" in refusal(
        new_run(files=files), {("ConfigMap", "m"): OFFERED | {"data": {"k": "x" * 10**6}}}
    )


def test_a_size_over_the_ceiling_is_named():
    assert "spec.size: its cpu is 16" in refusal(new_run(size="xl"), resources={"max": {"cpu": "4"}})


def test_a_class_may_forbid_keeping_runs():
    assert "-1 to keep" not in refusal(new_run(ttlSecondsAfterFinished=-1), ttl={"allowKeep": False})


def test_a_platform_may_assign_the_user():
    assert "runAsUser" not in plan_for(new_run(), user={"fromPlatform": True}).template.spec["securityContext"]


@pytest.mark.parametrize(
    ("image", "pattern", "allowed"),
    [
        ("golang:1.25", "library/*", True),
        (f"{DOCKER_HUB}/library/python@sha256:abc", "library/*", True),
        ("somebody/golang", "library/*", False),
        ("example.test/library/golang", "library/*", False),
        ("localhost:5000/golang", "library/*", False),
        ("library/../somebody/golang", "library/*", False),
        ("golang:1.25", "golang", True),
        ("golang-evil", "golang", False),
        ("python:3.13", "python:3.*", True),
        ("python:2.7", "python:3.*", False),
        ("eu.example.test/a/b:1", "*.example.test/*", True),
        ("evil.test/x.example.test/b", "*.example.test/*", False),
        ("example.test.evil.test/a", "example.test/*", False),
        ("anything.test/at/all", "*", True),
    ],
)
def test_allowed_images(image, pattern, allowed):
    assert images.is_allowed(image, [pattern]) == allowed


def test_quantities():
    assert [millicores(cpu) for cpu in ("2", "500m", "0.25", ".0001")] == [2000, 500, 250, 1]
    assert [byte_count(size) for size in ("7", "1k", "1Ki", "1.5Gi", "2G")] == [7, 1000, 1024, 3 * 2**29, 2 * 10**9]
