"""Context through the HTTP API: what it costs a select, and whether it learns as simulated."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from highdraw.lab.simulation.personalise import simulate
from highdraw.lab.simulation.visitors import INVENTED, World, draw_world

from .harness import Bench, Load, Target, show

BATCH, GAP_SECONDS = 300, 0.05
EIGHT = replace(INVENTED["segments"], noise_features=1, decisions=20_000)


class Visits:
    """A simulated world's visitors, as requests to one experiment."""

    def __init__(self, target: Target, name: str, world: World, features: list[str]) -> None:
        self.target, self.world = target, world
        columns = {feature: world.visitors[feature] for feature in features}
        types = {f: "number" if c.dtype.kind == "f" else "category" for f, c in columns.items()}
        arms = [{"name": str(arm), "tags": tags} for arm, tags in enumerate(world.tags)]
        spec = {"name": name, "arms": arms, "features": types}
        target.client.call("POST", "/experiments", json=spec)
        self.requests: list[dict[str, Any]] = [{"experiment": name} for _ in world.means]
        for feature, column in columns.items():
            for request, value in zip(self.requests, column.tolist(), strict=True):
                request.setdefault("context", {})[feature] = value

    def play(self, stop: threading.Event | None = None) -> float:
        """Returns the regret."""
        call, regret = self.target.client.call, 0.0
        for first in range(0, len(self.requests), BATCH):
            if stop and stop.is_set():
                break
            batch = {"requests": self.requests[first : first + BATCH]}
            choices = call("POST", "/select/batch", json=batch)["results"]
            arms = np.array([int(choice["arm"]) for choice in choices])
            visitors = first + np.arange(len(arms))
            regret += self.world.regrets(visitors, arms).sum()
            clicked = np.flatnonzero(self.world.rewards(visitors, arms))
            if rewards := [{"decision": choices[row]["decision"]} for row in clicked]:
                call("POST", "/reward/batch", json={"rewards": rewards})
            time.sleep(GAP_SECONDS)
        return regret


def context(bench: Bench) -> None:
    """Single selects, while batches and their rewards keep the model being fitted."""

    def case(arms: int, features: int) -> Callable[[], Load]:
        world, target = draw_world(replace(EIGHT, arms=arms), 0, 0), bench.highdraw()
        visits = Visits(target, "ads", world, list(world.visitors)[:features])
        visits.play()

        def run() -> Load:
            player = threading.Thread(target=visits.play, args=[stop := threading.Event()])
            player.start()
            try:
                return bench.load(target, "/select", visits.requests)
            finally:
                stop.set()
                player.join()

        return run

    cases = {f"select, 8 features, {arms:,} arms": case(arms, 8) for arms in (10, 1000)}
    results = bench.alternate({"plain select": case(10, 0), **cases})
    for name in cases:
        results.show(name, "plain select")
        show(f"p99 of {name}", f"{results.of(name, 'p99') * 1e3:.0f} ms")


def tastes(bench: Bench) -> None:
    target = bench.highdraw()
    for name in ("segments", "pages", "catalog"):
        scenario = replace(INVENTED[name], runs=bench.rounds)
        worlds = (draw_world(scenario, 0, run) for run in range(bench.rounds))
        served = np.mean(
            [
                Visits(target, f"{name}-{i}", w, list(w.visitors)).play()
                for i, w in enumerate(worlds)
            ]
        )
        simulated = simulate(scenario).regrets.mean()
        detail = f"{served:,.0f} against {simulated:,.0f}"
        show(f"{name}: regret over HTTP / simulated", f"{served / simulated:.2f}", detail)
