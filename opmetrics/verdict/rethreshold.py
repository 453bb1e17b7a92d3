"""Judging a version's new decision against the one that it runs with today."""

from dataclasses import replace

from opmetrics.kinds.base import Kind
from opmetrics.kinds.core import FittedDecision
from opmetrics.names import CHALLENGER
from opmetrics.results.result import Check, Result, Verdict
from opmetrics.tables.dataset import Dataset
from opmetrics.verdict import sentences
from opmetrics.verdict.assessment import check_limits, describe, excuses, measure, with_judgement
from opmetrics.verdict.comparison import RivalDecision
from opmetrics.verdict.context import RegistryContext
from opmetrics.verdict.safeguards import review
from opmetrics.verdict.safeguards.changes import check_new_alarms, check_new_cost, check_new_rows
from opmetrics.verdict.safeguards.leakage import reads_the_label
from opmetrics.verdict.verdict import judge, with_verdict


def assess_rethreshold(
    kind: Kind, data: Dataset, fitted: FittedDecision, context: RegistryContext, cause: str
) -> Result:
    """The new decision as `challenger`, and the live one as `champion`, both at today's costs.

    The live threshold was derived for inputs that no longer hold, so the new one need not prove
    itself. It is refused if no threshold can meet the limits. While the live one still meets
    them, it is also refused if it is proven to cost more, or to break them. A limit between
    groups always binds. No threshold makes a model faster, so latency has no say.
    """
    live, test, version = context.live, data.test_sample(CHALLENGER), context.versions[CHALLENGER]
    assert live is not None
    served = data.as_served(CHALLENGER)
    seen = review.review_tables(kind, data, fitted.decision, context)
    limits = check_limits(kind, test, fitted)
    new = measure(kind, data, {CHALLENGER: fitted}, context, limits, gated=False)
    old = describe(kind, data, served, FittedDecision(live, best_f1=fitted.best_f1), None)
    rivals = [RivalDecision("live", served, live, version)]
    judgement = judge(kind, data, fitted.decision, rivals, may_estimate=False)
    [rival] = judgement.rivals
    seen += review.review_comparison(kind, data, fitted.decision, rivals, context)
    seen += check_new_rows(kind, data, context)
    if context.unattended:
        seen += check_new_alarms(kind, new.challenger.metrics, rival.metrics)
        seen += check_new_cost(rival)

    live_faults = excuses(kind, data, served, live)
    move = sentences.on_new_decision(live, fitted.decision, rival, kind)
    costs_more = rival.outcome == "fail" and not live_faults
    cost = Check(name="cost", outcome="fail" if costs_more else "pass", message=move)
    # A new threshold is derived to meet the other limits, but nothing steers it toward parity.
    are_binding = fitted.unmet or not live_faults
    binding = [each.check for each in limits if are_binding or each.check.name == "parity"]
    broken = [check for check in binding if check.outcome != "pass"]

    def explain(verdict: Verdict, reason: str) -> str:
        if verdict == "block":
            return f"{cause} {reason} The threshold stays as it is."
        if not live_faults:
            return f"{cause} {reason}"
        leak = reads_the_label(kind.policy, data, live)
        fault = "cannot be believed" if leak else "no longer meets the limits"
        return " ".join([cause, reason, f"The old threshold {fault}.", *live_faults])

    update = {
        "checks": (cost, *new.checks),
        "champion": old.model_copy(update={"version": version}),
    }
    rival = rival.model_copy(update={"outcome": cost.outcome, "message": move, "advice": None})
    judgement = replace(judgement, rivals=(rival,))
    result = with_judgement(new.model_copy(update=update), kind, data, judgement)
    findings = review.findings(seen, kind.policy)
    return with_verdict(result, [cost, *broken], findings, explain=explain)
