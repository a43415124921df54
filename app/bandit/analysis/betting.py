"""Tests that stay valid however often anyone looks.

We bet on an excess of rewards over their fair share. If there is none, the bettor's wealth is a
supermartingale, and by Ville's inequality it ever reaches 1 / error with a chance of at most error.
"""

from bisect import bisect_left

import numpy as np

from ..arrays import Floats, ratio

ERROR = 0.05
# The wealth is spread over stakes that suit every size of effect, large ones a little more.
STAKES = 4 * 0.6 ** np.arange(30.0)
SHARES = STAKES**0.3 / (STAKES**0.3).sum()
STEP = 1.0001  # between the sizes that a margin can have


def wealth(excess: Floats, variance: Floats, freedom: Floats | None, jumps: bool) -> Floats:
    """What 1 has become, for each excess. The unit is a hit if `jumps`, or else a trial's noise.

    `variance` is that of the excess were the bet fair, and has so many degrees of `freedom`.
    """
    if freedom is not None:
        # Trade Student's t for the normal score that is as surprising.
        squared = ratio(excess**2, variance)
        normal = (freedom - 0.5) * np.log1p(squared / freedom)
        excess = excess * np.sqrt(ratio(normal, squared))
    # Bennett's bound holds however few the hits, where a normal one would not.
    price = np.expm1(STAKES) - STAKES if jumps else STAKES**2 / 2
    growth = np.outer(excess, STAKES) - np.outer(variance, price)
    grown: Floats = np.exp(np.clip(growth, -100, 100)) @ SHARES
    return grown


def margin(variance: float, freedom: float | None, error: float) -> float:
    """The excess at which the bet is won, where `variance` is only the one that was observed.

    With no `freedom` the unit is a hit, and hits that are missing by chance hide variance too.
    """

    degrees = None if freedom is None else np.array([freedom])

    def is_won(steps: int) -> bool:
        excess = np.array([STEP**steps])
        hidden = excess * (freedom is None)
        return bool(wealth(excess, variance + hidden, degrees, jumps=False)[0] >= 1 / error)

    return STEP ** bisect_left(range(10**6), True, key=is_won)
