"""Runs the user's suite on a table that is streamed, so that it never passes for being cut up.

An expectation on each row is judged on each chunk. Any other needs the whole of its columns.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from opmetrics.errors import InputError
from opmetrics.tables.checks.expectations import Expectation, ExpectationResult, Suite
from opmetrics.tables.checks.validation import run_users_suite
from opmetrics.tables.limits import MemoryMeter, available_bytes, needed_bytes
from opmetrics.tables.out_of_core.chunks import Files
from opmetrics.tables.predictions import PulledTable
from opmetrics.tables.reader import read_file

_ON_EACH_ROW = re.compile(
    r"expect_(column_values_to_(not_)?(match_\w+|be_(null|between|in_set|of_type|in_type_list))"
    r"|column_values_to_be_\w+_parseable|column_value_lengths_\w+|column_pair_values_\w+"
    r"|multicolumn_(sum_to|values_to_be)_equal|select_column_values_to_be_unique_within_record"
    r"|column_distinct_values_to_be_in_set|column_to_exist|column_type_to_be|table_column\w+)"
)
_STRICTER_BY_CHUNK = re.compile(
    r"expect_column_(min|max|mean|proportion_of_non_null_values)_to_be_between"
)
"""These hold for a table if they hold for each of its chunks, though not the other way round."""


def divide_suite(pulled: PulledTable, files: Files) -> tuple[PulledTable, PulledTable]:
    """The table with the expectations for each chunk, and with those for the whole table.

    Raises:
        InputError: An expectation needs whole columns that do not fit in memory.
    """
    if (suite := pulled.suite) is None:
        return pulled, pulled
    stored = [file for _, file in files]
    for by_chunk in (_is_exact_by_chunk, _is_safe_by_chunk):
        whole = _with(pulled, suite, [each for each in suite.expectations if not by_chunk(each)])
        if whole.suite is None or needed_bytes(stored, _wanted(whole)) <= available_bytes():
            return _with(pulled, suite, [*filter(by_chunk, suite.expectations)]), whole
    assert whole.suite is not None
    names = ", ".join(dict.fromkeys(str(each.get("type")) for each in whole.suite.expectations))
    raise InputError(
        f"{stored[0].address.name}: is streamed, and the columns for {names} of {suite.name} do "
        "not fit in memory, where they must be judged whole. Remove that from the suite, and run "
        "it where the table is written. Unique ids are checked in any case."
    )


def check_whole(whole: PulledTable, files: Files) -> list[ExpectationResult]:
    """Read just the columns that the expectations need, and judge them as in memory."""
    if whole.suite is None:
        return []
    wanted, meter = _wanted(whole), MemoryMeter(files[0][1].address.name)
    read = [replace(read_file(file, wanted, meter=meter), split=split) for split, file in files]
    return list(run_users_suite(replace(whole, raw_tables=read)))


def _is_exact_by_chunk(expectation: Expectation) -> bool:
    is_share = expectation.get("kwargs", {}).get("mostly", 1) != 1
    return bool(_ON_EACH_ROW.fullmatch(str(expectation.get("type")))) and not is_share


def _is_safe_by_chunk(expectation: Expectation) -> bool:
    name = str(expectation.get("type"))
    return bool(_ON_EACH_ROW.fullmatch(name) or _STRICTER_BY_CHUNK.fullmatch(name))


def _with(pulled: PulledTable, suite: Suite, chosen: Sequence[Expectation]) -> PulledTable:
    return replace(pulled, suite=replace(suite, expectations=tuple(chosen)) if chosen else None)


def _wanted(whole: PulledTable) -> set[str] | None:
    """The columns to read. Rows are counted on a column of scores, which every table has."""
    assert whole.suite is not None
    if (columns := whole.suite.columns) is None:
        return None
    counted = next(column.name for column in whole.columns if column.role in ("score", "number"))
    return columns | {counted}
