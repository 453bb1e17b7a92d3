"""The built-in contract: what Great Expectations checks in every table, as a suite users can take.

A least and a greatest value say of a column's range what a check of each value would. That one
calls Python for every row, and takes longer than all the rest of an evaluation.
"""

import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from opmetrics.policy import Policy
from opmetrics.tables.checks.expectations import Expectation, ExpectationResult, Suite, run_suite
from opmetrics.tables.columns import Column
from opmetrics.tables.table import Table

CONTRACT = "the built-in contract"


def check_contract(table: Table, policy: Policy) -> list[ExpectationResult]:
    """Check every row of the columns that hold numbers. A cell that is no number counts as null."""
    frame, expectations = {}, [_expect("table_row_count_to_be_between", min_value=1)]
    for key, column in table.columns.items():
        if column.role in ("score", "amount", "number", "chance") and not column.may_be_empty:
            frame[column.name] = table.frame[key]
            expectations += _of_numbers(column, policy)
    if not frame or table.frame.empty:
        return []
    suite = Suite(CONTRACT, tuple(expectations))
    return list(run_suite(pd.DataFrame(frame, copy=False), table.name, suite))


def contract_suite(validation: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """The contract that a table was checked against, in the JSON form of a suite."""
    ran = (entry for entry in validation if entry["suite"] == CONTRACT)
    expectations = [{"type": each["expectation"], "kwargs": each["arguments"]} for each in ran]
    return {"name": "opmetrics_contract", "expectations": expectations}


def _of_numbers(column: Column, policy: Policy) -> Iterator[Expectation]:
    is_share = column.role == "chance" or (
        column.role == "score" and policy.score_type == "probability"
    )
    low = 0 if is_share or column.role == "amount" else -sys.float_info.max
    high = 1 if is_share else sys.float_info.max  # infinity is beyond that
    yield _expect("column_values_to_not_be_null", column=column.name)
    yield _expect("column_min_to_be_between", column=column.name, min_value=low)
    yield _expect("column_max_to_be_between", column=column.name, max_value=high)


def _expect(name: str, **arguments: Any) -> Expectation:
    return {"type": f"expect_{name}", "kwargs": arguments}
