import numpy as np
import pytest

from tests.support.evidence import amounts, report

CAP = 10_000


def two_humps(share, large, small):
    return lambda rng, n: np.where(rng.random(n) < share, large * rng.uniform(0.8, 1.2, n), small)


ORDERS = {
    "near zero": two_humps(0.7, 100, 0.01),
    "mostly near zero": two_humps(0.3, 300, 0.01),
    "two humps": two_humps(0.1, 500, 10),
    "log-normal": lambda rng, n: rng.lognormal(3, 1.5, n),
    "Pareto": lambda rng, n: np.minimum(20 * (1 + rng.pareto(1.8, n)), CAP),
}


@pytest.mark.parametrize("name", ORDERS)
@pytest.mark.parametrize("buyers", [40, 400])
def test_intervals_hold_the_true_mean_whatever_the_amounts(name, buyers):
    rng = np.random.default_rng(1)
    truth, held = 0.5 * ORDERS[name](rng, 10**6).mean(), 0
    for _ in range(50):
        orders = [rng.normal(50, 5, 2 * buyers), ORDERS[name](rng, 2 * buyers)]
        rewards = orders * (rng.random((2, 2 * buyers)) < 0.5)
        summary = report(amounts("revenue", [rewards], cap=CAP), textbook=False)
        held += summary.low[1] < truth < summary.high[1]
    assert held >= 45
    assert summary.high[1] < 2 * truth or buyers == 40
