"""Puts output into a status so that the whole object still fits in etcd."""

import base64
import codecs

from sandboxrun.api.base import MAX_INTEGER
from sandboxrun.api.run_status import CellResult, OutputFile
from sandboxrun.common.constants import KIB, Object
from sandboxrun.common.cutting import cut_to_fit, encoded_size
from sandboxrun.common.display import is_binary
from sandboxrun.core.verdicts import RefusedError
from sandboxrun.protocol.runner import Bundle, Captured, CollectedFile, RunnerResult

ETCD_REQUEST_BYTES = 1536 * KIB
# Room for the rest of the status, its managed fields, and labels that are added later.
RESERVE_BYTES = 64 * KIB
LEAST_ROOM_BYTES = 128 * KIB


def room_for_output(run: Object) -> int:
    return max(0, ETCD_REQUEST_BYTES - RESERVE_BYTES - encoded_size([run["metadata"], run["spec"]]))


def require_room(run: Object) -> None:
    if room_for_output(run) < LEAST_ROOM_BYTES:
        raise RefusedError(
            "spec is too large to store with a result, as JSON spends 6 bytes on each <, >, & and control character."
            " Pass such data in files[].contentBase64 or a ConfigMap."
        )


def fit_output(stdout: Captured, stderr: Captured, result: RunnerResult | None, room: int) -> Object:
    """The output fields of a status. Each gets the room that those before it leave."""
    keep = max(len(stream.head) + len(stream.tail) for stream in (stdout, stderr))
    while True:
        fields = _stream_fields("stdout", stdout, keep) | _stream_fields("stderr", stderr, keep)
        if (size := encoded_size(fields)) <= room or not keep:
            break
        keep = keep * 3 // 4
    if result and result.value and room:
        fields["value"] = cut_to_fit(result.value, room - size, measure=encoded_size)
        size += encoded_size(fields["value"])
    if result and result.figures:
        fields["figures"] = _fit_files(result.figures, room - size)
        size += encoded_size([figure.to_object() for figure in fields["figures"]])
    if result and (result.outputs or result.outputs_truncated):
        files = _fit_files(result.outputs, room - size)
        fields |= {"outputs": files, "outputs_truncated": result.outputs_truncated or len(files) < len(result.outputs)}
        size += encoded_size([file.to_object() for file in files])
    if result and (result.results or result.results_omitted):
        kept = _fit_results(result.results, fields.get("figures", []), room - size)
        omitted = result.results_omitted + len(result.results) - len(kept)
        fields |= {"results": kept, "results_omitted": min(omitted, MAX_INTEGER) or None}
    return fields


def as_text(data: bytes) -> tuple[str, str | None]:
    """The text, and the exact bytes in base64 where the text cannot give them."""
    text = data.decode(errors="replace")
    return text, None if text.encode() == data else base64.b64encode(data).decode()


def _stream_fields(name: str, stream: Captured, keep: int) -> Object:
    if not stream.heard:
        return {name: "", f"{name}_truncated": True}
    head, tail = stream.head, stream.tail
    kept = head + tail
    if len(kept) == stream.total:
        head = tail = kept
    truncated = stream.total > min(keep, len(kept))
    if truncated:
        head = head[: keep // 2]
        kept = whole_characters(head, tail[max(0, len(tail) - (keep - len(head))) :])
    text, exact = as_text(kept)
    return {name: text, f"{name}_bytes": stream.total, f"{name}_truncated": truncated, f"{name}_base64": exact}


def whole_characters(head: bytes, tail: bytes) -> bytes:
    """Drops the halves of characters at the cut, which would make valid text look binary."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="ignore")
    decoder.decode(head[-3:])
    unfinished = len(decoder.getstate()[0])
    continuing = len(tail[:3]) - len(tail[:3].lstrip(bytes(range(0x80, 0xC0))))
    return head[: len(head) - unfinished] + tail[continuing:]


def _fit_files(collected: list[CollectedFile], room: int) -> list[OutputFile]:
    """Gives room to all the names first, and then to the contents while they fit."""
    files = []
    for file in collected:
        entry = OutputFile(path=file.path, bytes=file.size, omitted=True)
        if (size := encoded_size(entry.to_object()) + 1) > room:
            break
        files.append(entry)
        room -= size
    for index, file in enumerate(collected[: len(files)]):
        text, exact = as_text(file.content)
        if not file.omitted and (size := encoded_size(exact or text) + 4) <= room:
            files[index] = OutputFile(
                path=file.path, bytes=file.size, content=None if exact else text, content_base64=exact
            )
            room -= size
    return files


def _fit_results(bundles: list[Bundle], figures: list[OutputFile], room: int) -> list[CellResult]:
    """Lists each result with all its formats omitted first, and then gives room to the contents while they fit."""
    results = []
    for bundle in bundles:
        figure = figures[bundle.figure - 1].path if 0 < bundle.figure <= len(figures) else None
        entry = CellResult(data={}, figure=figure, omitted=[each.type for each in bundle.formats])
        if (room := room - encoded_size(entry.to_object()) - 1) < 0:
            break
        results.append(entry)
    for index, bundle in enumerate(bundles[: len(results)]):
        data = {}
        for each in bundle.formats:
            text = (base64.b64encode(each.content) if is_binary(each.type) else each.content).decode(errors="replace")
            if not each.omitted and (size := encoded_size(text) + 1) <= room:
                data[each.type], room = text, room - size
        omitted = [each.type for each in bundle.formats if each.type not in data]
        results[index] = results[index].model_copy(update={"data": data, "omitted": omitted or None})
    return results
