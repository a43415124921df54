"""Broken tracking, in worlds whose true rates are known."""

import asyncio
import random
from collections import Counter

import pytest

from highdraw.service.learning.period_cache import PeriodCache
from tests.support.api import eventually
from tests.support.dashboard import ADS, sign_in, text_of
from tests.support.traffic import activity, click, observe

RATES = {"a": 0.16, "b": 0.10, "c": 0.05}
REWARDS = {"binary": {}, "revenue": {"cap": 100}, "gaussian": {}}


class Site:
    """Each step serves a batch, reports what the working links earned, and lets time pass."""

    def __init__(self, api, clock, kind="binary", **settings):
        self.api, self.clock, self.kind, self.rng = api, clock, kind, random.Random(1)
        self.unsent = []
        api.create(arms=list(RATES), reward={"kind": kind, **REWARDS[kind]}, seed=1, **settings)

    def run(self, steps, working=RATES, size=300, minutes=60, **fields):
        """Returns each arm's share of the traffic."""
        served = Counter()
        for _ in range(steps):
            choices = self.api.select_many(size, **fields)
            served.update(choice["arm"] for choice in choices)
            earned = [each for each in choices if self.rng.random() < RATES[each["arm"]]]
            self.unsent += [self.reward(each) for each in earned if each["arm"] not in working]
            self.send([self.reward(each) for each in earned if each["arm"] in working])
            self.clock.skip(minutes=minutes)
        return {arm: served[arm] / served.total() for arm in RATES}

    def reward(self, choice):
        score = self.rng.gauss(50 * RATES[choice["arm"]], 1)
        value = {"binary": 1, "revenue": self.rng.uniform(0.5, 1.5), "gaussian": score}[self.kind]
        return {"decision": choice["decision"], "value": value}

    def send(self, rewards):
        assert not rewards or self.api.reward_many(rewards)["rejected"] == 0

    def upload(self):
        self.send(self.unsent)
        self.unsent = []

    def notices(self):
        return [item["kind"] for item in activity(self.api, "rewards_stopped", "rewards_resumed")]

    def assert_true_estimate(self, *warnings):
        report, truth = self.api.report(), RATES["a"] * (50 if self.kind == "gaussian" else 1)
        assert report["warnings"] == list(warnings)
        assert report["leader"] == "a"
        assert report["arms"][0]["mean"] == pytest.approx(truth, rel=0.15)
        return report


@pytest.mark.parametrize(
    ("kind", "policy"),
    [("binary", "auto"), ("binary", "thompson"), ("revenue", "auto"), ("gaussian", "thompson")],
)
@pytest.mark.usefixtures("repeatable")
def test_an_outage_is_announced_and_spoils_no_estimate(worker, api, clock, kind, policy):
    site = Site(api, clock, kind, policy=policy)
    site.run(10)
    site.assert_true_estimate()
    site.run(10, working=())
    site.assert_true_estimate("rewards_stopped")
    assert min(site.run(2, working=()).values()) > 0.05
    site.run(10)
    report = site.assert_true_estimate()
    assert report["impressions"] == sum(arm["impressions"] for arm in report["arms"]) == 9600
    assert site.notices() == ["rewards_stopped", "rewards_resumed"]
    assert report["left_out"] == (0 if kind == "gaussian" else pytest.approx(3600, abs=500))
    worker.restart()
    site.run(8, size=1000)  # which merges every period of the silence
    assert site.assert_true_estimate()["left_out"] <= report["left_out"]
    assert site.run(1)["a"] > 0.8
    site.upload()
    assert site.assert_true_estimate()["left_out"] == 0
    assert len(site.notices()) == 2


@pytest.mark.both_databases
def test_two_workers_give_each_notice_once_with_nobody_asking(start_worker, clock):
    site, _ = Site(start_worker().api, clock), start_worker()
    site.run(5)
    site.run(8, working=())
    eventually(lambda: site.notices() == ["rewards_stopped"])
    site.upload()
    eventually(lambda: site.notices() == ["rewards_stopped", "rewards_resumed"])
    assert "The missing ones have come too" in activity(site.api, "rewards_resumed")[0]["text"]
    assert site.assert_true_estimate()["left_out"] == 0


def test_rewards_that_come_during_a_review_end_no_silence_as_lost(api, clock, monkeypatch):
    site = Site(api, clock, policy="uniform")
    site.run(5)
    site.run(8, working=())
    assert site.api.report()["warnings"] == ["rewards_stopped"]
    late, site.unsent = [site.unsent], []

    async def evidence(*arguments, fetch=PeriodCache.evidence, **options):
        found = await fetch(*arguments, **options)
        if options["exact"] and late:
            await asyncio.to_thread(site.send, late.pop())
        return found

    monkeypatch.setattr(PeriodCache, "evidence", evidence)
    site.api.report()
    assert site.assert_true_estimate()["left_out"] == 0
    [resumed] = activity(site.api, "rewards_resumed")
    assert "The missing ones have come too" in resumed["text"]


@pytest.mark.parametrize(("kind", "policy"), [("binary", "thompson"), ("gaussian", "auto")])
@pytest.mark.usefixtures("repeatable")
def test_traffic_leaves_a_leader_that_is_silent_alone(worker, api, clock, kind, policy):
    site = Site(api, clock, kind, policy=policy)
    site.run(10)
    site.run(4, working=("b", "c"), eligible=["a"])
    assert api.report()["warnings"] == ["rewards_stopped"]
    site.run(2, working=("b", "c"))
    report = api.report()
    assert (report["warnings"], report["left_out"]) == ([], 0)
    assert activity(api, "rewards_resumed")[0]["after"]["silent_arms"] == ["a"]
    assert "though other arms have. Check its link." in text_of(sign_in(worker).get(ADS))
    assert site.run(3, working=("b", "c"))["a"] < 0.1
    if kind == "binary":
        assert api.report()["leader"] == "b"
    else:  # its scores still stand, so it returns once its link is mended
        site.run(3)
        api.report()
        assert site.run(1)["a"] > 0.8


@pytest.mark.usefixtures("repeatable")
def test_the_contextual_model_leaves_an_outage_out(api, clock):
    site, phone = Site(api, clock, features={"device": "category"}), {"device": "phone"}
    site.run(8, context=phone)
    site.run(10, working=(), context=phone)
    site.assert_true_estimate("rewards_stopped")
    site.run(4, context=phone)
    site.assert_true_estimate()


@pytest.mark.usefixtures("repeatable")
def test_nightly_uploads_raise_no_alarm_until_they_stop(api, clock):
    site = Site(api, clock)
    for hours in (6, 24, 24, 24, 72, 24):  # it starts in the evening, and rests at the weekend
        site.run(hours // 3, working=(), size=200, minutes=180)
        assert api.report()["warnings"] == []
        site.upload()
    assert site.notices() == []
    site.run(16, working=(), size=400, minutes=720)
    site.assert_true_estimate("rewards_stopped")


@pytest.mark.usefixtures("repeatable")
def test_a_quiet_weekend_and_an_unsent_mailing_raise_no_alarm(api, clock):
    site = Site(api, clock)
    site.run(10)
    site.run(6, working=(), size=10, minutes=600)
    assert api.report()["warnings"] == []
    site.run(2)
    site.run(5, working=(), size=1000, minutes=1)
    site.run(10, working=(), size=1, minutes=300)
    assert api.report()["warnings"] == []
    assert site.notices() == []


def test_reports_of_traffic_served_elsewhere_can_stop_too(worker, api, clock):
    api.create()
    for day in range(8):
        clicks = (80, 50) if day < 4 else (0, 0)
        observe(api, clock.text(days=day - 9), a=(clicks[0], 1000), b=(clicks[1], 1000))
    report = api.report()
    assert (report["warnings"], report["left_out"]) == (["rewards_stopped"], 8000)
    assert [arm["mean"] for arm in report["arms"]] == pytest.approx([0.08, 0.05], abs=0.002)
    person = sign_in(worker)
    assert "Results have stopped. Next to no" in text_of(person.get(ADS))
    assert "Results stopped" in text_of(person.get("/"))
    observe(api, clock.text(), a=(80, 1000), b=(50, 1000))
    assert "The estimates leave out 8,000 impressions" in text_of(person.get(ADS))
    assert "Results stopped" not in text_of(person.get("/"))


def test_an_outage_trips_no_guardrail_but_a_real_shortfall_does(api, clock):
    metrics = {"open": {"min": 0.2}}
    api.create(policy="uniform", metrics=metrics, reward_window=60)

    def run(steps, opens):
        for _ in range(steps):
            choices = api.select_many(200)
            for arm, share in opens.items():
                own = [choice for choice in choices if choice["arm"] == arm]
                click(api, own[:3])
                click(api, own[:: round(1 / share)], metric="open")
            clock.skip(hours=1)
        click(api, [{"decision": api.select()["decision"]}], metric="open")  # enforces at once
        return [arm["state"] for arm in api.arms().values()]

    assert run(5, {"a": 0.25, "b": 0.25}) == ["active", "active"]
    assert run(8, {}) == ["active", "active"]  # before the alarm
    assert run(20, {}) == ["active", "active"]
    assert run(3, {"a": 0.25, "b": 0.25}) == ["active", "active"]
    assert run(12, {"a": 0.25, "b": 0.05}) == ["active", "paused"]
    assert api.report()["winner"] is None
