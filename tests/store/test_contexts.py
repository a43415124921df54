from math import isnan

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from highdraw.service.experiments.features import Encoder, StoredLabels
from highdraw.store.contexts import unpack_contexts

LAYOUT = {"price": "number", "device": "category", "age": "number"}


def stored(price):
    """The price as a select uses it, and as a fit reads it."""
    encoded = Encoder(1, LAYOUT, [LAYOUT]).encode({"price": price}, StoredLabels(), strict=True)
    columns = unpack_contexts([LAYOUT], [encoded.packed.hex()])
    assert isnan(columns["age"][0]) and columns["device"][0] == 0
    return encoded.values[0], columns["price"][0]


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(-(10**12), 10**12), st.integers(0, 22))
@example(1999, 2)
@example(10**12, 0)
@example(1 - 10**12, 22)
def test_a_number_of_up_to_twelve_digits_reads_back_as_typed(digits, places):
    number = float(f"{digits}e-{places}") if places else digits
    assert stored(number) == (number, number)


@settings(derandomize=True, deadline=None, database=None)
@given(st.floats(-1e12, 1e12))
@example(2 / 3)
def test_a_longer_number_is_rounded_alike_for_selects_and_fits(number):
    used, read = stored(number)
    assert used == read == pytest.approx(number, rel=1e-11, abs=1e-22)
