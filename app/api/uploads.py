"""Many rewards at once."""

from pydantic import Field

from ..service import uploads
from ..service.calls import RewardCall
from ..service.claims import Reward
from ..service.uploads import Receipt
from ..service.validation import Spec
from .call import MIB, Caller
from .endpoint import Endpoints

endpoints = Endpoints("Files")


class RewardBatch(Spec):
    rewards: list[RewardCall] = Field(fail_fast=True)

    refused = RewardCall.refused


@endpoints.add(
    "POST",
    "/reward/batch",
    "serve",
    max_body=16 * MIB,
    examples={
        "One": {
            "rewards": [{"experiment": "ads", "visitor": "reader-1", "at": "2099-01-01T00:00:00Z"}]
        }
    },
)
async def reward_batch(call: Caller, body: RewardBatch) -> Receipt:
    """Report many rewards.

    Sending them again is always safe.
    """
    rows = enumerate(map(Reward.from_call, body.rewards), start=1)
    return await uploads.upload_rewards(call.service, rows)
