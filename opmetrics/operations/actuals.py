"""The actuals: what production paid under each live decision, beside its expected cost."""

from opmetrics.monitoring.actuals import Actuals, PeriodLength, period_length
from opmetrics.monitoring.pricing import (
    has_production_keys,
    price_production,
    require_production_keys,
)
from opmetrics.monitoring.production import NoRowsError
from opmetrics.operations.announcements import Skipped, announce
from opmetrics.operations.inputs import with_variable_costs
from opmetrics.operations.steps import reading_step, step
from opmetrics.policy import Policy, PolicyLike, as_policy
from opmetrics.policy.sources import Location, varies_by
from opmetrics.registry.actuals import log_actuals, read_promises
from opmetrics.registry.live import Live
from opmetrics.tables.storage.locator import Locator


def actuals(policy: PolicyLike, *, by: str = "month", scheduled: bool = False) -> Actuals | None:
    """Price the rows of `watch.recent` by the decision that was live at the time of each.

    It logs metric series and a timeline to MLflow, and never changes what is live.

    Args:
        policy: A `Policy`, a mapping with its keys, or the path of its YAML file. It needs `model`,
            `watch.recent` and `columns.time`.
        by: The length of a period: `day`, `week`, `month`, `quarter` or `year`.
        scheduled: For a schedule: if the policy lacks the last two of those keys, return None.

    Returns:
        An object with `periods`, `entries` and `warnings`: see docs/reference/results.md. A
        period with no labels has None for what was paid.

    Raises:
        InputError: The policy or a table is wrong, or the alias was moved by hand.
        ServiceError: MLflow or a store failed.

    Example:
        Production scores two parts after the promotion, and misses the defective one.

        >>> import pandas as pd
        >>> from opmetrics import gate
        >>> _ = gate("policy.yaml", version=7)
        >>> now = pd.Timestamp.now("UTC")
        >>> pd.DataFrame({"at": now, "score": 0.001, "label": [0, 1]}).to_csv("recent.csv")
        >>> with open("policy.yaml", "a") as file:
        ...     print("watch: {recent: recent.csv}", "columns: {time: at}", sep="\\n", file=file)
        >>> [period] = actuals("policy.yaml").periods
        >>> period.version, period.paid, period.misses
        (7, 450.0, 1)
    """
    written, length = as_policy(policy), period_length(by)
    if scheduled and not has_production_keys(written):
        announce(Skipped("The actuals need watch.recent and columns.time in the policy."))
        return None
    live, recent = Live.of(written), require_production_keys(written)
    live.require_writable()
    try:
        found = price_actuals(live, with_variable_costs(written), recent, length)
    except NoRowsError as error:
        if not (scheduled and varies_by(recent, "version")):
            raise
        announce(Skipped(f"Production has written no rows yet. {error}"))
        return None
    if found.periods:
        found = log_series(live, found)
    announce(found)
    return found


@reading_step
def price_actuals(live: Live, policy: Policy, recent: Location, by: PeriodLength) -> Actuals:
    """Price production's rows. It only reads, so it leaves an interrupted change unfinished."""
    state = live.state()
    live.require_recorded(state)
    promises = read_promises(live, state, policy)
    return price_production(Locator(live.respelt(policy)), recent, promises, by)


@step
def log_series(live: Live, actuals: Actuals) -> Actuals:
    return log_actuals(live.connection, actuals)
