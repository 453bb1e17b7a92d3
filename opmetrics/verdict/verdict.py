"""The rule of the gate: does the challenger cost at most the margin more than each rival?"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from opmetrics.decision.decision import Decision
from opmetrics.errors import InputError
from opmetrics.kinds.base import Kind
from opmetrics.names import CHALLENGER
from opmetrics.results.result import (
    Check,
    Comparison,
    Corner,
    Finding,
    Outcome,
    Result,
    Rival,
    Verdict,
)
from opmetrics.tables.dataset import Dataset
from opmetrics.tables.units import candidate_blocks, persists, unit_name
from opmetrics.verdict import sentences
from opmetrics.verdict.comparison import CostComparison, RivalDecision
from opmetrics.verdict.evidence import (
    advise,
    check_evidence,
    joint_advice,
    least_growth,
    thin_evidence,
)

_WORST_FIRST: tuple[Outcome, ...] = ("fail", "inconclusive", "pass")
_VERDICTS: dict[Outcome, Verdict] = {
    "fail": "block",
    "inconclusive": "inconclusive",
    "pass": "promote",
}


LATER_LOOK_SHARE = 1 / 20
"""The share of the error rate that a schedule spends on each further look at one version."""


@dataclass(frozen=True)
class Judgement:
    rivals: tuple[Rival, ...]
    deciding: CostComparison
    """The comparison in which the challenger did worst."""
    checks: tuple[Check, ...]
    warnings: tuple[str, ...]
    unit: str
    """What the bounds took as independent."""
    confidence: float
    corners: tuple[Corner, ...] = ()


@dataclass(frozen=True)
class _Rules:
    confidence: float
    later_look: bool
    may_estimate: bool


def judge(
    kind: Kind,
    data: Dataset,
    decision: Decision,
    rivals: Sequence[RivalDecision],
    *,
    later_look: bool = False,
    may_estimate: bool = True,
    others: Sequence[Check] = (),
) -> Judgement:
    """Compare the challenger's cost with each rival's. Its advice heeds the `others` checks."""
    comparisons = [CostComparison(kind, data, decision, rival) for rival in rivals]
    for name, rows in zip(kind.words.strata, comparisons[0].totals.rows, strict=True):
        if not rows:
            raise InputError(
                f"{data.name}: the test rows have no {name}, so no cost can be compared. "
                "Add rows of every class, and check how the policy names them."
            )
    warnings = []
    if by_block := _by_blocks_of_time(kind, data, decision, comparisons):
        kind, comparisons = by_block
        warnings.append(sentences.on_time_blocks(comparisons[0].totals))
    confidence = kind.policy.gate.confidence
    if later_look:
        confidence = 1 - (1 - confidence) * LATER_LOOK_SHARE
    totals = comparisons[0].totals
    evidence = check_evidence(kind, totals)
    # A first model needs proof, and so does one that has had its chance on the estimate.
    may_estimate = may_estimate and kind.policy.gate.when_unproven == "ship" and not later_look
    may_estimate &= evidence.outcome == "pass" and all(rival.is_model for rival in rivals)
    rules = _Rules(confidence, later_look, may_estimate)
    judged = tuple(_judge_one(kind, data, each, rules) for each in comparisons)
    worst = min(range(len(judged)), key=lambda i: _badness(judged[i]))
    rival = judged[worst]
    cost, slices = Check(name="cost", outcome=rival.outcome, message=rival.message), []
    if kind.policy.gate.slices and any(each.is_model for each in rivals):
        blocked = any(piece.blocks for each in judged for piece in each.slices)
        message = sentences.on_slices(judged, kind.policy)
        slices.append(Check(name="slices", outcome="fail" if blocked else "pass", message=message))
    outcomes = {check.outcome for check in (evidence, *slices, *others)}
    if rival.advice is not None and "fail" not in outcomes:
        growth, is_alone = least_growth(kind, totals), outcomes == {"pass"}
        advice = joint_advice(judged, totals, growth, margin_is_enough=is_alone)
        ways_out = sentences.on_advice(advice, rival, kind.words.strata[-1])
        cost = cost.model_copy(update={"message": f"{cost.message} {ways_out}"})
        evidence = check_evidence(kind, totals, advises=False)
    checks = [cost, evidence, *slices]
    warnings += thin_evidence(kind, totals)
    unit = unit_name(kind.policy)
    return Judgement(judged, comparisons[worst], tuple(checks), tuple(warnings), unit, confidence)


def _badness(rival: Rival) -> tuple[int, float]:
    """Sorts the worst outcome first, and among passes the riskiest that rests on the estimate."""
    risk = (rival.comparison.upper or 0) if rival.on_estimate else -math.inf
    return _WORST_FIRST.index(rival.outcome), -risk


def _by_blocks_of_time(
    kind: Kind, data: Dataset, decision: Decision, by_row: Sequence[CostComparison]
) -> tuple[Kind, list[CostComparison]] | None:
    """The comparisons with blocks of time as units, if the cost differences persist in time."""
    if (blocks := candidate_blocks(data.test_sample(CHALLENGER), kind.policy)) is None:
        return None
    blocked = type(kind)(kind.policy.with_time_blocks(blocks), data.statistics)
    by_block = [CostComparison(blocked, data, decision, each.rival) for each in by_row]
    variances = [
        (each.mean(each.margin).spread.squares, rows.mean(rows.margin).spread.squares)
        for each, rows in zip(by_block, by_row, strict=True)
    ]
    if not any(persists(*pair, len(blocks.edges) + 1) for pair in variances):
        return None
    for comparison, (of_blocks, of_rows) in zip(by_block, variances, strict=True):
        if of_blocks > of_rows > 0:
            # The ratio is about the length of the burst in which an error lies. Bursts vary in
            # length, so allow for twice as many further errors as that one brings.
            comparison.expect_bursts(2 * of_blocks / of_rows - 1)
    return blocked, by_block


def with_verdict(
    result: Result,
    checks: Sequence[Check],
    findings: tuple[Finding, ...],
    *,
    explain: Callable[[Verdict, str], str] = lambda verdict, reason: reason,
) -> Result:
    """Give the verdict. This is the only place where one is decided.

    The worst of the `checks` decides, and the reason is the message of each that is as bad. A
    finding that holds then turns a promote into inconclusive. It never lifts a block. `explain`
    may put the checks' reason in other words.
    """
    outcome = min((check.outcome for check in checks), key=_WORST_FIRST.index)
    messages = [check.message for check in checks if check.outcome == outcome]
    verdict, shown = _VERDICTS[outcome], result.checks
    reason = explain(verdict, messages[0] if outcome == "pass" else " ".join(messages))
    if verdict != "block" and any(finding.holds for finding in findings):
        held = " ".join(finding.message for finding in findings if finding.holds)
        verdict, reason = "inconclusive", f"{held} {sentences.IF_TAKEN_AT_THEIR_WORD} {reason}"
        shown = (Check(name="safeguards", outcome="inconclusive", message=held), *shown)
    basis = None
    if verdict == "promote" and not result.is_rethreshold:
        basis = "estimate" if any(rival.on_estimate for rival in result.rivals) else "proof"
    update = {"verdict": verdict, "basis": basis, "reason": reason, "checks": shown}
    return result.model_copy(update=update | {"findings": findings})


def _judge_one(kind: Kind, data: Dataset, comparison: CostComparison, rules: _Rules) -> Rival:
    rival, margin, confidence = comparison.rival, comparison.margin, rules.confidence
    plain, granted = comparison.mean(0.0), comparison.mean(margin)
    lower, beyond = plain.lower(confidence), granted.upper(confidence)
    # Two models that differed at an earlier look would decide these rows alike only by luck.
    passes_as_alike = comparison.alike and rival.is_model and not rules.later_look
    on_estimate = False
    outcome: Outcome = "inconclusive"  # also where a bound is NaN
    if lower > 0:
        outcome = "fail"
    elif beyond <= 0 or passes_as_alike:
        outcome = "pass"
    elif rules.may_estimate and beyond > 0 and granted.value + granted.spread.largest <= 0:
        outcome, on_estimate = "pass", True
    needs_advice = outcome == "inconclusive" and beyond > 0
    judged = Rival(
        name=rival.name,
        version=rival.version,
        outcome=outcome,
        on_estimate=on_estimate,
        message="",
        comparison=Comparison(
            difference=plain.value,
            lower=lower,
            upper=plain.upper(confidence),
            upper_beyond_margin=beyond,
        ),
        margin=margin,
        allowance=margin * comparison.rival_loss,
        alike=comparison.alike,
        decision=rival.decision,
        threshold=rival.decision.threshold,
        metrics=kind.metrics(data.test_sample(rival.model), rival.decision),
        slices=tuple(comparison.slices(margin, kind.policy.gate.confidence)),
        advice=advise(kind, data, comparison, confidence) if needs_advice else None,
    )
    message = sentences.on_cost(judged, kind, confidence, is_model=rival.is_model)
    return judged.model_copy(update={"message": message})
