import pytest

from soak.trial import Trial
from soak.workload import PLACES


@pytest.mark.disruptive
def test_a_short_soak(provider):
    outcome = Trial(provider, seed=1, runs=60, rounds=1, seconds=600).carry_out()
    assert outcome.problems() == [], outcome.oddities
    assert outcome.verdicts["right result"] >= 40
    # The one snapshot may be lost with its Pod.
    assert all(outcome.right[place] for place in PLACES.keys() - {"snapshot"}), outcome.right
    assert len(outcome.faults) == 7
