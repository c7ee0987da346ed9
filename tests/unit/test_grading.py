"""The verdict on a case's output."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandboxrun.common.grading import COMPARISONS, Verdict, judge_check, judge_output


@pytest.mark.parametrize(
    ("stdout", "expected", "accepted_by"),
    [
        (b"1 2\n", b"1 2\n", "Trimmed Exact Words"),
        (b"1 2\n", b"1 2", "Trimmed Words"),
        (b"1 2 \t\n3\n\n\n", b"1 2\r\n3\r\n", "Trimmed Words"),
        (b"\n", b"", "Trimmed Words"),
        (b" 1 2", b"1 2", "Words"),
        (b"\n1", b"1", "Words"),
        (b"1\n2", b"1 2", "Words"),
        (b"1\n\n2", b"1\n2", "Words"),
        (b"1\r2", b"1\n2", "Words"),
        (b"12", b"1 2", ""),
        (b"", b"0", ""),
        (b"\xff", b"\xfe", ""),
    ],
)
def test_which_comparisons_accept(stdout, expected, accepted_by):
    accepting = [each for each in COMPARISONS if judge_output(stdout, expected, each).reason == "Completed"]
    assert accepting == accepted_by.split()


@pytest.mark.parametrize(
    ("stdout", "expected", "message"),
    [
        (b"1\n3\n", b"1\n2\n", 'Line 2 of the output is "3", and should be "2".'),
        (b"1\n", b"1\n2\n", 'Line 2 of the output is absent, and should be "2".'),
        (b"1", "\ufeff1".encode(), 'Line 1 of the output is "1", and should be "\\ufeff1".'),
        (b"\x1b[2J", b"", 'Line 1 of the output is "\\u001b[2J", and should be absent.'),
        (b"a" * 99 + b"x", b"a" * 99, f'Line 1 of the output is ..."{"a" * 30}x", and should be ..."{"a" * 30}".'),
    ],
)
def test_the_message_shows_the_first_difference(stdout, expected, message):
    assert judge_output(stdout, expected, "Trimmed").message == message


@given(st.binary(), st.binary())
def test_exact_means_equal_and_each_comparison_accepts_what_a_stricter_one_does(stdout, expected):
    exact, trimmed, words = (
        judge_output(stdout, expected, each).reason == "Completed" for each in ("Exact", "Trimmed", "Words")
    )
    assert exact == (stdout == expected)
    assert exact <= trimmed <= words


@pytest.mark.parametrize(
    ("reason", "exit_code", "verdict"),
    [
        ("Completed", 0, "Completed"),
        ("NonZeroExit", 1, "WrongOutput"),
        ("NonZeroExit", 2, "WrongOutput"),
        ("NonZeroExit", 3, "CheckerFailed"),
        ("SetupFailed", 1, "CheckerFailed"),
        ("OutOfMemory", 0, "CheckerFailed"),
        ("SandboxLost", None, "CheckerFailed"),
    ],
)
def test_only_a_checkers_own_exit_is_a_verdict(reason, exit_code, verdict):
    assert judge_check(Verdict(reason, ""), exit_code, b"").reason == verdict
