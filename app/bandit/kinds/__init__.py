"""The kinds of reward, each in a file of its own."""

from collections.abc import Mapping
from typing import Any

from ..model import Kind
from .binary import Binary
from .gaussian import Gaussian
from .revenue import Revenue

KINDS: dict[str, type[Kind]] = {kind.name: kind for kind in (Binary, Revenue, Gaussian)}


def kind_of(reward: Mapping[str, Any]) -> Kind:
    """From an experiment's `reward`: the kind's name, and settings that may be null."""
    settings = {name: value for name, value in reward.items() if value is not None}
    return KINDS[settings.pop("kind")](**settings)
