"""The tasks with which a flow prices production's rows, and logs what they cost."""

from opmetrics.monitoring.actuals import Actuals
from opmetrics.monitoring.periods import PeriodLength
from opmetrics.monitoring.pricing import price_production
from opmetrics.operations.steps import reading_step, step
from opmetrics.policy import Policy
from opmetrics.policy.sources import Location
from opmetrics.registry.actuals.promises import read_promises
from opmetrics.registry.actuals.series import log_actuals
from opmetrics.registry.live import Live
from opmetrics.tables.storage.locator import Locator


@reading_step
def price_actuals(live: Live, policy: Policy, recent: Location, by: PeriodLength) -> Actuals:
    """It only reads: a change that was interrupted is left for a writer to finish."""
    state = live.state()
    live.require_recorded(state)
    promises = read_promises(live, state, policy)
    return price_production(Locator(live.respelt(policy)), recent, promises, by)


@step
def log_series(live: Live, actuals: Actuals) -> Actuals:
    return log_actuals(live.connection, actuals)
