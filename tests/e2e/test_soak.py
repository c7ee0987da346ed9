import pytest

from soak.trial import Trial


@pytest.mark.disruptive
def test_a_short_soak(provider):
    outcome = Trial(provider, seed=1, runs=60, rounds=1, seconds=600).carry_out()
    assert outcome.problems() == [], outcome.oddities
    assert outcome.verdicts["right result"] >= 40
    assert len(outcome.faults) == 6
