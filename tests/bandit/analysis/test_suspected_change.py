import pytest

from tests.support.evidence import clicks, report

BEFORE = [[(80, 1000), (20, 400)]] * 4 + [[(80, 1000), (0, 0)]] * 16


def test_a_winner_that_falls_is_in_doubt_until_the_others_are_seen_to_have_fallen_too():
    assert report(clicks(BEFORE)).winner == 0
    fallen = BEFORE + [[(30, 1000), (0, 0)]] * 4
    summary = report(clicks(fallen))
    assert summary.winner is None
    assert summary.prob_best[0] < 0.9
    assert summary.low[0] < 0.03 < summary.high[0] < 0.04
    assert report(clicks(fallen + [[(30, 1000), (19, 1000)]] * 4)).winner == 0


def test_a_rival_that_was_hardly_tried_leads_once_it_does_better():
    before = [[(8, 100), (5, 100)]] + [[(80, 1000), (0, 0)]] * 19
    summary = report(clicks(before + [[(30, 1000), (0, 0)]] * 3 + [[(1, 30), (50, 1000)]] * 8))
    assert summary.leader == 1
    assert summary.mean == pytest.approx([0.03, 0.05], abs=0.007)
