"""Turns a run's spec, its class and what it refers to into the request for the runner."""

import base64
import binascii
import posixpath
from dataclasses import dataclass, replace

from sandboxrun.api.run import KEEP, InputFile, RunSpec, Variable
from sandboxrun.api.run_status import Limits
from sandboxrun.api.session import SessionSpec
from sandboxrun.common.constants import KIB, MIB, WORKSPACE, Object
from sandboxrun.core.egress import grants
from sandboxrun.core.names import SCRATCH_FOLDERS
from sandboxrun.core.run import batches
from sandboxrun.core.run.runs import Run
from sandboxrun.core.spec.classes import SandboxClass, retention_seconds
from sandboxrun.core.spec.references import Referenced
from sandboxrun.core.spec.shapes import (
    ResolvedShape,
    is_plain_python,
    is_within,
    normal_path,
    parents_of,
    resolve_shape,
)
from sandboxrun.core.verdicts import RefusedError, quoted
from sandboxrun.protocol.runner import FileToWrite, Source, StartRequest

# ConfigMaps and Secrets bring more than a spec can hold, and all of it passes through the operator.
MAX_INPUT_BYTES = 4 * MIB
# The kernel's limits on one variable, and a safe share of its limit on them all.
MAX_VARIABLE_BYTES = 127 * KIB
MAX_ENVIRONMENT_BYTES = 512 * KIB


@dataclass(frozen=True, repr=False)
class RunPlan:
    shape: ResolvedShape
    request: StartRequest
    start_timeout_seconds: int


def plan_run(run_uid: str, spec: RunSpec, chosen: SandboxClass, referenced: Referenced) -> RunPlan:
    shape = resolve_shape(spec, spec.language, chosen)
    referenced.check_mounts(shape.mounts)
    grants.check_network(spec.network, chosen, referenced)
    command, code_files = _command(spec, shape, normal_path(spec.working_dir or WORKSPACE))
    plan = _plan(run_uid, spec, shape, [] if spec.display else code_files, referenced)
    placeholders = grants.placeholders(spec.network)
    for name in placeholders.keys() & plan.request.env.keys():
        raise RefusedError(f"spec.env and spec.network.credentials both set {name}. Remove one of them.")
    start: Object = {"env": shape.environment | plan.request.env | placeholders, "trust": shape.trust}
    if spec.display:
        start["source"] = Source(language="", text=code_files[0].content, display=True, interpreter=command)
    elif spec.cases and code_files:
        # The runner saves the code for each case, and may compile it.
        start |= {"source": Source(language="", text=code_files[0].content), "files": plan.request.files[1:]}
    else:
        start["command"] = command + plan.request.command
    return replace(plan, request=plan.request.model_copy(update=start))


def plan_run_in_session(run: Run, session: SessionSpec, chosen: SandboxClass, referenced: Referenced) -> RunPlan:
    spec, language = run.spec, run.spec.language or session.language or chosen.spec.default_language
    plan = _plan(run.uid, spec, resolve_shape(session, language, chosen), [], referenced)
    start: Object = {"run_name": run.name, "command": (spec.command or []) + plan.request.command}
    if spec.code is not None:
        start["source"] = Source(
            language=language, text=spec.code.encode(), standalone=bool(spec.standalone), display=bool(spec.display)
        )
    return replace(plan, request=plan.request.model_copy(update=start))


def default_limits(shape: ResolvedShape) -> Limits:
    timeouts, caps = shape.sandbox_class.spec.timeouts, shape.sandbox_class.spec.output
    return Limits(
        timeout_seconds=min(shape.size.timeout_seconds or timeouts.default_seconds, timeouts.max_seconds),
        stdout_bytes=caps.stdout_bytes,
        stderr_bytes=caps.stderr_bytes,
        outputs_bytes=caps.outputs_bytes,
    )


def _plan(
    run_uid: str, spec: RunSpec, shape: ResolvedShape, code_files: list[FileToWrite], referenced: Referenced
) -> RunPlan:
    """The request has only the run's own arguments and variables."""
    chosen, limits = shape.sandbox_class, default_limits(shape)
    batch = batches.plan_batch(spec, shape)
    usual = limits.timeout_seconds + (batches.longest_seconds(batch) if batch else 0)
    timeout = spec.timeout_seconds or min(usual, chosen.spec.timeouts.max_seconds)
    start_timeout = spec.start_timeout_seconds or chosen.spec.timeouts.default_start_seconds
    check_seconds("timeoutSeconds", timeout, chosen.spec.timeouts.max_seconds, chosen)
    check_seconds("startTimeoutSeconds", start_timeout, chosen.spec.timeouts.max_start_seconds, chosen)
    _check_retention(spec.ttl_seconds_after_finished, chosen)
    _check_no_nul(spec)
    if spec.display and not is_plain_python(shape.language):
        raise RefusedError("spec.display needs a language whose command is plain python. Remove it.")
    if spec.user and not shape.has_root:
        raise RefusedError("spec.user needs a sandbox with spec.privileges: Root. Only root can become another user.")
    working_dir = normal_path(spec.working_dir or WORKSPACE)
    request = StartRequest(
        run_uid=run_uid,
        command=spec.args or [],
        env=_environment(spec.env or [], referenced),
        stdin=(spec.stdin or "").encode(),
        files=_files(spec.files or [], code_files, working_dir, referenced),
        working_dir=working_dir,
        outputs=spec.outputs or [],
        limits=limits.model_copy(update={"timeout_seconds": timeout}),
        batch=batch,
        user=spec.user,
    )
    return RunPlan(shape, request, start_timeout)


def check_seconds(field: str, seconds: int, most: int, chosen: SandboxClass) -> None:
    if seconds > most:
        raise RefusedError(
            f"spec.{field} is {seconds}, over the limit of {most} in {chosen}. Lower it, or use another class."
        )


def _check_retention(asked: int | None, chosen: SandboxClass) -> None:
    ttl = chosen.spec.ttl
    if asked is not None and retention_seconds(asked, ttl) != (None if asked == KEEP else asked):
        raise RefusedError(
            f"spec.ttlSecondsAfterFinished is {asked}, which {chosen} does not allow."
            f" Use {ttl.min_seconds} to {ttl.max_seconds}{', or -1 to keep the run' if ttl.allow_keep else ''}."
        )


def _check_no_nul(spec: RunSpec) -> None:
    texts = {
        "command": spec.command or [],
        "args": spec.args or [],
        "setup": spec.setup or [],
        "workingDir": [spec.working_dir or ""],
        "files[].path": [file.path for file in spec.files or []],
        "mounts": [mount.path + (mount.sub_path or "") for mount in spec.mounts or []],
    }
    for field, values in texts.items():
        if any("\0" in value for value in values):
            raise RefusedError(f"spec.{field} has a NUL character, which no argument or path can hold. Remove it.")


def _command(spec: RunSpec, shape: ResolvedShape, working_dir: str) -> tuple[list[str], list[FileToWrite]]:
    if spec.code is None:
        return spec.command or [], []
    name = shape.language.file_name
    in_scratch = any(is_within(working_dir, folder) for folder in SCRATCH_FOLDERS.values())
    # The code's file goes into the working folder only in scratch. Other folders are read-only, or hold users' data.
    beside = in_scratch and not any(is_within(working_dir, mount.path) for mount in shape.mounts)
    path = posixpath.join(working_dir if beside else WORKSPACE, name)
    return [*shape.language.command, name if beside else path], [FileToWrite(path=path, content=spec.code.encode())]


def _environment(variables: list[Variable], referenced: Referenced) -> dict[str, str]:
    environment, room = {}, MAX_ENVIRONMENT_BYTES
    for index, variable in enumerate(variables):
        field, source = f"spec.env[{index}]", variable.value_from
        if source and source.secret_key_ref:
            value = referenced.value(f"{field}.valueFrom.secretKeyRef", "Secret", source.secret_key_ref)
        elif source and source.config_map_key_ref:
            value = referenced.value(f"{field}.valueFrom.configMapKeyRef", "ConfigMap", source.config_map_key_ref)
        else:
            value = (variable.value or "").encode()
        text = value.decode(errors="replace")
        if "\0" in text or text.encode() != value:
            raise RefusedError(f"{field}: a variable holds UTF-8 text without NUL. Encode the value, say in base64.")
        room -= len(value)
        if len(value) > MAX_VARIABLE_BYTES or room < 0:
            raise RefusedError(
                f"{field} is too large: a variable holds {MAX_VARIABLE_BYTES} bytes,"
                f" and all together {MAX_ENVIRONMENT_BYTES}. Pass it in spec.files."
            )
        environment[variable.name] = text
    return environment


def _files(
    inputs: list[InputFile], code_files: list[FileToWrite], working_dir: str, referenced: Referenced
) -> list[FileToWrite]:
    files, room = list(code_files), MAX_INPUT_BYTES
    taken = {file.path for file in files}
    folders = {working_dir}
    for index, file in enumerate(inputs):
        field, path = f"spec.files[{index}]", normal_path(posixpath.join(working_dir, file.path))
        parents = parents_of(path)
        if not is_within(path, working_dir) or path in taken | folders or parents & taken:
            raise RefusedError(
                f"{field}.path: {quoted(file.path)} collides with the code's own file, another file or a folder."
                " Give it another name."
            )
        content = _content(field, file, referenced)
        if (room := room - len(content)) < 0:
            raise RefusedError(f"{field}: the files are over {MAX_INPUT_BYTES} bytes in all. Use spec.mounts.")
        taken.add(path)
        folders |= parents
        files.append(FileToWrite(path=path, content=content, executable=bool(file.executable)))
    return files


def _content(field: str, file: InputFile, referenced: Referenced) -> bytes:
    if file.config_map_key_ref:
        return referenced.value(f"{field}.configMapKeyRef", "ConfigMap", file.config_map_key_ref)
    if file.content_base64 is None:
        return (file.content or "").encode()
    try:
        return base64.b64decode("".join(file.content_base64.split()).encode(), validate=True)
    except binascii.Error as error:
        raise RefusedError(f"{field}.contentBase64 is not base64: {error}. For text, use content.") from None
