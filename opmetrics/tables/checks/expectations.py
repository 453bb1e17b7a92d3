"""Great Expectations: running a suite on a table, and reading the user's own."""

import json
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from opmetrics.errors import InputError
from opmetrics.tables.checks.gx_engine import Validated, configure, validate_frame
from opmetrics.tables.checks.suite_columns import Form, form_for, in_form, usual_column
from opmetrics.tables.io.files import list_files
from opmetrics.tables.io.locating import Locator
from opmetrics.tables.io.raw_table import Origin, RawTable, joint_name
from opmetrics.uris import public_uri

Expectation = dict[str, Any]
"""An expectation in the JSON form of a suite: `type`, `kwargs` and optionally `severity`."""

_COLUMN_ARGUMENTS = ("column", "column_A", "column_B")


@dataclass(frozen=True)
class Suite:
    """The user's expectations."""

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
            is_plain = named and all(isinstance(name, str) for name in named)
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
    usual = pd.DataFrame({n: usual_column(whole, n, text_columns) for n in names}, frame.index)
    groups: dict[tuple[str, Form] | None, list[Any]] = {}
    for each in _configured(suite):
        header, form = each.kwargs.get("column"), form_for(each.type, each.kwargs, whole)
        groups.setdefault((header, form) if form and header in names else None, []).append(each)
    results: list[ExpectationResult] = []
    for needs, group in groups.items():
        checked = usual.copy(deep=False)
        if needs is not None and (column := in_form(whole, *needs)) is not None:
            checked[needs[0]] = column
        results += run_suite(checked, origin.name, suite, group)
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


def run_suite(
    frame: pd.DataFrame, table: str, suite: Suite, only: Sequence[Any] = ()
) -> Iterator[ExpectationResult]:
    """Run the suite, or `only` some of its expectations, as they were configured."""
    for result in validate_frame(frame, only or _configured(suite)):
        named = (result.arguments[key] for key in _COLUMN_ARGUMENTS if key in result.arguments)
        is_absent = any(name not in frame for name in named)
        yield ExpectationResult(
            table=table,
            suite=suite.name,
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
        count = f"{details['unexpected_count']:,} unexpected values"
        return f"{count}, such as {examples}" if examples else count
    if "observed_value" in details:
        return f"found {str(details['observed_value'])[:200]}"
    return f"it could not run ({result.error})" if result.error else "no detail given"
