"""Visitors who differ: each device has its favourite arm."""

import numpy as np

from .api import ok

FEATURES = {"device": "category", "age": "number"}
REWARDS = {
    "binary": {"kind": "binary"},
    "revenue": {"kind": "revenue", "cap": 1000},
    "gaussian": {"kind": "gaussian"},
}
FAVOURITES = {"phone": "a", "desktop": "b"}


def serve(api, requests, experiment="ads"):
    requests = [{"experiment": experiment, **request} for request in requests]
    return ok(api.post("/select/batch", json={"requests": requests}))["results"]


def send_values(api, choices, values, **fields):
    """A value of None is no reward."""
    rewards = [
        {"decision": choice["decision"], "value": value, **fields}
        for choice, value in zip(choices, values, strict=True)
        if value is not None
    ]
    assert not rewards or api.reward_many(rewards)["rejected"] == 0


def visit(api, count, rng, **fields):
    """The choices for so many new visitors, and whether each got their favourite."""
    devices = rng.choice(list(FAVOURITES), count).tolist()
    requests = [
        {"context": {"device": d, "age": int(rng.integers(18, 80))}, "visitor": str(rng.random())}
        for d in devices
    ]
    choices = serve(api, [request | fields for request in requests])
    return choices, [FAVOURITES[d] == c["arm"] for d, c in zip(devices, choices, strict=True)]


def earned(kind, suited, rng):
    if kind == "gaussian":
        return rng.normal(1000 + suited)
    if rng.random() > (0.5 if suited else 0.1):
        return None
    return 1 if kind == "binary" else rng.lognormal(3, 0.5)


def teach(api, kind="binary", steps=5):
    rng = np.random.default_rng(1)
    for _ in range(steps):
        choices, suited = visit(api, 200, rng)
        send_values(api, choices, [earned(kind, each, rng) for each in suited])


def favourites_served(api):
    """The arm that a single select gives each device."""
    return {device: api.select(context={"device": device})["arm"] for device in FAVOURITES}


def segments(api, feature="device"):
    report = ok(api.get("/experiments/ads/report", params={"by": feature}))
    return {segment["value"]: segment for segment in report["segments"]}


def leaders(api, feature="device"):
    return {value: segment["leader"] for value, segment in segments(api, feature).items()}
