import logging
from uuid import uuid4

import pytest

from highdraw.main import ENDPOINTS
from tests.support.api import ok, refused

ORIGIN = "https://shop.example"
LINKED = [{"name": name, "url": f"https://example.com/{name}"} for name in "ab"]
PUBLIC = "203.0.113.7"


@pytest.fixture
def page(worker, api):
    api.create(arms=LINKED, origins=[ORIGIN])
    return worker.browser()


def test_a_listed_origin_selects_and_rewards_and_may_read_the_answers(api, page):
    response = page.post("/select", json={"experiment": "ads", "visitor": str(uuid4())})
    assert response.headers["access-control-allow-origin"] == ORIGIN
    assert page.reward(ok(response), value=1) == "counted"
    assert (api.total("impressions"), api.total("successes")) == (1, 1)
    assert page.try_reward(decision="x").headers["access-control-allow-origin"] == ORIGIN


def test_a_preflight_allows_json_but_no_key(worker, page):
    allowed = page.options("/reward")
    assert (allowed.status_code, allowed.headers["access-control-allow-headers"]) == (
        204,
        "content-type",
    )
    assert (
        "access-control-allow-origin"
        not in worker.browser("https://else.example").options("/reward").headers
    )


def test_every_other_call_needs_a_key(page):
    public = ("/select", "/impression", "/click", "/healthz", "/readyz")
    for endpoint in ENDPOINTS:
        if not endpoint.path.startswith(public) and endpoint.path != "/reward":
            response = page.request(endpoint.method, endpoint.path.replace("{name}", "ads"))
            refused(response, 401, "unauthorized")


def test_every_other_field_needs_a_key(api, page, clock):
    choice = page.select()
    for fields in (
        {"seed": 1},
        {"eligible": ["a"]},
        {"exclude": []},
        {"visitor": "ann@example.com"},
    ):
        refused(
            page.post("/select", json={"experiment": "ads", **fields}), 401, "unauthorized", *fields
        )
    refused(
        page.post("/select/slate", json={"experiment": "ads", "slots": 21}), 401, "unauthorized"
    )
    for fields in ({"id": "1"}, {"at": clock.text()}, {"replace": True}, {"experiment": "ads"}):
        refused(page.try_reward(choice, **fields), 401, "unauthorized", *fields)
    refused(page.try_reward(experiment="ads", visitor=str(uuid4()), id="1"), 401, "unauthorized")
    assert (api.total("impressions"), api.total("successes")) == (1, 0)


def test_other_experiments_origins_and_kinds_are_out_of_reach(worker, api, page):
    api.create("private")
    api.create("shop", origins=[ORIGIN], reward={"kind": "revenue", "cap": 9})
    answers = {page.post("/select", json={"experiment": name}).text for name in ("private", "none")}
    assert len(answers) == 1 and "unauthorized" in answers.pop()
    token = {"decision": api.select("private")["decision"]}
    for path in ("/reward", "/impression"):
        refused(page.post(path, json=token), 401, "unauthorized")
    refused(page.try_reward(page.select("shop"), value=1), 401, "unauthorized", "revenue")
    for stranger in (
        worker.browser("https://shop.example.evil"),
        worker.browser("null"),
        worker.client(),
    ):
        refused(stranger.post("/select", json={"experiment": "ads"}), 401, "unauthorized")
    ok(api.patch("/experiments/ads", json={"origins": []}))
    refused(page.post("/select", json={"experiment": "ads"}), 401, "unauthorized")


AUTOMATED = [
    {"user_agent": "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"},
    {"sec_purpose": "prefetch;prerender"},
    {"purpose": "prefetch"},
]


@pytest.mark.parametrize("headers", AUTOMATED)
def test_bots_and_prefetches_are_served_but_not_counted(worker, api, page, headers):
    bot, real = worker.browser(**headers), page.select()
    choice = bot.select()
    assert (choice["arm"] in "ab", choice["decision"], choice["unrecorded"]) == (True, None, "bot")
    leads_to = bot.get(f"/click/{real['decision']}").headers.get("location")
    assert leads_to == (real["url"] if "user_agent" in headers else None)  # a prefetch is declined
    assert bot.reward(real) == "ignored"
    assert (api.total("impressions"), api.total("successes")) == (1, 0)
    assert api.report()["unrecorded"]["bot"] == 1


def test_keyed_traffic_is_never_filtered(worker, page):
    headers = {"user-agent": "Googlebot/2.1", "origin": ORIGIN}
    keyed = worker.client(worker.settings.current_admin_key(), headers, PUBLIC)
    assert {keyed.reward(keyed.select()) for _ in range(25)} == {"counted"}


@pytest.mark.both_databases
def test_a_click_counts_once_and_always_leads_on(worker, api, page, clock):
    reader = worker.client(headers={"user-agent": page.headers["user-agent"]})
    clicked, peeked, late = (page.select() for _ in range(3))
    responses = [reader.get(f"/click/{clicked['decision']}") for _ in range(2)]
    responses.append(reader.head(f"/click/{peeked['decision']}"))
    clock.skip(days=8)
    ok(api.patch(f"/experiments/ads/arms/{late['arm']}", json={"state": "retired"}))
    responses.append(reader.get(f"/click/{late['decision']}"))
    for response, choice in zip(responses, (clicked, clicked, peeked, late), strict=True):
        assert (response.status_code, response.headers["location"]) == (302, choice["url"])
        assert response.headers["cache-control"] == "no-store"
    assert api.total("successes") == 1
    refused(reader.get("/click/dforged"), 404, "unknown_decision")


def test_a_click_needs_a_url_and_earns_no_revenue(api):
    api.create(
        arms=["plain", {"name": "linked", "url": "https://example.com/春"}],
        reward={"kind": "revenue", "cap": 9},
    )
    refused(api.get(f"/click/{api.select(eligible=['plain'])['decision']}"), 404, "no_url")
    response = api.get(f"/click/{api.select(eligible=['linked'])['decision']}")
    assert response.headers["location"] == "https://example.com/%E6%98%A5"
    assert api.total("purchases") == 0


def test_one_address_clicking_a_thousand_times_counts_its_allowance(worker, api, page):
    clicker = worker.browser(address=PUBLIC)
    choices = api.select_many(1000, eligible=["b"])
    assert [clicker.reward(choices[0]) for _ in range(3)] == ["counted", "duplicate", "duplicate"]
    statuses = [clicker.try_reward(choice) for choice in choices[1:500]]
    assert {clicker.get(f"/click/{c['decision']}").status_code for c in choices[500:]} == {302}
    assert api.total("successes") == 20
    refused(statuses[19], 429, "rate_limit")
    assert 3000 < int(statuses[19].headers["retry-after"]) <= 3600
    assert clicker.select()["unrecorded"] == "rate_limit"
    assert worker.browser(address="203.0.113.8").select()["decision"]


@pytest.mark.parametrize(
    ("peer", "forwarded", "recorded"),
    [
        ("203.0.113.7", "", 3),
        ("203.0.113.{}", "", 6),
        ("2001:db8::{}", "", 3),
        ("2001:db8:{}::1", "", 6),
        ("::ffff:203.0.113.{}", "", 6),
        ("127.0.0.1", "", 6),
        ("172.17.0.1", "203.0.113.7", 3),
        ("172.17.0.1", "203.0.113.{}", 6),
        ("127.0.0.1", "203.0.113.{}", 6),
        ("127.0.0.1", "198.51.100.{}, 203.0.113.7", 3),
        ("127.0.0.1", "203.0.113.7:500{}", 3),
        ("127.0.0.1", "[2001:db8::1]:500{}, 127.0.0.1", 3),
        ("203.0.113.7", "198.51.100.{}", 3),
    ],
)
def test_which_addresses_share_an_allowance(start_worker, peer, forwarded, recorded):
    worker = start_worker(decisions_per_minute=3)
    worker.api.create(origins=[ORIGIN])
    for i in range(6):
        headers = {"x_forwarded_for": forwarded.format(i)} if forwarded else {}
        worker.browser(address=peer.format(i), **headers).select()
    report = worker.api.report()
    assert (report["impressions"], report["unrecorded"]["rate_limit"]) == (recorded, 6 - recorded)


def test_the_default_allowance_is_120_decisions(worker, api, page):
    reader = worker.browser(address=PUBLIC)
    for _ in range(65):
        ok(reader.post("/select/slate", json={"experiment": "ads", "slots": 20}))
    assert api.total("impressions") == 120


def test_an_untrusted_proxy_is_warned_of_once(worker, page, caplog):
    with caplog.at_level(logging.WARNING, "highdraw"):
        for i in range(3):
            worker.browser(address="198.51.100.2", x_forwarded_for=f"203.0.113.{i}").select()
    assert ["HIGHDRAW_TRUSTED_PROXIES" in line for line in caplog.messages] == [True]


def test_a_limited_sticky_visitor_keeps_their_arm(start_worker):
    worker = start_worker(decisions_per_minute=5)
    worker.api.create(arms=list("abcdefghij"), origins=[ORIGIN], sticky=True)
    office, visitors = worker.browser(address=PUBLIC), [str(uuid4()) for _ in range(5)]
    assert all(office.select(visitor=visitors[0])["decision"] for _ in range(9))
    first = [office.select(visitor=visitor)["arm"] for visitor in visitors]
    again = [office.select(visitor=visitor) for visitor in visitors]
    assert [(c["arm"], c["unrecorded"]) for c in again] == [(arm, "rate_limit") for arm in first]
