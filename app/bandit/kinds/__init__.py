"""The kinds of reward, each in a file of its own."""

from collections.abc import Mapping
from typing import Any

from ..model import Kind
from .binary import Binary
from .gaussian import Gaussian
from .revenue import Revenue

KINDS: dict[str, type[Kind]] = {kind.name: kind for kind in (Binary, Revenue, Gaussian)}
# What the API may count of an arm besides its impressions, whatever its kind.
TALLIES: dict[str, type] = {
    **{kind.words.hits_field: int for kind in KINDS.values()},
    **{kind.words.total_field: float for kind in KINDS.values() if kind.words.total_field},
}
SETTINGS = {name: setting for kind in KINDS.values() for name, setting in kind.settings().items()}


def kind_of(reward: Mapping[str, Any]) -> Kind:
    """From an experiment's `reward` or one of its metrics, whose settings may be null."""
    kind = KINDS[reward["kind"]]
    return kind(**{name: reward[name] for name in kind.settings() if reward.get(name) is not None})
