"""The rule of the gate: whether the challenger is proven no dearer than each rival."""

from collections.abc import Sequence
from dataclasses import dataclass

from opmetrics.decision.decision import Decision
from opmetrics.errors import InputError
from opmetrics.gate import sentences
from opmetrics.gate.advice import advise
from opmetrics.gate.comparison import CostComparison, RivalDecision
from opmetrics.gate.evidence import check_evidence, thin_evidence
from opmetrics.kinds.base import Kind
from opmetrics.results.result import Check, Comparison, Outcome, Rival, Verdict
from opmetrics.tables.dataset import Dataset

_WORST_FIRST: tuple[Outcome, ...] = ("fail", "inconclusive", "pass")
_VERDICTS: dict[Outcome, Verdict] = {
    "fail": "block",
    "inconclusive": "inconclusive",
    "pass": "promote",
}


@dataclass(frozen=True)
class Judgement:
    rivals: tuple[Rival, ...]
    deciding: CostComparison
    """The comparison in which the challenger did worst."""
    checks: tuple[Check, ...]
    warnings: tuple[str, ...]


def judge(
    kind: Kind, data: Dataset, decision: Decision, rivals: Sequence[RivalDecision]
) -> Judgement:
    """Hold the challenger's decision against every rival."""
    comparisons = [CostComparison(kind, data, decision, rival) for rival in rivals]
    totals = comparisons[0].totals
    for name, rows in zip(kind.words.strata, totals.rows, strict=True):
        if not rows:
            raise InputError(
                f"{data.name}: the test rows have no {name}, so no cost can be compared. "
                "Add rows of both classes, and check positive_label."
            )
    judged = tuple(_judge_one(kind, data, comparison) for comparison in comparisons)
    worst = min(range(len(judged)), key=lambda i: _WORST_FIRST.index(judged[i].outcome))
    checks = [
        Check(name="cost", outcome=judged[worst].outcome, message=judged[worst].message),
        check_evidence(kind, totals),
    ]
    if kind.policy.gate.slices and any(rival.is_model for rival in rivals):
        blocked = any(piece.blocks for rival in judged for piece in rival.slices)
        message = sentences.on_slices(judged, kind.policy)
        checks.append(Check(name="slices", outcome="fail" if blocked else "pass", message=message))
    return Judgement(judged, comparisons[worst], tuple(checks), tuple(thin_evidence(kind, totals)))


def conclude(checks: Sequence[Check]) -> tuple[Verdict, str]:
    """The verdict of the worst check, and the reasons of all that are as bad."""
    outcome = min((check.outcome for check in checks), key=_WORST_FIRST.index)
    reasons = [check.message for check in checks if check.outcome == outcome]
    return _VERDICTS[outcome], reasons[0] if outcome == "pass" else " ".join(reasons)


def _judge_one(kind: Kind, data: Dataset, comparison: CostComparison) -> Rival:
    gate, rival = kind.policy.gate, comparison.rival
    margin = gate.margin if rival.is_model else 0.0
    plain, granted = comparison.mean(0.0), comparison.mean(margin)
    lower, beyond = plain.lower(gate.confidence), granted.upper(gate.confidence)
    metrics = kind.metrics(data.test_sample(rival.model), rival.decision)
    says_nothing = comparison.alike and kind.ignores_scores(metrics)
    outcome: Outcome = "inconclusive"  # also where a bound is NaN
    if lower > 0:
        outcome = "fail"
    elif (beyond <= 0 or (comparison.alike and rival.is_model)) and not says_nothing:
        outcome = "pass"
    needs_advice = outcome == "inconclusive" and beyond > 0 and not says_nothing
    judged = Rival(
        name=rival.name,
        version=rival.version,
        outcome=outcome,
        message="",
        comparison=Comparison(
            difference=plain.value,
            lower=lower,
            upper=plain.upper(gate.confidence),
            upper_beyond_margin=beyond,
        ),
        margin=margin,
        allowance=margin * comparison.rival_loss,
        alike=comparison.alike,
        decision=rival.decision,
        threshold=rival.decision.threshold,
        metrics=metrics,
        slices=tuple(comparison.slices(margin, gate.confidence)),
        advice=advise(comparison, margin, gate.confidence) if needs_advice else None,
    )
    message = sentences.on_cost(judged, kind, is_model=rival.is_model, says_nothing=says_nothing)
    return judged.model_copy(update={"message": message})
