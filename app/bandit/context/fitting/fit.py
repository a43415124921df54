"""Fit the contextual model to a sample of the log. docs/context-model.md has the method."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...arrays import Floats, Ints, ratio
from ..encoding import Encoding, learn_encoding
from ..families import Family
from ..model import Audience, ContextModel, Effects, groupings
from ..sample import Sample, Stated, Tags, lottery
from .changes import find_change
from .controls import audience_terms, period_term
from .priors import with_own_priors
from .probes import plan_probes
from .regression import Regression, Term
from .tastes import feature_terms, pair_terms, renew_priors

# A table has at most so many entries, so a feature keeps fewer values the more arms there are.
MOST_ENTRIES = 32_768
FEWEST_VALUES, MOST_VALUES = 3, 255
SWEEPS = 2
LATER_SWEEPS = 1
# Less likely terms are left out: a pair from the fit, and a feature from serving.
LEAST_PAIR_CHANCE = 0.02
LEAST_CHANCE = 0.01
MOST_TABLES = 32
MOST_CHANGES = 2  # each costs another fit
AUDIENCE = 4096
MOST_RETIRED = 1000


def fit(
    sample: Sample,
    family: Family,
    tags: Tags,
    stated: Stated | None = None,
    live: Ints | None = None,
) -> ContextModel:
    """Pure and deterministic. `tags` has an entry for each arm, be it empty.

    An arm that is not `live` matters only for what its rows teach, so just the busiest are fitted.
    """
    if live is None or len(live) == len(tags):
        return _fit_all(sample, family, tags, stated)
    rows = np.bincount(sample.arm, minlength=len(tags))
    rows[live] = 0
    retired = np.flatnonzero(rows)
    busiest = retired[np.argsort(rows[retired], kind="stable")[-MOST_RETIRED:]]
    arms = np.union1d(live, busiest)
    stated = stated and Stated(stated.mean[arms], stated.trials[arms], stated.sigma)
    model = _fit_all(sample.among(arms), family, [tags[arm] for arm in arms.tolist()], stated)
    return replace(model, arms=arms)


def _fit_all(sample: Sample, family: Family, tags: Tags, stated: Stated | None) -> ContextModel:
    sigma = stated.sigma if stated else 0
    fitting = _Fitting(sample, family, tags, sigma)
    known = None  # the first fit's visitor effects, once a change has been found
    for _ in range(MOST_CHANGES):
        first = find_change(fitting.regression, fitting.tastes, fitting.periods)
        if not first:
            break
        rows = np.flatnonzero(fitting.periods.cells >= first)
        later = fitting.sample.rows(rows)
        known = (fitting.visitor_effects() if known is None else known)[rows]
        del fitting  # so that two fits never hold their memory at once
        fitting = _Fitting(later, family, tags, sigma)
    model = fitting.model()
    if stated and stated.trials.any():
        model = with_own_priors(model, fitting.regression, stated, tags)
    if known is None:
        return model
    # The rows since a change may be too few to tell apart the values that steered them.
    forgotten = fitting.advantage(known - fitting.visitor_effects())
    return replace(model, shared_variance=model.shared_variance + forgotten**2)


class _Fitting:
    def __init__(self, sample: Sample, family: Family, tags: Tags, sigma: float) -> None:
        self.sample, self.tag_values = sample, _shared_values(tags)
        groups = groupings(np.arange(len(tags) + 1), self.tag_values, [*tags, {}])
        self.regression = Regression(sample, family, groups, sigma)
        most = min(max(MOST_ENTRIES // len(tags), FEWEST_VALUES), MOST_VALUES)
        self.encodings: dict[str, Encoding] = {}
        self.codes: dict[str, Ints] = {}
        for name, column in sample.features.items():
            self.encodings[name] = learn_encoding(column, most)
            self.codes[name] = self.encodings[name].codes(column)
        self.periods = period_term(sample.position)
        self.audiences = audience_terms(sample, len(tags))
        self.tastes = feature_terms(self.encodings, self.codes)

        for _ in range(SWEEPS):
            self._sweep(self.tastes)
            renew_priors(self.tastes)
        for term in pair_terms(self.encodings, self.tastes, most):
            if self.regression.update(term, LEAST_PAIR_CHANCE):
                self.tastes.append(term)
        for _ in range(LATER_SWEEPS):
            self._sweep([term for term in self.tastes[::-1] if term.chance > LEAST_CHANCE / 10])
        self.regression.update(self.regression.levels)

    def _sweep(self, tastes: Sequence[Term]) -> None:
        self.regression.learn_dispersion()
        self.regression.update(self.regression.levels)
        for control in self.audiences:
            self.regression.update_control(control)
        for term in tastes:
            self.regression.update(term)
        # Last, or periods would take the credit for audiences that come at different times.
        self.regression.update_control(self.periods)

    def visitor_effects(self) -> Floats:
        """By row, what the visitor adds to the predictor of any arm."""
        terms = *self.tastes, *self.audiences
        return sum((term.common[term.cells] for term in terms), np.zeros(len(self.sample.arm)))

    def advantage(self, effects: Floats) -> Floats:
        """By arm, how far the average of its rows' effects is above that of all rows."""
        arm, weight, arms = self.sample.arm, self.sample.weight, self.regression.arms
        apart = weight * (effects - weight @ effects / max(weight.sum(), 1))
        return ratio(*(np.bincount(arm, each, arms).astype(float) for each in (apart, weight)))

    def model(self) -> ContextModel:
        sample, regression = self.sample, self.regression
        likely = [term for term in self.tastes if term.chance > LEAST_CHANCE]
        likely.sort(key=lambda term: -term.importance)
        served = [regression.levels, *likely[:MOST_TABLES]]
        per_trial = (regression.slopes()[0].sum() + 0.01) / (sample.weight.sum() + 1)
        prior_trials = 1 / (per_trial * regression.level_variance(0))
        trials = np.bincount(sample.arm, sample.weight, regression.arms) + prior_trials
        controls = [*self.audiences, self.periods]
        leaning = prior_trials / trials
        average_variance = regression.level_variance(0) / max((1 - leaning).sum(), 1e-3)
        return ContextModel(
            family=regression.family.name,
            origin=regression.scaled.origin,
            unit=regression.scaled.unit,
            arms=np.arange(regression.arms - 1),
            encodings=self.encodings,
            tag_values=self.tag_values,
            tables=[_table(term) for term in served],
            trials=trials,
            extra_variance=np.max([control.extra_variance for control in controls], axis=0),
            shared_variance=leaning**2 * average_variance,
            probes=plan_probes(regression, likely, per_trial),
            audience=self._audience(served),
            since=int(sample.position.min()) if len(sample.arm) else 0,
            rows=len(sample.arm),
            hits=int(np.count_nonzero(sample.outcome)),
        )

    def _audience(self, served: list[Term]) -> Audience:
        weight, regression = self.sample.weight, self.regression
        places = lottery(np.arange(AUDIENCE if len(weight) else 0)) * weight.sum()
        rows = np.searchsorted(weight.cumsum(), places)
        baseline = regression.predictor[rows]
        for term in served:
            for index, table in term.tables.items():
                groups = regression.groupings[index][regression.arm[rows]]
                baseline -= table.mean[term.cells[rows], groups]
        codes = {name: column[rows].astype(np.uint8) for name, column in self.codes.items()}
        impressions = {
            name: np.bincount(column, weight, self.encodings[name].size).astype(float)
            for name, column in self.codes.items()
        }
        return Audience(codes, baseline, impressions)


def _shared_values(tags: Tags) -> dict[str, list[str]]:
    """A value that one arm has, or that all have, says nothing more than the arm does."""
    values: dict[str, list[str]] = {}
    for (name, value), arms in sorted(Counter(p for arm in tags for p in arm.items()).items()):
        if 1 < arms < len(tags):
            values.setdefault(name, []).append(value)
    return values


def _table(term: Term) -> Effects:
    tables = (term.tables[index] for index in sorted(term.tables))
    effects = [
        np.array([each.mean, each.variance, each.confounding], np.float32) for each in tables
    ]
    return Effects(term.features, effects, term.chance)
