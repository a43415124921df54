"""Filling an experiment through the API."""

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
