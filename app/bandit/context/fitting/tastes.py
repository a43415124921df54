"""Terms for what visitors like: one for each feature, and for some pairs of features."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from ...arrays import Floats, Ints
from ..encoding import Encoding, smooth_basis
from .regression import Term

# How many features, and how many pairs, are expected to matter, however many are on offer: at
# first few, so that useless ones cost little, and more for each feature that is found to matter.
FIRST_FEATURES, MORE_FEATURES = 3.0, 1.5
FIRST_PAIRS, MORE_PAIRS = 0.5, 0.8
MOST_FOUND = 3
SLAB = np.array([0.1, 0.2, 0.3, 0.22, 0.1, 0.05, 0.03])  # the prior of each spread above zero
MOST_SHAPES = 13  # a category with more codes gets the cheaper solver
PAIRED_FEATURES = 12
PAIR_CELLS = 6
PAIR_WAVES = 2
USELESS_PART = 0.3  # a useless feature's claim to be in a pair, where a sure one has 1 more


def feature_terms(encodings: dict[str, Encoding], codes: dict[str, Ints]) -> list[Term]:
    """A feature whose rows all have one code, such as a visitor's id, gets none."""
    names = [name for name, column in codes.items() if (column != column[:1]).any()]
    prior, terms = _prior(FIRST_FEATURES, len(names)), []
    for name in names:
        size = encodings[name].size
        basis = np.eye(size) if size <= MOST_SHAPES else None
        if encodings[name].is_number:
            basis = smooth_basis(np.bincount(codes[name], minlength=size))
        terms.append(Term(codes[name], size, prior, basis, {name: np.arange(size)}))
    return terms


def renew_priors(features: list[Term]) -> None:
    for term in features:
        found = _found([other for other in features if other is not term])
        term.prior = _prior(FIRST_FEATURES + MORE_FEATURES * found, len(features))


def pair_terms(
    encodings: dict[str, Encoding], fitted: list[Term], most_cells: int
) -> Iterator[Term]:
    """For the small features that matter most by themselves, each cut more coarsely.

    Two that each matter are the likeliest to matter together.
    """
    small = sorted((term for term in fitted if term.basis is not None), key=lambda t: -t.importance)
    codes = {name: term.cells for term in small[:PAIRED_FEATURES] for name in term.features}
    maps = {name: encodings[name].coarse(PAIR_CELLS) for name in codes}
    cells = {name: maps[name][codes[name]] for name in codes}
    sizes = {name: int(maps[name][-1]) + 1 for name in codes}
    shapes = {
        name: smooth_basis(np.bincount(cells[name], minlength=sizes[name]), PAIR_WAVES)
        for name in codes
        if encodings[name].is_number
    }
    pairs = [(a, b) for a, b in combinations(codes, 2) if sizes[a] * sizes[b] <= most_cells]
    weight = {name: USELESS_PART + term.chance**2 for term in small for name in term.features}
    usual = np.mean([weight[a] * weight[b] for a, b in pairs] or [1])
    expected = FIRST_PAIRS + MORE_PAIRS * _found(fitted)
    for a, b in pairs:
        prior = _prior(expected * weight[a] * weight[b] / usual, len(pairs))
        both = a in shapes and b in shapes
        basis = np.kron(shapes[a], shapes[b]).astype(float) if both else None
        features = {a: maps[a] * sizes[b], b: maps[b]}
        yield Term(cells[a] * sizes[b] + cells[b], sizes[a] * sizes[b], prior, basis, features)


def _found(features: list[Term]) -> float:
    """About how many surely matter. The power keeps many faint chances from adding up to one."""
    return min(sum(term.chance**3 for term in features), MOST_FOUND)


def _prior(expected: float, on_offer: int) -> Floats:
    return np.append(0.0, np.log(SLAB * expected / max(on_offer, 4)))
