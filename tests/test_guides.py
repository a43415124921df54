"""The guides' examples, run as they stand. Those for a browser are with the script's tests."""

import re

import pytest

from tests.support.commands import assert_adds_up, settings_of
from tests.support.docs import blocks, run_page, run_shell

NUMBER = re.compile(r"\d[\d,.]*\d")


@pytest.fixture
def server(start_server):
    server = start_server()
    yield server
    assert_adds_up(settings_of(server))


def test_a_banner_with_a_holdout_and_a_newsroom(server):
    run_page("docs/guides/banner.md", server, "Measure what it earns")
    run_page("docs/guides/newsroom.md", server)


def test_a_price(server):
    run_page("docs/guides/price.md", server)
    totals = [server.api.total(field, "price") for field in ("impressions", "purchases", "revenue")]
    assert totals == [1, 1, 39 + 234.5 + 20]


def test_a_mailing(server, tmp_path):
    run_page("docs/guides/mailing.md", server)
    total = server.api.total
    assert (total("impressions", "subjects"), total("successes", "subjects")) == (4000, 200)

    def rows(name):
        return (tmp_path / f"{name}.csv").read_text().splitlines()[1:]

    assert [row.rsplit(",", 3)[0] for row in rows("wave1") + rows("wave2")] == rows("list")
    assert len(rows("decisions")) == 4000


def test_a_prompt(server):
    [code] = blocks("docs/guides/prompt.md", "python")
    assert run_shell(f"python - <<'END'\n{code}END", server) == "polite\n"
    assert server.api.arms("prompts")["thorough"]["paused_by"] == "cost"


def test_an_old_ab_test(server, tmp_path):
    page, section = "docs/guides/ab-test.md", "Would personalising have paid?"
    printed, [shown] = run_page(page, server, section), blocks(page, "text")
    assert NUMBER.sub("", printed) == NUMBER.sub("", shown)
    # The last digit depends on the contextual model's tuning.
    found, told = (
        [float(n.replace(",", "")) for n in NUMBER.findall(text)] for text in (printed, shown)
    )
    assert found == pytest.approx(told, abs=0.021)
    assert (tmp_path / "checkout.png").read_bytes().startswith(b"\x89PNG")

    run_page(page, server, "Start from past results")
    total = server.api.total
    assert (total("impressions", "banners"), total("successes", "banners")) == (42_300, 584)
