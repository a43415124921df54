"""The service's refusals, in the words that the forms use."""

import re
from typing import NamedTuple

from ...bandit.kinds import SETTINGS
from ...service.schemas.errors import Problem

LABELS = {
    "alt": "Image description",
    "arm": "Arm",
    "arms": "Arms",
    "body": "What you sent",
    "conclude_at": "Conclude at",
    "confirm": "Name of this experiment",
    "ends_at": "Show until",
    "explore": "Traffic kept for random arms (%)",
    "exposure": "Count an impression",
    "features": "Your own features",
    "file": "File",
    "holdout": "Traffic held out (%)",
    "holdout_arm": "What the holdout sees",
    "image": "Image address",
    "key": "Key",
    "metrics": "Metrics",
    "name": "Name",
    "origins": "Websites",
    "payload": "Custom content (JSON)",
    "policy": "How traffic is shared",
    "prefix": "Only for experiments that start with",
    "reward_window": "Time to wait for a result",
    "role": "Role",
    "starts_at": "Show from",
    "tags": "Tags",
    "text": "Text",
    "timezone": "Time zone",
    "unit": "Unit",
    "url": "Link",
    **{name: setting.label for name, setting in SETTINGS.items()},
}
REWORDED = {
    "unknown_experiment": "There is no experiment of this name. It may have been deleted.",
    "unknown_key": "This key has already been revoked.",
}
NEW_CREATIVE = (
    "This arm's results belong to its present creative. Add a new arm for a new creative, or tick "
    "“I am only fixing a typo”."
)
# Such as "cap: ", "reward: " or "arms[3].url: ", at the start of a sentence.
PLACE = re.compile(r"(?:^|(?<=\. ))(?:reward\.)?(\w+)(?:\[(\d+)\])?(?:\.(\w+))?: ")
# Such as "features.age: ", where the part is a name that was typed.
NAMED = re.compile(r"(?:^|(?<=\. ))(features|metrics|tags)\.([^:]*?)(?:\.\[key\])?: ")
MENTION = re.compile(r"(?<=than )starts_at")
SETTING = re.compile(rf"\b({'|'.join(SETTINGS)})\b")


class Complaint(NamedTuple):
    message: str
    fields: set[str]


def complaint_about(problem: Problem) -> Complaint:
    if problem.code == "arm_has_impressions" and "keep_counts" in problem.detail:
        return Complaint(NEW_CREATIVE, set())
    fields: set[str] = set()

    def relabel(place: re.Match[str]) -> str:
        field, index, part = place.groups()
        if field in ("Authorization", "reward"):
            return ""
        if field not in LABELS:
            return place[0]
        fields.add(field)
        entry = f", entry {int(index) + 1}" if index else ""
        return f"{LABELS[field]}{entry}{f', {LABELS.get(part, part).lower()}' if part else ''}: "

    fields.update(field for field, _ in NAMED.findall(problem.detail))
    message = NAMED.sub(lambda found: f"{LABELS[found[1]]}, {found[2]}: ", problem.detail)
    message = REWORDED.get(problem.code) or PLACE.sub(relabel, message)
    message = MENTION.sub(f"“{LABELS['starts_at']}”", message)
    if problem.detail.startswith("reward: "):
        fields.update(SETTING.findall(message))
        message = SETTING.sub(lambda found: f"“{LABELS[found[1]]}”", message)
    return Complaint(message[:1].upper() + message[1:], fields)
