"""A reason with its message, and the wording that messages share."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

from pydantic import ValidationError

from sandboxrun.api.base import Model
from sandboxrun.api.run_status import Reason
from sandboxrun.common.constants import Object
from sandboxrun.common.wording import printable

Spec = TypeVar("Spec", bound=Model)


@dataclass(frozen=True)
class Failure:
    reason: Reason
    message: str


@dataclass(frozen=True)
class Waiting:
    reason: Reason
    message: str
    # When to reconcile again if nothing happens.
    until: datetime | None = None
    # False where holding back the workloads behind it in the queue would not help this one.
    holds_up_others: bool = True


class RefusedError(Exception):
    """A sandbox or run cannot be had as asked. The message names the field and the remedy."""

    def __init__(self, message: str, reason: Reason = Reason.REJECTED) -> None:
        super().__init__(reason)
        self.failure = Failure(reason, message)


def plain(text: str, limit: int = 600) -> str:
    """Makes untrusted text safe for a message, as `printable` does, and marks where it was cut."""
    return printable(text, limit) + ("..." if len(text) > limit else "")


def quoted(text: str) -> str:
    return plain(json.dumps(text, ensure_ascii=False), 200)


def listed(names: Iterable[str]) -> str:
    return plain(", ".join(sorted(names))) or "none"


def parse_spec(model: type[Spec], spec: Object, owner: str = "") -> Spec:
    """Raises RefusedError. That takes a CRD of another release, since the schema otherwise matches the model."""
    try:
        return model.model_validate(spec)
    except ValidationError as error:
        first = error.errors()[0]
        raise RefusedError(plain(f"{owner}spec.{'.'.join(map(str, first['loc']))}: {first['msg']}.")) from None
