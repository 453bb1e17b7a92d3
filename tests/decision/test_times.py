"""A live row's time is read as the evaluation reads a table's."""

from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest

from opmetrics import Decision, InputError
from opmetrics.decision.times import read_time, read_times
from opmetrics.tables.rows import seconds
from tests.support.reading import typed

AFTERNOON = datetime(2026, 3, 14, 14, 30, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "cells",
    [
        ["2026-03-14 14:30", "2026-03-15"],
        ["2026-03-14T14:30:00.123456Z", "2026-03-14 14:30:00+01:00"],
        ["20260314T143000", "20260315T000000"],
        ["2026/3/4 9:05", "2026.03.05"],
        ["2026-03", "2026-04"],
        ["14/03/2026 14:30", "01/04/2026"],
        ["03/14/2026 2:30 PM", "04/01/2026"],
        ["04.03.2026 14:30", "05.03.2026"],
        ["14 March 2026 14:30", "Mar 15, 2026"],
        ["12", "12.5", "1e3"],
        ["12,5", "13,25"],
        pd.date_range("2026-03-14", periods=2, freq="ms"),
        pd.date_range("2026-03-14", periods=2, tz="Europe/Berlin"),
        [date(2026, 3, 14), date(2026, 3, 15)],
        [3, 4],
    ],
    ids=lambda cells: str(cells[0]),
)
def test_times_agree_with_the_table_reader(cells):
    table = pd.DataFrame({"label": 0, "score": 0.5, "t": cells})
    expected = seconds(typed(table, columns={"time": "t"}).frame["time"]).tolist()
    assert read_times(table.t).tolist() == read_times(list(cells)).tolist() == expected
    assert read_time(cells[0]) == expected[0]


def test_numpys_dates_are_read_too():
    assert read_time(np.datetime64("2026-03-14T14:30")) == AFTERNOON
    assert read_times(np.array(["2026-03-14T14:30"], "datetime64[s]")).tolist() == [AFTERNOON]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["03/04/2026", "04/04/2026"], "could have the day or the month first"),
        (["2026-03-14 14:30Z", "2026-03-14 15:30"], "have a time zone with dates that have none"),
        (["2026-03-14", 3], "mix numbers with dates"),
        (["2026-03-14", "soon"], "neither a number nor a date"),
        (["2026-03-14", None], r"time\[1\]: None is missing"),
        (pd.Series([pd.Timestamp("2026-03-14"), pd.NaT]), "is missing"),
        (pd.Series([1, pd.NA], dtype="Int64"), "time"),
        ([1.0, np.inf], "time"),
    ],
)
def test_times_that_cannot_be_ordered_are_refused(times, message):
    columns = {"score": "score", "entity": "e", "time": "t"}
    decision = Decision(
        kind="events", rule="fixed", threshold=0.5, persistence="2/2", columns=columns
    )
    with pytest.raises(InputError, match=message):
        decision.decide({"score": [1, 1], "e": ["a", "a"], "t": times})
