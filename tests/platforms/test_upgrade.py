"""An upgrade from the last release's own images and chart, and each release's SDK against the other's runner.

It runs on any local cluster that is up: `.venv/bin/python -m dev exec pytest tests/platforms/test_upgrade.py`.
"""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from cluster.shell import run
from dev import images, replicas
from dev.revisions import Revision
from tests.e2e.faults import OPERATOR, pods_of
from tests.e2e.harness import eventually, kubectl, shell

pytestmark = pytest.mark.disruptive

RELEASE = "aec2399"
WAITS = "echo going; until [ -e /tmp/go ]; do sleep 0.2; done; echo done"
SMALL = {"memory": "200Mi"}
CROWD = 250
OLD_CLIENT = """
import json, pathlib, sys
import sandboxrun

namespace, folder = sys.argv[1], pathlib.Path(sys.argv[2])
with sandboxrun.Client(namespace) as client, client.session() as box:
    box.run("x = 41")
    large = {"stdin": "a" * 200_000, "session_name": box.name, "standalone": True}
    box.upload(folder / "sent")
    box.download("sent", folder / "back")
    print(json.dumps({
        "sdk": sandboxrun.__file__,
        "cell": box.run("x + 1", display=True).value,
        "piped": box.exec("wc -c", stdin=bytes(3_000_000)).stdout,
        "late": box.exec("sleep 60", timeout_seconds=1).reason,
        "files": [each.path for each in box.list_files()],
        "streamed": client.run("print(len(input()))", **large).stdout,
        "plain": client.run("raise SystemExit(3)").exit_code,
    }))
"""


@pytest.fixture(scope="module")
def release(provider):
    return Revision.of_commit(RELEASE, provider)


@pytest.fixture
def today(provider):
    revision = Revision.working_tree(provider)
    yield revision
    # A stored class keeps the release's defaults, and later tests expect today's.
    kubectl("delete", "sandboxclass/default", "--ignore-not-found")
    revision.install()


def images_of(pods):
    return {pod["spec"]["containers"][0]["image"] for pod in pods}


def crowd(box):
    def call(number):
        result = box.run(f"print(x + {number})") if number % 2 else box.exec(f"echo $((42 + {number}))")
        return result.reason, result.stdout

    with ThreadPoolExecutor(CROWD) as threads:
        return list(threads.map(call, range(CROWD)))


def test_an_upgrade_from_the_release_loses_nothing(release, today, space, witness):
    old = {image.name: image.reference() for image in release.product_images}
    new = {image.name: image.reference() for image in images.PRODUCT}
    assert old["operator"] != new["operator"]
    assert old["python"] != new["python"]
    release.install()
    assert images_of(pods_of(OPERATOR)) == {old["operator"]}
    pool = space.pool(replicas=2, resources=SMALL)
    session = space.session(storage={"size": "100Mi"})
    space.output(sessionName=session, code="import os; x = 42; os.system('echo work > a; echo home > ~/b')")
    alone = space.submit(**witness.spec(f"{WAITS}; exit 7"), timeoutSeconds=900)
    inside, behind = space.submit_many(
        [shell(WAITS, sessionName=session, timeoutSeconds=900), {"code": "print(x)", "sessionName": session}]
    )
    pods = [space.printed(name, "going") for name in (alone, inside)]
    assert images_of(space.sandboxes()) == {old["python"]}

    today.install()
    assert images_of(pods_of(OPERATOR)) == {new["operator"]}
    replicas.leader()

    for pod in pods:
        space.kubectl("exec", pod, "--", "touch", "/tmp/go")
    endings = [(each["reason"], each["exitCode"], each["stdout"]) for each in space.endings([alone, inside, behind])]
    assert endings == [("NonZeroExit", 7, "going\ndone\n"), ("Completed", 0, "going\ndone\n"), ("Completed", 0, "42\n")]
    assert witness.starts() == ["start"]

    eventually(lambda: images_of(space.spare_pods(pool)) == {new["python"]})
    warm = space.full(pool)
    status = space.run(code="print(1)", resources=SMALL)
    assert (status["stdout"], status["sandbox"]["podName"] in warm) == ("1\n", True)
    assert status["sandbox"]["podName"] not in space.full(pool)
    space.kubectl("delete", "sandboxpool", pool)

    with space.client() as client:
        box = client.get_session(session)

        def session_image():
            return images_of([space.get("pod", client.get_session(session).status["sandbox"]["podName"])])

        assert crowd(box) == [("Completed", f"{42 + number}\n") for number in range(CROWD)]
        box.write("c", "new\n")
        assert session_image() == {old["python"]}
        box.suspend()
        assert not space.get("pod", pods[1])
        box.resume()
        assert session_image() == {new["python"]}
        assert box.exec("cat a ~/b c").stdout == "work\nhome\nnew\n"
        box.close()


def test_the_releases_sdk_works_with_todays_runner(release, space, tmp_path):
    content = bytes(range(256)) * 20_000
    (tmp_path / "sent").write_bytes(content)
    found = json.loads(run(release.python, "-P", "-c", OLD_CLIENT, space.name, tmp_path))
    assert found.pop("sdk").startswith(str(release.root))
    assert images_of(pods_of(OPERATOR)) == {images.OPERATOR.reference()}
    assert found == {
        "cell": "42",
        "piped": "3000000\n",
        "late": "TimedOut",
        "files": ["sent"],
        "streamed": "200000\n",
        "plain": 3,
    }
    assert (tmp_path / "back").read_bytes() == content
