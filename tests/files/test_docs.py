import re
from pathlib import Path

from highdraw.files import REWARD_COLUMNS
from tests.files.reading import read, read_cells, refusal

PAGE = (Path(__file__).parents[2] / "docs" / "files.md").read_text(encoding="utf-8")


def test_the_refusals_shown_are_the_real_ones():
    examples = re.findall(r"^\| `(.*⏎.*)` \| (.*) \|$", PAGE, re.MULTILINE)
    assert examples
    for content, message in examples:
        assert refusal(read, content.replace("⏎", "\n"), REWARD_COLUMNS).startswith(message)


def test_the_spellings_shown_are_read():
    for row, kind in [("Numbers", "number"), ("Times", "time")]:
        cells = re.findall("`(.*?)`", re.search(rf"^\| {row} \|.*", PAGE, re.MULTILINE)[0])
        assert cells
        for cell in cells:
            assert read_cells(kind, cell, timezone="UTC") != [None]
