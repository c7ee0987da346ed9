"""The storage of an API server: versions, preconditions, generations, graceful deletion and an event log.

It has no admission, RBAC or CEL. Tests of those need the real server.
"""

import json
from collections import defaultdict
from itertools import count

from sandboxrun import kube
from sandboxrun.api.kinds import KINDS
from sandboxrun.kube.clock import now

SPEC_MODELS = {kind.plural: kind.spec for kind in KINDS}


class StatusError(Exception):
    def __init__(self, status, message=""):
        self.status, self.message = status, message


def copied(value):
    return json.loads(json.dumps(value))


def timestamp(moment=None):
    return (moment or now()).strftime("%Y-%m-%dT%H:%M:%SZ")


def matches(stored, namespace="", selector=""):
    metadata, (key, _, value) = stored["metadata"], selector.partition("=")
    labels = metadata.get("labels", {})
    selected = not key or (key in labels and value in ("", labels[key]))
    return selected and namespace in ("", metadata.get("namespace"))


def merged(old, changes):
    """A JSON merge patch."""
    if not (isinstance(old, dict) and isinstance(changes, dict)):
        return changes
    return {
        key: merged(old.get(key), changes[key]) if key in changes else old[key]
        for key in old | changes
        if changes.get(key, old) is not None
    }


class Store:
    """Stored objects are never changed in place, so a test may keep any version."""

    def __init__(self):
        self.version = 0
        # By plural: (version, old object, new object) of each change.
        self.history = defaultdict(list)
        # By plural: callbacks that get the old and the new object of each change.
        self.listeners = defaultdict(list)
        self._objects, self._uids = defaultdict(dict), count(1)

    def get(self, resource, namespace, name):
        return self._objects[resource.plural].get((namespace, name))

    def current(self, resource, stored):
        """The latest version of an object, and never a namesake."""
        found = self.get(resource, stored["metadata"].get("namespace", ""), stored["metadata"]["name"])
        return found if found and found["metadata"]["uid"] == stored["metadata"]["uid"] else None

    def list(self, resource, namespace="", selector=""):
        return [each for each in self._objects[resource.plural].values() if matches(each, namespace, selector)]

    def create(self, resource, namespace, manifest, stamped_at=None):
        stored = {"spec": {}} | copied(manifest)
        if self.get(resource, namespace, stored["metadata"]["name"]):
            raise StatusError(409, "already exists")
        stored["metadata"] |= {"uid": f"uid-{next(self._uids)}", "generation": 1}
        stored["metadata"] |= {"creationTimestamp": timestamp(stamped_at)} | (
            {"namespace": namespace} if namespace else {}
        )
        if model := SPEC_MODELS.get(resource.plural):
            # The models' defaults are the CRDs'.
            stored |= {"spec": model.model_validate(stored["spec"]).to_object(), "status": {"observedGeneration": -1}}
        return self._write(resource, None, stored)

    def update(self, resource, old, new):
        if new["metadata"]["resourceVersion"] != old["metadata"]["resourceVersion"]:
            raise StatusError(409, "the object has been modified")
        if new == old:
            return old
        generation = old["metadata"]["generation"] + (new["spec"] != old["spec"])
        return self._write(resource, old, new | {"metadata": new["metadata"] | {"generation": generation}})

    def edit(self, resource, stored, **changes):
        """Merges changes into the latest version, if the object is still there."""
        old = self.current(resource, stored)
        return old and self.update(resource, old, merged(old, changes))

    def delete(self, resource, stored):
        """A Pod that has a node only begins to go. Its kubelet removes it."""
        if resource != kube.PODS or "nodeName" not in stored["spec"]:
            return self.remove(resource, stored)
        since = stored["metadata"].get("deletionTimestamp", timestamp())
        return self.edit(resource, stored, metadata={"deletionTimestamp": since})

    def remove(self, resource, stored):
        if old := self.current(resource, stored):
            self._write(resource, old, None)
        return old

    def _write(self, resource, old, new):
        self.version += 1
        metadata, objects = (new or old)["metadata"], self._objects[resource.plural]
        key = metadata.get("namespace", ""), metadata["name"]
        if new:
            objects[key] = new = new | {"metadata": metadata | {"resourceVersion": str(self.version)}}
        else:
            del objects[key]
        self.history[resource.plural].append((self.version, old, new))
        for listener in list(self.listeners[resource.plural]):
            listener(old, new)
        return new
