"""Calendar periods in UTC. Times are seconds since 1970."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, cast, get_args

import numpy as np

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Floats, Ints
from opmetrics.policy.quantities import DAY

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
