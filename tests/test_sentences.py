import pytest

from highdraw.bandit.kinds import KINDS
from highdraw.sentences import lift_in_words

CHANCE = ", but that could be chance: the truth lies between"


def said(kind, gain, low, high, relative=None, arm="old"):
    """The figures are totals over 1,000 impressions, except for scores."""
    each = 1 if kind == "gaussian" else 1000
    lift = {"mean": gain / each, "interval": (low / each, high / each), "relative": relative}
    return lift_in_words(lift | {"impressions": 1000, "provisional": False}, KINDS[kind], arm)


@pytest.mark.parametrize(
    ("figures", "words"),
    [
        (
            ("binary", 2312, 1480, 3144, 0.183),
            "earned about 2,300 more clicks than old, 18% more; between 1,500 and 3,100",
        ),
        (
            ("binary", -460, -790, -141, -0.2, None),
            "earned about 460 fewer clicks than an even split, 20% fewer; between 140 and 790",
        ),
        (
            ("binary", 1540, 38, 3042, 0.004),
            "earned about 1,500 more clicks than old, 0.4% more; between 40 and 3,000",
        ),
        (
            ("revenue", 1.234e24, 1.1e24, 1.368e24, 123.4),
            "earned about 1,230,000,000,000,000,000,000,000 more revenue than old, 12,340% more; "
            "between 1,100,000,000,000,000,000,000,000 and 1,370,000,000,000,000,000,000,000",
        ),
        (
            ("revenue", -0.0123, -0.02, -0.0046),
            "earned about 0.012 less revenue than old; between 0.005 and 0.020",
        ),
        (
            ("gaussian", 0.4001, 0.3132, 0.487, 0.8),
            "raised the average score by about 0.40 against old; between 0.31 and 0.49",
        ),
        (
            ("gaussian", -3e-15, -4e-15, -2e-15),
            "lowered the average score by about 0.0000000000000030 against old; "
            "between 0.0000000000000020 and 0.0000000000000040",
        ),
    ],
)
def test_a_sure_lift(figures, words):
    assert said(*figures) == f"It has {words}."


@pytest.mark.parametrize(
    ("figures", "words"),
    [
        (
            ("binary", 31, -1500, 1562, 0.0002),
            f"earned about 30 more clicks than old{CHANCE} 1,500 fewer and 1,600 more",
        ),
        (
            ("binary", 1.2, -2.4, 4.8),
            f"earned about 1 more click than old{CHANCE} 2 fewer and 5 more",
        ),
        (
            ("binary", 0.3, -52, 53, 0.01),
            "earned about the same as old: the truth lies between 50 fewer and 50 more",
        ),
        (
            ("revenue", -1040, -12_000, 9920, -0.04),
            f"earned about 1,000 less revenue than old, 4% less{CHANCE} "
            "12,000 less and 10,000 more",
        ),
        (
            ("gaussian", 1e-17, -0.2, 0.2),
            "scored about the same as old: the truth lies between 0.20 lower and 0.20 higher",
        ),
    ],
)
def test_a_lift_that_could_be_chance(figures, words):
    assert said(*figures) == f"So far it has {words}."
