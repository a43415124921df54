"""The estimates against known truths."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest

from highdraw.lab.evaluation.ways import evaluate
from scripts.benchmark.logs import CASES, judged
from tests.support.evaluation import holds, invent, results, run, write


def test_each_way_of_choosing_gets_its_value(tmp_path):
    log = invent(12_000)
    log["mine"] = np.where(log["context.device"] == "phone", "BLUE", "red")
    found = results(write(tmp_path, log), "--target", "mine")
    assert found["logged"]["mean"] == pytest.approx(log["value"].mean())
    ways = {**found, **found["arms"]}
    truths = {"uniform": 0.8 / 3, "personalised": 0.4, "target": 0.1, "personalising_gain": 0.1}
    for way, truth in (truths | {"red": 0.25, "green": 0.3, "blue": 0.25}).items():
        assert holds(ways[way], truth), way
        assert np.ptp(ways[way]["interval"]) < 0.05
    for words in ("best single arm is 'green'", "Personalising would pay", "target is worse"):
        assert words in found["conclusion"]


def test_intervals_hold_the_truth_in_every_sort_of_log():
    """`scripts/bench coverage` has enough runs to judge each sort alone."""
    held = defaultdict(list)
    for number, case in enumerate(CASES.values()):
        for seed in range(1 if case.logger == "auto" else 5):
            log, means = replace(case, explore=0.3).draw(100 * number + seed, 3000)
            for sort, answer in judged(evaluate(log), means):
                held[sort == "gains"] += [answer] * (answer is not None)
    for answers in held.values():
        assert len(answers) > 250
        assert np.mean(answers) >= 0.93


def test_a_plain_rate_has_wilsons_upper_end_even_with_no_clicks(tmp_path):
    log = {"arm": ["a", "b"] * 1000, "value": [1, 0] * 4 + [0] * 1992}
    arms = results(write(tmp_path, log), "--randomised")["arms"]
    for name, clicks in (("a", 4), ("b", 0)):
        wilson = binomtest(clicks, 1000).proportion_ci(method="wilson")
        assert arms[name]["interval"][1] == pytest.approx(wilson.high, rel=0.02)


def test_a_visitor_who_comes_ten_times_is_not_ten_visitors(tmp_path):
    log = invent(1000) | {"visitor": np.arange(1000)}
    once = results(write(tmp_path, log))
    often = results(write(tmp_path, log, np.tile(np.arange(1000), 10)))
    for way in ("logged", "uniform"):
        assert often[way]["interval"] == pytest.approx(once[way]["interval"], abs=0.003)


def test_a_model_gets_no_credit_for_rows_that_it_has_learned_by_heart(tmp_path):
    """Each visitor's rewards are pure luck, which repeats; and a feature tells who it is."""
    rng = np.random.default_rng(0)
    visitor, arm = np.tile(np.arange(200), 40), rng.integers(2, size=8000)
    value = rng.integers(2, size=(200, 2))[visitor, arm]
    log = {"arm": arm, "value": value, "visitor": visitor, "who": visitor}
    found = results(write(tmp_path, log), "--randomised", "--features", "who:category")
    assert holds(found["personalised"], 0.5)
    assert "no sure gain" in found["conclusion"]


def test_features_take_noise_out_of_scores_of_any_size(tmp_path):
    log, rng = invent(), np.random.default_rng(1)
    log["context.length"] = rng.uniform(-10, 10, 3000).round(4)
    log["value"] = 1e9 + log["context.length"] + (log["arm"] == "blue") + rng.normal(size=3000)
    path = write(tmp_path, log)
    informed, plain = (results(path, *options) for options in ([], ["--features", ""]))
    assert holds(informed["arms"]["blue"], 1e9 + 1 + log["context.length"].mean())
    widths = [np.ptp(found["arms"]["blue"]["interval"]) for found in (informed, plain)]
    assert widths[0] < 0.55 * widths[1]


def test_an_arm_beyond_those_whose_predictions_are_kept(tmp_path):
    arm = np.random.default_rng(0).integers(60, size=6000)
    log = {"arm": arm, "value": arm + np.arange(6000) % 2, "probability": np.full(6000, 1 / 60)}
    arms = results(write(tmp_path, log))["arms"]
    assert [round(arms[str(n)]["mean"] - 0.5) for n in range(60)] == list(range(60))


def test_hillstroms_mailing(test_data):
    options = [test_data / "hillstrom.csv", "--randomised", "--columns=arm:segment,value:visit"]
    rates = {"Mens E-Mail": 3894 / 21307, "Womens E-Mail": 3238 / 21387, "No E-Mail": 2262 / 21306}
    means = {name: arm["mean"] for name, arm in results(*options)["arms"].items()}
    assert means == pytest.approx(rates, abs=2e-5)
    printed = run(*options, "--features=mens,womens").stdout
    assert "The best single arm is 'Mens E-Mail'" in printed
    assert "Personalising shows no sure gain" in printed


def test_the_open_bandit_logs_agree_on_an_even_split(test_data):
    thompson, random = (
        results(test_data / f"open_bandit_{name}.csv", "--columns=arm:item_id,value:click")
        for name in ("thompson", "random")
    )
    assert random["uniform"]["mean"] == pytest.approx(0.0046, abs=2e-5)
    assert 0.003009 < thompson["uniform"]["mean"] < 0.00325
    assert round(thompson["uniform"]["effective_sample"]) == 656
    assert holds(thompson["uniform"], 0.0046)
