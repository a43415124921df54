"""An evaluation in words, and as JSON."""

from collections import defaultdict
from collections.abc import Iterator
from math import floor, log10
from typing import Any

from scipy.special import ndtri  # type: ignore[import-untyped]

from ...files.errors import listed
from ...quoting import quoted
from .estimate import Estimate
from .ways import Evaluation, Finding

LABELS = {
    "logged": "As logged",
    "uniform": "Even split",
    "personalised": "Personalised",
    "target": "Target",
}


class Summary:
    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation, self.log = evaluation, evaluation.log
        self.is_rate = self.log.kind == "binary"
        # Enough decimals for two digits of the narrowest interval, which is that of the log itself.
        logged = evaluation.logged.value
        reach = logged.above * (100 if self.is_rate else 1) if logged else 0
        self._decimals = min(max(1 - floor(log10(reach)), 0), 12) if reach else 2
        self._decimals = min(self._decimals, 4) if self.is_rate else self._decimals

    def number(self, value: float, sign: str = "") -> str:
        return f"{value:{sign}z,.{self._decimals}{'%' if self.is_rate else 'f'}}"

    def interval(self, estimate: Estimate) -> str:
        return " to ".join(map(self.number, estimate.interval))

    def difference(self, value: float) -> str:
        """Of rates, in percentage points."""
        return self.number(value, "+").removesuffix("%")

    def heading(self) -> str:
        log = self.log
        text = f"{len(log):,} impressions of {len(log.arms):,} arms, with {log.kind} rewards"
        if (visitors := int(log.visitor.max()) + 1) < len(log):
            text += f", from {visitors:,} visitors"
        return f"{text}."

    def notes(self) -> list[str]:
        features = [
            f"{name} ({'number' if column.dtype.kind == 'f' else 'category'})"
            for name, column in self.log.features.items()
        ]
        return [f"Features: {', '.join(features)}."] * bool(features) + self.log.notes

    def ways(self, most_arms: int | None = None) -> list[tuple[str, Finding]]:
        """Each with its label. The arms come last, and the best of them first."""
        found = [(label, getattr(self.evaluation, way)) for way, label in LABELS.items()]
        found += [(f"Always {name}", finding) for name, finding in self._ranked()[:most_arms]]
        return [(label, finding) for label, finding in found if finding]

    def _ranked(self) -> list[tuple[str, Finding]]:
        def rank(arm: tuple[str, Finding]) -> tuple[bool, bool, float]:
            finding = arm[1]
            return not finding.told, not finding.value, -finding.value.mean if finding.value else 0

        return sorted(self.evaluation.arms.items(), key=rank)

    def causes(self) -> list[str]:
        labels = defaultdict(list)
        for label, finding in self.ways():
            if finding.cause:
                labels[finding.cause].append(label)
        return [f"The log cannot tell for {listed(ways)}. {why}" for why, ways in labels.items()]

    def conclusion(self) -> list[str]:
        if not self.log.value.any():
            return ["No impression earned anything, so the ways of choosing cannot be told apart."]
        sentences = [*self._of_arms(), *self._of_personalising(), *self._of_target()]
        return sentences or ["This log cannot tell which way of choosing is best."]

    def _of_arms(self) -> Iterator[str]:
        told = [(name, arm.told) for name, arm in self._ranked() if arm.told]
        if not told:
            return
        (name, best), others = told[0], told[1:]
        earned = f"{self.number(best.mean)} per impression ({self.interval(best)})"
        if not others:
            yield f"Only one arm can be judged: {quoted(name)} would have earned {earned}."
            return
        # Any of the arms might have come first by luck.
        widening = float(ndtri(1 - 0.05 / len(told)) / ndtri(0.975))
        close = [other for other, its in others if best.less(its, 0, widening).interval[0] <= 0]
        among = "" if len(told) == len(self.log.arms) else f" of the {len(told)} that can be judged"
        if close:
            yield (
                f"No arm is surely the best{among}. {quoted(name)} leads with {earned}, but "
                f"{listed(close)} may be as good."
            )
        else:
            yield f"The best single arm{among} is {quoted(name)}, which would have earned {earned}."

    def _of_personalising(self) -> Iterator[str]:
        if gains := self.evaluation.personal_gains:
            verdict = "would pay" if self.evaluation.personalising_pays else "shows no sure gain"
            gain = self._gain(min(gains))
            yield f"Personalising {verdict}: against the best single arm, it makes {gain}."

    def _of_target(self) -> Iterator[str]:
        target = self.evaluation.target
        if target and target.told and target.gain:
            low, high = target.gain.interval
            verdict = (
                "better than" if low > 0 else "worse than" if high < 0 else "not surely unlike"
            )
            yield f"The target is {verdict} what was logged: it makes {self._gain(target.gain)}."

    def _gain(self, gain: Estimate) -> str:
        low, high = map(self.difference, gain.interval)
        unit = "percentage points" if self.is_rate else "per impression"
        return f"a difference of {self.difference(gain.mean)} {unit} ({low} to {high})"

    def as_json(self) -> dict[str, Any]:
        evaluation = self.evaluation
        ways = {way: getattr(evaluation, way) for way in LABELS}
        gains = evaluation.personal_gains
        return {
            **{way: _told(finding) for way, finding in ways.items()},
            "arms": {name: _told(finding) for name, finding in evaluation.arms.items()},
            "personalising_gain": _figures(min(gains)) if gains else None,
            "cannot_tell": {**_untold(ways), "arms": _untold(evaluation.arms)},
            "impressions": len(self.log),
            "kind": self.log.kind,
            "conclusion": " ".join(self.conclusion()),
            "notes": self.notes(),
        }


def _figures(estimate: Estimate) -> dict[str, Any]:
    return {"mean": estimate.mean, "interval": list(estimate.interval)}


def _found(finding: Finding) -> dict[str, Any] | None:
    if not finding.value:
        return None
    gain = _figures(finding.gain) if finding.gain else None
    return {**_figures(finding.value), "gain": gain, "effective_sample": finding.effective_sample}


def _told(finding: Finding | None) -> dict[str, Any] | None:
    return _found(finding) if finding and finding.told else None


def _untold(findings: dict[str, Any]) -> dict[str, Any]:
    def part(finding: Finding) -> dict[str, Any] | None:
        found = _found(finding)
        return found and {"share": finding.share, **found}

    return {
        name: {"reason": finding.cause, "part": part(finding)}
        for name, finding in findings.items()
        if finding and finding.cause
    }
