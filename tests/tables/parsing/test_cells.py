from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from opmetrics.policy.sources import Reading
from opmetrics.tables.parsing.cells import Cells
from opmetrics.tables.raw_table import Origin, RawTable
from tests.support.data import table
from tests.support.reading import typed


def cells(values, delimiter=",", beside=None, **reading):
    frame = pd.DataFrame({"x": values} | ({"y": beside} if beside else {}))
    return Cells(
        RawTable(frame, Origin("t", len(frame)), ("x",), Reading(**reading), delimiter), "x"
    )


@pytest.mark.parametrize(
    ("values", "options", "numbers"),
    [
        (["1,234.5", "1,234"], {}, [1234.5, 1234]),
        (["1.234,5", "1.234"], {}, [1234.5, 1234]),
        (["1,234", "0,125"], {}, [1.234, 0.125]),
        (["1,234", "1,234,567"], {}, [1234, 1234567]),
        (["1\u00a0234,5", "1 234"], {}, [1234.5, 1234]),
        (["1'234.5", "\u22122"], {}, [1234.5, -2]),
        (["1.234", "2.500"], {}, [1.234, 2.5]),
        (["1.234", "0.500"], {"delimiter": ";"}, [1.234, 0.5]),
        (["1,234"], {"decimal": "point"}, [1234]),
        (["1,234"], {"decimal": "comma"}, [1.234]),
        (["1.234"], {"decimal": "comma"}, [1234]),
        (["0,7%", "1,5E-3"], {}, [0.007, 0.0015]),
        (["$1,200.50", "-$3"], {}, [1200.5, -3]),
        (["\uff10\uff0e\uff14"], {}, [0.4]),
        (["12,50 €"], {}, [12.5]),
        ([1.234, Decimal("2.500"), "3,5"], {"decimal": "comma"}, [1.234, 2.5, 3.5]),
    ],
)
def test_numbers(values, options, numbers):
    column = cells(values, **options)
    assert (column.numbers().tolist(), column.problems) == (numbers, [])


@pytest.mark.parametrize("delimiter", ",;")
@pytest.mark.parametrize(
    "other",
    ["0.1", "1.234", "1e-3", "+.5", "5.", " 2", "1,5", "7%", "0x10", "1_0", "inf", "NaN", "", None],
)
def test_a_column_of_plain_decimals_is_read_as_it_is_cell_by_cell(other, delimiter):
    quick, careful = (
        cells(pd.Series(["0.30000000000000004", other], dtype=dtype), delimiter)
        for dtype in ("string[pyarrow]", object)
    )
    assert quick.numbers()[0] == 0.1 + 0.2
    np.testing.assert_array_equal(quick.numbers(), careful.numbers())
    assert quick.problems == careful.problems


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (["50", "1,234"], {}, '"1,234" could be 1234 or 1.234. Set reading.decimal'),
        (["1.234", "50"], {"delimiter": ";"}, "could be 1.234 or 1234"),
        (["1.234"], {"delimiter": "\t", "beside": ["0,8"]}, "could be 1.234 or 1234"),
        (["0,5", "0,6", "0.7"], {}, 'row 3, column "x": "0.7" is not a finite number'),
        (["0.5"], {"decimal": "comma"}, "is not a finite number with reading.decimal: comma"),
        (["1,23.4"], {}, "is not a finite number"),
        (["$1", "€1"], {}, "is not a finite number"),
        (["1 2"], {}, "is not a finite number"),
        (["#DIV/0!"], {}, "is not a finite number"),
    ],
)
def test_numbers_that_are_not_guessed_at(values, options, message):
    column = cells(values, **options)
    column.numbers()
    assert message in column.problems[0]


@pytest.mark.parametrize(
    ("values", "dates", "first"),
    [
        (["2026/03/04 14:30"], None, "2026-03-04 14:30"),
        (["03/04/2026", "13/04/2026"], None, "2026-04-03"),
        (["3/4/26 2:30 PM", "3/13/26 1:00 AM"], None, "2026-03-04 14:30"),
        (["03/04/2026 12:05 am"], "day_first", "2026-04-03 00:05"),
        (["03-04-2026"], "month_first", "2026-03-04"),
        (["04/04/2026"], None, "2026-04-04"),
        (["03.04.2026 14:30:15"], None, "2026-04-03 14:30:15"),
        (["4 Mar 2026"], None, "2026-03-04"),
        (["04-MAR-26 09:00"], None, "2026-03-04 09:00"),
        (["Wednesday, March 4th, 2026"], None, "2026-03-04"),
        (["2026-03-04 14:30:00 UTC"], None, "2026-03-04 14:30"),
        (["25/10/2026 02:40+02:00"], None, "2026-10-25 00:40"),
        (["46085.5"], "spreadsheet", "2026-03-04 12:00"),
    ],
)
def test_dates(values, dates, first):
    column = cells(values, dates=dates)
    assert (column.times()[0], column.problems) == (pd.Timestamp(first, tz="UTC"), [])


@pytest.mark.parametrize(
    ("values", "dates", "message"),
    [
        (["03/04/2026", "04/04/2026"], None, "Set reading.dates to day_first or month_first"),
        (["13/04/2026", "04/13/2026"], None, "has day and month in another order"),
        (["04/13/2026"], "day_first", "is not a date with reading.dates: day_first"),
        (["31/02/2026"], None, "is not a date"),
        (["26-03-04"], None, "is not a date"),
        (["2026-03-04", "now"], None, "is not a date"),
        (["2026-03-04", "2026"], None, "is not a date"),
        (["14:30"], None, "is not a date"),
        (["4 Mar 2026 10:00 EST"], None, "is not a date"),
        (["4 Mar 2026 10:00Z", "5 Mar 2026 10:00"], None, "has no time zone"),
        (["3"], "spreadsheet", "is not a spreadsheet's date"),
    ],
)
def test_dates_that_are_not_guessed_at(values, dates, message):
    column = cells(values, dates=dates)
    column.times()
    assert message in column.problems[0]


def test_another_column_of_the_file_may_settle_the_order():
    column = cells(["03/04/2026"], beside=["03/14/2026"])
    assert (column.times()[0], column.problems) == (pd.Timestamp("2026-03-04", tz="UTC"), [])


def test_times_that_may_be_a_spreadsheets_dates_are_pointed_out():
    [warning] = typed(table([0.1], [0], t=[46085.5]), columns={"time": "t"}).warnings
    assert "set reading.dates: spreadsheet" in warning
    assert typed(table([0.1], [0], t=[12]), columns={"time": "t"}).warnings == ()


def test_ids_that_were_once_floats_are_the_same_ids():
    assert cells(["7.0", "12.0"]).ids().tolist() == [7, 12]
    assert cells(["7.0", "7.1"]).ids().tolist() == ["7.0", "7.1"]
