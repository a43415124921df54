"""A metric's means as they would be had every arm met the same visitors."""

import numpy as np

from ..arrays import Counts, Flags, Floats, ratio
from ..context.families import FAMILIES
from ..context.fitting.fit import fit
from ..context.model import ContextModel
from ..context.sample import Sample
from ..context.summary import Predictions
from ..model import Kind, Model
from ..subset import Subset
from .report import intervals

FEWEST_ROWS = 20  # with fewer, an arm's estimate would be little but the other arms'
FEWEST_HITS = 20  # that a lopsided audience must be worth, to tell the arm's part from theirs
CELLS = 12  # into which each feature divides the visitors


def on_like_visitors(sample: Sample, kind: Kind, counts: Counts, tracked: Subset) -> Floats:
    """The means and the two ends of their intervals, by (3, arm). NaN where there is no telling."""
    arms = len(counts.hits)
    figures = np.full((3, arms), np.nan)
    if not sample.outcome.any():
        return figures
    tags = [dict[str, str]()] * arms
    model = fit(sample, kind.family, tags, live=tracked.positions)
    sample = sample.rows(np.flatnonzero(sample.position >= model.since))
    met = tracked.take(_has_met_everyone(sample, model, kind, arms))
    if met.sum() > 1:
        mean, sd = Predictions(model, tags, tracked.positions).arms()
        own = tracked.counts(_part_in(sample, counts))
        shape = kind.shape(mean, np.hypot(sd, _doubt_of_audience(model)))
        ends = intervals(kind, own, shape, mean, kind.posterior(Model.plain(kind, len(met)), own))
        figures[:, tracked.positions[met]] = np.array([mean, *ends])[:, met]
    return figures


def _has_met_everyone(sample: Sample, model: ContextModel, kind: Kind, arms: int) -> Flags:
    """An arm that has met only its own sort of visitor would get the credit for what they do.

    Its trials are worth fewer the more they must be weighted to match everyone (Kish's formula).
    """
    worth = trials = np.bincount(sample.arm, sample.weight, arms)
    for name, encoding in model.encodings.items():
        cells = encoding.coarse(CELLS)[encoding.codes(sample.features[name])]
        met = np.bincount(cells * arms + sample.arm, sample.weight, (CELLS + 1) * arms)
        table = met.reshape(-1, arms)
        shares = table.sum(axis=1) / table.sum()
        worth = np.minimum(worth, 1 / (shares**2 @ (1 / (table + 0.5))))
    rate = 1 if kind.ceiling is None else model.hits / trials.sum()
    is_mixed = (2 * worth >= trials) | (worth * rate >= FEWEST_HITS)
    enough: Flags = is_mixed & (np.bincount(sample.arm, minlength=arms) >= FEWEST_ROWS)
    return enough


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
