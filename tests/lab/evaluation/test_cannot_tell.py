"""Where a log cannot tell, there is no number, but a cause and a cure."""

import numpy as np
import pytest

from tests.support.evaluation import ARMS, holds, invent, results, run, write


def assert_only_logged(found, words):
    assert found["logged"] and not any(found["arms"].values())
    assert found["uniform"] is found["personalised"] is found["personalising_gain"] is None
    assert words in found["cannot_tell"]["uniform"]["reason"]
    assert found["conclusion"] == "This log cannot tell which way of choosing is best."


def test_no_exploration(tmp_path):
    log = invent(explore=0)
    log["arm"][1::2][5:] = "red"  # which so has all but five rows
    path = write(tmp_path, log)
    assert_only_logged(results(path), "Set the experiment's explore")
    assert "There was no exploration" in run(path).stdout
    assert results(path, "--target", "arm")["target"]["mean"] == pytest.approx(log["value"].mean())


def test_rows_with_no_probability(tmp_path):
    log = invent()
    log["probability"] = np.where(np.arange(3000) < 1200, None, log["probability"])
    path = write(tmp_path, log)
    found = results(path)
    assert_only_logged(found, "no probability in 1,200 of the 3,000 rows")
    part = found["cannot_tell"]["arms"]["green"]["part"]
    assert part["share"] == 0.6 and holds(part, 0.3)
    assert "Judged only on the rows that can tell" in run(path).stdout
    assert_only_logged(results(write(tmp_path, log, slice(1200))), "No row has a probability")
    assert holds(results(write(tmp_path, log, slice(1195, None)))["arms"]["green"], 0.3)


def test_a_few_rows_that_outweigh_the_rest(tmp_path):
    found = results(write(tmp_path, invent(explore=0.015)))
    assert found["arms"]["blue"] is None
    assert "effective sample is too small" in found["cannot_tell"]["arms"]["blue"]["reason"]


@pytest.mark.parametrize(("factor", "words"), [(0.7, "more than 1"), (1.4, "less than 1")])
def test_wrong_probabilities(tmp_path, factor, words):
    log = invent()
    log["probability"] *= factor
    assert_only_logged(results(write(tmp_path, log)), words)


def test_rounded_probabilities_will_do(tmp_path):
    log = invent(explore=1) | {"probability": np.full(3000, 0.33)}
    assert holds(results(write(tmp_path, log))["uniform"], 0.8 / 3)


def test_an_arm_that_came_late_in_better_times(tmp_path):
    rng, late = np.random.default_rng(0), np.arange(6000) >= 3000
    log = {
        "arm": ARMS[rng.integers(2 + late)],
        "value": 1 * (rng.random(6000) < 0.1 + 0.2 * late),
        "probability": 1 / (2 + late),
    }
    found = results(write(tmp_path, log))
    assert found["arms"]["blue"] is found["uniform"] is None
    assert "log the candidates" in found["cannot_tell"]["arms"]["blue"]["reason"]
    assert_only_logged(results(write(tmp_path, log), "--randomised"), "not given out in fixed")

    log["candidates"] = np.where(late, "", '["red", "green"]')
    for options in ([], ["--randomised"]):
        found = results(write(tmp_path, log), *options)
        assert found["arms"]["blue"] is None
        assert holds(found["uniform"], 0.2) and holds(found["arms"]["red"], 0.2)
        part = found["cannot_tell"]["arms"]["blue"]["part"]
        assert part["share"] == 0.5 and holds(part, 0.3) and holds(part["gain"], 0)


def test_a_gap_too_small_to_show_in_the_weights_average(tmp_path):
    log = invent(10_000, explore=0.06)
    assert results(write(tmp_path, log))["arms"]["blue"]
    log["arm"][:1200][log["arm"][:1200] == "blue"] = "green"
    assert results(write(tmp_path, log))["arms"]["blue"] is None


def test_shares_that_were_not_fixed(tmp_path):
    assert_only_logged(results(write(tmp_path, invent()), "--randomised"), "with 'context.device'")
    log = invent()
    log["Date"] = np.where(log.pop("context.device") == "phone", "1/2/2026", "2/2/2026")
    assert_only_logged(results(write(tmp_path, log), "--randomised"), "from day to day")


@pytest.mark.parametrize("keys", [["arm"], ["value"], ["arm", "day"], ["arm", "context.device"]])
def test_a_sorted_file_still_has_fixed_shares(tmp_path, keys):
    log = invent(6000, explore=1) | {"day": np.arange(6000) // 1500}
    unsorted = results(write(tmp_path, log), "--randomised")
    found = results(write(tmp_path, log, np.lexsort([log[key] for key in keys])), "--randomised")
    for way in ("uniform", "personalised"):
        assert found[way]["interval"] == pytest.approx(unsorted[way]["interval"], abs=0.002)


def test_a_target_that_names_no_arm(tmp_path):
    log = invent() | {"mine": ["red", "pink", ""] * 1000}
    found = results(write(tmp_path, log), "--target", "mine")
    assert found["target"] is None
    assert "spelled as the log spells it" in found["cannot_tell"]["target"]["reason"]


@pytest.mark.parametrize("rows", [1, 2, 7])
@pytest.mark.parametrize("scale", [1, 2.5, 0])
def test_a_handful_of_rows(tmp_path, rows, scale):
    log = invent(rows)
    log["value"] = (np.arange(rows) + 1) % 2 * scale
    path = write(tmp_path, log)
    assert not any(results(path)["arms"].values())
    assert "Collect a longer log" in run(path, "--randomised").stdout or rows < 7
