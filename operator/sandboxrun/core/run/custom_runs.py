"""Tekton's CustomRuns of the kind SandboxRun: the run that one stands for, and its status."""

import base64
import json
import re
from dataclasses import dataclass
from datetime import datetime, timedelta

from sandboxrun.api.base import format_time
from sandboxrun.api.kinds import RUN
from sandboxrun.api.run import RunSpec
from sandboxrun.common.constants import API_VERSION, GROUP, KIB, Object
from sandboxrun.common.credentials import parse_credential
from sandboxrun.common.cutting import cut_to_fit, encoded_size
from sandboxrun.common.hosts import split_list
from sandboxrun.core.verdicts import listed, plain, quoted

MAX_RESULT_BYTES = 128 * KIB
CANCELLED, TIMED_OUT, INVALID = "CustomRunCancelled", "CustomRunTimedOut", "CustomRunValidationFailed"
SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
DURATION_PART = r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)(h|ms|m|s|us|µs|ns)"
FIELDS = {field.alias or name for name, field in RunSpec.model_fields.items()}
FIELDS -= {"cancel", "mounts", "cancelWithPod", "cases", "caseLimits", "checker"}
LISTS, FLAGS = ("command", "args", "outputs", "setup", "preload"), ("standalone", "display")
MAPS = ("env", "files", "resources", "network")
# Tekton turns a CustomRun's result such as ["a", "b"] into an array. These params turn it back into JSON.
DOCUMENTS = ("stdin", "code")


class InvalidError(Exception):
    def __init__(self, message: str, reason: str = INVALID) -> None:
        self.reason, self.message = reason, message


def is_ours(stored: Object) -> bool:
    target = stored.get("spec", {}).get("customRef") or stored.get("spec", {}).get("customSpec") or {}
    return target.get("kind") == RUN.name and str(target.get("apiVersion")).partition("/")[0] == GROUP


def is_open(stored: Object) -> bool:
    conditions = stored.get("status", {}).get("conditions") or []
    ended = any(each.get("type") == "Succeeded" and each.get("status") != "Unknown" for each in conditions)
    return is_ours(stored) and not ended


def slim(stored: Object) -> Object:
    """Keeps only the identity of ended CustomRuns and of other controllers', so that they do not fill our memory."""
    stored["metadata"].pop("managedFields", None)
    keys = ("namespace", "name", "uid", "resourceVersion")
    return stored if is_open(stored) else {"metadata": {key: stored["metadata"][key] for key in keys}}


@dataclass(frozen=True, repr=False)
class CustomRun:
    stored: Object

    @property
    def status(self) -> Object:
        return self.stored.get("status") or {}

    @property
    def earlier_attempts(self) -> list[Object]:
        return self.status.get("retriesStatus") or []

    @property
    def run_name(self) -> str:
        """The name is fixed for each attempt, so that a second try at creating the run collides with the first."""
        metadata = self.stored["metadata"]
        return f"{metadata['name'][:200].rstrip('.-')}-{metadata['uid'][:8]}-{len(self.earlier_attempts)}"

    @property
    def run_uid(self) -> str:
        """Empty until this attempt's run is on record."""
        return str((self.status.get("extraFields") or {}).get("sandboxRunUID", ""))

    @property
    def cancelled(self) -> bool:
        return self.stored["spec"].get("status") == "RunCancelled" or "deletionTimestamp" in self.stored["metadata"]

    def timeout(self) -> timedelta | None:
        text = self.stored["spec"].get("timeout") or "0"
        if not re.fullmatch(f"0|({DURATION_PART})+", text):
            raise InvalidError(f"The timeout {quoted(text)} is not a duration such as 90s.")
        seconds = sum(float(number) * SECONDS[unit] for number, unit in re.findall(DURATION_PART, text))
        return timedelta(seconds=min(seconds, 10**9)) or None

    def deadline(self) -> datetime | None:
        timeout, began = self.timeout(), self.status.get("startTime")
        return datetime.fromisoformat(began) + timeout if timeout and began else None


def build_run(custom: CustomRun) -> Object:
    """Raises InvalidError. What the run's own schema can judge is left to it."""
    metadata, spec = custom.stored["metadata"], custom.stored["spec"]
    custom.timeout()
    if spec.get("workspaces"):
        message = "A SandboxRun takes no workspace. Use the Task sandboxrun, or mounts in taskSpec.spec."
        raise InvalidError(message, "CustomRunWorkspaceNotSupported")
    if (spec.get("customRef") or {}).get("name"):
        raise InvalidError("Leave out taskRef.name. The params describe the run.")
    fields = dict((spec.get("customSpec") or {}).get("spec") or {})
    fields |= {
        param["name"]: _field(param["name"], param.get("value"))
        for param in spec.get("params") or []
        if param.get("value") or param["name"] == "code"
    }
    owner = {"apiVersion": "tekton.dev/v1beta1", "kind": "CustomRun", "name": metadata["name"], "uid": metadata["uid"]}
    return {
        "apiVersion": API_VERSION,
        "kind": RUN.name,
        "metadata": {"name": custom.run_name, "labels": metadata.get("labels", {}), "ownerReferences": [owner]},
        "spec": fields,
    }


def _field(name: str, value: object) -> object:
    """Tekton's params are text, lists of text, and maps of text. No text is ever parsed as YAML or JSON."""
    if name not in FIELDS:
        raise InvalidError(f"There is no param {quoted(name)}. Use these: {listed(FIELDS)}.")
    if name in DOCUMENTS and isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    kind, wanted = (list, "an array") if name in LISTS else (dict, "an object") if name in MAPS else (str, "a string")
    if not isinstance(value, kind):
        raise InvalidError(f"The param {name} must be {wanted}.")
    match name, value:
        case "env", dict():
            return [{"name": key, "value": text} for key, text in value.items()]
        case "files", dict():
            return [{"path": key, "content": text} for key, text in value.items()]
        case "resources", {"processes": count, **rest}:
            return rest | {"processes": _integer("resources.processes", count)}
        case "network", dict():
            return _network(value)
        case _, str() if "Seconds" in name:
            return _integer(name, value)
        case _, str() if name in FLAGS:
            return {"true": True, "false": False}.get(value.lower(), value)
    return value


def _network(texts: Object) -> Object:
    """Parses the param `network`, in which each list is one string."""
    lists = {name: split_list(str(texts[name])) for name in ("allow", "presets", "credentials") if name in texts}
    try:
        network = texts | lists | {"credentials": list(map(parse_credential, lists.get("credentials", [])))}
    except ValueError as error:
        raise InvalidError(f"The param network.credentials: {plain(str(error))}") from None
    return {name: value for name, value in network.items() if value}


def _integer(name: str, text: object) -> int:
    if not re.fullmatch(r"-?[0-9]{1,15}", str(text).strip()):
        raise InvalidError(f"The param {name} is {quoted(str(text))}, and must be a whole number.")
    return int(str(text))


def _status(custom: CustomRun, holds: str, reason: str, message: str, now: datetime) -> Object:
    condition = {"type": "Succeeded", "status": holds, "reason": reason, "message": plain(message, 4000)}
    return {
        "observedGeneration": custom.stored["metadata"]["generation"],
        "conditions": [condition | {"lastTransitionTime": format_time(now)}],
        "startTime": custom.status.get("startTime") or format_time(now),
        "retriesStatus": custom.earlier_attempts,
    }


def running(custom: CustomRun, run_uid: str, now: datetime) -> Object:
    status = _status(custom, "Unknown", "Running", f"See SandboxRun {custom.run_name}.", now)
    return status | {"extraFields": {"sandboxRunName": custom.run_name, "sandboxRunUID": run_uid}}


def failed(custom: CustomRun, reason: str, message: str, now: datetime) -> Object:
    """The status for a failure that a retry would not mend."""
    return _ended(custom, reason, {"reason": reason, "message": message}, now)


def after_attempt(custom: CustomRun, ending: Object, now: datetime) -> Object:
    """`ending` is the run's status. The CustomRun fails only when no retry is left."""
    reason, deadline = ending["reason"], custom.deadline()
    if reason != "Completed" and custom.cancelled:
        reason = CANCELLED
    elif reason == "Cancelled" and deadline and now >= deadline:
        reason, ending = TIMED_OUT, ending | {"reason": "TimedOut", "message": "The CustomRun's timeout was reached."}
    status = _ended(custom, reason, ending, now)
    if reason in ("Completed", CANCELLED) or len(custom.earlier_attempts) >= custom.stored["spec"].get("retries", 0):
        return status
    attempt = {
        key: status[key] for key in ("conditions", "startTime", "completionTime", "extraFields") if key in status
    }
    retrying = _status(custom, "Unknown", "Running", f"Trying again after {reason}.", now)
    return retrying | {"startTime": format_time(now), "retriesStatus": [*custom.earlier_attempts, attempt]}


def _ended(custom: CustomRun, reason: str, ending: Object, now: datetime) -> Object:
    total = ending.get("stdoutBytes", 0) if ending.get("stdoutTruncated") else None
    stdout = cut_to_fit(ending.get("stdout", ""), MAX_RESULT_BYTES, total, encoded_size)
    results = {
        "stdout": stdout,
        # The same text in a form that Tekton never parses.
        "stdoutBase64": base64.b64encode(stdout.encode()).decode(),
        "exitCode": str(ending.get("exitCode", "")),
        "reason": ending["reason"],
    }
    if "cases" in ending:
        verdicts = " ".join(case["reason"] for case in ending["cases"])
        results |= {"casesPassed": str(ending["casesPassed"]), "verdicts": verdicts}
    return _status(custom, str(reason == "Completed"), reason, ending["message"], now) | {
        "completionTime": format_time(now),
        "results": [{"name": name, "value": value} for name, value in results.items()],
        "extraFields": custom.status.get("extraFields") or {},
    }
