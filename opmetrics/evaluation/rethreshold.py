"""Holding a model's new decision against its live one."""

from opmetrics.evaluation.assessment import Standing, assess
from opmetrics.evaluation.contest import Contender
from opmetrics.evaluation.contrast import with_contrast
from opmetrics.evaluation.gate import judge
from opmetrics.evaluation.kind import Derived, Kind
from opmetrics.evaluation.phrases import Money, threshold_text
from opmetrics.evaluation.result import Check, Result, Rival
from opmetrics.tables.dataset import CHALLENGER, Dataset


def assess_rethreshold(
    kind: Kind, data: Dataset, derived: Derived, standing: Standing, cause: str
) -> Result:
    """The new decision as `challenger`, and the live one as `champion`, both at today's costs.

    The live threshold was derived for inputs that no longer hold, so the new one need not prove
    itself. It is refused where it is proven dearer than, or breaks limits that are kept by, the
    live one; and where the limits cannot be met at all.
    """
    live, test, version = standing.live, data.sample(CHALLENGER), standing.versions[CHALLENGER]
    assert live is not None
    new = assess(
        kind, data, {CHALLENGER: derived}, Standing(standing.versions, batch=standing.batch)
    )
    old = kind.describe(test, Derived(live, best_f1=derived.best_f1))
    contender = Contender("live", CHALLENGER, live, version)
    [rival] = judge(kind, data, derived.decision, [contender]).rivals

    breaches = [
        c.check.message for c in kind.confirm_limits(test, live) if c.check.outcome == "fail"
    ]
    dearer = rival.outcome == "fail" and not breaches
    move = (
        f"Moving the threshold from {threshold_text(live)} to {threshold_text(derived.decision)} "
        f"{_effect(rival, Money.of(kind.policy))}."
    )
    cost = Check(name="cost", outcome="fail" if dearer else "pass", message=move)
    # No threshold makes a model faster, so latency has no say here.
    broken = [c.message for c in new.checks if c.outcome == "fail" and "latency" not in c.name]
    refused = dearer or bool(derived.unmet) or bool(broken and not breaches)

    reason = [cause, move]
    if breaches:
        reason.append(f"The live threshold no longer meets the limits. {' '.join(breaches)}")
    if refused:
        reason = [cause, *([move] if dearer else []), *broken, "The live threshold stays."]
    result = new.model_copy(
        update={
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
    )
    return with_contrast(result, kind, data, contender)


def _effect(rival: Rival, money: Money) -> str:
    c = rival.comparison
    if rival.alike or not c.difference:
        return "does not change the cost of the test rows"
    verb, sign = ("costs a further", 1) if c.difference > 0 else ("saves", -1)
    if c.lower is None or c.upper is None:
        return f"{verb} {money(abs(c.difference))}"
    low, high = sorted((sign * c.lower, sign * c.upper))
    return f"{verb} {money(abs(c.difference))} (between {money.bare(low)} and {money.bare(high)})"
