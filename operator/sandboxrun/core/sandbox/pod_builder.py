"""Builds a sandbox's Pod. Isolation is set here alone, and no field of a run reaches it."""

import hashlib
import json
import math
from dataclasses import dataclass

from sandboxrun.api.network import NetworkMode
from sandboxrun.api.quantity import byte_count, millicores
from sandboxrun.api.shape import Privileges
from sandboxrun.common.clashes import network_labels
from sandboxrun.common.constants import (
    CANARY_ALLOWED_PORT,
    CANARY_DENIED_PORT,
    CONTAINER,
    GROUP,
    HOME,
    MANAGED_BY,
    MIB,
    RUNNER,
    RUNNER_FOLDER,
    Object,
)
from sandboxrun.common.hosts import join_authority
from sandboxrun.core import names
from sandboxrun.core.spec.shapes import ResolvedShape
from sandboxrun.core.verdicts import RefusedError

# How long a Pod keeps a result beyond its run's deadline, for an operator that is down.
BACKSTOP_MARGIN_SECONDS = 3600
# The runner keeps within its log budget, but the code can write to the container's streams itself.
NODE_DISK = {"limit": "256Mi", "request": "16Mi"}
# The runner ends a sandbox that is half of this past its disk. The kubelet's eviction is the last resort.
DISK_MARGIN_BYTES = 512 * MIB
STORAGE_VOLUME = "storage"
NO_MESH_LABELS = {
    "sidecar.istio.io/inject": "false",
    "istio.io/dataplane-mode": "none",
    "kuma.io/sidecar-injection": "disabled",
}
NO_MESH_ANNOTATIONS = {"linkerd.io/inject": "disabled", "consul.hashicorp.com/connect-inject": "false"}
CONTAINER_SECURITY = {
    "allowPrivilegeEscalation": False,
    "privileged": False,
    "readOnlyRootFilesystem": True,
    "capabilities": {"drop": ["ALL"]},
}
# All that the Pod Security Standard `baseline` allows. An engine needs no more, as it runs in a user namespace.
ROOT_CAPABILITIES = [
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE"),
    *("SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
]
ROOT_SECURITY = CONTAINER_SECURITY | {
    "readOnlyRootFilesystem": False,
    "capabilities": {"drop": ["ALL"], "add": ROOT_CAPABILITIES},
}


@dataclass(frozen=True)
class InstalledProxy:
    address: str
    # Fingerprints, of the CA and of the key behind the tokens.
    authority: str
    link: str


@dataclass(frozen=True)
class Installation:
    namespace: str
    runner_image: str
    canary_ip: str
    proxy: InstalledProxy | None = None


@dataclass(frozen=True)
class PodTemplate:
    """All of a Pod that follows from its shape."""

    labels: dict[str, str]
    annotations: dict[str, str]
    spec: Object
    # Changes with anything that makes one sandbox behave unlike another.
    hash: str
    # The labels to take from the Pod's owner.
    inherited_keys: tuple[str, ...]
    privileges: Privileges = Privileges.NONE


def build_template(shape: ResolvedShape, installation: Installation) -> PodTemplate:
    chosen = shape.sandbox_class.spec
    labels = (chosen.pod.labels or {}) | NO_MESH_LABELS | MANAGED_BY | network_labels(shape.network)
    annotations = (chosen.pod.annotations or {}) | NO_MESH_ANNOTATIONS
    spec = _spec(shape, installation)
    parts = [shape.sandbox_class.name, labels, annotations, spec, shape.environment, chosen.unsafe_skip_proofs.kernel]
    if trust := shape.trust:
        if not (proxy := installation.proxy):
            raise RefusedError("spec.network: this cluster has no proxy. An admin must set proxy.enabled in the chart.")
        # A warm Pod has been given all of these, and is stale when one changes.
        annotations[names.AUTHORITY_ANNOTATION] = proxy.authority
        parts += [proxy.address, proxy.link, trust.authorities]
    digest = hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]
    records = {names.SHAPE_ANNOTATION: digest, names.CLASS_ANNOTATION: shape.sandbox_class.name}
    inherited = (key for key in chosen.pod.inherit_labels or [] if key not in labels and not key.startswith(GROUP))
    return PodTemplate(labels, annotations | records, spec, digest, tuple(inherited), shape.privileges)


def build_pod(template: PodTemplate, metadata: Object, policy_stamp: str, backstop_seconds: int) -> Object:
    """The backstop is the Pod's activeDeadlineSeconds. It ends the Pod if the operator is away for long."""
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata
        | {
            "labels": template.labels | metadata["labels"],
            "annotations": template.annotations
            | metadata.get("annotations", {})
            | {names.POLICY_ANNOTATION: policy_stamp},
        },
        "spec": template.spec | {"activeDeadlineSeconds": backstop_seconds},
    }


def _pod_security(shape: ResolvedShape) -> Object:
    chosen = shape.sandbox_class.spec.user
    user: Object = {} if chosen.from_platform else {"runAsUser": chosen.uid, "runAsGroup": chosen.gid}
    if shape.has_root:
        user = {"runAsNonRoot": False, "runAsUser": 0, "runAsGroup": 0}
    # A Pod with mounts gets no fsGroup: it would change the owner of every file on their claims.
    elif user and shape.storage_claim and not shape.mounts:
        user |= {"fsGroup": chosen.gid, "fsGroupChangePolicy": "OnRootMismatch"}
    return {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}, **user}


def _spec(shape: ResolvedShape, installation: Installation) -> Object:
    chosen = shape.sandbox_class.spec
    volumes, mounts = _storage(shape)
    common = {
        "imagePullPolicy": chosen.pod.image_pull_policy,
        "workingDir": "/",
        "resources": _resources(shape),
        "securityContext": ROOT_SECURITY if shape.has_root else CONTAINER_SECURITY,
    }
    spec: Object = {
        **{
            key: value
            for key, value in chosen.pod.to_object().items()
            if key not in ("labels", "inheritLabels", "annotations", "imagePullPolicy")
        },
        "runtimeClassName": chosen.runtime_class_name,
        "restartPolicy": "Never",
        # With a grace period of 0, the Pod would leave the API, and so its NetworkPolicy, while its code still ran.
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "hostname": "sandbox",
        "dnsPolicy": "None",
        "dnsConfig": {"nameservers": ["127.0.0.1"], "options": [{"name": "attempts", "value": "1"}]},
        "securityContext": _pod_security(shape),
        "volumes": volumes,
        "containers": [
            {
                "name": CONTAINER,
                "image": shape.image,
                "command": [RUNNER, "serve", *_runner_arguments(shape, installation)],
                "volumeMounts": mounts,
                **common,
            }
        ],
    }
    if not shape.runner_included:
        volumes.append({"name": "runner", "emptyDir": {"sizeLimit": "32Mi"}})
        mounts.append({"name": "runner", "mountPath": RUNNER_FOLDER, "readOnly": True})
        spec["initContainers"] = [
            {
                "name": "sandboxrun-install",
                "image": installation.runner_image,
                "command": [RUNNER, "install", "/copy/runner"],
                "volumeMounts": [{"name": "runner", "mountPath": "/copy"}],
                **common,
            }
        ]
    return spec


def _writable_folders(shape: ResolvedShape) -> list[Object]:
    """The mounts of /workspace, /tmp and HOME."""

    def source(folder: str, path: str) -> Object:
        # A claim has one layout under every class, as the class may be edited while its session is suspended.
        if shape.storage_claim and path != "/tmp":
            return {"name": STORAGE_VOLUME, "subPath": folder}
        # Kata makes a memory volume inside its guest only if the volume is mounted whole.
        if shape.sandbox_class.spec.separate_scratch:
            return {"name": f"scratch-{folder}"}
        return {"name": "scratch", "subPath": folder}

    mounts = [source(folder, path) | {"mountPath": path} for folder, path in names.SCRATCH_FOLDERS.items()]
    if not shape.has_root:
        return mounts
    # What is not on the claim is on the root file system.
    snapshot = {"name": STORAGE_VOLUME, "subPath": "snapshot", "mountPath": names.SNAPSHOT_FOLDER}
    return [mount for mount in [*mounts, snapshot] if shape.storage_claim and mount["name"] == STORAGE_VOLUME]


def _scratch_volumes(shape: ResolvedShape) -> dict[str, str]:
    """Each memory volume's name, and its first folder."""
    volumes: dict[str, str] = {}
    for mount in _writable_folders(shape):
        if mount["name"] != STORAGE_VOLUME:
            volumes.setdefault(mount["name"], mount["mountPath"])
    return volumes


def _storage(shape: ResolvedShape) -> tuple[list[Object], list[Object]]:
    scratch = {"medium": "Memory", "sizeLimit": str(byte_count(shape.allowance.scratch))}
    volumes: list[Object] = [{"name": name, "emptyDir": scratch} for name in _scratch_volumes(shape)]
    mounts = _writable_folders(shape)
    if shape.storage_claim:
        volumes.append({"name": STORAGE_VOLUME, "persistentVolumeClaim": {"claimName": shape.storage_claim}})
    # One volume for each claim: a Pod that lists a claim twice never starts.
    for index, claim in enumerate(dict.fromkeys(mount.claim_name for mount in shape.mounts)):
        uses = [mount for mount in shape.mounts if mount.claim_name == claim]
        source = {"claimName": claim, "readOnly": all(mount.read_only for mount in uses)}
        volumes.append({"name": f"claim-{index}", "persistentVolumeClaim": source})
        mounts += [
            {"name": f"claim-{index}", "mountPath": mount.path, "readOnly": mount.read_only}
            | ({"subPath": mount.sub_path} if mount.sub_path else {})
            for mount in uses
        ]
    return volumes, mounts


def _resources(shape: ResolvedShape) -> Object:
    cpu, memory = millicores(shape.allowance.cpu), byte_count(shape.allowance.memory)
    share = shape.sandbox_class.spec.resources.requests
    node_disk = NODE_DISK
    if disk := byte_count(shape.allowance.disk or "0"):
        node_disk = {"limit": f"{(disk + DISK_MARGIN_BYTES) // 1024}Ki", "request": f"{disk // 10 // 1024}Ki"}
    # One spelling for each amount, so that 1Gi and 1024Mi are the same shape.
    return {
        "limits": {"cpu": f"{cpu}m", "memory": f"{memory // 1024}Ki", "ephemeral-storage": node_disk["limit"]},
        "requests": {
            "cpu": f"{math.ceil(cpu * share.cpu_percent / 100)}m",
            "memory": f"{memory * share.memory_percent // 100 // 1024}Ki",
            "ephemeral-storage": node_disk["request"],
        },
    }


def _runner_arguments(shape: ResolvedShape, installation: Installation) -> list[str]:
    chosen = shape.sandbox_class.spec
    # The limit on one file exceeds scratch, so a full scratch gives ENOSPC. Nothing else bounds /dev/termination-log.
    file_bytes = byte_count(shape.allowance.disk or shape.allowance.scratch) + MIB
    if shape.storage_claim or not all(mount.read_only for mount in shape.mounts):
        file_bytes = max(file_bytes, byte_count(chosen.resources.mounted_file_size))
    arguments = [
        f"--processes={shape.allowance.processes}",
        f"--file-bytes={file_bytes}",
        f"--log-bytes={chosen.output.log_bytes}",
        f"--home={HOME}",
        *(f"--scratch={folder}" for folder in _scratch_volumes(shape).values()),
    ]
    if shape.allowance.disk:
        arguments += [f"--privileges={shape.privileges}", f"--disk-bytes={byte_count(shape.allowance.disk)}"]
        arguments += [f"--snapshot={names.SNAPSHOT_FOLDER}"] if shape.storage_claim else []
    if chosen.cases_share_proc:
        arguments.append("--cases-share-proc")
    if shape.network != NetworkMode.NONE:
        arguments.append("--ip-sockets")
    if not chosen.unsafe_skip_proofs.network:
        canary = join_authority(installation.canary_ip, CANARY_ALLOWED_PORT)
        arguments += [f"--canary={canary}", f"--denied-port={CANARY_DENIED_PORT}"]
    return arguments
