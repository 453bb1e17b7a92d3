"""A user's suite says of a streamed table what it says of that table in memory."""

import json

import numpy as np
import pytest

from opmetrics import InputError, evaluate
from tests.support.data import fixed, simulated
from tests.support.partitioned import write_parts

# Each of the two files has the lots 0 to 999 once, and only the first has notes.
ROWS = simulated(2, rows=2000).assign(lot=np.arange(2000) % 1000, note=[1] * 1000 + [np.nan] * 1000)
UNIQUE = ("column_values_to_be_unique", {"column": "lot"})
MEAN = ("column_mean_to_be_between", {"column": "lot", "max_value": 500})
HOLDS = [
    (UNIQUE, False),
    (("compound_columns_to_be_unique", {"column_list": ["lot", "split"]}), False),
    (("column_values_to_be_increasing", {"column": "lot"}), False),
    (("column_sum_to_be_between", {"column": "lot", "max_value": 500_000}), False),
    (("table_row_count_to_equal", {"value": 2000}), True),
    (("column_values_to_not_be_null", {"column": "note", "mostly": 0.5}), True),
    (("column_values_to_be_between", {"column": "id", "max_value": 1500}), False),
]


def streamed(tmp_path, expectations, severity="critical"):
    entries = [{"type": f"expect_{n}", "kwargs": k, "severity": severity} for n, k in expectations]
    (suite := tmp_path / "suite.json").write_text(json.dumps({"expectations": entries}))
    if not (folder := tmp_path / "rows").exists():
        write_parts(ROWS, folder, 2)
    return evaluate(fixed(0.5, expectations=str(suite), scale={"partition_rows": 1000}), folder)


def test_an_expectation_on_the_whole_table_is_judged_on_the_whole_table(tmp_path):
    result = streamed(tmp_path, [expectation for expectation, _ in HOLDS], "warning")
    own = [e for e in result.data.tables["challenger"].validation if "suite.json" in e["suite"]]
    expected = {f"expect_{name}": holds for (name, _), holds in HOLDS}
    assert {entry["expectation"]: entry["success"] for entry in own} == expected
    assert sum("fails expect_" in warning for warning in result.warnings) == 5
    with pytest.raises(InputError, match=r"to_be_unique.*2,000 unexpected values"):
        streamed(tmp_path, [UNIQUE])


def test_where_its_columns_do_not_fit_it_is_refused_unless_chunks_can_prove_it(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("opmetrics.tables.out_of_core.suites.available_bytes", lambda: 1000)
    with pytest.raises(InputError, match="for expect_column_values_to_be_unique of"):
        streamed(tmp_path, [MEAN, UNIQUE])
    *_, entry = streamed(tmp_path, [MEAN]).data.tables["challenger"].validation
    assert (entry["success"], entry["partitions"]) == (True, 2)
