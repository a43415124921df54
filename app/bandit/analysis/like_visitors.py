"""A metric's means as they would be had every arm met the same visitors."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from ..arrays import Counts, Flags, Floats, ratio
from ..context.families import FAMILIES
from ..context.fitting.fit import fit
from ..context.model import ContextModel
from ..context.sample import Sample
from ..context.summary import Predictions
from ..model import Kind
from ..subset import Subset
from .report import intervals
from .steering import in_groups

FEWEST_ROWS = 20  # with fewer, an arm's estimate would be little but the other arms'
FEWEST_HITS = 20  # that a lopsided audience must be worth, to tell the arm's part from theirs
CELLS = 12  # into which each feature divides the visitors


def on_like_visitors(
    sample: Sample, kind: Kind, counts: Counts, tracked: Subset, absent: Sequence[int] = ()
) -> Floats:
    """The means and the two ends of their intervals, by (3, arm). NaN where there is no telling,
    as for the `absent` arms."""
    arms = len(counts.hits)
    figures = np.full((3, arms), np.nan)
    if not sample.outcome.any():
        return figures
    sample, tags = in_groups(sample), [dict[str, str]()] * arms
    # A metric steers nothing, and its rare large values may be most of what there is to measure.
    model = fit(sample, kind.family._replace(outliers=0), tags, live=tracked.positions)
    sample = sample.rows(np.flatnonzero(sample.position >= model.since))
    trials = np.bincount(sample.arm, sample.weight, arms).astype(float)
    worth = _worth(sample, model, trials)
    met = tracked.take(_has_met_everyone(sample, kind, trials, worth))
    met &= ~np.isin(tracked.positions, absent)
    if met.sum() > 1:
        mean, sd = Predictions(model, tags, tracked.positions).arms()
        own = tracked.counts(_part_in(sample, counts))
        sd = np.maximum(sd, tracked.take(_doubt_of_weighting(sample, trials, worth)))
        shape = kind.shape(mean, np.hypot(sd, _doubt_of_audience(model)))
        average = np.where(own.hits > 0, ratio(kind.totals(own), own.impressions), mean)
        ends = intervals(kind, own, shape, mean, average)
        figures[:, tracked.positions[met]] = np.array([mean, *ends])[:, met]
    return figures


def _worth(sample: Sample, model: ContextModel, trials: Floats) -> Floats:
    """An arm's trials are worth fewer the more they must be weighted to match everyone (Kish)."""
    worth, arms = trials, len(trials)
    by_feature = (
        encoding.coarse(CELLS)[encoding.codes(sample.features[name])]
        for name, encoding in model.encodings.items()
    )
    for cells in chain(by_feature, sample.divisions):
        met = np.bincount(cells * arms + sample.arm, sample.weight, (cells.max() + 1) * arms)
        table = met.reshape(-1, arms)
        shares = table.sum(axis=1) / table.sum()
        worth = np.minimum(worth, 1 / (shares**2 @ (1 / (table + 0.5))))
    return worth


def _has_met_everyone(sample: Sample, kind: Kind, trials: Floats, worth: Floats) -> Flags:
    """An arm that has met only its own sort of visitor would get the credit for what they do."""
    rate = 1 if kind.ceiling is None else np.count_nonzero(sample.outcome) / trials.sum()
    is_mixed = (2 * worth >= trials) | (worth * rate >= FEWEST_HITS)
    enough: Flags = is_mixed & (np.bincount(sample.arm, minlength=len(worth)) >= FEWEST_ROWS)
    return enough


def _doubt_of_weighting(sample: Sample, trials: Floats, worth: Floats) -> Floats:
    """What matching everyone would add to a plain average's doubt. A model that claims less is
    guessing how an arm does with visitors whom it has hardly met."""
    variance = np.cov(sample.outcome, aweights=sample.weight, ddof=0)
    return np.sqrt(variance * ratio(trials - worth, trials * worth))


def _part_in(sample: Sample, counts: Counts) -> Counts:
    """The sample's trials and hits, whose values are taken to vary as the lifetime's do."""
    weights = sample.weight, sample.outcome != 0
    trials, hits = (np.bincount(sample.arm, w, len(counts.hits)).astype(float) for w in weights)
    share = ratio(hits, counts.hits)
    moments = (x for mean, scatter in counts.moments() for x in (mean, scatter * share))
    return Counts(trials, hits, *moments)


def _doubt_of_audience(model: ContextModel) -> float:
    """The means are averages over a sample of the visitors, whose luck moves all arms alike."""
    usual = FAMILIES[model.family].mean(model.audience.baseline)
    return float(model.unit * usual.std() / np.sqrt(min(model.rows, len(usual))))
