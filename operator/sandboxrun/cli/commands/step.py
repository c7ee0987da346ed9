"""`sandboxrun step`, the container of the Argo and Tekton steps."""

import base64
import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import click

from sandboxrun import SandboxError
from sandboxrun.cli import common, flags
from sandboxrun.common.constants import Object
from sandboxrun.common.cutting import cut_to_fit, encoded_size
from sandboxrun.common.excerpt import Excerpt
from sandboxrun.common.hosts import split_list

PREFIX, BASE64 = "SANDBOXRUN_", "_BASE64"
TEXTS = (
    "language",
    "stdin",
    "class_name",
    "image",
    "size",
    "cpu",
    "memory",
    "scratch",
    "network",
    "privileges",
    "disk",
)
LISTS = ("allow", "presets", "credentials")
DEFAULT_RESULT_BYTES = 1000
RESULTS = ("stdout", "exit_code", "reason")
# This variable differs between the steps of one Pod, so a step finds its own container by it.
OWN_MARK = f"{PREFIX}STDOUT_FILE"
Listener = Callable[[bytes], object]


@dataclass(frozen=True)
class Step:
    settings: dict[str, str]
    owner: Object
    # True if a later step of Tekton's takes the result `stdout` as text.
    feeds_a_step: bool = False

    @classmethod
    def from_own_pod(cls) -> "Step":
        """In our own environment, Kubernetes has turned each `$$` into `$`. The Pod's spec has the text as it was."""
        if not (os.environ.get("POD_NAME") and os.environ.get(OWN_MARK)):
            raise click.UsageError("This runs in a Pod, from manifests/argo or manifests/tekton.")
        client = common.open_client()
        pod = client.request("GET", f"/api/v1/namespaces/{client.namespace}/pods/{os.environ['POD_NAME']}")
        own = {"name": OWN_MARK, "value": os.environ[OWN_MARK]}
        containers = pod["spec"]["containers"]
        container: Object = next((each for each in containers if own in each.get("env", [])), {"name": "", "env": []})
        # Tekton fills in an earlier step's result only as this step starts.
        written = {each["name"]: each["value"] for each in container["env"] if "value" in each}
        texts = dict(os.environ) | {name: text for name, text in written.items() if "$(steps." not in text}
        encoded = {name: text for name, text in texts.items() if name.startswith(PREFIX) and name.endswith(BASE64)}
        texts |= {name.removesuffix(BASE64): base64.b64decode(text).decode() for name, text in encoded.items()}
        settings = {name.removeprefix(PREFIX).lower(): text for name, text in texts.items() if name.startswith(PREFIX)}
        # The Workflow or TaskRun owns the run, as a pipeline may delete its Pods long before its results are read.
        itself = {"apiVersion": "v1", "kind": "Pod", **pod["metadata"]}
        owner = next(iter(pod["metadata"].get("ownerReferences", [])), itself)
        reference = {key: owner[key] for key in ("apiVersion", "kind", "name", "uid")}
        return cls(settings, reference, _is_taken_as_text(container["name"], containers))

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


def _is_taken_as_text(container: str, containers: list[Object]) -> bool:
    """A step that takes an item or a key of the result needs Tekton to parse it."""
    result, written = f"$(steps.{container.removeprefix('step-')}.results.stdout", json.dumps(containers)
    return f"{result})" in written and f"{result}[" not in written and f"{result}." not in written


def _tekton_parses(text: str) -> bool:
    """Between steps, Tekton parses a result that is a JSON string or null, or an array or object of those."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return False
    if text[0] in "[{":
        return all(isinstance(item, str | None) for item in (value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | None)


def _for_a_later_step(text: str, limit: int) -> str:
    """The file that Tekton reads back as this text."""
    if not _tekton_parses(text):
        return text
    quoted = json.dumps(text, ensure_ascii=False)
    # A text that has the mark of a cut in it is never JSON.
    return quoted if encoded_size(quoted) <= limit else cut_to_fit(text, encoded_size(text) - 1, None, encoded_size)


def _both(first: Listener, second: Listener) -> Listener:
    return lambda data: (first(data), second(data))


@click.command(hidden=True)
def step() -> int:
    """Run the code that this Pod's variables describe, and write the results to the files that they name."""
    results = dict.fromkeys(RESULTS, "") | {"reason": "StartFailed"}
    stdout, room, tolerant, feeds_a_step = Excerpt(DEFAULT_RESULT_BYTES), DEFAULT_RESULT_BYTES, False, False
    try:
        settings = Step.from_own_pod()
        tolerant = settings.settings.get("allow_failure", "").lower() == "true"
        room, feeds_a_step = settings.number("result_bytes") or room, settings.feeds_a_step
        stdout = Excerpt(room, encoded_size)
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
        results["stdout"] = _for_a_later_step(stdout.text(), room) if feeds_a_step else stdout.text()
        for name, text in results.items():
            if path := os.environ.get(f"{PREFIX}{name.upper()}_FILE"):
                Path(path).write_bytes(text.encode())
    return 0 if tolerant else exit_code
