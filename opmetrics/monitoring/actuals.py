"""What production paid in each calendar period, beside the expected cost. Every view reads this."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, cast, get_args

import numpy as np

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Floats, Ints
from opmetrics.policy.quantities import DAY
from opmetrics.results.result import Metrics, Run
from opmetrics.stored import Data, Figure, Stored

PeriodLength = Literal["day", "week", "month", "quarter", "year"]

_DAYS = {"day": 1, "week": 7}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_SINCE_MONDAY = 3  # 1970 began on a Thursday
_NAMES = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m", "year": "%Y"}


def period_length(word: str) -> PeriodLength:
    if word not in (known := get_args(PeriodLength)):
        raise InputError(f'--by: "{word}" is not a period. Use one of: {", ".join(known)}.')
    return cast(PeriodLength, word)


@dataclass(frozen=True)
class Calendar:
    """Numbers the periods of one length. A week starts on Monday.

    >>> weeks = Calendar("week")
    >>> [number] = weeks.numbers(np.array([datetime(2027, 1, 3, tzinfo=UTC).timestamp()]))
    >>> weeks.name(number), f"{weeks.start(number):%a %d %b}"
    ('2026-W53', 'Mon 28 Dec')
    """

    by: PeriodLength

    def numbers(self, time: Floats) -> Ints:
        """The number of the period in which each time falls."""
        days = np.floor(time / DAY).astype(np.int64)
        if self.by in _DAYS:
            return (days + _SINCE_MONDAY) // _DAYS[self.by]
        months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
        return months // _MONTHS[self.by]

    def start(self, number: int) -> datetime:
        if self.by in _DAYS:
            return datetime.fromtimestamp((int(number) * _DAYS[self.by] - _SINCE_MONDAY) * DAY, UTC)
        years, month = divmod(int(number) * _MONTHS[self.by], 12)
        return datetime(1970 + years, month + 1, 1, tzinfo=UTC)

    def name(self, number: int) -> str:
        start = self.start(number)
        if self.by == "quarter":
            return f"{start.year}-Q{(start.month + 2) // 3}"
        return start.strftime(_NAMES[self.by])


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
    prices: tuple[str, ...] = ()
    """The prices of its promise, in words."""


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
    alerts_allowed: Figure = None
    """What `threshold.alert_budget` allowed in this period, if `alerts` is proven to exceed it."""
    misses: Figure = None
    metrics: Metrics = {}


class Actuals(Stored):
    """Production's own rows, each priced by the decision that was live at its time.

    It is immutable plain data. `to_dict` and `to_json` give all of it, and `from_json` reads it
    back. A figure that is not known is None, and never 0.

    Attributes:
        periods: Oldest first. docs/reference/results.md lists the keys of each.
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
