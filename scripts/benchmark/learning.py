"""`auto`'s regret through the HTTP API, in the simulator's own worlds."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from highdraw.lab.simulation.run import simulate
from highdraw.lab.simulation.scenarios import SCENARIOS, Worlds, draw_worlds

from .harness import Bench, Target, show


def _play(target: Target, name: str, worlds: Worlds, run: int, rng: np.random.Generator) -> float:
    scenario, call, regret = worlds.scenario, target.client.call, 0.0
    live = set(np.flatnonzero(np.isfinite(worlds.means(0)[run])).tolist())
    call("POST", "/experiments", json={"name": name, "arms": sorted(live)})
    on_their_way = defaultdict(list)
    for step in range(scenario.steps):
        means = worlds.means(step)[run]
        was, live = live, set(np.flatnonzero(np.isfinite(means)).tolist())
        for arm in live - was:
            call("POST", f"/experiments/{name}/arms", json={"name": arm})
        for arm in was - live:
            call("PATCH", f"/experiments/{name}/arms/{arm}", json={"state": "retired"})
        batch = {"requests": [{"experiment": name}] * scenario.batch}
        choices = call("POST", "/select/batch", json=batch)["results"]
        rates = means[[int(choice["arm"]) for choice in choices]]
        regret += (np.nanmax(means) - rates).sum()
        for clicked in np.flatnonzero(rng.random(len(rates)) < rates):
            wait = int(min(rng.exponential(scenario.lag), 4 * scenario.lag))
            on_their_way[step + wait].append({"decision": choices[clicked]["decision"]})
        if rewards := on_their_way.pop(step, None):
            call("POST", "/reward/batch", json={"rewards": rewards})
    return regret


def learning(bench: Bench) -> None:
    target = bench.highdraw()
    for name in ("ads", "pair", "many", "delay", "churn", "drift", "swing"):
        scenario = replace(SCENARIOS[name], runs=bench.rounds)
        world_rng, rng = np.random.default_rng(0).spawn(2)  # as `simulate` draws its worlds
        [worlds] = draw_worlds(scenario, world_rng)
        served = np.mean(
            [_play(target, f"{name}-{i}", worlds, i, rng) for i in range(bench.rounds)]
        )
        auto, thompson = (
            simulate(scenario, policy).regrets.mean() for policy in ("auto", "thompson")
        )
        detail = f"{served:,.0f} against {thompson:,.0f}; simulated, auto loses {auto:,.0f}"
        show(f"{name}: auto's regret over HTTP / thompson's", f"{served / thompson:.2f}", detail)


def waves(bench: Bench) -> None:
    """A mailing's first wave proves one arm, and then the second is assigned all at once."""
    target, rates, astray = bench.highdraw(), {"a": 0.1, "b": 0.1, "c": 0.2}, []
    call, rng = target.client.call, np.random.default_rng(0)

    def assign(name: str, count: int) -> list[dict[str, Any]]:
        batch = {"requests": [{"experiment": name}] * 1000}
        answers = (call("POST", "/select/batch", json=batch) for _ in range(count // 1000))
        return [choice for answer in answers for choice in answer["results"]]

    for run in range(4 * bench.rounds):
        call("POST", "/experiments", json={"name": (name := f"mail-{run}"), "arms": list(rates)})
        opened = [c["decision"] for c in assign(name, 3000) if rng.random() < rates[c["arm"]]]
        call("POST", "/reward/batch", json={"rewards": [{"decision": token} for token in opened]})
        astray.append(np.mean([choice["arm"] != "c" for choice in assign(name, 30_000)]))
    detail = f"the worst of {len(astray)} runs; the mean is {np.mean(astray):.2%}"
    show("second wave that goes to a known loser", f"{max(astray):.2%}", detail)
