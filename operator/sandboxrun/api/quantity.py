"""Kubernetes quantities, in the spellings that make sense for CPUs and bytes."""

import math
import re
from decimal import Decimal
from typing import Annotated

from pydantic import BeforeValidator, Field, WithJsonSchema

from sandboxrun.api.base import rule, validations
from sandboxrun.common.constants import BYTE_UNITS

_NUMBER = r"([0-9]+|[0-9]*[.][0-9]+)"
_CPU = f"^{_NUMBER}(m?)$"
_BYTES = f"^{_NUMBER}(k|M|G|T|Ki|Mi|Gi|Ti|)$"


def _schema(pattern: str, examples: str) -> WithJsonSchema:
    # The check is a CEL rule and not a pattern, because a rule's message can show what to write.
    check = rule(f"type(self) == int ? self >= 0 : self.matches('{pattern}')", f"must be a quantity such as {examples}")
    return WithJsonSchema({"x-kubernetes-int-or-string": True, "maxLength": 20, **validations(check)})


Cpu = Annotated[str, Field(pattern=_CPU), BeforeValidator(str), _schema(_CPU, "2 or 500m")]
Bytes = Annotated[str, Field(pattern=_BYTES), BeforeValidator(str), _schema(_BYTES, "512Mi or 2Gi")]


def _split(pattern: str, quantity: str) -> tuple[Decimal, str]:
    if not (match := re.match(pattern, quantity)):
        raise ValueError(f"not a quantity: {quantity!r}")
    return Decimal(match[1]), match[2]


def millicores(cpu: str) -> int:
    number, unit = _split(_CPU, cpu)
    return math.ceil(number if unit else number * 1000)


def byte_count(size: str) -> int:
    number, unit = _split(_BYTES, size)
    return math.ceil(number * BYTE_UNITS[unit])
