"""Context through the HTTP API: what it costs a select, and whether it learns as simulated."""

import sqlite3
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from highdraw.bandit.context.sample import MOST_ROWS
from highdraw.client import Client
from highdraw.lab.server import Server
from highdraw.lab.simulation.personalise import simulate
from highdraw.lab.simulation.visitors import INVENTED, World, draw_world
from highdraw.store.tables import decisions

from .harness import Bench, Load, Results, Target, show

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

    def first_served(self, server: Server) -> str:
        """How soon a server that has just come up answers, and how well its arms suit visitors."""
        with Client(server.url, server.key) as client:
            started = time.perf_counter()
            choices = [client.call("POST", "/select", json=self.requests[0])]
            seconds = time.perf_counter() - started
            choices += [
                client.call("POST", "/select", json=each) for each in self.requests[1:BATCH]
            ]
        visitors, world = np.arange(BATCH), self.world
        regret = world.regrets(visitors, np.array([int(each["arm"]) for each in choices])).sum()
        blind = world.regrets(visitors, np.full(BATCH, world.means.mean(axis=0).argmax())).sum()
        return f"{seconds:.2f} s, with {regret / blind:.2f} of the best single arm's regret"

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
    """Single selects, while batches and their rewards keep the model being fitted.

    The plain experiment gets the same batches and rewards. A young model is fitted before nearly
    every batch, but at this load it is young for only seconds, so it is measured apart.
    """

    def case(arms: int, features: int) -> tuple[Visits, Callable[[], Load]]:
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

        return visits, run

    _, plain = case(10, 0)
    for arms in (10, 1000):  # in turn, or the fits of one would take a core from the other
        name, (visits, run) = f"select, 8 features, {arms:,} arms", case(arms, 8)
        young = Results([{"plain select": plain(), f"{name}, young": run()}])
        young.show(f"{name}, young", "plain select")
        while visits.target.stored("impressions") < MOST_ROWS:
            visits.play()
        results = bench.alternate({"plain select": plain, name: run})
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


def _multiply_log(target: Target, times: int) -> None:
    """Copies are far quicker to make than selects. They make a fit due."""
    names = ", ".join(f'"{column.name}"' for column in decisions.c)
    copied = names.replace('"id"', "id - ?")
    with closing(sqlite3.connect(target.server.data_dir / "highdraw.db")) as db, db:
        [(first, last)] = db.execute("SELECT min(id), max(id) FROM decisions")
        for copy in range(times - 1, 0, -1):
            db.execute(
                f"INSERT INTO decisions ({names}) SELECT {copied} FROM decisions WHERE id >= ?",
                (copy * (last - first + 1), first),
            )
        for table, columns in {
            "counters": ("impressions", "hits", "targeted"),
            "cells": ("impressions", "hits", "total"),
            "parts": ("impressions", "hits", "total"),
            "periods": ("made", "closes_at"),
        }.items():
            changes = ", ".join(f"{name} = {name} * {times}" for name in columns)
            db.execute(f"UPDATE {table} SET {changes}")


def fits(bench: Bench) -> None:
    """A restart and a second worker; then a fit through the server, on long logs."""
    world, target = draw_world(replace(EIGHT, arms=10, decisions=50_000), 0, 0), bench.highdraw()
    visits, server = Visits(target, "ads", world, list(world.visitors)[:8]), target.server
    visits.play()
    server.stop()
    server.start()
    show("first selects after a restart", "", visits.first_served(server))
    second = Server(server.data_dir.parent)
    bench.callback(second.stop)
    second.start()
    show("first selects on a second worker", "", visits.first_served(second))
    second.stop()
    for times, size in ((20, "1 million"), (10, "10 million")):
        server.stop()
        _multiply_log(target, times)
        with ThreadPoolExecutor(1) as pool:
            server.start()
            started, at_rest = time.perf_counter(), target.memory()
            load = pool.submit(bench.load, target, "/select", visits.requests, connections=4)
            target.client.call("GET", "/experiments/ads/report")  # waits for the fit
            seconds, grown = time.perf_counter() - started, target.memory("VmHWM") - at_rest
        detail = f"{grown:.0f} MB; p99 of selects meanwhile {load.result().p99 * 1e3:.0f} ms"
        show(f"a fit and its report, {size} decisions", f"{seconds:.1f} s", detail)
