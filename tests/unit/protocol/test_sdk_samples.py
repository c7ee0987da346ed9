"""Holds the SDK's messages to the shared samples. It has no models, so the tests watch what it writes and reads."""

import json
import shutil
from collections import defaultdict
from contextlib import closing
from types import SimpleNamespace

import pytest

from sandboxrun import Client, InvalidRequestError, NotFoundError, Terminal
from sandboxrun.client.attach import messages
from sandboxrun.protocol.frames import Kind
from tests.unit.client import scripted
from tests.unit.protocol.test_message_samples import sample

# Only the operator writes or reads these fields.
OPERATORS_JOB_FIELDS = {"instance", "runUID", "source.interpreter"}
OPERATORS_JOB_FIELDS |= {"trust", "trust.path", "trust.authorities", "trust.publicRoots"}
OPERATORS_JOB_FIELDS |= {"limits.stdoutBytes", "limits.stderrBytes", "limits.outputsBytes"}
OPERATORS_RESULT_FIELDS = {"runUID", "outputs.bytes", "figures.bytes", "figures.path"}
CASE_FIELDS = {"cpuExceeded", "setupFailed", "stdoutBytes", "stderrBytes"}


def fields(value, prefix=""):
    """Each field's dotted path, with the type of its value."""
    if isinstance(value, list):
        return {field for item in value for field in fields(item, prefix)}
    if not isinstance(value, dict) or prefix.endswith("env."):
        return set()
    return {
        field
        for name, item in value.items()
        for field in {(prefix + name, type(item))} | fields(item, f"{prefix}{name}.")
    }


def without(found, prefix, names):
    return {(path, kind) for path, kind in found if path not in {prefix + name for name in names}}


class Watched(dict):
    """A message that notes each field that is asked for, with the type that the reader expects."""

    def __init__(self, message, asked, prefix=""):
        super().__init__(message)
        self.asked, self.prefix = asked, prefix

    def get(self, name, default):
        self.asked.add((self.prefix + name, type(default)))
        return self.watch(super().get(name, default), f"{self.prefix}{name}.")

    def watch(self, value, prefix):
        if isinstance(value, list):
            return [self.watch(item, prefix) for item in value]
        return Watched(value, self.asked, prefix) if isinstance(value, dict) else value


def replying(kind, message):
    return lambda stream: stream.emit(kind, json.dumps(message).encode())


@pytest.fixture
def cluster(tmp_path):
    with scripted.serving(tmp_path, multiplexes=True) as served:
        yield served


@pytest.fixture
def client(cluster):
    with closing(Client(kubeconfig=cluster.kubeconfig)) as opened:
        yield opened


def test_the_kinds_of_frames_are_the_runners():
    assert {kind.name: kind.value for kind in Kind} == sample("vocabulary")["kinds"]


def test_the_sdk_knows_each_outcome():
    assert {*messages.OUTCOMES, "notStarted"} == set(sample("vocabulary")["outcome"])


def test_the_sdk_writes_exactly_the_fields_of_the_samples(cluster, client, tmp_path):
    entries, terminal = [], Terminal()

    async def upload(stream):
        entries.extend([json.loads(payload) async for kind, payload in stream.input() if kind == Kind.ENTRY])

    def keys():
        terminal.resize(30, 100)
        yield b"key"

    cluster.runner.do_upload, cluster.runner.do_download = upload, cluster.runner.do_probe
    (tree := tmp_path / "tree").mkdir()
    (tree / "file").touch()
    (tree / "link").symlink_to("file")
    cluster.objects["sandboxsessions"]["box"]["spec"]["privileges"] = "Root"
    box = client.get_session("box")
    box.exec(["cat"], terminal=terminal, stdin=keys(), user="daemon")
    box.export(tmp_path / "snapshot")
    box.run("code", files={"file": "text"}, env={"NAME": "value"}, outputs=["*"])
    box.upload(tree)
    box.download_matching(["*"], tmp_path / "out")
    box.connect(7, send=b"", on_data=print)
    client.run("code", session_name="box", on_stdout=print)
    cluster.runner.do_spawn = cluster.runner.do_kill = cluster.runner.do_output = replying(
        Kind.DONE, {"processes": sample("done")["processes"]}
    )
    process = box.spawn(["sleep"])
    process.output()
    process.kill()

    box.run("code", isolated=True, files={"file": "text"}, checker="code")
    cluster.release()
    list(client.map(["code"], setup="make"))

    requests, request = [stream.request for stream in cluster.runner.streams], sample("request")
    del request["job"]["batch"]
    # Only the gateway sends these, for E2B's SDKs. Their end-to-end tests use each.
    for name in ("note", "paced", "fromEnd", "context", "detailed", "entries"):
        del request[name]
    assert fields(requests) == without(fields(request), "job.", OPERATORS_JOB_FIELDS)
    assert fields(entries) == without(fields(sample("entry")), "", ["bytes"])
    assert fields(cluster.runner.streams[0].sizes[1]) == fields(sample("resize"))


def test_the_sdk_reads_exactly_the_fields_of_the_samples(cluster, client, tmp_path, monkeypatch):
    asked, done = defaultdict(set), sample("done")
    result = done.pop("result")
    (process,) = done["processes"]
    process["result"] = result
    for files in (result["outputs"], result["figures"], result["results"][0]["formats"]):
        files.append(files[0] | {"omitted": False})

    def watched(payload):
        message = json.loads(payload)
        return Watched(message, asked["hello" if "sessionUID" in message else "entry" if "type" in message else "done"])

    monkeypatch.setattr(messages, "json", SimpleNamespace(loads=watched, dumps=json.dumps))
    cluster.runner.do_exec, cluster.runner.do_read = replying(Kind.DONE, {"result": result}), replying(Kind.DONE, done)
    cluster.runner.do_download = replying(Kind.ENTRY, sample("entry"))
    box = client.get_session("box")
    box.exec(["true"])
    cluster.runner.do_case = cluster.runner.do_exec
    box.exec(["true"], isolated=True)
    box.download_matching(["*"], tmp_path / "out")
    cluster.runner.do_download = replying(Kind.ENTRY, sample("entry") | {"type": "link"})
    box.download_matching(["*"], tmp_path / "out")
    cluster.runner.do_process = cluster.runner.do_output = replying(Kind.DONE, {"processes": [process]})
    box.get_process("id").output()
    with pytest.raises(NotFoundError):
        box.read("file")

    async def snapshot(stream):
        await scripted.Runner.do_snapshot(cluster.runner, stream)
        await replying(Kind.DONE, {"image": done["image"]})(stream)

    cluster.runner.do_snapshot = snapshot
    (tmp_path / "crane").symlink_to(shutil.which("true"))
    monkeypatch.setenv("PATH", str(tmp_path))
    box.save("example.test/template")

    of_done = without(fields(sample("done")), "result.", OPERATORS_RESULT_FIELDS)
    assert asked == {
        "hello": fields(sample("hello")),
        "entry": fields(sample("entry")),
        "done": without(of_done, "processes.result.", OPERATORS_RESULT_FIELDS | CASE_FIELDS),
    }


def test_a_cluster_that_does_not_know_on_pod_loss_is_sent_it_only_on_request(cluster, client):
    cluster.release()
    with pytest.raises(InvalidRequestError):
        client.create_session("on-an-older-cluster", storage="1Gi", on_pod_loss="Suspend")
    assert client.create_session("on-an-older-cluster", storage="1Gi").resource["spec"] == {"storage": {"size": "1Gi"}}
    assert client.create_session("new", storage="1Gi").resource["spec"]["onPodLoss"] == "Suspend"
