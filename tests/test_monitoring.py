from prometheus_client.parser import text_string_to_metric_families

from tests.support.api import Api, eventually, ok
from tests.support.docs import ROOT


def test_metrics_add_up_over_workers_and_name_nothing_of_the_users(start_server):
    server = start_server("--workers=2")
    eventually(lambda: server.log_file.read_text().count("Started on") == 2)
    server.api.create("secret-name", ["secret-arm"])
    for _ in range(20):
        with Api(server.url, server.key) as api:  # a new connection may reach either worker
            choice = api.select("secret-name")
            api.reward(choice)
            api.reward_many([{"decision": choice["decision"]}, {"decision": "x"}])
            api.request("PURGE", f"/secret-path/{choice['decision']}")
    ok(server.api.patch("/experiments/secret-name", json={"state": "stopped"}))
    server.api.select("secret-name")

    text = server.api.get("/metrics").text
    families = list(text_string_to_metric_families(text))
    values = {(s.name, *sorted(s.labels.values())): s.value for f in families for s in f.samples}
    assert values["highdraw_decisions_total",] == 20
    for outcome in ("counted", "duplicate", "unknown_decision"):
        assert values["highdraw_rewards_total", outcome] == 20
    assert values["highdraw_request_seconds_count", "/select", "200", "POST"] == 21
    assert values["highdraw_request_seconds_count", "/experiments/{name}", "200", "PATCH"] == 1
    assert values["highdraw_unrecorded_selects_total", "stopped"] == 1
    assert values["highdraw_commit_seconds_count",] >= 60
    assert values["highdraw_queue_depth",] <= 1
    assert "secret" not in text and "PURGE" not in text
    manual = (ROOT / "docs/operations.md").read_text()
    assert [family.name for family in families if family.name not in manual] == []
