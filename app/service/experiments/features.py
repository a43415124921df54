"""Checking a visitor's context against an experiment's features, and turning it into numbers."""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2s
from typing import Any, NamedTuple
from zlib import crc32

from ...quoting import quoted
from ...store.contexts import NO_NUMBER, UNKNOWN, Layout, of_type, pack_number, packer
from ...store.queries.labels import Label
from ..schemas.errors import NotKnownHere, Problem, invalid
from ..schemas.fields import LARGEST, LONGEST_TEXT

MOST_REMEMBERED = 50_000
_REMEMBERED = frozenset({str, int})  # not bool or float, since True and 1.0 are keys equal to 1


class NewLabel(NamedTuple):
    """A category's value whose text may not be stored yet."""

    spelling: tuple[str, str | int]  # the feature's salt, and the value as it was sent
    label: Label


class Encoded(NamedTuple):
    values: Sequence[float]  # for each feature, as the contextual model takes them
    packed: bytes | None  # None if nothing is known
    new_labels: Sequence[NewLabel]


class StoredLabels(dict[tuple[str, str | int], int]):
    """The hashes of values that this worker has lately stored. Forgetting one costs a write."""

    def note(self, stored: Sequence[NewLabel]) -> None:
        if len(self) > MOST_REMEMBERED:
            self.clear()
        for spelling, (_, hash, _) in stored:
            self[spelling] = hash


class Encoder:
    def __init__(self, experiment: int, features: Layout, layouts: Sequence[Layout]) -> None:
        self._experiment = experiment
        # The order is that of the layout, which a later set of the same features may not repeat.
        place = layouts.index(features) if features else 0
        layout = layouts[place] if features else {}
        self.names = list(layout)
        by_type = {type: of_type(layout, type) for type in UNKNOWN}
        # Each feature's place among all and among those of its type, and a category's salt.
        self._slots = {
            name: (
                slot,
                by_type[type].index(name),
                f"{experiment} {name} " if type == "category" else None,
            )
            for slot, (name, type) in enumerate(layout.items())
        }
        self._pack = packer(layout, place)
        self._no_hashes = [0] * len(by_type["category"])
        self._no_numbers = [NO_NUMBER] * len(by_type["number"])
        self.unknown = Encoded(tuple(UNKNOWN[type] for type in layout.values()), None, ())

    def encode(self, context: Any, stored: StoredLabels, strict: bool) -> Encoded:
        """Unless `strict`, whatever is wrong is left out."""
        if type(context) is not dict:
            if strict:
                raise invalid('context: must be a JSON object, such as {"device": "phone"}.')
            return self.unknown
        values, new_labels, known, slots = list(self.unknown.values), [], False, self._slots
        hashes, numbers = self._no_hashes.copy(), self._no_numbers.copy()
        for name, value in context.items():
            try:
                if name not in slots:
                    raise self._undeclared(name)
                slot, field, salt = slots[name]
                if value is None:
                    continue
                if salt is None:
                    values[slot], numbers[field] = _number(name, value)
                elif type(value) in _REMEMBERED and (hash := stored.get((salt, value))):
                    values[slot] = hashes[field] = hash
                elif text := _text(name, value):
                    as_sent = type(value) in _REMEMBERED and len(str(value)) <= LONGEST_TEXT
                    new = _label(self._experiment, salt, value if as_sent else text, text)
                    values[slot] = hashes[field] = new.label[1]
                    if new.spelling not in stored:
                        new_labels.append(new)
                else:
                    continue
                known = True
            except Problem:
                if strict:
                    raise
        return Encoded(values, self._pack(hashes, numbers), new_labels) if known else self.unknown

    def digest(self, encoded: Encoded) -> str:
        """The same for the same known values, whatever other features there are."""
        values = zip(self.names, encoded.values, self.unknown.values, strict=True)
        known = sorted((name, value) for name, value, unknown in values if value is not unknown)
        return blake2s(repr(known).encode(), digest_size=8).hexdigest()

    def _undeclared(self, name: str) -> Problem:
        declared = ", ".join(self.names) or "none"
        return NotKnownHere(
            "invalid_request",
            f"context: {quoted(name)} is not among the experiment's features ({declared}). Add it "
            "to features, or leave it out.",
        )


@lru_cache(4096)  # so that a batch which repeats a new value holds it once
def _label(experiment: int, salt: str, sent: str | int, text: str) -> NewLabel:
    return NewLabel((salt, sent), (experiment, crc32((salt + text).encode()) or 1, text))


def _number(name: str, value: Any) -> tuple[float, bytes]:
    if type(value) not in (int, float) or not abs(value) <= LARGEST:
        raise invalid(f"context.{name}: must be a number, without quotes, between -1e12 and 1e12.")
    return pack_number(value)


def _text(name: str, value: Any) -> str:
    if type(value) is float and value.is_integer():
        value = int(value)
    text = str(value).strip() if type(value) in (str, int, bool) else None
    if text is None or len(text) > LONGEST_TEXT or "\0" in text:
        raise invalid(
            f"context.{name}: is a category, so send text of up to {LONGEST_TEXT} characters, an "
            "integer, true or false."
        )
    return text.casefold()
