"""The actuals: what production paid under each live decision, beside what was promised."""

from pathlib import Path
from typing import cast

from opmetrics.flows.defining import policy_flow
from opmetrics.flows.ending import emit, is_published, publish_markdown, skip
from opmetrics.monitoring.actuals import Actuals
from opmetrics.monitoring.periods import period_length
from opmetrics.monitoring.pricing import has_production_keys, require_production_keys
from opmetrics.operations.inputs import with_variable_costs
from opmetrics.policy import Policy
from opmetrics.registry.live import Live
from opmetrics.report.actuals import actuals_markdown, headline
from opmetrics.report.markdown import escape
from opmetrics.tasks.actuals import log_series, price_actuals

_PAYLOAD = ("start", "end", "entry", "version", "paid", "promised", "message")


@policy_flow
def actuals(policy: str | Path, *, by: str = "month", scheduled: bool = False) -> Actuals:
    """Price the rows of `watch.recent` by the decision that was live at the time of each.

    It logs metric series and a timeline to MLflow, and never changes what is live. For each period
    whose cost is proven above the promise by more than `gate.margin`, it emits
    `opmetrics.cost-overrun` once.

    Args:
        policy: The path of the policy file, which needs `watch.recent` and `columns.time`.
        by: The length of a period: `day`, `week`, `month`, `quarter` or `year`.
        scheduled: For a deployment: if the policy lacks those two keys, end as Skipped with None.

    Returns:
        An object with `periods`, `entries` and `warnings`, which docs/operating.md describes. A
        period with no labels has None for what was paid.

    Raises:
        InputError: The policy or a table is wrong, or the alias was moved by hand.
        ServiceError: MLflow or a store failed.

    Example:
        Production scores two parts after the promotion, and misses the defective one.

        >>> import pandas as pd
        >>> from opmetrics.flows import gate
        >>> _ = gate("policy.yaml", version=7)
        >>> now = pd.Timestamp.now("UTC")
        >>> pd.DataFrame({"at": now, "score": 0.001, "label": [0, 1]}).to_csv("recent.csv")
        >>> with open("policy.yaml", "a") as file:
        ...     print("watch: {recent: recent.csv}", "columns: {time: at}", sep="\\n", file=file)
        >>> [period] = actuals("policy.yaml").periods
        >>> period.version, period.paid, period.misses
        (7, 450.0, 1)
    """
    written, length = Policy.load(policy), period_length(by)
    if scheduled and not has_production_keys(written):
        return cast(Actuals, skip("The actuals need watch.recent and columns.time in the policy."))
    live, recent = Live.of(written), require_production_keys(written)
    live.require_writable()
    found = price_actuals(live, with_variable_costs(written), recent, length)
    if found.periods:
        found = log_series(live, found)
    subject = f"{found.model} {found.alias} actuals"
    publish_markdown(actuals_markdown(found), headline(found), subject)
    _announce_overruns(found)
    return found


def _announce_overruns(found: Actuals) -> None:
    """Emit an event for each overrun that has none yet.

    An artifact notes each one. Prefect holds it, and not MLflow, so that a run on an embedded
    server does not keep the event from the server on which people listen.
    """
    ids = {entry.number: entry.id for entry in found.entries}
    for period in found.overruns:
        subject = f"overrun {ids[period.entry]} {period.name}"
        if is_published(subject):
            continue
        assert found.run is not None
        details = {key: period.to_dict()[key] for key in _PAYLOAD}
        details |= {"period": period.name, "run_id": found.run.id, "url": found.run.url}
        emit("cost-overrun", found.model, found.alias, details)
        publish_markdown(escape(period.message), f"{headline(found)}, {period.name}", subject)
