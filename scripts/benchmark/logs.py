"""Simulated logs in which the value of every way of choosing is known."""

from dataclasses import dataclass, replace

import numpy as np

from highdraw.lab.evaluation.estimate import Estimate
from highdraw.lab.evaluation.log import Log
from highdraw.lab.evaluation.ways import Evaluation
from highdraw.lab.simulation import personalise
from highdraw.lab.simulation.visitors import SEGMENTS, USELESS, Invented, World

FEATURES = ("device", "returning", "country", "age")


@dataclass(frozen=True)
class Case:
    """`logger` is `shares` (fixed and uneven), `thompson`, `leaning` (by device) or `auto`."""

    logger: str
    audience: Invented = SEGMENTS
    explore: float = 0.1
    visits: int = 1  # of each visitor, who keeps their arm and their luck
    narrowed: bool = False  # whether requests rule arms out, in a way that depends on the visitor
    rate: float = 1  # multiplies every mean
    alike: bool = False  # whether all arms are as good as the first
    spread: float = 0  # more noise in the logarithm of each value

    def draw(self, seed: int, rows: int) -> tuple[Log, np.ndarray]:
        """With the true means by (row, arm), which are NaN for arms that could not be served."""
        rng = np.random.default_rng(seed)
        world = replace(self.audience, decisions=rows // self.visits).world(rng)
        visitors = {name: world.visitors[name] for name in FEATURES}
        world = replace(world, visitors=visitors, means=world.means * self.rate)
        if self.alike:
            world.means[:] = world.means[:, :1]
        if self.narrowed:
            world.means[visitors["device"] == 2, 0] = np.nan
            world.means[rng.random(len(world.means)) < 0.3, 1] = np.nan
        arm, probability = self._serve(world, rng)
        first = np.arange(len(arm))
        value, visitor = world.rewards(first, arm), np.tile(first, self.visits)
        value *= rng.lognormal(-(self.spread**2) / 2, self.spread, len(value))
        allowed = np.isfinite(world.means)
        sets, row_set = np.unique(
            ~np.vstack([allowed[:1] | True, allowed]), axis=0, return_inverse=True
        )
        target = np.where(allowed, np.arange(allowed.shape[1]) == visitors["device"][:, None], -1)
        log = Log(
            kind=world.kind,
            arms=[f"ad {number}" for number in range(allowed.shape[1])],
            arm=arm[visitor],
            value=value[visitor],
            probability=None if self.logger == "shares" else probability[visitor],
            visitor=visitor,
            candidates=row_set[1:][visitor],
            candidate_sets=~sets,
            features={name: column[visitor] for name, column in visitors.items()},
            target=target.argmax(axis=1)[visitor],
        )
        return log, world.means[visitor]

    def _serve(self, world: World, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        history, probability = personalise.Log(world), np.empty(len(world.means))
        auto = personalise.WithContext(history) if self.logger == "auto" else None
        for rows in world.steps():
            allowed = np.isfinite(world.means[rows])
            arms = np.arange(allowed.shape[1])
            liking: np.ndarray
            if auto:
                liking = auto.choose(rng, rows, arms[allowed[0]])[:, None] == arms
            elif self.logger == "thompson":
                liking = _thompson(history, rng, len(arms)) + 1e-4
            elif self.logger == "leaning":
                liking = 8.0 ** -((arms + world.visitors["device"][rows, None]) % 3)
            else:
                liking = 1.0 + arms
            chances = (1 - self.explore) * _shares(liking * allowed) + self.explore * _shares(
                allowed
            )
            arm = (chances.cumsum(axis=1) > rng.random((len(rows), 1))).argmax(axis=1)
            probability[rows] = chances[np.arange(len(rows)), arm]
            history.arm[rows], history.outcome[rows] = arm, world.rewards(rows, arm)
            history.decisions += len(rows)
            if auto:
                auto.learn(rows, rows[history.outcome[rows] != 0])
        return history.arm, probability


def _shares(weights: np.ndarray) -> np.ndarray:
    shares: np.ndarray = weights / weights.sum(axis=1, keepdims=True)
    return shares


def _thompson(history: personalise.Log, rng: np.random.Generator, arms: int) -> np.ndarray:
    """Each arm's chance of the highest draw."""
    arm, outcome = history.arm[: history.decisions], history.outcome[: history.decisions]
    shown, hits = np.bincount(arm, minlength=arms), np.bincount(arm, outcome > 0, arms)
    draws = rng.beta(1 + hits, 1 + shown - hits, (200, arms))
    return np.bincount(draws.argmax(axis=1), minlength=arms) / len(draws)


def judged(evaluation: Evaluation, means: np.ndarray) -> list[tuple[str, bool | None]]:
    """For each estimate, its sort and whether its interval holds the truth; None if not given."""
    log, rows = evaluation.log, np.arange(len(means))
    personalised = means[rows, evaluation.personal_arms]
    truths = [
        ("logged", evaluation.logged, means[rows, log.arm]),
        ("uniform", evaluation.uniform, np.nanmean(means, axis=1)),
        ("target", evaluation.target, means[rows, log.target]),
        ("personalised", evaluation.personalised, personalised),
        *(("arms", *pair) for pair in zip(evaluation.arms.values(), means.T, strict=True)),
    ]
    found = []
    for sort, finding, truth in truths:
        assert finding
        gain = float(np.nanmean(truth - means[rows, log.arm]))
        found.append((sort, finding.value and _holds(finding.value, float(np.nanmean(truth)))))
        found += [("gains", _holds(finding.gain, gain))] if finding.gain else []
    return found


def _holds(estimate: Estimate, truth: float) -> bool:
    return bool(estimate.interval[0] - 1e-12 <= truth <= estimate.interval[1] + 1e-12)


REVENUE, SCORES = (replace(SEGMENTS, kind=kind) for kind in ("revenue", "gaussian"))
CASES = {
    "fixed shares": Case("shares"),
    "fixed shares, arms all alike": Case("shares", alike=True),
    "fixed shares, 40 arms all alike": Case("shares", replace(USELESS, arms=40), 1, alike=True),
    "fixed shares, rare clicks": Case("shares", rate=0.05),
    "very uneven orders": Case("leaning", REVENUE, spread=1.5),
    "five visits each": Case("leaning", visits=5),
    "narrowed requests": Case("leaning", narrowed=True),
    "Thompson sampling": Case("thompson", replace(SEGMENTS, swing=0.6), explore=0),
    "auto": Case("auto"),
    "auto, no tastes": Case("auto", USELESS),
    "auto, revenue": Case("auto", REVENUE),
    "auto, scores": Case("auto", SCORES),
    "auto, arms replaced, a swing": Case("auto", replace(SEGMENTS, replaced=3, swing=0.6)),
    "auto, tastes change": Case("auto", replace(SEGMENTS, eras=2)),
}
