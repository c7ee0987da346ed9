"""What the audit log says of a run. It holds hashes and names, and none of the author's text."""

import hashlib
import json

from sandboxrun.api.run import EDITABLE_FIELDS
from sandboxrun.common.constants import Object
from sandboxrun.core.run.runs import Run

DELETED = "Deleted"


def _sha256(content: object) -> str:
    """Hashes text as it is, and anything else as compact JSON with sorted keys."""
    if not isinstance(content, str):
        content = json.dumps(content, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(content.encode()).hexdigest()


def audit_record(before: Run, ended: Run | None) -> Object:
    """`before` still has its whole spec. Without `ended`, the run was deleted first."""
    spec, status = before.stored["spec"], (ended or before).status
    sandbox = status.sandbox.to_object() if status.sandbox else {}
    return {
        "namespace": before.namespace,
        "run": before.name,
        "uid": before.uid,
        "class": (ended or before).class_name,
        "session": before.session_name or None,
        "codeSha256": _sha256(spec.get("code", spec.get("command"))),
        "specSha256": _sha256({key: value for key, value in spec.items() if key not in EDITABLE_FIELDS}),
        "reason": status.reason if ended else DELETED,
        "started": status.start_time is not None,
        "exitCode": status.exit_code,
        **{key: sandbox.get(key) for key in ("podName", "imageID", "runtimeClassName", "warm")},
        **(status.timing.to_object() if status.timing else {}),
    }
