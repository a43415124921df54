"""What a model says for the report, as averages over its audience."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays import Arms, Floats, Ints
from .families import FAMILIES
from .lookup import Lookup
from .model import ContextModel
from .sample import Tags

MOST_ENTRIES = 250_000  # visitors times arms: more arms are averaged over fewer visitors
MOST_SEGMENTS = 12
RANGES = 6
QUANTILES = (np.arange(32) + 0.5) / 32  # of a feature's codes, which stand in for all of them


class Estimates(NamedTuple):
    """Each arm's mean reward, had all of the visitors in question got it."""

    mean: Floats
    sd: Floats


class Segment(NamedTuple):
    # A category's hash, or a number's range from the first end to below the second. None stands
    # for a category's other values, or for an unknown number.
    value: int | tuple[float, float] | None
    impressions: float
    arms: Estimates


class Predictions:
    """For the same arms as a `Lookup`. The model must rest on at least one row."""

    def __init__(self, model: ContextModel, tags: Tags, arms: Ints | None = None) -> None:
        self._model, self._family = model, FAMILIES[model.family]
        self._lookup = Lookup(model, tags, arms)
        self._size = max(MOST_ENTRIES // len(self._lookup.fitted_arm), 50)

    def arms(self) -> Estimates:
        return self._estimates(np.arange(len(self._model.audience.baseline)))

    def gains(self, arms: Arms = slice(None)) -> dict[str, float]:
        """The reward per impression that each feature adds to a choice among `arms`, most first.

        Without the feature, an arm is judged by its average over other visitors' values of it.
        """
        codes, baseline = self._visitors(np.arange(len(self._model.audience.baseline)))
        predict, size = self._lookup.predict, len(baseline)
        predictor = predict(codes, size)[0][:, arms] + baseline[:, None]
        means, gains = self._family.mean(predictor), dict.fromkeys(codes, 0.0)
        for name in {name for table in self._model.tables for name in table.cells}:
            rest, blind = predictor - predict(codes, size, name)[0][:, arms], np.zeros_like(means)
            usual = np.sort(codes[name])[(QUANTILES * size).astype(int)]
            for code, count in zip(*np.unique(usual, return_counts=True), strict=True):
                part = predict(codes | {name: np.full(size, code)}, size, name)[0][:, arms]
                blind += count * self._family.mean(rest + part)
            chosen = means[np.arange(size), blind.argmax(axis=1)]
            gains[name] = self._model.unit * float((means.max(axis=1) - chosen).mean())
        return dict(sorted(gains.items(), key=lambda item: -item[1]))

    def segments(self, name: str) -> list[Segment]:
        """For a category's commonest values, or a number's ranges. None until it is fitted."""
        if name not in self._model.encodings:
            return []
        encoding, audience = self._model.encodings[name], self._model.audience
        cells = encoding.coarse(RANGES if encoding.is_number else MOST_SEGMENTS)
        keys, segments = encoding.keys.tolist(), []
        for cell in np.unique(cells[audience.codes[name]]):
            codes = np.flatnonzero(cells == cell)
            if codes[-1] == len(keys):
                value = None
            elif encoding.is_number:
                value = ([-np.inf, *keys][codes[0]], keys[codes[-1]])
            else:
                value = keys[codes[0]]
            estimates = self._estimates(np.flatnonzero(cells[audience.codes[name]] == cell))
            segments.append(Segment(value, audience.impressions[name][codes].sum(), estimates))
        return segments

    def _visitors(self, rows: Ints) -> tuple[dict[str, NDArray[Any]], Floats]:
        audience, rows = self._model.audience, rows[: self._size]
        return {name: each[rows] for name, each in audience.codes.items()}, audience.baseline[rows]

    def _estimates(self, rows: Ints) -> Estimates:
        model = self._model
        codes, baseline = self._visitors(rows)
        predictor, variance = self._lookup.predict(codes, len(baseline))
        means = self._family.mean(predictor + baseline[:, None])
        variance = (
            variance + (model.extra_variance + model.shared_variance)[self._lookup.fitted_arm]
        )
        # As if an arm's errors were the same way for all visitors. That overstates them, and so
        # leaves room for what the model cannot express.
        sd = (self._family.slope(means) * np.sqrt(variance)).mean(axis=0)
        sampling = (means - means.mean(axis=1, keepdims=True)).var(axis=0) / len(means)
        mean = model.origin + model.unit * means.mean(axis=0)
        return Estimates(mean, model.unit * np.sqrt(sd**2 + sampling))
