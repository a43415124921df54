"""The demo's simulated visitors."""

import random
from collections import Counter, deque
from typing import Any

from ...client import Client
from .ads import ADS, DEVICES

EXPERIMENT = "ads"
METRIC = "order"
STEP_SECONDS = 0.25
STEP_VISITORS = 25  # on each device
RECENT_STEPS = 8
FAVOURITE_RATE = 0.4
OTHER_RATE = 0.02
ORDER_RATE = 0.2  # of those who click


class Crowd:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._random = random.Random()
        self._rates = {
            device: {name: ad.rates[i] for name, ad in ADS.items()}
            for i, device in enumerate(DEVICES)
        }
        self._recent: deque[list[tuple[str, str]]] = deque(maxlen=RECENT_STEPS)
        self.favourite: str | None = None
        self.traffic: dict[str, Any] = {}

    def favour(self, favourite: str) -> None:
        """One click among thousands would not show, so all on desktops take up that taste."""
        self.favourite = favourite
        self._rates["desktop"] = dict.fromkeys(ADS, OTHER_RATE) | {favourite: FAVOURITE_RATE}

    def visit(self) -> None:
        devices = DEVICES * STEP_VISITORS
        requests = [{"experiment": EXPERIMENT, "context": {"device": each}} for each in devices]
        results = self._select(requests)
        if "error" in results[0]:  # the feature may have been removed in the dashboard
            results = self._select([{"experiment": EXPERIMENT}] * len(devices))
        # The experiment may have been stopped or deleted there too.
        served = [pair for pair in zip(devices, results, strict=True) if pair[1].get("decision")]
        rewards = [
            # A reward of 0 says that the ad was seen and not clicked.
            {
                "decision": choice["decision"],
                "value": self._random.random() < self._rates[device].get(choice["arm"], OTHER_RATE),
            }
            for device, choice in served
        ]
        rewards += [
            click | {"metric": METRIC}
            for click in rewards
            if click["value"] and self._random.random() < ORDER_RATE
        ]
        if rewards:
            self._client.call("POST", "/reward/batch", json={"rewards": rewards})
        self._recent.append([(device, choice["arm"]) for device, choice in served])
        self.traffic = {device: self._traffic_on(device) for device in DEVICES}

    def _select(self, requests: list[Any]) -> Any:
        return self._client.call("POST", "/select/batch", json={"requests": requests})["results"]

    def _traffic_on(self, device: str) -> dict[str, Any]:
        shown = Counter(arm for step in self._recent for used, arm in step if used == device)
        return {
            name: {"share": shown[name] / max(shown.total(), 1), "rate": rate}
            for name, rate in self._rates[device].items()
        }
