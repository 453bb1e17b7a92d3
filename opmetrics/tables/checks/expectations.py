"""Great Expectations: the built-in contract on typed columns, and the user's own suite."""

import json
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from opmetrics.errors import InputError
from opmetrics.policy import Policy
from opmetrics.tables.io.files import list_files
from opmetrics.tables.io.locating import Locator
from opmetrics.tables.io.raw_table import Origin, RawTable, joint_name
from opmetrics.tables.parsing.cells import Cells
from opmetrics.tables.table import Table
from opmetrics.uris import public_uri

Expectation = dict[str, Any]
"""An expectation in the JSON form of a suite: `type`, `kwargs` and optionally `severity`."""

_COLUMN_ARGUMENTS = ("column", "column_A", "column_B")
_LARGEST = 1.7e308


@dataclass(frozen=True)
class Suite:
    """The user's expectations."""

    name: str
    expectations: tuple[Expectation, ...]

    @property
    def columns(self) -> set[str] | None:
        """The columns that it reads, or None where it may read any."""
        columns: set[str] = set()
        for expectation in self.expectations:
            arguments = expectation.get("kwargs", {})
            named = [arguments[key] for key in _COLUMN_ARGUMENTS if key in arguments]
            if not named or "row_condition" in arguments or "column_index" in arguments:
                return None
            columns.update(map(str, named))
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
        expectations = tuple(dict(entry) for entry in json.loads(content)["expectations"])
        suite = Suite(public_uri(policy.expectations), expectations)
        _ = suite.columns
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{uri}: not an expectation suite ({error!r}). Save suite.to_json_dict() as JSON."
        ) from None
    if not expectations:
        raise InputError(f"{uri}: has no expectations. Add some, or remove the policy's key.")
    return suite


def check_contract(table: Table, faulty: set[str], policy: Policy) -> list[ExpectationResult]:
    """Check the typed numbers against the built-in contract, skipping the `faulty` columns."""
    frame = {}
    expectations: list[Expectation] = [_expect("table_row_count_to_be_between", min_value=1)]
    for key, column in table.columns.items():
        if key in faulty or column.role not in ("label", "score", "amount", "number"):
            continue
        frame[column.name] = table.frame[key].astype("int8" if column.role == "label" else float)
        is_share = column.role == "score" and policy.score_type == "probability"
        low = 0 if is_share or column.role in ("label", "amount") else -_LARGEST
        high = 1 if is_share or column.role == "label" else _LARGEST
        limits = {"column": column.name, "min_value": low, "max_value": high}
        expectations.append(_expect("column_values_to_not_be_null", column=column.name))
        expectations.append(_expect("column_values_to_be_between", **limits))
    if not frame or table.frame.empty:
        return []
    checked = pd.DataFrame(frame, copy=False)
    return list(_run(checked, table.name, Suite("the built-in contract", tuple(expectations))))


def check_suite(
    raw_tables: Sequence[RawTable], suite: Suite, text_columns: Set[str]
) -> list[ExpectationResult]:
    """Check one table's files, as the user stored them, against the user's suite."""
    wanted = suite.columns
    names = [name for name in raw_tables[0].frame.columns if wanted is None or name in wanted]
    frames = [raw_table.frame.filter(names) for raw_table in raw_tables]
    frame = pd.concat(frames, ignore_index=True)
    origin = Origin(joint_name(raw_table.origin for raw_table in raw_tables), len(frame))
    whole = replace(raw_tables[0], frame=frame, origin=origin)
    if whole.delimiter is not None:
        frame = pd.DataFrame({n: Cells(whole, n).inferred(n in text_columns) for n in names})
    return list(_run(frame, origin.name, suite))


def _expect(name: str, **arguments: Any) -> Expectation:
    return {"type": f"expect_{name}", "kwargs": arguments}


def _run(frame: pd.DataFrame, table: str, suite: Suite) -> Iterator[ExpectationResult]:
    import great_expectations as gx
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

    # Each call makes a new context, since one that is shared by threads gives wrong results.
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = {"globally": False}  # type: ignore[assignment]
    asset = context.data_sources.add_pandas("opmetrics").add_dataframe_asset("predictions")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": frame})
    try:
        expectations = [
            ExpectationConfiguration(
                **{key: entry[key] for key in ("type", "kwargs", "severity") if key in entry}
            ).to_domain_obj()
            for entry in suite.expectations
        ]
    except Exception as error:  # it raises many unrelated types for a malformed expectation
        reason = " ".join(str(error.__cause__ or error).split())
        raise InputError(f"{suite.name}: an expectation is not valid ({reason}).") from None
    outcome = batch.validate(gx.ExpectationSuite("opmetrics", expectations), result_format="BASIC")
    for result in outcome.results:
        config = result.expectation_config
        assert config is not None
        arguments = config.to_json_dict()["kwargs"]
        assert isinstance(arguments, dict)
        arguments.pop("batch_id", None)
        absent = [
            arguments[k] for k in _COLUMN_ARGUMENTS if arguments.get(k, "") not in {*frame, ""}
        ]
        yield ExpectationResult(
            table=table,
            suite=suite.name,
            expectation=config.type,
            arguments=arguments,
            success=bool(result.success),
            critical=config.severity == "critical",
            found="there is no such column" if absent else _found(result),
        )


def _found(result: Any) -> str:
    details = result.to_json_dict()["result"]
    if "unexpected_count" in details:
        examples = ", ".join(map(str, details.get("partial_unexpected_list", [])[:3]))
        count = f"{details['unexpected_count']:,} unexpected values"
        return f"{count}, such as {examples}" if examples else count
    if "observed_value" in details:
        return f"found {str(details['observed_value'])[:200]}"
    raised = [info for info in result.exception_info.values() if hasattr(info, "exception_message")]
    return f"it could not run ({raised[0].exception_message})" if raised else "no detail given"
