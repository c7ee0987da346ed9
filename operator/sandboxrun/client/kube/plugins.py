"""Runs the programs that issue credentials: `exec` plug-ins, and kubectl for an `oidc` provider."""

import base64
import json
import os
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from sandboxrun.client.errors import PermissionDeniedError
from sandboxrun.client.kube.kubeconfig import Origin, bad_config, inline_or_file
from sandboxrun.common.constants import Object

NEVER = datetime.max.replace(tzinfo=UTC)
EXTENSION = "client.authentication.k8s.io/exec"
SHARED_FIELDS = ("server", "tls-server-name", "insecure-skip-tls-verify", "disable-compression")
INTERACTIVE_MODES = ("Never", "IfAvailable", "Always")
KUBECTL_SECONDS = 30


@dataclass(frozen=True, repr=False)
class Issued:
    token: str = ""
    certificate: bytes = b""
    key: bytes = b""
    expiry: datetime = NEVER


def run_plugin(plugin: Object, cluster: Object, proxy: str) -> Issued:
    if not (command := plugin.get("command")):
        raise bad_config("The kubeconfig's `exec` names no command.")
    interactive = _is_interactive(plugin)
    spec: Object = {"interactive": interactive}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(cluster, proxy)
    request = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
    env = {each["name"]: "" if each.get("value") is None else str(each["value"]) for each in plugin.get("env") or []}
    try:
        done = subprocess.run(
            [command, *map(str, plugin.get("args") or [])],
            env=os.environ | env | {"KUBERNETES_EXEC_INFO": json.dumps(request, default=str)},
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )
    except FileNotFoundError:
        hint = " ".join(str(plugin.get("installHint") or "").split())
        raise bad_config(f"{command}, which gets your credentials, is not installed. {hint}".rstrip()) from None
    if done.returncode:
        message = f"{command}, which gets your credentials, exited with {done.returncode}. Log in again."
        raise PermissionDeniedError("Unauthorized", message)
    return _parse_answer(command, done.stdout)


def refresh_through_kubectl(origin: Origin) -> None:
    """kubectl redeems the refresh token, and stores the new tokens under its lock on the kubeconfig.

    Many issuers accept a refresh token once, so redeeming it here would log kubectl out.
    """
    with suppress(OSError, subprocess.TimeoutExpired):
        subprocess.run(
            ["kubectl", f"--context={origin.context}", "get", "--raw=/version"],
            env=os.environ | {"KUBECONFIG": os.pathsep.join(map(str, origin.files))},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=KUBECTL_SECONDS,
        )


def _is_interactive(plugin: Object) -> bool:
    mode = plugin.get("interactiveMode") or "IfAvailable"
    if mode not in INTERACTIVE_MODES:
        raise bad_config(f"The kubeconfig's interactiveMode is {mode!r}. Use one of {', '.join(INTERACTIVE_MODES)}.")
    if mode == "Always" and not os.isatty(0):
        message = f"{plugin['command']}, which gets your credentials, needs a terminal, and standard input is not one."
        raise PermissionDeniedError("Unauthorized", message)
    return mode != "Never" and os.isatty(0)


def _cluster_info(cluster: Object, proxy: str) -> Object:
    """An ExecCredential's `spec.cluster`: the CA is inline, and the plug-in's own extension is `config`."""
    info = {name: cluster.get(name) for name in SHARED_FIELDS} | {"proxy-url": proxy}
    info["certificate-authority-data"] = base64.b64encode(inline_or_file(cluster, "certificate-authority")).decode()
    extensions = {each["name"]: each.get("extension") for each in cluster.get("extensions") or []}
    return {name: value for name, value in info.items() if value} | {"config": extensions.get(EXTENSION)}


def _parse_answer(command: str, output: bytes) -> Issued:
    """No error quotes the output, which may hold a secret."""
    try:
        status = json.loads(output)["status"]
        token, certificate, key, expiry = (
            status.get(name) or ""
            for name in ("token", "clientCertificateData", "clientKeyData", "expirationTimestamp")
        )
        until = datetime.fromisoformat(expiry).astimezone(UTC) if expiry else NEVER
        issued = Issued(token.strip(), certificate.encode(), key.encode(), until)
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
        raise bad_config(f"{command}, which gets your credentials, printed no valid ExecCredential.") from None
    if bool(certificate) != bool(key) or not (token or key):
        raise bad_config(f"{command}, which gets your credentials, must give a token, or a certificate with its key.")
    return issued
