import base64

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandboxrun.api.run_status import Reason, RunStatus
from sandboxrun.client.calls.run_status import result_of
from sandboxrun.core.run import output_budget, statuses
from sandboxrun.core.verdicts import Failure
from sandboxrun.protocol.runner import Bundle, Captured, CollectedFile, Format
from sandboxrun.protocol.transcript import Stream
from tests.unit.samples import at, new_run, result, started


def captured(data, limit):
    stream = Stream(limit)
    stream.add(0, data)
    return stream.captured()


@given(st.binary(max_size=300) | st.text(max_size=100).map(str.encode), st.integers(0, 200), st.integers(250, 1500))
def test_bytes_are_exact_or_marked_and_always_fit(data, limit, room):
    files = [CollectedFile(path="a", size=len(data), content=data)]
    fields = output_budget.fit_output(captured(data, limit), Captured(), result(outputs=files), room)
    kept = base64.b64decode(fields["stdout_base64"]) if fields["stdout_base64"] else fields["stdout"].encode()
    assert (kept != data, fields["stdout_bytes"]) == (fields["stdout_truncated"], len(data))
    assert len(kept) <= limit
    assert any(data.startswith(kept[:cut]) and data.endswith(kept[cut:]) for cut in range(len(kept) + 1))
    outputs = [file.to_object() for file in fields.pop("outputs")]
    for file in outputs:
        assert file.get("omitted") or data == (
            base64.b64decode(file.get("contentBase64", "")) or file["content"].encode()
        )
    assert outputs or fields["outputs_truncated"]
    del fields["outputs_truncated"]
    assert output_budget.encoded_size(fields) + sum(map(output_budget.encoded_size, outputs)) <= room


@given(st.text(max_size=60), st.integers(0, 60))
def test_a_cut_keeps_text_text(text, limit):
    assert output_budget.fit_output(captured(text.encode(), limit), Captured(), None, 10**6)["stdout_base64"] is None


def test_the_size_is_gos():
    assert output_budget.encoded_size("<é\0\n\u2028") == len(r'"\u003cé\u0000\n\u2028"'.encode())


@pytest.mark.parametrize(
    ("cause", "has_start_time"),
    [
        (result(), True),
        (result("notStarted", exit_code=None), False),
        (Failure(Reason.SANDBOX_LOST, ""), True),
        (Failure(Reason.REJECTED, ""), False),
    ],
)
def test_only_code_that_may_have_run_has_a_start_time(cause, has_start_time):
    status = statuses.ended(started(new_run()), cause, Captured(), Captured(), at(1))
    assert (status.start_time is not None) == has_start_time


def test_the_runners_words_are_made_safe_for_a_terminal():
    cause = result("notFound", exit_code=127, error="\x1b[2Jgone\n")
    assert statuses.ended(
        started(new_run(command=["\x1b]0;"])), cause, Captured(), Captured(), at(1)
    ).message.isprintable()


@given(st.lists(st.binary(max_size=200), max_size=4), st.integers(250, 2000))
def test_a_cells_results_fit_and_come_back_whole_or_marked(contents, room):
    figures = [CollectedFile(path="figure-1.png", size=3, content=b"\x89PN")]
    formats = [[Format(type="image/gif", content=each), Format(type="text/html", content=b"<b>")] for each in contents]
    bundles = [Bundle(formats=each, figure=int(not index)) for index, each in enumerate(formats)]
    fields = output_budget.fit_output(Captured(), Captured(), result(figures=figures, results=bundles), room)
    status = RunStatus(**fields).to_object()
    assert output_budget.encoded_size(status.get("results", [])) <= room
    assert len(status.get("results", [])) + status.get("resultsOmitted", 0) == len(contents)
    read = result_of({"status": status | {"reason": "Completed", "message": "", "startTime": "", "timing": {}}}).results
    for index, (bundle, content) in enumerate(zip(read, contents, strict=False)):
        assert bundle["image/gif"] in (content, None)
        assert bundle["text/html"] in ("<b>", None)
        assert bundle.get("image/png") == (None if index else b"\x89PN")
        assert room < 1500 or None not in bundle.values()
