"""Loads a suite of Great Expectations, and runs it on a table."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import Any, Literal

import numpy as np
import pandas as pd

from opmetrics.errors import InputError
from opmetrics.tables.checks.gx_engine import Validated, configure, validate_frame
from opmetrics.tables.formats.arrow import arrow_cells, is_vector, series_of
from opmetrics.tables.parsing.cells import Cells
from opmetrics.tables.raw_table import Origin, RawTable, joint_name
from opmetrics.tables.storage.files import list_files
from opmetrics.tables.storage.locator import Locator
from opmetrics.uris import public_uri

Expectation = dict[str, Any]
"""An expectation in the JSON form of a suite: `type`, `kwargs` and optionally `severity`."""
Engine = Callable[[pd.DataFrame, Sequence[Expectation]], list[Validated]]
"""Runs expectations on a frame, in this process or in another."""

_COLUMN_ARGUMENTS = ("column", "column_A", "column_B")
_Form = Literal["dates", "naive times", "zoned times", "text", "dates as text", "times as text"]
"""What an expectation may need its column to be, beyond what the column is by default."""
_DATE = r"\d{4}-\d\d-\d\d"


@dataclass(frozen=True)
class Suite:
    """Some expectations: the user's own, or those of the built-in contract."""

    name: str
    expectations: tuple[Expectation, ...]
    parameters: dict[str, Any] = field(default_factory=dict)
    """The value of each `$PARAMETER`."""

    @property
    def columns(self) -> set[str] | None:
        """The columns that it reads, or None where it may read any."""
        columns: set[str] = set()
        for expectation in self.expectations:
            arguments = expectation.get("kwargs", {})
            named = [arguments[key] for key in _COLUMN_ARGUMENTS if key in arguments]
            several = arguments.get("column_list", [])
            named += several if isinstance(several, list) else [None]
            counts_rows = str(expectation.get("type")).startswith("expect_table_row_count")
            is_plain = (named or counts_rows) and all(isinstance(name, str) for name in named)
            if not is_plain or "row_condition" in arguments or "column_index" in arguments:
                return None
            columns.update(named)
        return columns


@dataclass(frozen=True)
class ExpectationResult:
    """What one expectation found in one table."""

    table: str
    suite: str
    expectation: str
    arguments: dict[str, Any]
    success: bool
    critical: bool
    found: str

    @property
    def summary(self) -> str:
        """Such as `expect_column_max_to_be_between on "score" (found 1.7)`."""
        column = f' on "{self.arguments["column"]}"' if "column" in self.arguments else ""
        return f"{self.expectation}{column} ({self.found})"

    @property
    def message(self) -> str:
        column = f', column "{self.arguments["column"]}"' if "column" in self.arguments else ""
        arguments = ", ".join(f"{k}={v}" for k, v in self.arguments.items() if k != "column")
        return (
            f"{self.table}{column}: fails {self.expectation}({arguments}) of {self.suite}: "
            f"{self.found}. Correct the table, or the expectation."
        )


def load_suite(locator: Locator) -> Suite | None:
    """Read the suite that the policy names, if any."""
    policy = locator.policy
    if policy.expectations is None:
        return None
    file, *others = list_files(locator.locate(policy.expectations))
    uri, content = file.address.name, file.content()
    if others:
        raise InputError(f"{uri}: is several files. Set expectations to one suite.")
    try:
        document = json.loads(content)
        expectations = tuple(dict(entry) for entry in document["expectations"])
        parameters = dict(document.get("suite_parameters") or {})
        suite = Suite(public_uri(policy.expectations), expectations, parameters)
        _ = suite.columns
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{uri}: not an expectation suite ({error!r}). Save suite.to_json_dict() as JSON."
        ) from None
    if not expectations:
        raise InputError(f"{uri}: has no expectations. Add some, or remove the policy's key.")
    if any("expectation_type" in entry for entry in expectations):
        raise InputError(
            f"{uri}: is a suite of Great Expectations 0.18 or earlier. Build it again with version "
            "1, and save suite.to_json_dict() as JSON."
        )
    return suite


def check_suite(
    raw_tables: Sequence[RawTable], suite: Suite, text_columns: Set[str]
) -> list[ExpectationResult]:
    """Check one table's files, as the user stored them, against the user's suite."""
    wanted = suite.columns
    names = [name for name in raw_tables[0].frame.columns if wanted is None or name in wanted]
    # To the suite's author, pandas' index was no column, unless the suite says otherwise.
    written = json.dumps([suite.expectations, suite.parameters])
    index = {name for name in raw_tables[0].index_columns if json.dumps(name) not in written}
    names = [name for name in names if name not in index]
    frames = [raw_table.frame.filter(names) for raw_table in raw_tables]
    frame = pd.concat(frames, ignore_index=True)
    origin = Origin(joint_name(raw_table.origin for raw_table in raw_tables), len(frame))
    whole = replace(raw_tables[0], frame=frame, origin=origin)
    usual = pd.DataFrame({n: _usual_column(whole, n, text_columns) for n in names}, frame.index)
    groups: dict[tuple[str, _Form] | None, list[Any]] = {}
    for each in _configured(suite):
        header, form = each.kwargs.get("column"), _form_for(each.type, each.kwargs, whole)
        groups.setdefault((header, form) if form and header in names else None, []).append(each)
    results: list[ExpectationResult] = []
    for needs, group in groups.items():
        checked = usual.copy(deep=False)
        if needs is not None and (column := _in_form(whole, *needs)) is not None:
            checked[needs[0]] = column
        results += described(validate_frame(checked, group), checked, origin.name, suite.name)
    return results


def _configured(suite: Suite) -> list[Any]:
    try:
        return [configure(entry, suite.parameters) for entry in suite.expectations]
    except ImportError:
        raise
    except Exception as error:  # it raises many unrelated types for a malformed expectation
        reason = " ".join(str(error.__cause__ or error).split())
        has_parameter = "$PARAMETER" in json.dumps(suite.expectations)
        fix = " Give each $PARAMETER a value in suite_parameters." if has_parameter else ""
        raise InputError(f"{suite.name}: an expectation is not valid ({reason}).{fix}") from None


def described(
    results: Sequence[Validated], frame: pd.DataFrame, table: str, suite: str
) -> Iterator[ExpectationResult]:
    """What a suite's expectations found in a frame, in the words of our messages."""
    for result in results:
        named = (result.arguments[key] for key in _COLUMN_ARGUMENTS if key in result.arguments)
        is_absent = any(name not in frame for name in named)
        yield ExpectationResult(
            table=table,
            suite=suite,
            expectation=result.type,
            arguments=result.arguments,
            success=result.success,
            critical=result.severity == "critical",
            found="there is no such column" if is_absent else _found(result),
        )


def _found(result: Validated) -> str:
    details = result.details
    if "unexpected_count" in details:
        examples = ", ".join(map(str, details.get("partial_unexpected_list", [])[:3]))
        unexpected = details["unexpected_count"]
        count = f"{unexpected:,} unexpected value{'' if unexpected == 1 else 's'}"
        return f"{count}, such as {examples}" if examples else count
    if "observed_value" in details:
        return f"found {str(details['observed_value'])[:200]}"
    return f"it could not run ({result.error})" if result.error else "no detail given"


def _usual_column(table: RawTable, header: str, text_columns: Set[str]) -> "pd.Series[Any]":
    """A column as pandas would read it: in a CSV, text that holds only numbers is numbers."""
    column = table.frame[header]
    if table.delimiter is not None or header in table.folder_columns:
        return Cells(table, header).inferred(keep_zeros=header in text_columns)
    has_vectors = isinstance(column.dtype, pd.ArrowDtype) and is_vector(column.dtype.pyarrow_dtype)
    return series_of(arrow_cells(column)) if has_vectors else column


def _form_for(kind: str, arguments: Mapping[str, Any], table: RawTable) -> _Form | None:
    """The form in which an expectation needs its column, as its bounds or its values show."""
    for bound in map(arguments.get, ("min_value", "max_value")):
        if isinstance(bound, datetime):
            return "naive times" if bound.tzinfo is None else "zoned times"
        if isinstance(bound, date):
            return "dates"
    values = list(arguments.get("value_set") or ())
    if values and all(isinstance(value, str) and re.match(_DATE, value) for value in values):
        are_dates = all(re.fullmatch(_DATE, value) for value in values)
        return "dates as text" if are_dates else "times as text"
    names_text = any(isinstance(value, str) for value in values)
    is_about_text = names_text or re.search("regex|lengths|strftime|parseable", kind)
    return "text" if is_about_text and arguments.get("column") in table.folder_columns else None


def _in_form(table: RawTable, header: str, form: _Form) -> "pd.Series[Any] | None":
    """The column in the given form, or None if it already has that form or cannot take it."""
    cells = Cells(table, header)
    if form == "text":
        return cells.raw.astype(object)
    if form in ("dates as text", "times as text"):
        if table.delimiter is not None:
            return None  # it is text already
        midnight = "T00:00:00" if form == "dates as text" else ""
        return cells.stored.astype(object).map(
            lambda cell: (
                cell.isoformat().removesuffix(midnight) if isinstance(cell, date) else cell
            ),
            na_action="ignore",
        )
    times = cells.raw
    if times.dtype.kind != "M":
        filled = np.asarray(cells.text() != "")
        cells = Cells(replace(table, frame=table.frame[[header]]).take(filled), header)
        times = cells.times().set_axis(table.frame.index[filled]).reindex(table.frame.index)
        if cells.problems or times.dtype.kind != "M":
            return None
    if form == "dates":
        return pd.Series(np.where(times.notna(), times.dt.date, np.array(None)), times.index)
    in_utc = pd.to_datetime(times, utc=True)
    return in_utc if form == "zoned times" else in_utc.dt.tz_localize(None)
