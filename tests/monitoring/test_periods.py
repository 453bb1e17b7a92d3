import numpy as np
import pandas as pd
import pytest

from opmetrics.monitoring.actuals import Calendar

FREQUENCIES = {"day": "D", "week": "W-SUN", "month": "M", "quarter": "Q", "year": "Y"}


@pytest.mark.parametrize("by", FREQUENCIES)
def test_periods_begin_and_end_where_those_of_pandas_do(by):
    midnights = pd.date_range("1969-11-01", "2029-03-01", freq="53D")
    times = midnights.append(midnights - pd.Timedelta("1ms"))
    calendar = Calendar(by)
    numbers = calendar.numbers(np.array([time.timestamp() for time in times]))
    for number, period in zip(numbers, times.to_period(FREQUENCIES[by]), strict=True):
        edges = [calendar.start(n).replace(tzinfo=None) for n in (number, number + 1)]
        assert edges == [period.start_time, (period + 1).start_time]
