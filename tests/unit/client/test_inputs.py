"""The kinds of object that a caller passes as stdin or as a file's content."""

import asyncio
import gzip
import io
import os
import sqlite3
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from sandboxrun import AsyncClient, Client
from sandboxrun.client.runtime.workers import MAX_BRIEF_THREADS
from tests.unit.client.waiting import run, until


def session_of(cluster):
    return Client(kubeconfig=cluster.kubeconfig).get_session("box")


def test_a_member_of_a_streamed_archive_can_be_written(cluster):
    packed, member = io.BytesIO(), tarfile.TarInfo("a")
    member.size = 4
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.addfile(member, io.BytesIO(b"data"))
    packed.seek(0)
    with tarfile.open(fileobj=packed, mode="r|") as archive:
        session_of(cluster).write("a", archive.extractfile(archive.next()))
    assert cluster.runner.files == {"a": b"data"}


def test_silent_pipes_that_claim_to_be_seekable_hold_up_no_other_transfer(cluster, tmp_path):
    (tmp_path / "a").write_text("data")

    async def main(sources):
        box = await AsyncClient(kubeconfig=cluster.kubeconfig).get_session("box")
        held = [asyncio.create_task(box.exec(["cat"], stdin=source)) for source in sources]
        await until(lambda: cluster.runner.now["exec"] == len(held))
        assert (await box.upload(tmp_path / "a")).size == 4

    with ExitStack() as stack:
        sources = []
        for _ in range(MAX_BRIEF_THREADS):
            reading, writing = os.pipe()
            sources.append(gzip.GzipFile(fileobj=stack.enter_context(open(reading, "rb", buffering=0))))
            stack.callback(os.close, writing)
        run(main(sources))


def test_a_generator_stays_on_one_thread(cluster):
    def rows():
        with closing(sqlite3.connect(":memory:")) as database:
            for _ in range(50):
                yield database.execute("select x'61'").fetchone()[0]

    box = session_of(cluster)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda name: box.write(name, rows()), "abcd"))
    assert cluster.runner.files == dict.fromkeys("abcd", b"a" * 50)


def test_a_runs_stdin_is_read_on_the_callers_thread(cluster):
    with closing(sqlite3.connect(":memory:")) as database:
        session_of(cluster).run("a", stdin=(row[0] for row in database.execute("select x'61'")))
    assert cluster.runner.streams[0].request["job"]["stdin"] == "YQ=="
