"""The policies, each in a file of its own."""

from .auto import Auto
from .base import Policy
from .thompson import Thompson
from .ucb import UpperBound
from .uniform import Uniform

__all__ = ["POLICIES", "Policy"]

POLICIES: dict[str, type[Policy]] = {
    policy.name: policy for policy in (Auto, Thompson, UpperBound, Uniform)
}
