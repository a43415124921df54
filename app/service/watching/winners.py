"""Putting a winner on record when it first wins, and again when that is final."""

from functools import partial

import numpy as np

from ...bandit.analysis.finality import LOOKS_PER_WINDOW
from ...clock import SECOND, Clock
from ...store.rows import Win
from ..experiments.record import Draft
from ..experiments.state import Experiment
from ..results.reports import Reports
from . import notices
from .changes import Changes
from .endings import Endings

# Standard deviations. A win takes about three, but is judged on fairer figures than lifetime ones.
PROMISING_LEAD = 1.5
SOON = 20 * SECOND  # with a window as short as this, only the final word is worth a notice


class Winners:
    def __init__(self, reports: Reports, changes: Changes, endings: Endings, clock: Clock) -> None:
        self._reports, self._changes, self._endings, self._clock = reports, changes, endings, clock

    def may_have_news(self, experiment: Experiment) -> bool:
        """A quick guess, by which to order the slow looks."""
        belief = experiment.kind.posterior(experiment.model, experiment.counts)
        competing = experiment.served_until(self._clock()) > -np.inf
        means = np.where(competing, np.nan_to_num(belief.mean, nan=-1e300), -1e300)
        second, first = means.argsort()[-2:]
        win = experiment.status.win
        if win and win.arm == first and not win.provisional:
            return experiment.config.conclude_on_winner
        doubt = np.hypot(*belief.sd[[first, second]])
        return experiment.is_targeted or bool(means[first] - means[second] > PROMISING_LEAD * doubt)

    async def announce(self, experiment: Experiment) -> int | None:
        """Returns when the mere passing of time could make the winner final."""
        now, window = self._clock(), experiment.window
        findings = await self._reports.findings(experiment)
        if (arm := findings.summary.winner) is None:
            return None
        win = Win(arm, now, bool(findings.summary.provisional))
        if _is_news(win, experiment.status.win) and not (win.provisional and window <= SOON):
            await self._changes.make(experiment, partial(_record, win, experiment.arms[arm].name))
        if not win.provisional:
            if experiment.config.conclude_on_winner:
                await self._endings.conclude(experiment, "winner")
            return None
        settling = findings.tracked.evidence.periods.ends + window + 1
        times = [*settling[settling > now][:1].tolist()]
        return min(
            [*times, now + window // LOOKS_PER_WINDOW] if experiment.config.sticky else times,
            default=None,
        )


def _is_news(win: Win, known: Win | None) -> bool:
    return known is None or known.arm != win.arm or (known.provisional and not win.provisional)


def _record(win: Win, arm: str, draft: Draft) -> None:
    known = draft.status.win
    if _is_news(win, known) and not (known and known.at > win.at):
        draft.status = draft.status._replace(win=win)
        draft.notices.append(notices.winner(draft.name, arm, win.provisional))
