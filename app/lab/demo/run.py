"""A temporary server, a sample site and a crowd, wired together."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from ...client import Client
from ..server import temporary_server
from .ads import arms
from .crowd import EXPERIMENT, METRIC, STEP_SECONDS, Crowd
from .site import Site


@contextmanager
def demo_site(port: int | None) -> Iterator[Site]:
    with (
        temporary_server(port=port) as service,
        Client(service.url, service.key) as client,
        Site(service, Crowd(client)) as site,
        site.running(),
    ):
        experiment = {"name": EXPERIMENT, "arms": arms(site.url), "origins": [site.url]}
        features = {"device": "category"}
        # A little exploring finds a change of taste sooner.
        settings = {"exposure": "view", "explore": 0.1, "features": features}
        measures = {"holdout": {"share": 0.1, "arm": "tent"}, "metrics": {METRIC: {}}}
        client.call("POST", "/experiments", json=experiment | settings | measures)
        yield site


def send_visitors(crowd: Crowd) -> NoReturn:
    """At a steady rate, which does not make up for lost time."""
    while True:
        due = time.monotonic() + STEP_SECONDS
        crowd.visit()
        time.sleep(max(0, due - time.monotonic()))
