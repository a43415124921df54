"""Filling an experiment through the API."""

import csv
import io
import random
from collections import Counter

from .api import ok


def observe(api, at=None, experiment="ads", **counts):
    """Each arm's (clicks, impressions)."""
    rows = [
        {"id": f"{arm} {at}", "arm": arm, "impressions": shown, "successes": clicks, "at": at}
        for arm, (clicks, shown) in counts.items()
    ]
    path = f"/experiments/{experiment}/observations"
    assert ok(api.post(path, json={"observations": rows}))["rejected"] == 0


def visit(api, visitors, experiment="ads", **fields):
    """Each visitor's choice."""
    requests = [{"experiment": experiment, "visitor": v, **fields} for v in visitors]
    results = ok(api.post("/select/batch", json={"requests": requests}))["results"]
    return dict(zip(visitors, results, strict=True))


def click(api, choices, **fields):
    receipt = api.reward_many([{"decision": choice["decision"], **fields} for choice in choices])
    assert receipt["rejected"] == 0, receipt


def play(api, rates, steps, per_step, rng, experiment="ads"):
    """Returns the arms that the last step served."""
    for _ in range(steps):
        choices = api.select_many(per_step, experiment)
        click(api, [c for c in choices if rng.random() < rates[c["arm"]]])
    return Counter(choice["arm"] for choice in choices)


def change(api, arm=None, experiment="ads", **fields):
    return ok(api.patch(f"/experiments/{experiment}{f'/arms/{arm}' if arm else ''}", json=fields))


def differing_tastes(api, experiment="ads", arms=("a", "b"), devices=("phone", "desktop")):
    """Each device likes its own one of `arms`, and `plan` makes no difference."""
    rng = random.Random(1)
    for _ in range(5):
        for device, liked in zip(devices, arms, strict=True):
            for plan in ("free", "paid"):
                choices = api.select_many(150, experiment, context={"device": device, "plan": plan})
                hits = [c for c in choices if rng.random() < (0.5 if c["arm"] == liked else 0.1)]
                api.reward_many([{"decision": choice["decision"]} for choice in hits])
        api.report(experiment)  # waits for a fit


def export(api, experiment="ads", **query):
    """The log's rows."""
    response = api.get(f"/experiments/{experiment}/decisions", params=query)
    assert response.status_code == 200, response.text
    return list(csv.DictReader(io.StringIO(response.text, newline="")))


def activity(api, *kinds, **query):
    """The items of these kinds, or of any, oldest first."""
    items = ok(api.get("/activity", params=query))["items"]
    return [item for item in items[::-1] if not kinds or item["kind"] in kinds]
