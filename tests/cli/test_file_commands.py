"""`upload`, `export`, `assign` and `report`, against one real server."""

import csv
import json
from datetime import date
from functools import partial
from itertools import count

import openpyxl
import pytest
from click.testing import CliRunner

from highdraw.cli import main
from highdraw.lab.server import temporary_server
from tests.support.api import Api, eventually, ok
from tests.support.traffic import change, click, differing_tastes
from tests.support.uploads import lines, tokens

NAMES = (f"test-{i}" for i in count())
LINKED = [{"name": name, "url": "https://example.com/sale"} for name in ("=Sale", "Größe; 1")]


@pytest.fixture(scope="module")
def server():
    with temporary_server() as server, Api(server.url, server.key) as server.api:
        yield server


@pytest.fixture
def highdraw(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        arguments = [*map(str, arguments), "--url", server.url]
        environment = {"HIGHDRAW_KEY": server.key}
        result = CliRunner().invoke(main, arguments, env=environment, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def name():
    return next(NAMES)


@pytest.fixture
def create(server, name):
    return partial(server.api.create, name, sticky=True)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "list.csv"


def test_upload_lists_rejected_rows_and_fails(highdraw, server, create, name, file):
    create()
    file.write_text(lines("decision", *tokens(server.api, 1, experiment=name), *["dnone"] * 12))
    output = highdraw("upload", file, status=1).output
    assert "1 counted, 0 duplicate, 12 rejected (12 unknown_decision).\nLine 3: decision" in output
    assert "And 2 more" in output
    assert json.loads(highdraw("upload", file, "--json", status=1).stdout)["duplicate"] == 1


def test_upload_reads_workbooks_and_json(highdraw, server, create, name, tmp_path):
    create()
    book = openpyxl.Workbook()
    for row in (["June"], ["Day", "Ad", "Impr.", "Clicks"], [date(2026, 6, 1), "a", 1200, 30]):
        book.active.append(row)
    book.save("report.xlsx")
    row = {"id": 1, "arm": "b", "impressions": 100, "successes": 4}
    (tmp_path / "report.json").write_text(json.dumps({"observations": [row]}))
    for report in ("report.xlsx", "report.json"):
        highdraw("upload", report, "--observations", "--experiment", name)
    assert [arm["successes"] for arm in server.api.arms(name).values()] == [30, 4]


def test_upload_names_its_own_option_for_a_doubtful_date(highdraw, create, name, file):
    create()
    file.write_text("date,ad,impressions,clicks\n03/04/2026,a,5,1\n")
    upload = partial(highdraw, "upload", file, "--observations", "--experiment", name)
    assert "--month-first" in upload(status=1).stderr
    assert "1 counted" in upload("--month-first").stdout


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16"])
def test_assign_keeps_the_list_as_it_is_and_can_be_rerun(
    highdraw, server, create, name, file, encoding
):
    create(LINKED, policy="uniform", seed=1)
    listed = ["Name;E-Mail;Zip", *(f'"Müller; {i}"; M{i}@example.com;00{i}' for i in range(20))]
    file.write_text(lines(*listed), encoding)
    written = highdraw("assign", name, file).stdout_bytes
    assert highdraw("assign", name, file).stdout_bytes == written
    header, *rows = written.decode(encoding).splitlines()
    assert header == f"{listed[0]};arm;decision;link"
    assert all(row.startswith(f"{own};") for row, own in zip(rows, listed[1:], strict=True))
    cells = list(csv.reader(rows, delimiter=";"))
    assert {row[3] for row in cells} == {"'=Sale", "Größe; 1"}
    assert server.api.select(name, visitor="m0@example.com")["decision"] == cells[0][4]
    assert server.api.get(cells[0][5]).headers["location"] == "https://example.com/sale"
    assert [server.api.total(field, name) for field in ("impressions", "successes")] == [20, 1]


def test_assign_turns_to_utf_8_for_arms_that_the_lists_encoding_lacks(highdraw, create, name, file):
    create(["春"])
    file.write_text("email,name\nann@example.com,Renée Müller\n", "cp1252")
    result = highdraw("assign", name, file, "--link-base=https://go.example/", "--encoding=cp1252")
    assert "Renée Müller,春,d" in result.stdout_bytes.decode("utf-8-sig")
    assert ",https://go.example/click/d" in result.stdout
    assert "lead nowhere" in result.stderr


def test_assign_reports_rows_that_it_did_not_record(highdraw, server, create, name, file):
    create(LINKED, default_arm="=Sale")
    ok(server.api.patch(f"/experiments/{name}", json={"state": "stopped"}))
    file.write_text("name,email\nAnn,ann@example.com\nBob,\n")
    result = highdraw("assign", name, file, status=1)
    assert result.stdout.splitlines()[1:] == [
        "Ann,ann@example.com,'=Sale,,https://example.com/sale",
        "Bob,,,,",
    ]
    assert "Line 2: served but not counted (stopped)" in result.stderr
    assert "Line 3: the recipient's cell is empty" in result.stderr


@pytest.mark.parametrize(
    ("sticky", "content", "words"),
    [
        (False, "email\nann\n", "sticky"),
        (True, "email,Arm\nann,a\n", "already has 'Arm'"),
        (True, "name\nann\n", "columns=visitor:"),
        (True, "email\n", "none to assign"),
        (True, "email\n" + "ann\n" * 3000 + "bob,extra\n", "Line 3002"),
    ],
    ids=range(5),
)
def test_a_refused_list_records_and_overwrites_nothing(
    highdraw, server, create, name, file, sticky, content, words
):
    create(sticky=sticky)
    file.write_text(content)
    (out := file.with_name("out.csv")).write_text("earlier")
    assert words in highdraw("assign", name, file, "-o", out, status=1).stderr
    assert "overwrite" in highdraw("assign", name, file, "-o", file, status=2).stderr
    assert (out.read_text(), server.api.total("impressions", name)) == ("earlier", 0)


def test_export_writes_all_or_nothing(highdraw, server, create, name, file):
    assert "none is named" in highdraw("export", name, "-o", file, status=1).stderr
    assert list(file.parent.iterdir()) == []
    create()
    server.api.select(name)
    highdraw("export", name, "-o", file)
    served = server.api.get(f"/experiments/{name}/decisions").content
    assert file.read_bytes() == highdraw("export", name).stdout_bytes == served


def test_report_shows_the_best_first_and_names_as_text(highdraw, server, create, name):
    arms = {"worst": 10, "[red]best\x1b[2J": 300, "middle": 100}
    create(list(arms))
    rows = [{"id": n, "arm": a, "impressions": 1000, "successes": n} for a, n in arms.items()]
    ok(server.api.post(f"/experiments/{name}/observations", json={"observations": rows}))
    verdict, _, _, _, first, second, note = highdraw("report", name, "--top", 2).output.splitlines()
    assert verdict.startswith(f"{name}: 3,000 impressions. [red]best [2J is the")
    assert first.split()[:4] == ["[red]best", "[2J", "1,000", "300"]
    assert (second.split()[0], note) == ("middle", "And 1 more; --top shows them.")
    eventually(lambda: server.api.report(name)["last_winner"])  # or it might come between the two
    assert json.loads(highdraw("report", name, "--json").output) == server.api.report(name)


def test_report_warns_when_rewards_have_stopped(highdraw, server, create, name):
    create(["a"])
    rows = [
        {"arm": "a", "at": f"2024-05-0{day}T12:00Z", "impressions": 1000, "successes": clicks}
        for day, clicks in enumerate([90, 90, 0, 0, 0], start=1)
    ]
    ok(server.api.post(f"/experiments/{name}/observations", json={"observations": rows}))
    output = highdraw("report", name).output
    assert output.startswith("Warning: clicks have stopped coming.")
    assert "Means leave out 3,000 impressions" in output


@pytest.mark.parametrize("reward", [{"kind": "gaussian"}, {"kind": "revenue", "cap": 9}])
def test_report_of_an_experiment_with_no_traffic(highdraw, create, name, reward):
    create(reward=reward)
    assert "No arm leads yet" in highdraw("report", name).output


def test_report_names_no_leader_before_a_hit_and_shows_revenue(highdraw, server, create, name):
    create(["a", "b"], reward={"kind": "revenue", "cap": 5000})
    choices = server.api.select_many(20, name)
    assert "too early to tell: there are no purchases yet" in highdraw("report", name).output
    server.api.reward(choices[0], value=1234.5)
    verdict, _, headings, _, first, *_ = highdraw("report", name).output.splitlines()
    assert f"{choices[0]['arm']} leads" in verdict
    assert (headings.split()[3], first.split()[3]) == ("Revenue", "1,234.50")


def test_report_tells_of_the_lift_the_guardrails_and_the_ending(highdraw, server, create, name):
    api, metrics = server.api, {"refund": {"max": 0.03}, "cost": {"kind": "gaussian"}}
    create(
        ["old", "new"],
        holdout={"share": 0.5, "arm": "old"},
        metrics=metrics,
        policy="uniform",
        seed=1,
    )
    assert "too little traffic yet" in highdraw("report", name).output
    new = [choice for choice in api.select_many(2000, name) if choice["arm"] == "new"]
    click(api, new)
    eventually(lambda: api.report(name)["last_winner"])
    refunded = new[::3]
    click(api, refunded, metric="refund")
    ok(api.post(f"/experiments/{name}/conclude"))
    told, _, refunds, costs = highdraw("report", name).output.split("\n\n")
    _, ending, lift, guardrail = told.splitlines()
    assert ending.endswith("and each visitor now gets old.")
    assert (
        lift.startswith("So far it has earned about ") and " more clicks than old; between " in lift
    )
    assert lift.endswith("Results that are still to come could reverse that.")
    assert guardrail == "new was paused by the guardrail on refund."
    assert refunds.startswith("refund, max 3.00%")
    rows = {row[0]: row[1:4] for row in map(str.split, refunds.splitlines()[2:])}
    assert rows["new"] == [str(len(new)), str(len(refunded)), f"{len(refunded) / len(new):.2%}"]
    assert ["new", str(len(new)), "0", "-", "-"] in map(str.split, costs.splitlines())
    change(api, "new", name, state="retired")
    assert "new was the provisional winner on" in highdraw("report", name).output


def test_report_sets_own_averages_apart_where_arms_had_unlike_visitors(highdraw, server, name):
    api = server.api
    api.create(name, ["a", "b", "c"], metrics={"open": {}}, policy="uniform", seed=1)
    change(api, "c", name, state="paused")
    click(api, api.select_many(200, name)[::2], metric="open")
    change(api, "c", name, state="active")
    click(api, api.select_many(100, name, eligible=["b", "c"]), metric="open")
    headings, _, *rows, note = highdraw("report", name).output.split("\n\n")[2].split("\n", 5)
    cells = {row[0]: row[3:] for row in map(str.split, rows)}
    b = api.report(name)["arms"][1]["metrics"]["open"]
    assert headings.split()[3:6] == ["Own", "average", "Mean"]
    assert cells["b"][:2] == [f"{b['average']:.2%}", f"{b['mean']:.2%}"]
    assert cells["c"] == ["100.00%", "-", "not", "comparable"]
    assert note.startswith("An own average is among the visitors that the arm got")


def test_report_ranks_features_and_splits_by_one(highdraw, server, create, name):
    declared = {"plan": "category", "device": "category"}
    create(["a", "b"], features=declared, policy="uniform", seed=1)
    assert "no results by device yet" in highdraw("report", name, "--by", "device").output
    differing_tastes(server.api, name)
    *_, features, segments = highdraw("report", name, "--by", "device").output.split("\n\n")
    gains = [line.split() for line in features.splitlines()[2:]]
    assert [feature for feature, _ in gains] == ["device", "plan"]
    assert float(gains[0][1].rstrip("%")) == pytest.approx(20, abs=4)
    rows = sorted(line.split()[:3] for line in segments.splitlines()[2:])
    assert rows == [["desktop", "1,500", "b"], ["phone", "1,500", "a"]]
    assert "not among the experiment's" in highdraw("report", name, "--by", "x", status=1).output
