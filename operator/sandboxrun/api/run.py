"""What the author of a SandboxRun writes."""

from typing import Annotated

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from sandboxrun.api.base import (
    DAY_SECONDS,
    MAX_TEXT_BYTES,
    AbsolutePath,
    Argument,
    Content,
    KeyName,
    Model,
    ModuleName,
    ObjectName,
    RelativePath,
    ShortName,
    VariableName,
    frozen_rules,
    keyed_by,
    rule,
    validations,
)
from sandboxrun.api.cases import MAX_CASES, Case, CaseLimits, Checker, Comparison
from sandboxrun.api.shape import Shape
from sandboxrun.common.constants import Object
from sandboxrun.common.patterns import USER

EDITABLE_FIELDS = ("ttlSecondsAfterFinished", "cancel")
CASE_SETTINGS = ("caseLimits", "compare", "checker", "setup", "preload")
KEEP = -1

Seconds = Annotated[int, Field(ge=1, le=7 * DAY_SECONDS)]


def _exactly_one(*fields: str) -> Object:
    present = ", ".join(f"has(self.{field})" for field in fields)
    return rule(f"[{present}].exists_one(set, set)", f"set exactly one of {', '.join(fields[:-1])} and {fields[-1]}")


class KeyReference(Model):
    name: ObjectName
    """An object in this namespace, labelled `sandboxrun.dev/use: read`."""
    key: KeyName
    """The key of the value in that object."""


class VariableSource(Model):
    model_config = ConfigDict(json_schema_extra=validations(_exactly_one("secretKeyRef", "configMapKeyRef")))

    secret_key_ref: KeyReference | None = None
    """A key of a Secret."""
    config_map_key_ref: KeyReference | None = None
    """A key of a ConfigMap."""


class Variable(Model):
    model_config = ConfigDict(
        json_schema_extra=validations(
            rule("!(has(self.value) && has(self.valueFrom))", "set only one of value and valueFrom")
        )
    )

    name: VariableName
    """The variable's name."""
    value: Argument | None = None
    """The variable's value, as written: `$(NAME)` is not expanded."""
    value_from: VariableSource | None = None
    """Where to read the variable's value."""


class InputFile(Model):
    model_config = ConfigDict(
        json_schema_extra=validations(_exactly_one("content", "contentBase64", "configMapKeyRef"))
    )

    path: RelativePath
    """The file's path under the working folder. Folders are made as needed."""
    content: Content | None = None
    """The file's text."""
    content_base64: Content | None = None
    """The file's bytes in base64, which may be wrapped over lines."""
    config_map_key_ref: KeyReference | None = None
    """A key of a ConfigMap, in `data` or `binaryData`."""
    executable: bool | None = None
    """Whether the file may be run. Default: false."""


def _size_rule() -> Object:
    def size(field: str) -> str:
        return f"(has({field}) ? size({field}) : 0)"

    def total(field: str, item_size: str) -> str:
        return f"(has(self.{field}) ? self.{field}.map(item, {item_size}).sum() : 0)"

    parts = [
        size("self.code"),
        size("self.stdin"),
        total("command", "size(item)"),
        total("args", "size(item)"),
        total("env", size("item.value")),
        total("files", f"{size('item.content')} + {size('item.contentBase64')}"),
        total("cases", f"{size('item.stdin')} + {size('item.expectedStdout')}"),
    ]
    return rule(
        f"{' + '.join(parts)} <= {MAX_TEXT_BYTES}",
        "code, command, args, stdin, env, files and cases are too large:"
        f" together they may hold {MAX_TEXT_BYTES} characters."
        " Put large data in a ConfigMap (files[].configMapKeyRef) or on a claim (mounts)",
    )


def _add_spec_rules(schema: Object) -> None:
    shapeless = [
        rule(
            f"!has(self.sessionName) || !has(self.{field})", "comes from the session: remove it, or sessionName", field
        )
        for field in map(to_camel, Shape.model_fields)
    ]
    schema |= validations(
        _exactly_one("code", "command"),
        _size_rule(),
        rule("!oldSelf.?cancel.orValue(false) || self.?cancel.orValue(false)", "cannot be taken back", "cancel"),
        rule("!has(self.standalone) || has(self.sessionName)", "needs sessionName", "standalone"),
        rule(
            "!self.?display.orValue(false) || has(self.code) && !self.?standalone.orValue(false)",
            "needs code that is not standalone",
            "display",
        ),
        rule(
            "!has(self.cases) || !(has(self.stdin) || has(self.outputs) || has(self.workingDir) || has(self.display))",
            "cannot go with stdin, outputs, workingDir or display. Each case has a stdin of its own",
            "cases",
        ),
        rule(
            f"has(self.cases) || !({' || '.join(f'has(self.{field})' for field in CASE_SETTINGS)})",
            f"is needed by {', '.join(CASE_SETTINGS[:-1])} and {CASE_SETTINGS[-1]}",
            "cases",
        ),
        rule(
            "!has(self.cases) || self.?privileges.orValue('None') == 'None'",
            "need a read-only image: remove privileges. To have packages, save a session as an image",
            "cases",
        ),
        rule("!has(self.user) || !(has(self.display) || has(self.cases))", "cannot go with display or cases", "user"),
        *shapeless,
        *frozen_rules(schema, EDITABLE_FIELDS, "run"),
    )


class RunWork(Model):
    code: Content | None = None
    """Source text. It is saved under the language's file name, and run with the language's command."""
    language: ShortName | None = None
    """One of the class's `languages`. Default: the class's `defaultLanguage`."""
    command: Annotated[list[Argument], Field(min_length=1, max_length=256)] | None = None
    """A program and its arguments, in place of `code`. No shell is involved."""
    args: Annotated[list[Argument], Field(max_length=256)] | None = None
    """Arguments for the code, or further ones for the command."""
    stdin: Content | None = None
    """Standard input, which is closed after this text."""
    env: Annotated[list[Variable], Field(max_length=128, json_schema_extra=keyed_by("name"))] | None = None
    """Environment variables. They override the class's and the image's."""
    files: Annotated[list[InputFile], Field(max_length=128, json_schema_extra=keyed_by("path"))] | None = None
    """Files to write before the code starts."""
    outputs: Annotated[list[RelativePath], Field(max_length=32)] | None = None
    """Globs under the working folder to return, after a failure or timeout too. `**` spans folders."""
    working_dir: AbsolutePath | None = None
    """The working folder. Default: `/workspace`."""
    user: Annotated[str, Field(max_length=128, pattern=USER)] | None = None
    """With `privileges`: the image's user to run as, as `USER[:GROUP]`. The code gets a new process. Default: root."""
    timeout_seconds: Seconds | None = None
    """How long the code may run. Default: from `size`, or else from the class. `cases` add their own."""
    start_timeout_seconds: Seconds | None = None
    """How long queueing, scheduling and pulling may take. Default: from the class."""
    ttl_seconds_after_finished: Annotated[int, Field(ge=KEEP, le=365 * DAY_SECONDS)] | None = None
    """How long to keep the ended run, within the class's bounds. -1 keeps it for ever. This field can change."""
    cancel: bool | None = None
    """Set this to true to end the run. It cannot be set back."""
    session_name: ObjectName | None = None
    """Run in this SandboxSession, after its earlier runs. The session then decides all the fields of the sandbox."""
    standalone: bool | None = None
    """In a session: run `code` as it would run without one, from a file in the working folder and in a new process."""
    display: bool | None = None
    """Run Python `code` as a notebook cell, and return `status.value`, `status.figures` and `status.results`."""
    cancel_with_pod: ObjectName | None = None
    """Cancel the run, within seconds, once this Pod of its namespace has ended or is gone."""
    cases: Annotated[list[Case], Field(min_length=1, max_length=MAX_CASES)] | None = None
    """Run the code once for each of these, isolated from the others, and judge each output."""
    case_limits: CaseLimits | None = None
    """The limits of each case that has none of its own."""
    compare: Comparison | None = None
    """`Trimmed` ignores white space at the end of lines and of the output, and is the default. `Words` ignores all."""
    checker: Checker | None = None
    """Judges each case's output, in place of `compare`."""
    setup: Annotated[list[Argument], Field(min_length=1, max_length=256)] | None = None
    """A command, such as a compiler, that runs once before the cases. They share the files that it leaves."""
    preload: Annotated[list[ModuleName], Field(max_length=64)] | None = None
    """Python modules to import once, and not in each case."""


class RunSpec(Shape, RunWork):
    """What to run, and in what kind of sandbox. Only `ttlSecondsAfterFinished` and `cancel` can change."""

    model_config = ConfigDict(json_schema_extra=_add_spec_rules)
