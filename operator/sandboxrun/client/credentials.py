"""Turns a kubeconfig's entries into a TLS context and headers."""

import json
import os
import ssl
import subprocess
import tempfile
import threading
from datetime import UTC, datetime
from pathlib import Path

from sandboxrun.api.constants import Object
from sandboxrun.client.errors import PermissionDeniedError
from sandboxrun.client.kubeconfig import Target, bad_config, inline_or_file

NEVER = datetime.max.replace(tzinfo=UTC)
Headers = list[tuple[str, str]]


class Credentials:
    def __init__(self, target: Target) -> None:
        self._cluster, self._user = target.cluster, target.user
        self._lock = threading.Lock()
        self._tls: ssl.SSLContext | None = None
        self._issued: Object = {}
        self._expiry = NEVER

    def forget(self) -> bool:
        """True if asking again may bring better ones."""
        self._tls = None
        return bool(self._user.get("exec"))

    def current(self) -> tuple[ssl.SSLContext, Headers]:
        try:
            with self._lock:
                if not (tls := self._tls) or datetime.now(UTC) >= self._expiry:
                    if self._user.get("exec"):
                        self._run_plugin(self._user["exec"])
                    self._tls = tls = self._build_tls()
                return tls, self._headers()
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise bad_config(f"The kubeconfig's credentials cannot be used: {error}.") from None

    def _headers(self) -> Headers:
        user = self._user
        # A Pod's token is renewed in its file.
        token = Path(user["tokenFile"]).read_text() if user.get("tokenFile") else user.get("token")
        token = token or self._issued.get("token") or user.get("auth-provider", {}).get("config", {}).get("id-token")
        headers = [("Authorization", token and f"Bearer {token.strip()}"), ("User-Agent", "sandboxrun")]
        headers += [("Impersonate-User", user.get("as")), ("Impersonate-Uid", user.get("as-uid"))]
        headers += [("Impersonate-Group", group) for group in user.get("as-groups") or []]
        return [(name, str(value)) for name, value in headers if value]

    def _build_tls(self) -> ssl.SSLContext:
        authority = inline_or_file(self._cluster, "certificate-authority")
        tls = ssl.create_default_context(cadata=authority.decode() if authority else None)
        # Python 3.13 would refuse the CAs of many older clusters, which kubectl accepts.
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if self._cluster.get("insecure-skip-tls-verify") is True:
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        parts = [
            inline_or_file(self._user, name) or self._issued.get(issued, "").encode()
            for name, issued in (("client-certificate", "clientCertificateData"), ("client-key", "clientKeyData"))
        ]
        if all(parts):
            # The ssl module reads them from a file only.
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "client.pem").write_bytes(b"\n".join(parts))
                tls.load_cert_chain(Path(folder, "client.pem"))
        return tls

    def _run_plugin(self, plugin: Object) -> None:
        spec: Object = {"interactive": False}
        if plugin.get("provideClusterInfo"):
            spec["cluster"] = self._cluster
        request = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
        env = {variable["name"]: str(variable["value"]) for variable in plugin.get("env") or []}
        done = subprocess.run(
            [plugin["command"], *map(str, plugin.get("args") or [])],
            env=os.environ | env | {"KUBERNETES_EXEC_INFO": json.dumps(request)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )
        if done.returncode:
            message = f"{plugin['command']}, which gets your credentials, exited with {done.returncode}. Log in again."
            raise PermissionDeniedError("Unauthorized", message)
        self._issued = json.loads(done.stdout)["status"]
        expiry = self._issued.get("expirationTimestamp")
        self._expiry = datetime.fromisoformat(expiry) if expiry else NEVER
