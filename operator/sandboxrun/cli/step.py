"""`sandboxrun step`, the container of the Argo and Tekton steps."""

import base64
import os
from dataclasses import dataclass
from pathlib import Path

import click

from sandboxrun.api.constants import Object
from sandboxrun.api.cutting import encoded_size
from sandboxrun.api.hosts import split_list
from sandboxrun.cli import common, flags
from sandboxrun.client.errors import SandboxError
from sandboxrun.client.excerpt import Excerpt
from sandboxrun.client.options import Listener

PREFIX, BASE64 = "SANDBOXRUN_", "_BASE64"
TEXTS = ("language", "stdin", "class_name", "image", "size", "cpu", "memory", "scratch", "network")
LISTS = ("allow", "presets", "credentials")
DEFAULT_RESULT_BYTES = 1000
RESULTS = ("stdout", "exit_code", "reason")
# It differs between the steps of one Pod.
OWN_MARK = f"{PREFIX}STDOUT_FILE"


@dataclass(frozen=True)
class Step:
    settings: dict[str, str]
    owner: Object

    @classmethod
    def from_own_pod(cls) -> "Step":
        """In our own environment, Kubernetes has turned each `$$` into `$`. The Pod's spec has the text as it was."""
        if not (os.environ.get("POD_NAME") and os.environ.get(OWN_MARK)):
            raise click.UsageError("This runs in a Pod, from manifests/argo or manifests/tekton.")
        cluster = common.open_cluster()
        pod = cluster.request("GET", cluster.path("pods", os.environ["POD_NAME"], "/api/v1"))
        own = {"name": OWN_MARK, "value": os.environ[OWN_MARK]}
        variables: list[Object] = next(
            (each["env"] for each in pod["spec"]["containers"] if own in each.get("env", [])), []
        )
        # Tekton fills in an earlier step's result only as this step starts.
        written = {each["name"]: each["value"] for each in variables if "value" in each}
        texts = dict(os.environ) | {name: text for name, text in written.items() if "$(steps." not in text}
        encoded = {name: text for name, text in texts.items() if name.startswith(PREFIX) and name.endswith(BASE64)}
        texts |= {name.removesuffix(BASE64): base64.b64decode(text).decode() for name, text in encoded.items()}
        settings = {name.removeprefix(PREFIX).lower(): text for name, text in texts.items() if name.startswith(PREFIX)}
        # The Workflow or TaskRun, as a pipeline may clear its Pods away long before its results are read.
        itself = {"apiVersion": "v1", "kind": "Pod", **pod["metadata"]}
        owner = next(iter(pod["metadata"].get("ownerReferences", [])), itself)
        return cls(settings, {key: owner[key] for key in ("apiVersion", "kind", "name", "uid")})

    def number(self, name: str) -> int | None:
        text = self.settings.get(name, "").strip()
        try:
            return (flags.duration if name.endswith("seconds") else flags.size)(text) if text else None
        except ValueError as error:
            raise click.ClickException(f"The parameter for {PREFIX}{name.upper()}: {error}") from None

    def lines(self, name: str) -> list[str]:
        return [line.strip() for line in self.settings.get(name, "").splitlines() if line.strip()]

    def options(self) -> Object:
        options: Object = {name: self.settings[name] for name in TEXTS if self.settings.get(name)}
        options |= {name: words for name in LISTS if (words := split_list(self.settings.get(name, "")))}
        # An optional artifact that was not given leaves nothing at its path.
        uploads = [path for path in self.lines("upload") if os.path.lexists(path)]
        limits = {name: self.number(name) for name in ("timeout_seconds", "max_download_bytes")}
        return options | limits | {"owner": self.owner, "upload": uploads, "download": self.lines("download")}


def _both(first: Listener, second: Listener) -> Listener:
    return lambda data: (first(data), second(data))


@click.command(hidden=True)
def step() -> int:
    """Run the code that this Pod's variables describe, and write the results to the files that they name."""
    results = dict.fromkeys(RESULTS, "") | {"reason": "StartFailed"}
    stdout, tolerant = Excerpt(DEFAULT_RESULT_BYTES), False
    try:
        settings = Step.from_own_pod()
        tolerant = settings.settings.get("allow_failure", "").lower() == "true"
        stdout = Excerpt(settings.number("result_bytes") or DEFAULT_RESULT_BYTES, encoded_size)
        for folder in settings.lines("make_folders"):
            os.makedirs(folder, exist_ok=True)
        listeners: Object = {"on_stdout": _both(common.write_to(1), stdout), "on_stderr": common.write_to(2)}
        result = common.open_client().run(settings.settings.get("code", ""), **settings.options(), **listeners)
        results |= {"reason": result.reason, "exit_code": "" if result.exit_code is None else str(result.exit_code)}
        common.announce_skipped(result.downloaded)
        exit_code = common.exit_code_of(result)
    except SandboxError as error:
        common.warn(error.message)
        results["reason"], exit_code = error.reason, common.COULD_NOT_RUN
        if error.result and error.result.exit_code is not None:
            results["exit_code"] = str(error.result.exit_code)
    except KeyboardInterrupt:
        results["reason"] = "Cancelled"
        raise
    finally:
        for name, text in (results | {"stdout": stdout.text()}).items():
            if path := os.environ.get(f"{PREFIX}{name.upper()}_FILE"):
                Path(path).write_bytes(text.encode())
    return 0 if tolerant else exit_code
