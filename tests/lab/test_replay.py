import json
import os
import random
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from highdraw.cli.replay import replay
from highdraw.files import format_rows
from highdraw.lab.server import free_port, temporary_server
from tests.support.api import Api, eventually, ok

ROOT = Path(__file__).parents[2]
ARMS = ["[bold]x[/bold]", "$a^{b$", "春 :smile:", "=1+1"]
CELLS = np.random.RandomState(3).random_sample((60, 4)) < [0.2, 0.3, 0.8, 0.1]


@pytest.fixture(scope="module")
def server():
    with temporary_server() as server, Api(server.url, server.key) as server.api:
        server.api.create("mine")
        yield server


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "table.csv"
    path.write_bytes(format_rows([ARMS, *CELLS.tolist()], ";").encode("utf-16"))
    return path


@pytest.fixture
def run(server):
    def run(*arguments, url=server.url, key=server.key):
        arguments = ["--url", url, *map(str, arguments)]
        environment = {"HIGHDRAW_ADMIN_KEY": key}
        return CliRunner().invoke(replay, arguments, env=environment, catch_exceptions=False)

    return run


def experiments(server):
    return [item["name"] for item in ok(server.api.get("/experiments"))["items"]]


def thompson_by_hand(seed, batch):
    rng = np.random.RandomState(seed)
    shown, clicks, withheld = np.zeros((3, len(ARMS)), dtype=int)
    for number, row in enumerate(CELLS, 1):
        arm = rng.beta(1 + clicks, 1 + shown - clicks).argmax()
        shown[arm] += 1
        withheld[arm] += row[arm]
        if number % batch == 0:
            clicks, withheld = clicks + withheld, 0 * withheld
    return shown.tolist(), (clicks + withheld).tolist()


@pytest.mark.parametrize("batch", [1, 25])
def test_thompson_matches_a_plain_loop(run, table, batch):
    outcome = run(table, "--policies=thompson", "--seeds=1,7", "--batch", batch, "--json")
    row = json.loads(outcome.stdout)["scoreboard"][1]
    totals = []
    for seed, found in zip([1, 7], row["runs"], strict=True):
        shown, clicks = thompson_by_hand(seed, batch)
        winner = ARMS.index(found["winner"]["arm"])
        assert (found["showings"], found["clicks"]) == (shown, sum(clicks))
        assert found["winner"]["alpha"] == 1 + clicks[winner]
        totals.append(sum(clicks))
    assert row["regret"] == CELLS[:, 2].sum() - np.mean(totals)


def test_random_matches_a_plain_loop_and_json_repeats(run, table):
    first, second = (run(table, "--policies=Random,ucb", "--json").stdout for _ in range(2))
    rng = random.Random(111)
    assert json.loads(first)["scoreboard"][1]["clicks"] == sum(r[rng.randrange(4)] for r in CELLS)
    assert first == second


def test_tables_and_plot_keep_names_as_text_and_the_server_is_left_as_it_was(
    run, table, server, tmp_path
):
    printed = run(table, "--seeds=1,2", "--plot", tmp_path / "out.svg").stdout
    for text in [*ARMS, "Clairvoyant", "Auto", "Thompson", "UCB", "Random", "Clicks by seed"]:
        assert text in printed
    picture = (tmp_path / "out.svg").read_text(encoding="utf-8")
    assert all(text in picture for text in [*ARMS, "Selections", "Regret", "Final beliefs"])
    assert experiments(server) == ["mine"]
    assert server.api.total("impressions", "mine") == 0


def test_a_wide_table_with_no_clicks(run, tmp_path):
    path = tmp_path / "wide.csv"
    path.write_text(format_rows([[f"ad{n}" for n in range(300)], [0] * 300]), newline="")
    outcome = run(path, "--policies=ucb", "--plot", tmp_path / "out.png")
    assert "the 20 most shown" in outcome.stdout
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--policies=greedy"], "'greedy' is not one of 'auto', 'thompson'"),
        (["--seeds=1,x"], "'x' is not a valid integer"),
        (["--seeds=-1"], "not in the range"),
        (["--batch=0"], "not in the range"),
        (["--plot=out.doc"], ".png"),
        (["--plot=no/such/out.png"], "does not exist"),
    ],
)
def test_bad_options_are_refused_before_anything_runs(run, arguments, message):
    outcome = run(*arguments)
    assert outcome.exit_code == 2
    assert message in outcome.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [("A,B\n1,0\n1,1\n2,1\n", "Line 4: '2' under 'A'"), ("A,B\n", "has no rows")],
)
def test_a_bad_table_is_explained(run, table, content, message):
    table.write_text(content)
    outcome = run(table)
    assert outcome.exit_code == 1
    assert message in outcome.stderr


def test_a_server_that_refuses_or_is_absent(run, table):
    assert "key" in run(table, key="wrong").stderr
    assert "Is Highdraw running" in run(table, url=f"http://127.0.0.1:{free_port()}").stderr


def start_script(*arguments, **environment):
    return subprocess.Popen(
        [sys.executable, ROOT / "scripts" / "replay.py", *arguments],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def test_with_no_file_it_simulates_and_says_so_on_any_terminal(tmp_path):
    with start_script("--rounds=20", TMPDIR=str(tmp_path), PYTHONIOENCODING="ascii") as script:
        assert "20 rounds of 10 ads, simulated" in script.communicate()[0]
    assert script.returncode == 0
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_no_server_or_folder(tmp_path, number):
    with start_script(TMPDIR=str(tmp_path)) as script:
        log = eventually(lambda: next(tmp_path.glob("*/server-*.log"), None))
        address = ("127.0.0.1", int(log.stem.removeprefix("server-")))

        def listening():
            with socket.socket() as probe:
                return probe.connect_ex(address) == 0

        eventually(listening)
        script.send_signal(number)
        assert script.communicate()[0].strip() == "Aborted!"
    assert not listening()
    assert not list(tmp_path.iterdir())


def test_an_interruption_deletes_its_experiments(server):
    with start_script("--url", server.url, HIGHDRAW_ADMIN_KEY=server.key) as script:
        eventually(lambda: len(experiments(server)) == 5)
        script.send_signal(signal.SIGINT)
        assert script.communicate()[0].strip() == "Aborted!"
    assert experiments(server) == ["mine"]


def test_the_docs_cover_every_option():
    page = (ROOT / "docs" / "replay.md").read_text(encoding="utf-8")
    assert [option for option in replay.params[1:] if f"`{option.opts[0]}" not in page] == []
