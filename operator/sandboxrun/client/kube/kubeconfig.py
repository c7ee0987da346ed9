"""Finds the cluster as kubectl does: the given file, KUBECONFIG, ~/.kube/config, or the Pod's own account."""

import base64
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from sandboxrun.client.errors import ClusterError
from sandboxrun.common.constants import Object

ACCOUNT_FOLDER = Path("/var/run/secrets/kubernetes.io/serviceaccount")
PATH_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
# The key under which a user's entry holds its Origin. It goes with the entry, so a replaced user is never read again.
ORIGIN = "(origin)"
Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass(frozen=True)
class Target:
    """`cluster` and `user` have the fields of a kubeconfig's entries."""

    cluster: Object
    user: Object = field(repr=False)
    namespace: str
    context: str = ""


@dataclass(frozen=True)
class Origin:
    files: tuple[Path, ...]
    context: str
    user: str


def bad_config(problem: str) -> ClusterError:
    return ClusterError("NoCluster", f"{problem} Check KUBECONFIG, and that `kubectl version` reaches your cluster.")


def inline_or_file(entry: Object, name: str) -> bytes:
    if data := entry.get(f"{name}-data"):
        try:
            return base64.b64decode("".join(str(data).split()), validate=True)
        except ValueError:
            raise ValueError(f"{name}-data is not base64") from None
    return read_filled(entry[name]) if entry.get(name) else b""


def read_filled(path: str) -> bytes:
    """An empty file would pass for no credential, or for no CA."""
    if not (content := Path(path).read_bytes()).strip():
        raise ValueError(f"{path} is empty")
    return content


def find_target(kubeconfig: str | os.PathLike[str] | None, context: str | None) -> Target:
    return _load(tuple(_files(kubeconfig)), context)


def current_user(user: Object, server: str) -> Object:
    """The user's entry as its file has it now, after a new login. Not if the context has been pointed elsewhere."""
    if origin := user.get(ORIGIN):
        with suppress(ClusterError):
            target = _load(origin.files, origin.context)
            if str(target.cluster["server"]).strip().rstrip("/") == server and _acts_as(target.user) == _acts_as(user):
                return target.user
    return user


def _acts_as(user: Object) -> Object:
    """Who the entry is: its name in the file, and whom it impersonates."""
    return {name: user.get(name) for name in ("as", "as-uid", "as-groups", "as-user-extra")} | {ORIGIN: user[ORIGIN]}


def _load(files: tuple[Path, ...], context: str | None) -> Target:
    entries: dict[str, dict[str, Object]] = {"cluster": {}, "user": {}, "context": {}}
    current = ""
    for path in files:
        try:
            document = yaml.load(path.read_bytes(), Loader) or {}
            current = current or document.get("current-context") or ""
            for kind, known in entries.items():
                for entry in document.get(f"{kind}s") or []:
                    known.setdefault(str(entry["name"]), _anchored(entry.get(kind) or {}, path.parent))
        except OSError as error:
            raise bad_config(f"Cannot read {path}: {error.strerror}.") from None
        except yaml.MarkedYAMLError as error:
            # Without the parser's words, which can quote a secret.
            line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
            raise bad_config(f"{path} is not a kubeconfig: its YAML is broken{line}.") from None
        except (yaml.YAMLError, AttributeError, KeyError, TypeError):
            raise bad_config(f"{path} is not a kubeconfig.") from None
    if not (name := str(context or current)):
        return _own_pod(files)
    if (chosen := entries["context"].get(name)) is None:
        raise bad_config(f"There is no context {name!r}, but only: {', '.join(entries['context']) or 'none'}.")
    cluster = entries["cluster"].get(str(chosen.get("cluster")), {})
    if not cluster.get("server"):
        raise bad_config(f"The context {name!r} names no server.")
    origin = Origin(files, name, str(chosen.get("user")))
    user = entries["user"].get(origin.user, {}) | {ORIGIN: origin}
    return Target(cluster, user, str(chosen.get("namespace") or _default_namespace()), name)


def _files(kubeconfig: str | os.PathLike[str] | None) -> list[Path]:
    if kubeconfig:
        return [Path(kubeconfig).absolute()]
    names = (os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")).split(os.pathsep)
    return [Path(name).absolute() for name in names if os.path.exists(name)]


def _anchored(entry: Object, folder: Path) -> Object:
    """Paths are relative to the file that names them."""
    entry = entry | {name: str(folder / entry[name]) for name in PATH_FIELDS if entry.get(name)}
    if os.sep in ((entry.get("exec") or {}).get("command") or ""):
        entry["exec"] |= {"command": str(folder / entry["exec"]["command"])}
    return entry


def _is_in_pod() -> bool:
    has_service = os.environ.get("KUBERNETES_SERVICE_HOST") and os.environ.get("KUBERNETES_SERVICE_PORT")
    return bool(has_service) and os.path.isfile(ACCOUNT_FOLDER / "token")


def _default_namespace() -> str:
    """In a Pod it is the Pod's, even with a kubeconfig."""
    if _is_in_pod():
        with suppress(OSError):
            return os.environ.get("POD_NAMESPACE") or (ACCOUNT_FOLDER / "namespace").read_text().strip() or "default"
    return "default"


def _own_pod(files: tuple[Path, ...]) -> Target:
    if not _is_in_pod():
        cause = f": there is no current-context in {', '.join(map(str, files))}" if files else ""
        raise bad_config(f"No cluster is configured{cause}.")
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    return Target(
        {"server": server, "certificate-authority": str(ACCOUNT_FOLDER / "ca.crt")},
        {"tokenFile": str(ACCOUNT_FOLDER / "token")},
        _default_namespace(),
    )
