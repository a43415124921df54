"""The manual's recipes for `highdraw evaluate`."""

import re

import pytest

from tests.support.docs import ROOT, blocks, run_shell

PAGE = "docs/evaluate.md"
NUMBER = re.compile(r"\d[\d,.]*\d")


def test_judging_an_old_ab_tests_file(start_server, tmp_path):
    printed = run_shell(*blocks(PAGE, "sh", "Judging an old A/B test's file"), start_server())
    shown = (ROOT / PAGE).read_text().split("```\n\n```\n")[1].split("```")[0]
    assert NUMBER.sub("", printed) == NUMBER.sub("", shown)
    # The last digit depends on the contextual model's tuning.
    found, told = (
        [float(n.replace(",", "")) for n in NUMBER.findall(text)] for text in (printed, shown)
    )
    assert found == pytest.approx(told, abs=0.021)
    assert (tmp_path / "checkout.png").read_bytes().startswith(b"\x89PNG")
