import json
import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from highdraw.bandit.policies import POLICIES
from highdraw.cli.simulate import CONTEXT_NAMES, NAMES
from highdraw.cli.simulate import simulate as command
from highdraw.lab.simulation.run import simulate
from highdraw.lab.simulation.scenarios import (
    SCENARIOS,
    Scenario,
    beta,
    draw_worlds,
    fixed,
    headlines,
)
from highdraw.lab.simulation.visitors import DATA_SETS, INVENTED

PAGE = (Path(__file__).parents[2] / "docs" / "auto.md").read_text(encoding="utf-8")
BRIEF = "--rates 0.5,0.1 --decisions 20 --runs 2"


def run(arguments):
    env = {"HIGHDRAW_TEST_DATA": None}
    return CliRunner().invoke(command, shlex.split(arguments), env=env, catch_exceptions=False)


def regret(scenario, policy):
    return simulate(scenario, policy, seed=3).regrets.mean()


def test_uniform_loses_the_mean_gap_and_ends_anywhere():
    outcome = simulate(Scenario("", fixed(0.5, 0.3, 0.1), 20, 50, runs=300), "uniform")
    assert outcome.curve == pytest.approx(0.2 * 50 * np.arange(1, 21), rel=0.02)
    assert outcome.wrong.mean() == pytest.approx(2 / 3, abs=0.1)


def test_thompson_has_its_known_regret_on_the_ten_ads():
    assert regret(replace(SCENARIOS["ads"], runs=60), "thompson") == pytest.approx(105, rel=0.1)


def test_the_better_restaurant_gets_over_90_percent_of_the_visits():
    assert regret(replace(SCENARIOS["restaurants"], runs=50), "thompson") < 100


def test_rewards_that_never_arrive_in_time_teach_nothing():
    world = Scenario("", fixed(0.9, 0.1), 20, 20, runs=50)
    assert regret(world, "thompson") < 15
    assert regret(replace(world, lag=10**6), "thompson") == pytest.approx(160, rel=0.05)


def test_churn_replaces_the_oldest_arm_every_second_step():
    (worlds,) = draw_worlds(replace(SCENARIOS["churn"], runs=2), np.random.default_rng(1))
    for step in (0, 1, 2, 99):
        live = np.flatnonzero(np.isfinite(worlds.means(step)[0]))
        assert live.tolist() == list(range(step // 2, step // 2 + 20))


@pytest.mark.parametrize("policy", POLICIES)
def test_no_policy_serves_an_arm_before_its_time(policy):
    assert regret(Scenario("", beta(6, 6, 54), 6, 10, runs=2, churn=2), policy) >= 0


# Short versions of the scenarios, with bounds loose enough for their few runs.
SMALL = Scenario("", beta(6, 6, 54), 80, 200, runs=40)


@pytest.mark.parametrize(
    ("scenario", "baseline", "most"),
    [
        (SMALL, "thompson", 0.95),
        (replace(SMALL, means=beta(100, 4, 196), runs=15), "thompson", 0.6),
        (replace(SMALL, lag=15), "thompson", 0.7),
        (replace(SMALL, swing=0.6, cycle=40), "thompson", 0.95),
        (replace(SCENARIOS["days"], runs=150), "thompson", 0.85),
        (replace(SMALL, steps=120, batch=600, eras=3, runs=15), "thompson", 0.6),
        (Scenario("", beta(15 + 19, 4, 396), 40, 2000, runs=15, churn=2), "thompson", 0.8),
        (replace(SCENARIOS["scores"], steps=80, runs=60), "thompson", 1.1),
        (replace(SCENARIOS["pricing"], steps=100, batch=400, runs=60), "gaussian", 0.7),
    ],
    ids=["still", "many", "delay", "swing", "days", "drift", "churn", "gaussian", "pricing"],
)  # fmt: skip
def test_auto_loses_less(scenario, baseline, most):
    assert regret(scenario, "auto") < most * regret(scenario, baseline)


def test_modelling_revenue_beats_taking_it_as_gaussian():
    pricing = replace(SCENARIOS["pricing"], runs=100)
    assert regret(pricing, "thompson") < 0.7 * regret(pricing, "gaussian")


def test_json_is_the_same_for_the_same_seed():
    arguments = "--rates 50%,0.1 --decisions 200 --batch 10 --runs 20 --json"
    results = json.loads(run(arguments).stdout)
    (scenario,) = results["scenarios"]
    auto, thompson = scenario["policies"]["auto"], scenario["policies"]["thompson"]
    assert (scenario["steps"], scenario["batch"], scenario["runs"]) == (20, 10, 20)
    assert auto["ratio"] == pytest.approx(auto["regret"] / thompson["regret"])
    assert 0 < auto["standard_error"] < auto["regret"] < auto["p95"]
    assert json.loads(run(arguments).stdout) == results
    assert json.loads(run(f"{arguments} --seed 1").stdout)["scenarios"] != [scenario]


def test_equal_arms_have_no_regret_and_no_ratio():
    output = run("--means 3,3 --decisions 20 --runs 2").stdout
    assert re.search(r"auto +0 +0 +- +0 +0.0%", output)


def test_a_plot_is_drawn(tmp_path):
    assert run(f"{BRIEF} --plot {tmp_path}/regret.png").exit_code == 0
    assert (tmp_path / "regret.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--rates 5,4", "5% is 0.05"),
        ("--rates nan,0.1", "from 0 to 1"),
        ("--rates 0.1", "give 2 to 10,000"),
        ("--rates a,b", "not a valid float"),
        ("--rates 0.1,0.2 --means 1,2", "not both"),
        ("--rates 0.1,0.2 --sigma 1", "--sigma goes with --means"),
        ("--means 1,2 --sigma nan", "from 1e-12"),
        ("pair --decisions 5", "go with --rates"),
        ("pair --policies gaussian", "for revenue"),
        ("pairs", "'pairs' is not one of"),
        ("headlines", "see --data"),
    ],
)
def test_mistakes_are_named(arguments, words):
    result = run(arguments)
    assert result.exit_code != 0
    assert words in result.stderr


def test_headlines_are_skipped_without_their_file():
    result = run(f"headlines {BRIEF}")
    assert result.exit_code == 0
    assert "Skipped: headlines" in result.stderr


def test_headline_rates_lose_their_sampling_noise(tmp_path):
    path = tmp_path / "tests.csv"
    path.write_text("test,impressions,clicks\n1,100,5\n1,100,6\n2,10000,100\n2,10000,900\n2,9,9\n")
    scenario = replace(headlines(path), runs=20)
    pair, three = draw_worlds(scenario, np.random.default_rng(1))
    assert pair.eras[0, 0] == pytest.approx([0.055, 0.055])
    assert three.eras[0, 0, :2] == pytest.approx([0.01, 0.09], rel=0.01)
    path.write_text("test,impressions,clicks\n1,100,500\n")
    assert "no more clicks" in run(f"headlines --data {path}").stderr


def test_real_headlines_have_a_few_percent_of_clicks(test_data):
    scenario = headlines(test_data / "upworthy_headline_tests.csv")
    assert 0.01 < np.nanmean(scenario.means(np.random.default_rng(1), 500)) < 0.02


def test_every_scenario_can_be_named_and_is_in_the_docs():
    assert set(NAMES) == {*SCENARIOS, "headlines"}
    assert all(f"| `{name}` |" in PAGE for name in NAMES)
    assert set(CONTEXT_NAMES) == {*INVENTED, *DATA_SETS}


def test_the_documented_commands_parse():
    commands = re.findall(r"^highdraw simulate (.*?)(?: +#.*)?$", PAGE, re.MULTILINE)
    assert commands
    for arguments in commands:
        command.make_context("simulate", shlex.split(arguments))


def test_context_is_compared_with_policies_that_ignore_it(monkeypatch):
    monkeypatch.setitem(INVENTED, "ages", replace(INVENTED["ages"], decisions=20_000))
    result = run("ages shuttle --runs 2 --policies thompson,no-context,auto --json")
    assert "Skipped: shuttle needs shuttle.csv" in result.stderr
    (scenario,) = json.loads(result.stdout)["scenarios"]
    regrets = {name: figures["regret"] for name, figures in scenario["policies"].items()}
    assert regrets["auto"] < 0.8 * min(regrets["thompson"], regrets["no-context"])
