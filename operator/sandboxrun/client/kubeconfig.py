"""Finds the cluster as kubectl does: the given file, KUBECONFIG, ~/.kube/config, or the Pod's own account."""

import base64
import os
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from sandboxrun.api.constants import Object
from sandboxrun.client.errors import ClusterError

ACCOUNT_FOLDER = Path("/var/run/secrets/kubernetes.io/serviceaccount")
PATH_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass(frozen=True)
class Target:
    """`cluster` and `user` have the fields of a kubeconfig's entries."""

    cluster: Object
    user: Object = field(repr=False)
    namespace: str
    context: str = ""


def bad_config(problem: str) -> ClusterError:
    return ClusterError("NoCluster", f"{problem} Check KUBECONFIG, and that `kubectl version` reaches your cluster.")


def inline_or_file(entry: Object, name: str) -> bytes | None:
    if data := entry.get(f"{name}-data"):
        return base64.b64decode(data)
    return Path(entry[name]).read_bytes() if entry.get(name) else None


def find_target(kubeconfig: str | os.PathLike[str] | None, context: str | None) -> Target:
    entries: dict[str, dict[str, Object]] = {"cluster": {}, "user": {}, "context": {}}
    current = ""
    for path in _files(kubeconfig):
        try:
            document = yaml.load(path.read_bytes(), Loader) or {}
            current = current or document.get("current-context") or ""
            for kind, known in entries.items():
                for entry in document.get(f"{kind}s") or []:
                    known.setdefault(str(entry["name"]), _anchored(entry.get(kind) or {}, path.parent))
        except OSError as error:
            raise bad_config(f"Cannot read {path}: {error.strerror}.") from None
        except (yaml.YAMLError, AttributeError, KeyError, TypeError):
            raise bad_config(f"{path} is not a kubeconfig.") from None
    if not (name := str(context or current)):
        return _own_pod()
    if (chosen := entries["context"].get(name)) is None:
        raise bad_config(f"There is no context {name!r}, but only: {', '.join(entries['context']) or 'none'}.")
    cluster = entries["cluster"].get(str(chosen.get("cluster")), {})
    if not cluster.get("server"):
        raise bad_config(f"The context {name!r} names no server.")
    return Target(
        cluster, entries["user"].get(str(chosen.get("user")), {}), str(chosen.get("namespace") or "default"), name
    )


def _files(kubeconfig: str | os.PathLike[str] | None) -> list[Path]:
    if kubeconfig:
        return [Path(kubeconfig).absolute()]
    names = (os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")).split(os.pathsep)
    return [Path(name).absolute() for name in names if os.path.exists(name)]


def _anchored(entry: Object, folder: Path) -> Object:
    """Paths are relative to the file that names them."""
    entry = entry | {name: str(folder / entry[name]) for name in PATH_FIELDS if entry.get(name)}
    if os.sep in (entry.get("exec") or {}).get("command", ""):
        entry["exec"] |= {"command": str(folder / entry["exec"]["command"])}
    return entry


def _own_pod() -> Target:
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT")
    if not (host and port and (ACCOUNT_FOLDER / "token").exists()):
        raise bad_config("No cluster is configured.")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    return Target(
        {"server": server, "certificate-authority": str(ACCOUNT_FOLDER / "ca.crt")},
        {"tokenFile": str(ACCOUNT_FOLDER / "token")},
        os.environ.get("POD_NAMESPACE") or (ACCOUNT_FOLDER / "namespace").read_text().strip(),
    )
