"""What callers send to select, to confirm an impression and to reward."""

from typing import Annotated, Any, ClassVar

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from ...limits import MOST_ARMS, MOST_SELECTS
from .fields import Amount, Context, Id, Seed, Text, Time, Visitor, Whole
from .validation import Spec

ArmNames = Annotated[list[Text], Field(max_length=MOST_ARMS, fail_fast=True)]


class SelectCall(Spec):
    experiment: str
    visitor: Visitor | None = None
    """Who is asking. Stored only as a keyed hash."""
    previous_visitor: Visitor | None = None
    """The id that this same person had before they signed in."""
    context: Context = None
    """The visitor's value for any of the experiment's `features`."""
    eligible: ArmNames | None = None
    """Choose among these arms only."""
    exclude: ArmNames | None = None
    seed: Seed | None = None
    """Draw with `numpy.random.default_rng(seed)`."""


class SlateCall(SelectCall):
    slots: Annotated[int, Field(ge=1, le=MOST_ARMS), Whole]
    """How many distinct arms are wanted."""


class SelectBatch(Spec):
    # An item that is no SelectCall stays as it came, so that it can fail alone.
    requests: list[
        Annotated[SelectCall | SkipJsonSchema[Any], Field(union_mode="left_to_right")]
    ] = Field(max_length=MOST_SELECTS)


class ImpressionCall(Spec):
    decision: str


class RewardCall(Spec):
    """Give `decision`, or else `experiment` and `visitor`."""

    decision: str | None = None
    experiment: str | None = None
    visitor: Visitor | None = None
    value: Amount | None = None
    """1 if left out, for binary rewards; required for the others."""
    id: Id | None = None
    """Your own id for the event. Within an experiment it counts once."""
    at: Time | None = None
    """When it happened; now, if left out."""
    replace: bool = False
    """Corrects an earlier amount. `value` is the new total, not the amount refunded."""
    metric: Text | None = None
    """Reports this one of the experiment's `metrics`, and not the reward."""

    refused: ClassVar = {
        "arm": "would count the impression twice; send the `decision` that select gave, or report "
        "traffic that Highdraw did not serve to /experiments/{name}/observations"
    }
