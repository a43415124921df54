"""Concluding an experiment: when someone asks, at its end time, or on its winner."""

import asyncio
from functools import partial
from typing import Literal

import numpy as np

from ...clock import Clock
from ...quoting import quoted
from ...store.rows import Conclusion
from ..experiments.record import Draft
from ..experiments.state import Experiment
from ..experiments.views import conclusion_view
from ..results.findings import Findings
from ..results.reports import Reports
from ..schemas.errors import Problem
from . import notices
from .changes import Changes

Cause = Literal["manual", "ends_at", "winner"]


class Endings:
    def __init__(self, reports: Reports, changes: Changes, clock: Clock) -> None:
        self._reports, self._changes, self._clock = reports, changes, clock

    async def conclude_if_due(self, experiment: Experiment) -> int | None:
        """Returns its end time, if that is still to come."""
        ends_at = None if experiment.status.conclusion else experiment.config.ends_at
        if ends_at is None or ends_at > self._clock():
            return ends_at
        await self.conclude(experiment, "ends_at")
        return None

    async def conclude(
        self,
        experiment: Experiment,
        reason: Cause,
        arm: str | None = None,
        author: str | None = None,
    ) -> None:
        named = None if arm is None else experiment.position_of(arm, "arm")
        findings = await self._reports.findings(experiment)
        # Without a hit, a model knows nothing of who likes what.
        if named is not None or (experiment.personalises and findings.counts.hits.any()):
            choices = [named]
        else:
            choices = await asyncio.to_thread(_best_first, experiment, findings)
        summary = findings.summary
        conclusion = Conclusion(None, reason, 0, summary.winner, bool(summary.provisional))
        change = partial(_conclude, experiment, conclusion, choices, named is not None)
        await self._changes.make(experiment, change, author)


def _best_first(experiment: Experiment, findings: Findings) -> list[int | None]:
    """With no traffic to go by, the default arm is taken to be the best."""
    ranks = np.nan_to_num(findings.summary.ranks, nan=-2)
    if (default := experiment.positions.get(experiment.config.default_arm or "")) is not None:
        ranks[default : default + 1] = ranks[default : default + 1].clip(min=-1)
    if findings.summary.winner is not None:
        ranks[findings.summary.winner] = np.inf
    best_first: list[int | None] = np.argsort(-ranks, kind="stable").tolist()
    return best_first


def _conclude(
    experiment: Experiment,
    conclusion: Conclusion,
    choices: list[int | None],
    is_named: bool,
    draft: Draft,
) -> None:
    now, config, earlier = draft.transaction.now, draft.config, draft.status.conclusion
    is_due = {
        "manual": True,
        "ends_at": config.ends_at is not None and config.ends_at <= now,
        "winner": config.conclude_on_winner,
    }[conclusion.reason]
    if not is_due or (earlier and (not is_named or [earlier.arm] == choices)):
        return
    stored = (draft.arm(experiment.arms[arm].name) for arm in choices if arm is not None)
    arm = next((each.position for each in stored if each and each.state == "active"), None)
    if arm is None and choices != [None] and conclusion.reason == "manual":
        which = quoted(experiment.arms[choices[0] or 0].name) if is_named else "every arm"
        raise Problem("no_eligible_arm", f"arm: {which} is paused or retired. Activate it first.")
    at = now
    if conclusion.reason == "ends_at" and config.ends_at is not None:
        at = max(config.ends_at, draft.status.cut_short_at)
    conclusion = (earlier or conclusion._replace(at=at))._replace(arm=arm)
    draft.status = draft.status._replace(conclusion=conclusion)
    view = conclusion_view(conclusion, experiment.arms)
    state = "concluded" if earlier else config.state
    notice = notices.concluded(draft.name, draft.author, state, view, experiment.personalises)
    draft.notices.append(notice)
