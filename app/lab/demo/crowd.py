"""The demo's simulated visitors."""

import random
from collections import Counter, deque
from typing import Any

from ...client import Client
from .ads import ADS

EXPERIMENT = "ads"
STEP_SECONDS = 0.25
STEP_VISITORS = 50
RECENT_STEPS = 8
FAVOURITE_RATE = 0.4
OTHER_RATE = 0.02


class Crowd:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._random = random.Random()
        self._rates = {name: ad.rate for name, ad in ADS.items()}
        self._recent: deque[list[str]] = deque(maxlen=RECENT_STEPS)
        self.traffic: dict[str, Any] = {}

    def favour(self, favourite: str) -> None:
        """One click among thousands would not show, so the crowd takes up the newcomer's taste."""
        self._rates = {name: FAVOURITE_RATE if name == favourite else OTHER_RATE for name in ADS}

    def visit(self) -> None:
        requests = [{"experiment": EXPERIMENT}] * STEP_VISITORS
        results = self._client.call("POST", "/select/batch", json={"requests": requests})["results"]
        # The experiment may have been stopped or edited in the dashboard.
        choices = [result for result in results if result.get("decision")]
        rates = self._rates
        rewards = [
            # A reward of 0 says that the ad was seen and not clicked.
            {
                "decision": choice["decision"],
                "value": self._random.random() < rates.get(choice["arm"], OTHER_RATE),
            }
            for choice in choices
        ]
        if rewards:
            self._client.call("POST", "/reward/batch", json={"rewards": rewards})
        self._recent.append([choice["arm"] for choice in choices])
        shown = Counter(arm for step in self._recent for arm in step)
        self.traffic = {
            name: {"share": shown[name] / max(shown.total(), 1), "rate": rate}
            for name, rate in rates.items()
        }
