import json
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from highdraw.service.schemas import large_json
from highdraw.service.schemas.errors import Problem
from highdraw.service.schemas.validation import Spec

TEXT = st.text('"\\{}[],: aé\n', max_size=6)
VALUES = st.recursive(
    TEXT | st.integers(0, 9),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)


class Rows(Spec):
    rows: list[Any]


def outcome(read):
    try:
        return read()
    except Problem as problem:
        return problem.detail


@settings(max_examples=200, derandomize=True, database=None, deadline=None)
@given(
    st.lists(st.dictionaries(TEXT, VALUES, max_size=2), min_size=3, max_size=8),
    st.sampled_from([None, 1]),
    st.integers(1, 40),
    st.none() | st.tuples(st.integers(12, 120), st.sampled_from(['"', "]", ",", "}", "x", "\\"])),
)
def test_pieces_read_as_the_whole_does(rows, indent, size, fault):
    text = json.dumps({"rows": rows}, indent=indent, ensure_ascii=False)
    body = (text[: fault[0]] + fault[1] + text[fault[0] :] if fault else text).encode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(large_json, "SLICE_BYTES", size)
        pieces = large_json.rows_in_pieces(Rows, body, 10**6)
        found = outcome(lambda: [row for piece in pieces for row in piece])
    assert found == outcome(lambda: Rows.from_json(body).rows)
