"""A fault must strike though the cluster changes under it."""

from itertools import islice, pairwise
from random import Random
from unittest.mock import Mock

import pytest

from soak import faults
from soak.trial import LAST_PAUSE_SECONDS

CONNECTION = "0 0 127.0.0.1:10250 127.0.0.1:41234\n"


@pytest.mark.parametrize("listings", [[CONNECTION], ["", CONNECTION]])
def test_a_connection_that_closes_once_seen_still_gives_a_rule(listings, monkeypatch):
    monkeypatch.setattr(faults, "RESET_SECONDS", 0)
    answers, provider = iter(listings), Mock()
    provider.nodes.return_value = ["node"]
    provider.enter.side_effect = lambda program, *_, node: next(answers, "") if program == "ss" else ""

    faults.Faults(provider, [], Mock(), Random(1)).others["cut every channel"]()

    rules, _removal = (call.args[1] for call in provider.enter.call_args_list if call.args[0] == "nft")
    assert "tcp dport 10250 tcp sport { 41234 }" in rules


def test_a_kubelet_lives_long_enough_to_clear_away_dead_pods():
    known = faults.Faults(Mock(), [], Mock(), Random(1))
    turns = list(islice(known.in_turn(), 100))
    restarts = [index for index, name in enumerate(turns) if name == "restart the kubelet"]
    assert set(turns) == set(known.others)
    assert min(later - earlier for earlier, later in pairwise(restarts)) * 2 * LAST_PAUSE_SECONDS > 120
