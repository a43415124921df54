"""The means of arms whose sticky visitors had to move on, and so earned no more for them."""

import numpy as np

from ..arrays import Floats, ratio
from ..comparisons import MATTERS, comparable_table
from ..context.summary import Estimates
from ..estimation.fit import Fit
from ..periods import Evidence
from .finality import Finality


def on_like_visits(
    evidence: Evidence, served_until: Floats, finality: Finality, fair: Fit | Estimates
) -> Fit | Estimates | None:
    """Sets each beside the busiest live arm, as they compared on the visits that both could have.

    None if that would move no mean by enough to matter.
    """
    if finality.matched is None:
        return None
    kind, noise = evidence.model.kind, evidence.model.kind.noise(evidence.counts)
    periods = finality.matched.take(slice(fair.since if isinstance(fair, Fit) else 0, None))
    means, trials = comparable_table(kind, periods.cells, periods.corrections)
    live = served_until == np.inf
    main = int((trials.sum(axis=0) * (live | ~live.any())).argmax())
    weight = ratio(trials * trials[:, [main]], trials + trials[:, [main]])
    paired = weight.sum(axis=0)
    own, theirs = ((weight * each).sum(axis=0) for each in (means, means[:, [main]]))
    if kind.ceiling is None:
        mean = fair.mean[main] + ratio(own - theirs, paired)
        sd = np.sqrt(ratio(noise.variance, paired))
    else:
        hit = np.maximum(noise.jump, noise.jump[main])
        # Half a hit each keeps a ratio of few in bounds.
        own, theirs = (np.maximum(each, 0) + hit / 2 for each in (own, theirs))
        mean = np.minimum(fair.mean[main] * ratio(own, theirs), 0.99 * (kind.click_value or np.inf))
        sd = mean * np.sqrt(ratio(hit, np.sqrt(own * theirs)))
    cut_short = ~live | finality.resumed
    matters = abs(mean - fair.mean) > MATTERS * np.minimum(sd, fair.sd)
    moves = (cut_short | cut_short[main]) & (paired > 0) & matters
    moves[main] = False
    mean, sd = np.where(moves, [mean, np.hypot(sd, fair.sd[main])], [fair.mean, fair.sd])
    return fair._replace(mean=mean, sd=sd) if moves.any() else None
