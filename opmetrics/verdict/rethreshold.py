"""Holding a model's new decision against its live one."""

from dataclasses import replace

from opmetrics.kinds.base import FittedDecision, Kind
from opmetrics.kinds.thresholds.limits import breaches
from opmetrics.results.result import Check, Result
from opmetrics.tables.dataset import CHALLENGER, Dataset
from opmetrics.verdict import sentences
from opmetrics.verdict.assessment import check_limits, describe, excuses, measure, with_judgement
from opmetrics.verdict.comparison import RivalDecision
from opmetrics.verdict.context import RegistryContext
from opmetrics.verdict.safeguards import review
from opmetrics.verdict.safeguards.changes import check_new_alarms, check_new_cost, check_new_rows
from opmetrics.verdict.safeguards.costs import reads_the_label
from opmetrics.verdict.verdict import judge, with_findings


def assess_rethreshold(
    kind: Kind, data: Dataset, fitted: FittedDecision, context: RegistryContext, cause: str
) -> Result:
    """The new decision as `challenger`, and the live one as `champion`, both at today's costs.

    The live threshold was derived for inputs that no longer hold, so the new one need not prove
    itself. It is refused if no threshold can meet the limits. While the live one still meets
    them, it is also refused if it is proven dearer, or proven to break them. No threshold makes a
    model faster, so latency has no say. A finding that holds makes the verdict inconclusive.
    """
    live, test, version = context.live, data.test_sample(CHALLENGER), context.versions[CHALLENGER]
    assert live is not None
    seen = review.review_tables(kind, data, fitted.decision, context)
    limits = check_limits(kind, test, fitted)
    new = measure(kind, data, {CHALLENGER: fitted}, context, limits, gated=False)
    old = describe(kind, data, CHALLENGER, FittedDecision(live, best_f1=fitted.best_f1), None)
    rivals = [RivalDecision("live", CHALLENGER, live, version)]
    judgement = judge(kind, data, fitted.decision, rivals, may_estimate=False)
    [rival] = judgement.rivals
    seen += review.review_comparison(kind, data, fitted.decision, rivals, context)
    seen += check_new_rows(kind, data, context)
    if context.unattended:
        seen += check_new_alarms(kind, new.challenger.metrics, rival.metrics)
        seen += check_new_cost(rival)

    live_faults, new_breaks = excuses(kind, data, CHALLENGER, live), breaches(limits)
    dearer = rival.outcome == "fail" and not live_faults
    refused = dearer or bool(fitted.unmet) or bool(new_breaks and not live_faults)
    move = sentences.on_new_decision(live, fitted.decision, rival, kind)
    cost = Check(name="cost", outcome="fail" if dearer else "pass", message=move)
    reason = [cause, move]
    if refused:
        reason = [cause, *([move] if dearer else []), *new_breaks, "The threshold stays as it is."]
    elif live_faults:
        reads_label = reads_the_label(data, live)
        fault = "cannot be believed" if reads_label else "no longer meets the limits"
        reason += [f"The old threshold {fault}.", *live_faults]
    update = {
        "verdict": "block" if refused else "promote",
        "reason": " ".join(reason),
        "checks": (cost, *new.checks),
        "champion": old.model_copy(update={"version": version}),
    }
    rival = rival.model_copy(update={"outcome": cost.outcome, "message": move, "advice": None})
    judgement = replace(judgement, rivals=(rival,))
    result = with_judgement(new.model_copy(update=update), kind, data, judgement)
    return with_findings(result, review.findings(seen, kind.policy))
