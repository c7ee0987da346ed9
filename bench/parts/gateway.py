"""Calls through the gateway against the same calls with a kubeconfig, and the gateway's memory."""

import asyncio
import http.client
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit

from bench.client import Bench, unique
from bench.parts.cold import CODE, STDOUT
from bench.parts.sessions import TRANSFER_MIB, TRANSFERS, expect, seconds_of
from bench.parts.warm import PAUSE_SECONDS, full_pool
from bench.report import Report, Target
from cluster.shell import step
from dev import gateway
from sandboxrun import Client, Session
from sandboxrun.common.constants import KIB, MIB, Object

STATEMENTS, RUNS, STREAMS, STREAMING_SESSIONS = 300, 30, 500, 2
DIRECT, WAYS = "with a kubeconfig", ("over HTTP", "with the SDK and a key")


class Api:
    """A plain client with a kept-alive connection."""

    def __init__(self, url: str, key: str) -> None:
        self.connection, self._key = http.client.HTTPConnection("127.0.0.1", urlsplit(url).port), key

    def open(
        self, method: str, path: str, body: bytes | BinaryIO | None = None, accept: str = "*/*"
    ) -> http.client.HTTPResponse:
        self.connection.blocksize = 256 * KIB
        self.connection.request(method, f"/v1{path}", body, {"authorization": f"Bearer {self._key}", "accept": accept})
        expect((answer := self.connection.getresponse()).status // 100, 2)
        return answer

    def post(self, path: str, body: Object) -> Object:
        return dict(json.load(self.open("POST", path, json.dumps(body).encode())))


def _mebibytes(reached: gateway.Reached, field: str) -> float:
    return int(re.findall(rf"{field}:\s*([0-9]+)", Path(f"/proc/{reached.process.pid}/status").read_text())[0]) / KIB


async def measure(bench: Bench, report: Report) -> None:
    """The gateway is a process here, as a forwarded port would add two relays that no user has."""
    key = gateway.create_key(bench.namespace, unique("key"), "--rate=1000000")
    with (
        gateway.served(bench.namespace) as reached,
        Client(bench.namespace) as direct,
        Client(url=reached.url, api_key=key) as keyed,
    ):
        api = Api(reached.url, key)
        with keyed.session(scratch="512Mi", memory="1Gi") as box, tempfile.TemporaryDirectory() as folder:
            (same,) = (each for each in direct.list_sessions() if each.name.endswith(box.name))
            with step("Statements through the gateway"):
                _statements(report, api, same, box)
            with step(f"{TRANSFER_MIB} MiB through the gateway"):
                before = _mebibytes(reached, "VmHWM")
                _transfers(report, api, same, box, Path(folder, "file"))
                report.targets.append(
                    Target(
                        "Gateway's growth over the transfers, MiB", _mebibytes(reached, "VmHWM") - before, "at most", 30
                    )
                )
        await bench.settle()
        with step("Warm runs through the gateway"):
            await _warm_runs(bench, report, api, direct, keyed)
        with step(f"{STREAMS} open streams"), ExitStack() as stack:
            for _ in range(STREAMING_SESSIONS):
                box = stack.enter_context(keyed.session())
                path = f"/sessions/{box.name}/processes/{box.spawn('while echo a; do sleep 1; done').id}/result"
                for _ in range(STREAMS // STREAMING_SESSIONS):
                    stack.enter_context(closing((reader := Api(reached.url, key)).connection))
                    expect(
                        stack.enter_context(reader.open("GET", path, accept="text/event-stream")).read1()[:13],
                        b"event: stdout",
                    )
            await asyncio.sleep(5)
            report.targets.append(
                Target(f"Gateway's peak with {STREAMS} open streams, MiB", _mebibytes(reached, "VmHWM"), "at most", 300)
            )
    await bench.settle()


def _added(report: Report, what: str, most: int) -> None:
    for way in WAYS:
        added = report.median(f"{what} {way}") - report.median(f"{what} {DIRECT}")
        report.targets.append(Target(f"{what} {way}: ms added", added, "at most", most))


def _statements(report: Report, api: Api, same: Session, box: Session) -> None:
    calls = (
        lambda: expect(same.run(CODE).stdout, STDOUT),
        lambda: expect(api.post(f"/sessions/{box.name}/run", {"code": CODE})["stdout"], STDOUT),
        lambda: expect(box.run(CODE).stdout, STDOUT),
    )
    for _ in range(STATEMENTS):
        for way, call in zip((DIRECT, *WAYS), calls, strict=True):
            report.add(f"Statement {way}", seconds_of(call))
    _added(report, "Statement", 5)


async def _warm_runs(bench: Bench, report: Report, api: Api, direct: Client, keyed: Client) -> None:
    calls = (
        lambda: expect(direct.run(CODE).stdout, STDOUT),
        lambda: expect(api.post("/runs", {"code": CODE})["stdout"], STDOUT),
        lambda: expect(keyed.run(CODE).stdout, STDOUT),
    )
    async with full_pool(bench, 2, []) as refill:
        for _ in range(RUNS):
            for way, call in zip((DIRECT, *WAYS), calls, strict=True):
                await asyncio.sleep(PAUSE_SECONDS)
                report.add(f"Warm run {way}", seconds_of(call))
                await asyncio.sleep(PAUSE_SECONDS)
                await refill()
    _added(report, "Warm run", 10)


def _transfers(report: Report, api: Api, same: Session, box: Session, file: Path) -> None:
    path, back = f"/sessions/{box.name}/files?path=file", file.with_name("back")

    def put() -> None:
        with file.open("rb") as content:
            api.open("PUT", path, content).read()

    def get() -> None:
        with back.open("wb") as content:
            shutil.copyfileobj(api.open("GET", path), content, MIB)

    file.write_bytes(os.urandom(MIB) * TRANSFER_MIB)
    ups: tuple[Callable[[], object], ...] = (lambda: same.upload(file), put, lambda: box.upload(file))
    downs: tuple[Callable[[], object], ...] = (
        lambda: same.download("file", back),
        get,
        lambda: box.download("file", back),
    )
    for _ in range(TRANSFERS):
        for way, up, down in zip((DIRECT, *WAYS), ups, downs, strict=True):
            report.add(f"Upload {way}", seconds_of(up))
            report.add(f"Download {way}", seconds_of(down))
            expect(back.stat().st_size, TRANSFER_MIB * MIB)
            same.exec("rm file")
            back.unlink()
    for what in ("Upload", "Download"):
        for way in WAYS:
            report.targets.append(
                Target(
                    f"{what}'s speed {way} / {DIRECT}",
                    report.ratio(f"{what} {DIRECT}", f"{what} {way}"),
                    "at least",
                    0.7,
                )
            )
