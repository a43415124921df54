"""The files that `highdraw evaluate` reads, and what it prints."""

import gzip

import numpy as np
import openpyxl
import pytest

from tests.support.evaluation import holds, invent, results, run, write


def test_a_file_as_people_save_it_gives_the_same_results(tmp_path):
    log = invent(600) | {"context.spent": np.arange(600) * 7 % 50 + 0.5}
    path = write(tmp_path, log)
    clean, text = results(path), path.read_text()
    assert "context.spent (number)" in clean["notes"][0]

    german = text.replace(",", ";").replace(".", ",").replace("context,", "context.")
    german = german.replace("arm;value", "Anzeige;Klick").replace("phone", "Phone", 99)
    path.write_text(f"Unser Test\n\n{german}\n;;;\n", encoding="utf-16")
    assert results(path, "--columns", "arm:anzeige,value:Klick") == clean

    path.write_bytes(gzip.compress(text.encode()))
    assert results(path, "--features", "Device,spent") == clean

    book = openpyxl.Workbook()
    for row in [list(log), *zip(*(column.tolist() for column in log.values()), strict=True)]:
        book.active.append(row)
    book.save(tmp_path / "log.xlsx")
    assert results(tmp_path / "log.xlsx")["uniform"]["mean"] == pytest.approx(
        clean["uniform"]["mean"]
    )


def test_the_cells_say_which_features_are_numbers(tmp_path):
    numbers = np.arange(3000) % 100
    log = invent() | {
        "age": np.where(numbers, numbers.astype(str), "NA"),
        "zip": np.append(numbers[1:].astype(str), "SW1"),
        "size": numbers % 3,
        "page": numbers,
    }
    found = results(write(tmp_path, log), "--features", "age, zip, size, page:category")
    assert found["notes"] == [
        "Features: age (number), zip (category), size (category), page (category)."
    ]


@pytest.mark.parametrize(
    ("values", "options", "kind", "mean"),
    [
        ([1, None, None, None], [], "binary", 0.25),
        ([10, None, None, None], ["--kind=revenue"], "revenue", 2.5),
        ([10, 0, 0, 0, 0, 0, 0, None], [], "revenue", 1.25),
        ([10, None, None, None], ["--kind=gaussian"], "gaussian", 10),
        ([2, 4, 2, 4, 3, None], [], "gaussian", 3),
        ([-2, 4, None, None], [], "gaussian", 1),
        ([-2, 4, None, None], ["--kind=revenue"], "gaussian", 0.5),
    ],
)
def test_what_an_empty_value_means(tmp_path, values, options, kind, mean):
    log = {"arm": ["a"] * len(values) * 20, "value": values * 20}
    found = results(write(tmp_path, log), "--randomised", *options)
    assert (found["kind"], found["logged"]["mean"]) == (kind, pytest.approx(mean))


@pytest.mark.parametrize("given", [[4, 5], [0.25, 7.5], [0, 1]])
def test_sparse_scores_are_not_taken_for_earnings(tmp_path, given):
    path = write(tmp_path, {"arm": ["a"] * 200, "value": (given + [None] * 8) * 20})
    assert "80% of the values are empty. Add --kind" in run(path, "--randomised").stderr
    found = results(path, "--randomised", "--kind=gaussian")
    assert found["logged"]["mean"] == pytest.approx(np.mean(given))


def test_names_that_may_be_garbled_come_with_their_cure(tmp_path):
    (tmp_path / "log.csv").write_text("arm,value\n" + "Жук,1\nЩит,0\n" * 20, "cp1251")
    assert "option encoding" in " ".join(results(tmp_path / "log.csv", "--randomised")["notes"])


def test_a_rare_negative_value_may_be_a_refund(tmp_path):
    log = {"arm": ["a"] * 100, "value": [-1] + [3] * 49 + [None] * 50}
    assert "Add --kind" in run(write(tmp_path, log), "--randomised").stderr


def test_a_log_that_earned_nothing_is_not_sure_of_it(tmp_path):
    found = results(write(tmp_path, invent() | {"value": [None] * 3000}))
    assert found["conclusion"].startswith("No impression earned anything")
    assert found["arms"]["red"]["gain"]["interval"][1] > 0


def test_decisions_that_were_not_seen_are_no_impressions(tmp_path):
    log = invent(6000) | {"seen": np.arange(6000) // 2 % 2}
    log["value"] = np.where(log["value"] * log["seen"], 1, None)
    found = results(write(tmp_path, log))
    assert found["impressions"] == 3000 and holds(found["arms"]["green"], 0.3)


HEADER = "arm,value,probability,candidates,age\n"


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (HEADER, [], "The log has no rows"),
        ("arm,value\na,1\n", [], "add --randomised"),
        ("arm,sold\na,1\n", ["--randomised"], "columns=value:HEADING"),
        ("arm,value,seen\na,1,0\n", ["--randomised"], "No row is an impression"),
        (HEADER + "a,1,0.5,,\na,1,50,,\n", [], "Line 3: the cell under 'probability' must be"),
        (HEADER + "a,1,0,,\n", [], "Line 2: the cell under 'probability' must be above 0"),
        (HEADER + "a,1,1,,\nFrom Ann\n", [], "Line 3: the cell under 'arm' is in no other row"),
        (HEADER + "a,1e300,1,,\n", [], "too large"),
        (HEADER + "a,2,1,,\n", ["--kind=binary"], "is not 0 or 1"),
        (HEADER + "a,,1,,\n", ["--kind=gaussian"], "No impression has a score"),
        (HEADER + "a,2,1,,\na,3,1,,\na,,1,,\n", [], "33% of the values are empty. Add --kind"),
        (HEADER + "a,1,1,a b,\n", [], "a JSON list of arms"),
        (HEADER + 'a,1,1,"[""b""]",\n', [], "does not list the arm that was served"),
        (HEADER + "a,1,1,,old\n", ["--features=age:number"], "'old' under 'age' is not a number"),
        (HEADER + 'a,1,1,,"1,234"\n', ["--features=age"], "Set the option decimal"),
        (HEADER + "a,1,1,,\n", ["--features=city"], "--features names 'city', but the headings"),
        (HEADER + "a,1,1,,\n", ["--features=value"], "'value' cannot be a feature"),
        (HEADER + "a,1,1,,\n", ["--target=mine"], "--target names 'mine'"),
    ],
)
def test_a_fault_is_named(tmp_path, text, options, words):
    (tmp_path / "log.csv").write_text(text)
    outcome = run(tmp_path / "log.csv", *options)
    assert outcome.exit_code == 1 and words in outcome.stderr


def test_the_table_and_the_plot_keep_names_as_text(tmp_path):
    log = invent(600)
    log["arm"] = np.where(log["arm"] == "red", "[bold]$x^$\x1b[2J", log["arm"])
    printed = run(write(tmp_path, log), "--target=arm", "--plot", tmp_path / "ways.svg").stdout
    assert "Always [bold]$x^$ [2J" in printed and "\x1b" not in printed
    drawn = (tmp_path / "ways.svg").read_text()
    assert "Always [bold]$x^$ [2J" in drawn and "cannot tell" in drawn
