"""What is said of each period's actual cost, and of the rows that were not priced."""

from opmetrics.monitoring.actuals import Period
from opmetrics.monitoring.promises import Promise
from opmetrics.policy import Policy
from opmetrics.results.phrases import counted, number, percent


def on_period(period: Period, policy: Policy, unlabelled: int, immature: int) -> str:
    """What a period cost against its promise, and which of its rows that leaves out."""
    if period.status == "no_labels":
        rows = counted(period.rows, "row")
        if immature == period.rows:
            return f"Not priced: it has {rows}, all younger than labelling.mature_after."
        return f"Not priced: it has {rows}, and no final label yet."
    said = [_on_cost(period, policy)]
    if unlabelled and policy.labelling.probability:
        said.append(f"That is estimated from {counted(period.labelled, 'labelled row')}.")
    elif unlabelled:
        said.append(
            f"Only {period.labelled:,} of its {period.rows:,} rows have a label and are priced, "
            "and they may not be typical."
        )
    if immature:
        said.append(f"That leaves out {counted(immature, 'row')} too young for a final label.")
    return " ".join(said)


def _on_cost(period: Period, policy: Policy) -> str:
    paid = " ".join(filter(None, ["Paid", number(period.paid), policy.cost_unit]))
    if period.status == "no_promise":
        return f"{paid}. No test result is on record for this decision, so nothing was promised."
    margin, confidence = percent(policy.gate.margin), percent(policy.gate.confidence)
    endings = {
        "within": f"which is within the promise and its {margin} margin",
        "unproven": f"which is beyond the {margin} margin, though these rows do not prove it",
        "overrun": f"which is proven to be beyond the {margin} margin, at {confidence} confidence",
    }
    return f"{paid} against {number(period.promised)} promised, {endings[period.status]}."


def on_rows_left_out(table: str, rows: int, version: int | None, first: Promise) -> str:
    who = "no decision was on record" if version is None else f"v{version} was not live"
    return (
        f"{table}: {counted(rows, 'row')} left out, from times when {who}. The first entry for "
        f"this table is of {first.entry.at:%Y-%m-%d %H:%M} UTC."
    )


def on_other_prices(promise: Promise) -> str:
    return (
        f"Entry {promise.entry.number} is priced at the costs under which its decision was made, "
        "so that it compares with any promise. Other costs have been in force while it was live."
    )


def on_other_kind(promise: Promise) -> str:
    return (
        f"Entry {promise.entry.number} is a decision for {promise.decision.kind}, which is no "
        "longer the policy's kind, so its rows are not priced."
    )
