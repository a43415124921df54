"""The published figures for the Ads table, through real HTTP."""

import hashlib
import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from highdraw.cli.replay import replay
from tests.support.light_client import LightClient

PAGE = Path(__file__).parents[2] / "docs" / "replay.md"


@pytest.fixture
def table(test_data):
    return test_data / "Ads_CTR_Optimisation.csv"


@pytest.fixture
def light_client(monkeypatch):
    """The scoreboard's test keeps the command's own client."""
    monkeypatch.setattr("highdraw.client.Client", LightClient)


def output(table, *options):
    outcome = CliRunner().invoke(replay, [str(table), *options], catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return outcome.stdout


def test_the_docs_identify_the_table(table):
    assert hashlib.sha256(table.read_bytes()).hexdigest() in PAGE.read_text(encoding="utf-8")


def test_the_published_scoreboard(table):
    printed = output(table, "--policies", "thompson,ucb,uniform")
    lines = [" ".join(line.split()) for line in printed.splitlines()]
    assert lines[0] == "10,000 rounds of 10 ads. The best ad is Ad 5."
    assert lines[5:9] == [
        "Clairvoyant 2,695 26.95% 0 100.0",
        "Thompson 2,590 25.90% 105 96.1",
        "UCB 2,178 21.78% 517 80.8",
        "Random 1,213 12.13% 1,482 45.0",
    ]
    showings = [line.replace(",", "").split()[3:5] for line in lines[13:23]]
    thompson, ucb = ([int(row[column]) for row in showings] for column in (0, 1))
    assert thompson == [77, 91, 31, 74, 9083, 26, 46, 461, 86, 25]
    assert ucb == [705, 387, 186, 345, 6323, 150, 292, 1170, 256, 186]
    assert "Thompson Ad 5 Beta(2446, 6639) 0.2692 0.0047" in lines
    assert "\n".join(printed.splitlines()[:9]) in PAGE.read_text(encoding="utf-8")


def test_thompson_with_the_published_seeds(table, light_client):
    found = json.loads(output(table, "--json", "--policies=thompson", "--seeds=1,7,42,99,2026"))
    assert found["column_sums"] == [1703, 1295, 728, 1196, 2695, 126, 1112, 2091, 952, 489]
    thompson = found["scoreboard"][1]
    assert [run["clicks"] for run in thompson["runs"]] == [2606, 2615, 2613, 2585, 2564]
    assert round(thompson["clicks"]) == 2597


def test_a_generator_per_request_does_as_well(table, light_client):
    options = ["--json", "--policies=thompson", "--seeds=1,7", "--stream=per_request"]
    thompson = json.loads(output(table, *options))["scoreboard"][1]
    assert [run["clicks"] for run in thompson["runs"]] != [2606, 2615]
    # One run has a standard deviation of about 25 clicks; this is three of the mean of two.
    assert thompson["clicks"] == pytest.approx(2595, abs=53)
