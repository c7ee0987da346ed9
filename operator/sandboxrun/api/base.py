"""Building blocks of the models. The CRDs and the field references are generated from them."""

from collections.abc import Collection
from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer
from pydantic.alias_generators import to_camel

from sandboxrun.common import patterns
from sandboxrun.common.constants import KIB, MIB, Object

DAY_SECONDS = 24 * 3600
MAX_INTEGER = 2**53 - 1
MAX_TEXT_BYTES = 512 * KIB


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        frozen=True,
        # Validation errors are logged, and the input may be code or a secret.
        hide_input_in_errors=True,
    )

    def to_object(self) -> Object:
        return self.model_dump(mode="json", exclude_none=True)


def rule(expression: str, message: str, field: str = "") -> Object:
    """A CEL rule, which the API server checks at `kubectl apply`."""
    return {"rule": expression, "message": message} | ({"fieldPath": f".{field}"} if field else {})


def validations(*rules: Object) -> Object:
    return {"x-kubernetes-validations": list(rules)}


def unchanged(path: str) -> str:
    """A CEL expression that holds if a field kept its value.

    Comparing optional values would be shorter, but the API server cannot bound the cost of that.
    """
    return f"has(self.{path}) ? has(oldSelf.{path}) && self.{path} == oldSelf.{path} : !has(oldSelf.{path})"


def frozen_rules(schema: Object, editable: Collection[str], noun: str) -> list[Object]:
    """Rules that forbid changing a spec's fields.

    They sit on the spec, because the API server skips a field's own rule when the field is added or removed.
    """
    return [
        rule(unchanged(field), f"cannot change once the {noun} exists: create a new {noun}", field)
        for field in schema["properties"]
        if field not in editable
    ]


def keyed_by(key: str) -> Object:
    """Makes the API server refuse two items of a list with the same key."""
    return {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key]}


def format_time(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


Time = Annotated[datetime, PlainSerializer(format_time, when_used="json"), Field(json_schema_extra={"maxLength": 40})]
Count = Annotated[int, Field(ge=0, le=MAX_INTEGER)]
Text = Annotated[str, Field(max_length=4 * KIB)]
# Text that an author gives, and text that a status keeps.
Content = Annotated[str, Field(max_length=MAX_TEXT_BYTES)]
Kept = Annotated[str, Field(max_length=MIB)]
ModuleName = Annotated[str, Field(max_length=200, pattern=patterns.MODULE_NAME)]
ObjectName = Annotated[str, Field(max_length=253, pattern=patterns.OBJECT_NAME)]
ShortName = Annotated[str, Field(max_length=63, pattern=patterns.SHORT_NAME)]
VariableName = Annotated[str, Field(max_length=253, pattern=patterns.VARIABLE_NAME)]
ImageName = Annotated[str, Field(max_length=512, pattern=patterns.IMAGE_NAME)]
Argument = Annotated[str, Field(max_length=32 * KIB - 1)]
KeyName = Annotated[str, Field(max_length=253, pattern=patterns.KEY_NAME)]
NO_PARENT_STEP = rule("!self.matches('(^|/)[.][.](/|$)')", "must not contain '..'")
RelativePath = Annotated[
    str,
    Field(
        min_length=1,
        max_length=512,
        json_schema_extra=validations(
            rule("!self.startsWith('/')", "must be relative: drop the leading '/'"), NO_PARENT_STEP
        ),
    ),
]
AbsolutePath = Annotated[
    str,
    Field(
        max_length=512,
        json_schema_extra=validations(rule("self.startsWith('/')", "must begin with '/'"), NO_PARENT_STEP),
    ),
]


class Condition(Model):
    type: ShortName
    """The aspect that this condition is about."""
    status: Literal["True", "False", "Unknown"]
    """Whether the condition holds."""
    reason: ShortName
    """The cause of `status`, as one word for programs."""
    message: Text = ""
    """The cause of `status`, as text for a person."""
    last_transition_time: Time
    """When `status` last changed."""


Conditions = Annotated[list[Condition], Field(max_length=8, json_schema_extra=keyed_by("type"))]


class Status(Model):
    # kstatus treats an object without a status as finished, so the schema gives each new object this default.
    observed_generation: Annotated[int, Field(ge=-1, le=MAX_INTEGER)] = -1
    """The `metadata.generation` that this status describes. -1 until the operator has seen the object."""
