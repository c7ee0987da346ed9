import os
import subprocess
import sys

import pytest

from sandboxrun import Client
from tests.unit.client.scripted import MIB
from tests.unit.client.waiting import wait_until

DOWNLOAD = """
import os, sys, sandboxrun
if sys.argv[3] == "named":
    del os.O_TMPFILE
sandboxrun.Client(kubeconfig=sys.argv[1]).get_session("box").download("half", sys.argv[2])
"""


@pytest.mark.parametrize("partial_file", ["unnamed", "named"])
def test_a_killed_download_leaves_nothing_for_good(cluster, tmp_path, partial_file):
    (folder := tmp_path / "into").mkdir()
    cluster.runner.files["other"] = b"a"
    box = Client(kubeconfig=cluster.kubeconfig).get_session("box")
    with subprocess.Popen([sys.executable, "-c", DOWNLOAD, cluster.kubeconfig, folder, partial_file]) as process:
        try:
            # That is more than any buffer holds, so the file has been begun.
            wait_until(lambda: cluster.runner.streams and cluster.runner.streams[0].sent >= 32 * MIB)
            box.download("other", folder)
            assert len(os.listdir(folder)) == 1 + (partial_file == "named"), "a live download must keep its file"
        finally:
            process.kill()
    if partial_file == "named":
        box.download("other", folder)
    assert os.listdir(folder) == ["other"]
