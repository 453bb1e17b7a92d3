"""Holding a model's new decision against its live one."""

from opmetrics.gate import sentences
from opmetrics.gate.assessment import RegistryContext, check_limits, explained, measure
from opmetrics.gate.comparison import RivalDecision
from opmetrics.gate.verdict import judge
from opmetrics.kinds.base import FittedDecision, Kind
from opmetrics.results.phrases import Money, threshold_text
from opmetrics.results.result import Check, Result
from opmetrics.tables.dataset import CHALLENGER, Dataset
from opmetrics.thresholds.limits import breaches


def assess_rethreshold(
    kind: Kind, data: Dataset, fitted: FittedDecision, context: RegistryContext, cause: str
) -> Result:
    """The new decision as `challenger`, and the live one as `champion`, both at today's costs.

    The live threshold was derived for inputs that no longer hold, so the new one need not prove
    itself. It is refused if no threshold can meet the limits. While the live one still meets
    them, it is also refused if it is proven dearer, or proven to break them. No threshold makes a
    model faster, so latency has no say.
    """
    live, test, version = context.live, data.test_sample(CHALLENGER), context.versions[CHALLENGER]
    assert live is not None
    limits = check_limits(kind, test, fitted)
    new = measure(kind, data, {CHALLENGER: fitted}, context, limits, gated=False)
    old = kind.describe(test, FittedDecision(live, best_f1=fitted.best_f1))
    judgement = judge(
        kind, data, fitted.decision, [RivalDecision("live", CHALLENGER, live, version)]
    )
    [rival] = judgement.rivals

    live_breaks, new_breaks = breaches(kind.check_limits(test, live)), breaches(limits)
    dearer = rival.outcome == "fail" and not live_breaks
    refused = dearer or bool(fitted.unmet) or bool(new_breaks and not live_breaks)
    move = (
        f"Moving the threshold from {threshold_text(live)} to {threshold_text(fitted.decision)} "
        f"{sentences.on_new_threshold(rival, Money.of(kind.policy))}."
    )
    cost = Check(name="cost", outcome="fail" if dearer else "pass", message=move)
    reason = [cause, move]
    if refused:
        reason = [cause, *([move] if dearer else []), *new_breaks, "The live threshold stays."]
    elif live_breaks:
        reason += ["The live threshold no longer meets the limits.", *live_breaks]
    update = {
        "verdict": "block" if refused else "promote",
        "reason": " ".join(reason),
        "checks": (cost, *new.checks),
        "comparison": rival.comparison,
        "champion": old.model_copy(update={"version": version}),
        "rivals": (
            rival.model_copy(update={"outcome": cost.outcome, "message": move, "advice": None}),
        ),
        "decided_by": rival.name,
    }
    return explained(new.model_copy(update=update), kind, data, judgement)
