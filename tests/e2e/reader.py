"""Reads and watches objects through one `kubectl proxy`. A kubectl process for each read costs 0.1 s of CPU."""

import atexit
import http.client
import json
import math
import re
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from urllib.parse import urlencode

_starting = threading.Lock()


@cache
def _proxy_socket():
    """The socket is in a private folder, since it carries the admin's rights."""
    folder = tempfile.TemporaryDirectory()
    proxy = subprocess.Popen(["kubectl", "proxy", f"--unix-socket={folder.name}/api"], stdout=subprocess.PIPE)
    atexit.register(lambda: (proxy.kill(), proxy.wait(), folder.cleanup()))
    assert proxy.stdout.readline(), "kubectl proxy did not start"
    return str(Path(folder.name, "api"))


@cache
def _resources():
    """By each name that kubectl takes: the API's root, the plural, and whether the resource is namespaced."""
    listing = subprocess.run(["kubectl", "api-resources", "--no-headers"], capture_output=True, text=True).stdout
    found = {}
    for plural, *short_names, version, namespaced, kind in map(str.split, listing.splitlines()):
        root = f"/apis/{version}" if "/" in version else f"/api/{version}"
        for name in (plural, kind.lower(), *"".join(short_names).split(",")):
            found.setdefault(name, (root, plural, namespaced == "true"))
    return found


def path_of(namespace, kind):
    if kind not in _resources():
        _resources.cache_clear()
    root, plural, namespaced = _resources()[kind]
    return f"{root}/namespaces/{namespace}/{plural}" if namespaced else f"{root}/{plural}"


@contextmanager
def _response(path, seconds):
    with closing(http.client.HTTPConnection("localhost")) as connection:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(seconds + 60)
        with _starting:
            connection.sock.connect(_proxy_socket())
        connection.request("GET", path)
        response = connection.getresponse()
        assert response.status in (200, 404), f"GET {path}: {response.status} {response.read()}"
        yield response


def read(path, **query):
    """None for an object that does not exist."""
    with _response(f"{path}?{urlencode(query)}", 0) as response:
        return json.load(response) if response.status == 200 else None


def versions(path, name, seconds):
    """Yields the object as it is, and then each new version, for that many seconds."""
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        query = {"watch": "true", "fieldSelector": f"metadata.name={name}", "timeoutSeconds": math.ceil(left)}
        with _response(f"{path}?{urlencode(query)}", left) as response:
            for event in map(json.loads, response):
                if event["type"] in ("ADDED", "MODIFIED"):
                    yield event["object"]


def meets(stored, condition):
    """Judges `condition=TYPE[=STATUS]` and `jsonpath={.a[0].b}[=VALUE]` as `kubectl wait --for` does."""
    form, _, rest = condition.partition("=")
    subject, _, wanted = rest.partition("=")
    if form == "condition":
        status, generation = stored.get("status", {}), stored["metadata"].get("generation", 0)
        found = [each["status"] for each in status.get("conditions", []) if each["type"] == subject]
        return found == [wanted or "True"] and status.get("observedGeneration", generation) >= generation
    value = stored
    try:
        for key in re.findall(r"\w+", subject):
            value = value[int(key) if key.isdecimal() else key]
    except LookupError:
        return False
    return not wanted or str(value) == wanted
