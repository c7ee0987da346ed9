"""The operator's side of the frames. Whatever arrives, the only way to fail is ProtocolError."""

import json
import random
from contextlib import suppress
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandboxrun.api.run_status import Limits
from sandboxrun.core.run import statuses
from sandboxrun.protocol.frames import HEADER, MAX_PAYLOAD, Decoder, Frame, Kind, ProtocolError
from sandboxrun.protocol.runner import Captured, CollectedFile
from sandboxrun.protocol.transcript import OFFSET, Stream, Transcript
from tests.unit.samples import at, new_run, result, started, state

LIMITS = Limits(timeout_seconds=1, stdout_bytes=16, stderr_bytes=8, outputs_bytes=4)
STARTED = Frame.of(Kind.STATE, state(run_uid="run-uid", started=True))
RUN = started(new_run())


def output(offset, data):
    return Frame(Kind.STDOUT, OFFSET.pack(offset) + data)


def ending(**fields):
    return Frame(Kind.RESULT, json.dumps(result().to_object() | fields).encode())


def hear(wire):
    transcript = Transcript()
    transcript.expect("run-uid", "one", LIMITS)
    for frame in Decoder().feed(wire):
        transcript.take(frame)
    return transcript


def wire_of(*frames):
    return b"".join(frame.encode() for frame in frames)


@given(st.lists(st.builds(Frame, st.integers(0, 255), st.binary(max_size=50))), st.lists(st.integers(0, 400)))
def test_frames_survive_any_chunking(frames, cuts):
    wire, decoder = wire_of(*frames), Decoder()
    pieces = [wire[start:end] for start, end in pairwise([0, *sorted(cuts), None])]
    assert [frame for piece in pieces for frame in decoder.feed(piece)] == frames


@given(st.binary(max_size=80), st.integers(0, 40), st.lists(st.integers(0, 80), max_size=5))
def test_replays_after_reconnecting_change_nothing(data, limit, lengths):
    stream, half = Stream(limit), limit // 2
    for length in [*sorted(lengths), len(data)]:
        written = data[:length]
        tail_start = max(min(half, len(written)), len(written) - (limit - half))
        stream.add(0, written[:half])
        stream.add(tail_start, written[tail_start:])
    assert stream.captured() == Captured(data[:half], data[tail_start:], len(data))


@given(st.lists(st.tuples(st.integers(0, 200), st.binary(max_size=60))), st.integers(0, 40))
def test_no_offsets_make_a_stream_exceed_its_limit(pieces, limit):
    stream = Stream(limit)
    for offset, data in pieces:
        stream.add(offset, data)
    kept = stream.captured()
    assert len(kept.head + kept.tail) <= min(limit, kept.total)


LIES = {
    "a huge frame, before its payload": HEADER.pack(1, Kind.STDOUT, MAX_PAYLOAD + 1),
    "an unknown version": HEADER.pack(2, Kind.STATE, 0),
    "an unknown kind": Frame(9).encode(),
    "short output": Frame(Kind.STDOUT, b"abc").encode(),
    "an offset beyond any number": output(2**63, b"a").encode(),
    "another instance": Frame.of(Kind.STATE, state(instance="two")).encode(),
    "another run": Frame.of(Kind.STATE, state(run_uid="other")).encode(),
    "another run's result": ending(runUID="other").encode(),
    "never started, after starting": wire_of(
        Frame.of(Kind.STATE, state()), ending(outcome="notStarted", exitCode=None)
    ),
    "an exit without a code": ending(exitCode=None).encode(),
    "an exit code out of range": ending(exitCode=256).encode(),
    "a path that climbs": ending(outputs=[{"path": "../a", "bytes": 0}]).encode(),
    "an absolute path": ending(outputs=[{"path": "/a", "bytes": 0}]).encode(),
    "files over the cap": ending(outputs=[{"path": "a", "bytes": 6, "content": "AAAAAAAA"}]).encode(),
    "a file of the wrong size": ending(outputs=[{"path": "a", "bytes": 6, "content": "AAAA"}]).encode(),
    "deep nesting": Frame(Kind.RESULT, b"[" * 100_000).encode(),
}


@pytest.mark.parametrize("lie", LIES.values(), ids=LIES)
def test_lies_are_refused(lie):
    with pytest.raises(ProtocolError):
        hear(STARTED.encode() + lie)


def test_output_is_refused_before_a_run():
    transcript = Transcript()
    transcript.take(Frame.of(Kind.STATE, state()))
    with pytest.raises(ProtocolError):
        transcript.take(output(0, b"a"))


def test_mutated_conversations_fail_cleanly_or_give_a_valid_status():
    files = [CollectedFile(path="a", size=2, content=b"ab")]
    honest = wire_of(STARTED, output(0, b"head"), output(40, b"tail"), Frame.of(Kind.RESULT, result(outputs=files)))
    assert hear(honest).result.outputs == files
    chance, results = random.Random(0), 0
    for _ in range(20_000):
        wire = bytearray(honest)
        for _ in range(chance.randint(1, 3)):
            start = chance.randrange(len(wire))
            wire[start : start + chance.choice([0, 1, 1, 1, 5])] = chance.choice(
                [chance.randbytes(1), b"9", b"-", b'"', b""]
            )
        with suppress(ProtocolError):
            heard = hear(wire)
            if heard.result:
                status = statuses.ended(RUN, heard.result, heard.stdout.captured(), heard.stderr.captured(), at(1))
                assert type(status).model_validate(status.to_object()).finished
                results += 1
    assert results > 100, "the mutations are too coarse to reach the later checks"
