"""What production paid in each period, beside what was promised. Every view reads this."""

from datetime import datetime
from typing import Literal

from opmetrics.monitoring.periods import PeriodLength
from opmetrics.results.result import Metrics, Run
from opmetrics.stored import Data, Figure, Stored

Status = Literal["overrun", "unproven", "within", "no_promise", "no_labels"]


class LiveEntry(Data):
    """One entry of the history, with what the test rows promised of its decision."""

    number: int
    """As `opmetrics history` numbers it."""
    id: str
    action: str
    version: int
    at: datetime
    threshold: str
    """In words, since a cascade has two and costs for each row have none."""
    promised_per_row: Figure = None
    promised_metrics: Metrics = {}


class Period(Data):
    """The rows of one calendar period that one entry decided. A change cuts a period in two."""

    name: str
    start: datetime
    end: datetime
    entry: int
    version: int
    rows: int
    labelled: int
    """How many of the rows have a final label. Only those are priced."""
    status: Status
    message: str
    paid: Figure = None
    promised: Figure = None
    """For the same rows as `paid`."""
    paid_per_row: Figure = None
    promised_per_row: Figure = None
    lower: Figure = None
    """A lower bound on the cost per row. Above the promise and its margin, it is an overrun."""
    alerts: Figure = None
    misses: Figure = None
    metrics: Metrics = {}


class Actuals(Stored):
    """Production's own rows, each priced by the decision that was live at its time.

    It is immutable plain data. `to_dict` and `to_json` give all of it, and `from_json` reads it
    back. A figure that is not known is None, and never 0.

    Attributes:
        periods: Oldest first. docs/operating.md lists the keys of each.
        entries: Each promotion, re-threshold, adoption and rollback, with its promise.
        by: The length of a period, such as `month`.
        kind: From the policy, as are `model`, `alias`, `cost_unit`, `rows_per_week`, `margin` and
            `confidence`.
        warnings: What the reader should know, such as which rows were left out.
        run: The MLflow run that holds the metric series and the timeline.

    Example:
        >>> keys = {"model": "inspection", "alias": "champion", "kind": "classification"}
        >>> empty = Actuals(**keys, by="month", margin=0.05, confidence=0.95)
        >>> Actuals.from_json(empty.to_json()).overruns
        ()
    """

    model: str
    alias: str
    kind: str
    by: PeriodLength
    cost_unit: str | None = None
    rows_per_week: float | None = None
    margin: float
    confidence: float
    entries: tuple[LiveEntry, ...] = ()
    periods: tuple[Period, ...] = ()
    warnings: tuple[str, ...] = ()
    run: Run | None = None

    @property
    def overruns(self) -> tuple[Period, ...]:
        """The periods whose cost is proven above the promise by more than the margin."""
        return tuple(period for period in self.periods if period.status == "overrun")
