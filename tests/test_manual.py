"""The manual is complete, and its examples work."""

import re

import pytest

from highdraw.cli import main
from highdraw.main import ENDPOINTS
from highdraw.service.schemas.errors import STATUSES
from highdraw.settings import Settings
from tests.support.api import ok
from tests.support.commands import assert_adds_up, settings_of, traffic, wait_for_more
from tests.support.docs import ROOT, blocks, run_page, run_shell
from tests.support.postgres import programs

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def test_every_setting_is_documented_and_no_other():
    named = set(re.findall(r"HIGHDRAW_[A-Z_]+", MANUAL)) - {"HIGHDRAW_TEST_DATA"}
    assert named == {f"HIGHDRAW_{field.upper()}" for field in Settings.model_fields}


def test_every_command_option_and_endpoint_is_documented():
    public = [e for e in ENDPOINTS if e._documentation.get("include_in_schema", True)]
    wanted = [f"`highdraw {name}" for name in main.commands]
    wanted += [re.sub(r":\w+", "", endpoint.path) for endpoint in public]
    for command in main.commands.values():
        wanted += [p.opts[0] for p in command.params if p.opts[0].startswith("--")]
    assert [words for words in wanted if words not in MANUAL] == []


def test_every_error_code_is_documented_with_its_status():
    rows = re.findall(r"^\| (\d{3}) \| (.*?) \|", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    listed = {code: int(status) for status, codes in rows for code in re.findall(r"\w+", codes)}
    assert listed == STATUSES


def test_every_page_is_listed_and_every_link_leads_somewhere():
    readme = PAGES[0].read_text()
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
                assert anchor in slugs, (page.name, file, anchor)


def test_the_readme_and_the_pages_on_the_api_and_teams_run(start_server):
    server = start_server()
    for page in ("README.md", "docs/api.md", "docs/teams.md"):
        run_page(page, server)
    assert [server.api.total("successes", name) for name in ("hello", "banner")] == [1, 0]
    run_shell(*blocks("docs/operations.md", "sh", "The admin key"), server)
    assert f"Bearer {server.key}" != server.api.headers["authorization"]


def test_the_context_page_runs(start_server):
    server = start_server()
    run_page("docs/context.md", server)
    assert server.api.total("successes", "offer") == 940


@pytest.mark.both_databases
def test_a_backup_made_under_load_restores_whole(start_server, database, request):
    page = "docs/operations.md" if database == "sqlite" else "docs/postgresql.md"
    back_up, restore = blocks(page, "sh", "Backup and restore")
    server, variables = start_server(), {}
    if database == "postgres":
        back_up, restore = (f'PATH="{programs()}:$PATH"\n{code}' for code in (back_up, restore))
        variables["URL"] = request.getfixturevalue("postgres").new_database()
    server.api.create()
    with traffic(server, clients=2) as seen:
        wait_for_more(seen, 100)
        earlier = [{"decision": token} for token in seen.rewarded]
        run_shell(back_up, server)
        wait_for_more(seen, 20)
    server.kill()
    run_shell(restore, server, **variables)
    server.environment["HIGHDRAW_DATABASE_URL"] = variables.get("URL", "")
    server.start()
    assert server.api.reward_many(earlier)["duplicate"] == len(earlier) > 0
    assert server.api.try_reward(decision=seen.decisions[-1]).status_code == 404
    assert_adds_up(settings_of(server))


def test_the_move_to_postgres_runs(start_server, postgres):
    server, url = start_server(), postgres.new_database()
    server.api.create()
    choice = server.api.select()
    server.stop()
    run_shell(*blocks("docs/postgresql.md", "sh", "Moving from SQLite"), server, URL=url)
    assert ok(start_server(HIGHDRAW_DATABASE_URL=url).api.try_reward(choice)) == {
        "status": "counted"
    }
