import numpy as np
import pytest

from highdraw.bandit.estimation.fit import fit_periods
from highdraw.bandit.merging import most_periods, plan_merges
from highdraw.lab.simulation.ledger import Ledger
from scripts.winner_rates import HOUR
from tests.support.ledgers import model_of, record, table


@pytest.mark.parametrize("arms", [1, 10, 5000, 10_000])
def test_an_experiment_holds_a_bounded_number_of_cells(arms):
    assert most_periods(arms) * arms <= 250_000
    assert plan_merges(table("binary", np.ones((most_periods(arms), arms)), 0.0)) == []


@pytest.mark.parametrize("length", [49, 50, 730])
@pytest.mark.parametrize("sizes", [[0], [100], [0, 1, 1e12]])
def test_merges_are_disjoint_leave_room_and_spare_the_last_period(length, sizes):
    trials = np.random.default_rng(1).choice(sizes, (length, 3))
    merges = plan_merges(table("binary", trials, 0.0))
    edges = [edge for merge in merges for edge in (merge.first, merge.last)]
    assert edges == sorted(set(edges))
    assert edges[-1] < length - 1
    assert length - sum(merge.last - merge.first for merge in merges) < most_periods(3)
    assert all(merge.corrections.shape == (3, 3) for merge in merges)


@pytest.mark.parametrize("kind", ["binary", "gaussian"])
def test_merged_periods_do_not_flatter_the_arm_shown_on_good_days(kind):
    rng, ledger = np.random.default_rng(1), Ledger(model_of(kind, 2))
    for day in range(200):
        good = day // 4 % 2
        arms = (rng.random(1000) < (0.15 if good else 0.85)).astype(int)
        clicks = rng.random(1000) < (0.5 if good else 0.2) * (1 + 0.1 * arms)
        record(ledger, arms, 1.0 * clicks)
        ledger.now += HOUR
    assert len(ledger.periods.starts) <= most_periods(2)
    assert (ledger.periods.cells[..., 0].sum(axis=0) == ledger.counts.impressions).all()
    pooled = ledger.periods.cells[..., 2].sum(axis=0) / ledger.counts.impressions
    mean = fit_periods(ledger.evidence).mean
    assert pooled[1] / pooled[0] < 0.65
    assert mean[1] / mean[0] == pytest.approx(1.1, abs=0.05)
