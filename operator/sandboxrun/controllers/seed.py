"""The chart's Job that applies its custom resources.

Neither Helm nor `kubectl apply` can create a custom resource together with its CRD. This runs under an
account of its own, so that the operator has no right to change the classes that bind it.
"""

import asyncio
import json
import sys
from http import HTTPStatus
from pathlib import Path

from sandboxrun import kube
from sandboxrun.api.kinds import CLASS, POOL
from sandboxrun.common.constants import API_VERSION, GROUP, VERSION, Object

SEEDED_LABEL = f"{GROUP}/seeded"
SEEDED_KINDS = (CLASS, POOL)
# Helm removes this role at uninstall, and the garbage collector then removes what it owns.
OWNER_ROLE = "sandboxrun-seed"
CLUSTER_ROLES = kube.Resource("rbac.authorization.k8s.io", "v1", "clusterroles")
PATIENCE_SECONDS = 60


async def seed(api: kube.Api, wanted: list[Object]) -> None:
    role = await api.get(CLUSTER_ROLES, "", OWNER_ROLE) or {}
    owner = {"apiVersion": role["apiVersion"], "kind": role["kind"], "name": OWNER_ROLE, "uid": role["metadata"]["uid"]}
    ours = {"labels": {SEEDED_LABEL: "true"}, "ownerReferences": [owner]}
    for kind in SEEDED_KINDS:
        resource = kube.Resource(GROUP, VERSION, kind.plural)
        manifests = [manifest for manifest in wanted if manifest["kind"] == kind.name]
        for manifest in manifests:
            await api.apply(resource, manifest | {"apiVersion": API_VERSION, "metadata": manifest["metadata"] | ours})
            print(f"applied {resource.path_of(manifest)}")
        async for stored in api.each(resource, labelSelector=SEEDED_LABEL):
            if resource.path_of(stored) not in map(resource.path_of, manifests):
                await api.delete(resource, stored)
                print(f"deleted {resource.path_of(stored)}")


async def main(wanted: list[Object]) -> str | None:
    api = kube.Api(kube.in_cluster(1))
    problem = None
    for _ in range(PATIENCE_SECONDS):
        try:
            await seed(api, wanted)
            problem = None
            break
        except kube.ApiError as error:
            problem = f"{error}: {error.message}"
            # Otherwise the CRDs or our rights may still be on their way.
            if error.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY) or "typed patch" in problem:
                break
            await asyncio.sleep(1)
    await api.close()
    return problem


if __name__ == "__main__":
    sys.exit(asyncio.run(main(json.loads(Path(sys.argv[1]).read_text()))))
