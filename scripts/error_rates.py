"""How often a holdout's interval misses the truth, and a guardrail errs, under constant looks.

Usage: python scripts/error_rates.py [RUNS]
"""

import sys
from collections.abc import Iterator
from itertools import product

import numpy as np

from highdraw.bandit.analysis.betting import ERROR
from highdraw.bandit.analysis.lift import Group, Lift, estimate_lift
from highdraw.bandit.analysis.limits import ABOVE, BELOW, Check, Trials
from highdraw.bandit.arrays import Counts, Floats, Ints, ratio
from highdraw.bandit.kinds import kind_of
from highdraw.bandit.model import Kind

KINDS = {
    "binary": kind_of({"kind": "binary"}),
    "revenue": kind_of({"kind": "revenue", "cap": 5000}),
    "gaussian": kind_of({"kind": "gaussian"}),
}
VISITS = "once", "returning", "sticky"
RATES = np.array([[0.04, 0.06, 0.03], [0.04, 0.03, 0.07]])  # by audience and arm; 0 is held out
CROWDS = "once", "returning", "heavy"
ORDER = 40.0  # the mean amount


def rewards(kind: Kind, chances: Floats, rng: np.random.Generator) -> Floats:
    """With a mean of `expected`. Amounts and scores are both skewed."""
    if kind.name == "gaussian":
        return 20 * chances + rng.exponential(size=chances.shape) - 1
    hits = (rng.random(chances.shape) < chances).astype(float)
    return hits * ORDER * rng.lognormal(-0.72, 1.2, hits.shape) if kind.name == "revenue" else hits


def expected(kind: Kind, chances: Floats) -> Floats:
    return chances * {"binary": 1, "revenue": ORDER, "gaussian": 20}[kind.name]


def group(trials: Floats, totals: Floats) -> Group:
    n, mean = trials.sum(), totals.sum() / trials.sum()
    scatter = ((totals - mean * trials) ** 2).sum()
    return Group(n, n, n**2 / (trials**2).sum(), mean, scatter, (totals**2).sum())


def lifts(
    kind: Kind, visits: str, steps: int, size: int, rng: np.random.Generator
) -> Iterator[tuple[Lift | None, float]]:
    """The estimate and the truth after each step.

    Thompson sampling learns each audience's arm, the rates swing by half over the day, the share
    goes from 10% to 30% half way, and visitors differ widely in how often they come and respond.
    """
    people = steps * size // (1 if visits == "once" else 4)
    audience, keenness = rng.integers(2, size=people), rng.gamma(2, 0.5, people).clip(max=6)
    loyalty = np.cumsum(rng.lognormal(0, 1.5, people))
    cohort, own_arm = np.full((2, people), -1)
    seen, earned, due, due_if_held = np.zeros((4, people))
    wins, losses = np.ones((2, *RATES.shape))
    for step in range(steps):
        who = np.arange(step * size, (step + 1) * size)
        if visits != "once":
            who = loyalty.searchsorted(rng.random(size) * loyalty[-1])
        later, new = 2 * step >= steps, who[cohort[who] < 0]
        cohort[new] = 2 * later + (rng.random(len(new)) < (0.3 if later else 0.1))
        arm = rng.beta(wins[audience[who]], losses[audience[who]]).argmax(axis=1)
        arm[cohort[who] % 2 == 1] = 0
        if visits == "sticky":
            own_arm[who] = np.where(own_arm[who] < 0, arm, own_arm[who])
            arm = own_arm[who]
        level = keenness[who] * (1 + 0.5 * np.sin(step * 2 * np.pi / 24))
        chance, if_held = (level * RATES[audience[who], each] for each in (arm, 0))
        values = rewards(kind, chance, rng)
        np.add.at(wins, (audience[who], arm), values > 0.9)
        np.add.at(losses, (audience[who], arm), values <= 0.9)
        once_only = visits == "sticky" and kind.name == "binary"
        added = [-np.log1p(-p) if once_only else expected(kind, p) for p in (chance, if_held)]
        additions = np.ones(len(who)), values, *added
        for total, more in zip((seen, earned, due, due_if_held), additions, strict=True):
            np.add.at(total, who, more)
        trials, totals, gain = seen, earned, due - due_if_held
        if visits == "sticky":
            trials = np.minimum(seen, 1)
            if once_only:
                totals, gain = np.minimum(earned, 1), np.exp(-due_if_held) - np.exp(-due)
            elif kind.name == "gaussian":
                totals, gain = ratio(earned, seen), ratio(gain, seen)
        members = [[cohort == 2 * stretch + held for held in (0, 1)] for stretch in (0, 1)]
        members = [pair for pair in members if pair[0].any() and pair[1].any()]
        pairs = [(group(trials[a], totals[a]), group(trials[b], totals[b])) for a, b in members]
        outside = sum((pair[0] for pair in members), np.zeros(people))
        yield estimate_lift(kind, pairs), float(gain @ outside / max(trials @ outside, 1))


def ever_misses(kind: Kind, visits: str, steps: int, size: int, seed: int) -> bool:
    looks = lifts(kind, visits, steps, size, np.random.default_rng(seed))
    return any(lift and not lift.low <= truth <= lift.high for lift, truth in looks)


def impressions_to_tell(seed: int) -> int:
    """5% outside a holdout of a tenth from 4% inside it."""
    rng, shown, clicks = np.random.default_rng(seed), np.zeros(2, int), np.zeros(2, int)
    while True:
        more = rng.multinomial(2500, [0.9, 0.1])
        shown, clicks = shown + more, clicks + rng.binomial(more, [0.05, 0.04])
        outside, inside = (
            Group(n, n, n, k / n, k * (1 - k / n), k) for n, k in zip(shown, clicks, strict=True)
        )
        if (lift := estimate_lift(KINDS["binary"], [(outside, inside)])) and lift.low > 0:
            return int(shown.sum())


def crowd(name: str, side: int, size: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Who each of an arm's impressions is for, and their chance of a hit over the usual one.

    One in a thousand of the `heavy` crowd comes 100 times running. Those never hit, except that a
    tenth of them always do if the limit is a `max`.
    """
    if name == "once":
        return np.arange(1, size + 1), np.ones(size)
    if name == "returning":
        loyalty = np.cumsum(rng.lognormal(0, 1.5, size))
        who = loyalty.searchsorted(rng.random(size) * loyalty[-1])
        return who + 1, rng.gamma(2, 0.5, size)[who]
    is_heavy, always = rng.random(size) < 0.001, 0.1 if side == ABOVE else 0
    others = (0.999 + 0.1 - 0.1 * always / 0.03) / 0.999  # so that the mean over impressions is 1
    keenness = np.where(is_heavy, (rng.random(size) < always) / 0.03, others)
    who = np.repeat(np.arange(size), np.where(is_heavy, 100, 1))[:size]
    return who + 1, keenness[who]


def impressions_to_pause(
    kind: Kind, rate: float, side: int, most: int, seed: int, visits: str = "once"
) -> int | None:
    """Of two arms, one has this rate. The other's is 3%, which is also their limit."""
    rng = np.random.default_rng(seed)
    who, keenness = zip(*(crowd(visits, side, most, rng) for _ in range(2)), strict=True)
    values = rewards(kind, np.array([[rate], [0.03]]) * keenness, rng)
    hit = (values != 0).astype(float)
    hits, totals, squares = (x.cumsum(axis=1) for x in (hit, values, values**2))
    limit = float(expected(kind, np.array(0.03)))
    for shown in np.unique(np.geomspace(1, most, 150).astype(int)):
        counts, at = Counts.zeros(2), shown - 1
        counts.impressions[:], counts.hits, counts.mean = (
            shown,
            hits[:, at],
            ratio(totals[:, at], hits[:, at]),
        )
        counts.scatter = np.maximum(squares[:, at] - counts.mean * totals[:, at], 0)
        cells = np.transpose([counts.impressions, counts.hits, totals[:, at]])
        check = Check(kind, counts, cells, limit, side, ERROR / 2)
        for arm in check.suspects():
            if check.confirms(arm, [Trials(who[arm][:shown], values[arm, :shown])]):
                return int(shown)
    return None


def main(runs: int) -> None:
    seeds = range(1000, 1000 + runs)
    print("Runs in which the lift's interval ever missed, in 100 looks at 40,000 impressions")
    for (name, kind), visits in product(KINDS.items(), VISITS):
        misses = np.mean([ever_misses(kind, visits, 100, 400, seed) for seed in seeds])
        print(f"  {name}, {visits}: {misses:.1%}")
    needed = np.array([impressions_to_tell(seed) for seed in seeds])
    print(f"4% told from 5% within 150,000 impressions: {(needed <= 150_000).mean():.1%}")
    print(f"  at the median after {np.median(needed):,.0f}")
    print("Runs in which one of two arms at their limit was paused, in 50,000 impressions each")
    for (name, kind), (end, side) in product(KINDS.items(), {"max": ABOVE, "min": BELOW}.items()):
        for visits in CROWDS:
            paused = [impressions_to_pause(kind, 0.03, side, 50_000, s, visits) for s in seeds]
            print(f"  {name}, {end}, {visits}: {np.mean([n is not None for n in paused]):.1%}")
    print("Impressions until 9% was paused against a limit of 3%")
    for visits in CROWDS:
        binary = KINDS["binary"]
        late = [impressions_to_pause(binary, 0.09, ABOVE, 5000, s, visits) or 5000 for s in seeds]
        soon = np.mean(np.array(late) <= 1000)
        print(f"  {visits}: median {np.median(late):.0f}, most {max(late)}, {soon:.1%} by 1,000")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
