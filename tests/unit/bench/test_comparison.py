"""The comparison's statistics, on simulated machines whose true ratio is known."""

from collections import Counter
from functools import cache
from random import Random

import pytest

from bench.comparison import ratios
from bench.comparison.ratios import Ratio, compare, t_critical, typical
from bench.comparison.rounds import BASELINE, CANDIDATE, DEFAULT_ROUNDS, Comparison, order_of_turns

TRIALS = 400


@pytest.fixture(autouse=True)
def _quick_critical_values(monkeypatch):
    monkeypatch.setattr(ratios, "t_critical", cache(t_critical))


def simulate(seed, ratio, *, noise=0.15, wobble=0.0, drift=1.0, samples=9):
    """The machine slows by `drift` with each turn, and `wobble` shifts all the samples of a turn alike."""
    random, sides = Random(seed), ([], [])
    for turn, side in enumerate(order_of_turns(DEFAULT_ROUNDS)):
        level = 60 * drift**turn * random.lognormvariate(0, wobble) * (ratio if side == CANDIDATE else 1)
        sides[side].append([level * random.lognormvariate(0, noise) for _ in range(samples)])
    return compare(sides[BASELINE], sides[CANDIDATE])


@pytest.mark.parametrize(("degrees", "value"), [(1, 12.706), (2, 4.303), (5, 2.571), (10, 2.228), (100, 1.984)])
def test_critical_values_are_those_of_the_tables(degrees, value):
    assert t_critical(degrees) == pytest.approx(value, abs=0.001)


def test_an_interval_worked_by_hand():
    # The logarithms are 1, 2 and 3 times ln 2, so the margin is 4.303 / sqrt(3) times ln 2.
    found = compare([[1], [1], [1]], [[2], [4], [8]])
    assert (found.value, found.low, found.high) == pytest.approx((4, 2 ** (2 - 2.484), 2 ** (2 + 2.484)), rel=0.001)


@pytest.mark.parametrize("samples", [[10], [5, 20], [10, 10, 9000], [1, 10, 10, 10, 9000]])
def test_a_stall_does_not_decide_a_turn(samples):
    assert typical(samples) == pytest.approx(10)


@pytest.mark.parametrize("machine", [{}, {"wobble": 0.2, "samples": 30}], ids=["steady", "wobbling"])
def test_the_interval_holds_the_truth_19_times_in_20(machine):
    found = [simulate(seed, 1.1, **machine) for seed in range(TRIALS)]
    assert 0.92 < sum(each.low < 1.1 < each.high for each in found) / TRIALS < 0.98


def test_a_steady_drift_is_no_change():
    assert simulate(0, 1, noise=0, drift=1.05).value == pytest.approx(1)


def test_a_change_of_a_tenth_shows_through_noise_of_a_tenth():
    assert sum(simulate(seed, 1.1, noise=0.1).low > 1 for seed in range(TRIALS)) / TRIALS > 0.9


@pytest.mark.parametrize(
    ("ratio", "verdict", "is_regression"),
    [
        (Ratio(1.12, 1.02, 1.23), "slower", True),
        (Ratio(1.04, 1.02, 1.06), "slower, by under 10%", False),
        (Ratio(0.8, 0.7, 0.9), "faster", False),
        (Ratio(1, 0.95, 1.05), "within 10%", False),
        (Ratio(0.9, 0.8, 1.02), "not 10% slower", False),
        (Ratio(1.2, 0.9, 1.6), "inconclusive", False),
    ],
)
def test_verdicts(ratio, verdict, is_regression):
    assert (ratio.verdict, ratio.is_regression) == (verdict, is_regression)


def test_each_round_has_both_sides_and_each_side_goes_first_as_often():
    turns = list(order_of_turns(6))
    assert Counter(zip(turns[::2], turns[1::2], strict=True)) == {(BASELINE, CANDIDATE): 3, (CANDIDATE, BASELINE): 3}


def test_the_table_gives_the_candidate_over_the_baseline():
    comparison = Comparison(("old", "new"))
    for side in order_of_turns(2):
        comparison.add_turn(side, {"Run": [20, 20] if side == CANDIDATE else [10, 10]})
    assert comparison.table().splitlines()[-1] == "| Run | 4 | 10.0 | 20.0 | 2.00 | 2.00 to 2.00 | slower |"
