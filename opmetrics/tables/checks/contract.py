"""The built-in contract: each rule on the values of scores, costs, weights, labels and splits.

A rule is declared once, and applied in two ways. NumPy finds the rows that break it, for the
message. With validation on, Great Expectations must pass it too, and its results are recorded.
Unique ids and pairing are not here, since our own checks of those are many times faster.
"""

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from opmetrics.metrics.arrays import Bools, Floats
from opmetrics.names import fold, label_key
from opmetrics.policy import Policy
from opmetrics.tables.checks.background import starter
from opmetrics.tables.checks.expectations import Engine, Expectation, ExpectationResult, described
from opmetrics.tables.checks.gx_engine import validate_entries
from opmetrics.tables.columns import Column
from opmetrics.tables.parsing.cells import Cells
from opmetrics.tables.raw_table import RawTable, joint_name

CONTRACT = "the built-in contract"

_NO_LABEL = frozenset(("nan", "na", "n/a", "#n/a", "null", "?"))
_SPLITS = frozenset(("calibration", "test"))


@dataclass(frozen=True)
class _Range:
    """Numbers must lie between two bounds. The default bounds leave out only infinity."""

    low: float = -sys.float_info.max
    high: float = sys.float_info.max
    excludes_low: bool = False
    may_be_empty: bool = False

    def expectations(self, column: str) -> Iterator[Expectation]:
        """The least and greatest value are checked, since a check of each row calls Python."""
        if not self.may_be_empty:
            yield _expect("column_values_to_not_be_null", column=column)
        strict = {"strict_min": True} if self.excludes_low else {}
        yield _expect("column_min_to_be_between", column=column, min_value=self.low, **strict)
        yield _expect("column_max_to_be_between", column=column, max_value=self.high)

    def broken_by(self, values: Floats) -> Bools:
        outside = values <= self.low if self.excludes_low else values < self.low
        outside |= values > self.high
        return outside if self.may_be_empty else outside | np.isnan(values)


@dataclass(frozen=True)
class _Words:
    """Each cell must be one of some words or, if they are `forbidden`, any other word."""

    words: frozenset[str]
    forbidden: bool = False

    def expectations(self, column: str) -> Iterator[Expectation]:
        yield _expect("column_values_to_not_be_null", column=column)
        name = f"column_values_to_{'not_' if self.forbidden else ''}be_in_set"
        yield _expect(name, column=column, value_set=[*map(_as_stored, sorted(self.words))])

    def broken_by(self, values: NDArray[Any]) -> Bools:
        words = {*map(_as_stored, self.words)}
        return np.array([v is None or (v in words) == self.forbidden for v in values], dtype=bool)


@dataclass(frozen=True, eq=False)
class Check:
    """One rule, for one column of one file."""

    column: Column
    rule: _Range | _Words
    values: NDArray[Any]
    """The number in each row, or the column's distinct words. An empty cell is NaN or None."""
    report: Callable[[Bools], None]
    """Takes which of the values break the rule, and reports their rows with the fix."""


def apply_contract(
    files: Sequence[tuple[RawTable, Sequence[Check]]], *, expectations: bool, may_wait: bool = False
) -> list[ExpectationResult]:
    """Apply the checks of one table's files, each of which reports the cells that break it.

    Returns:
        The results of Great Expectations. There are none if `expectations` is false, or if they
        `may_wait` and are left to the background.
    """
    name = joint_name(raw_table.origin for raw_table, _ in files)
    rows, is_sound = sum(raw_table.origin.rows for raw_table, _ in files), True
    # Files are checked together, since each run of Great Expectations is slow to start.
    alike: dict[tuple[str, _Range | _Words], list[NDArray[Any]]] = {}
    for raw_table, checks in files:
        for check in checks if raw_table.origin.rows else ():
            alike.setdefault((check.column.name, check.rule), []).append(check.values)
            if (broken := check.rule.broken_by(check.values)).any():
                check.report(broken)
                is_sound = False

    def run(engine: Engine = validate_entries) -> list[ExpectationResult]:
        def check(frame: pd.DataFrame, *rules: Expectation) -> list[ExpectationResult]:
            return list(described(engine(frame, rules), frame, name, CONTRACT))

        not_empty = _expect("table_row_count_to_be_between", min_value=1)
        results = check(pd.DataFrame(index=pd.RangeIndex(rows)), not_empty)
        for column, rule in list(alike):
            parts = alike.pop((column, rule))  # so that they are freed as soon as can be
            values = parts[0] if len(parts) == 1 else np.concatenate(parts)
            frame = pd.DataFrame({column: values}, dtype=values.dtype, copy=False)
            results += check(frame, *rule.expectations(column))
        return results

    if expectations and may_wait and is_sound and (start := starter.get()):
        start(name, run)
        return []
    return run() if expectations else []


def contract_suite(validation: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """The contract that a table was checked against, in the JSON form of a suite."""
    ran = (entry for entry in validation if entry["suite"] == CONTRACT)
    expectations = [{"type": each["expectation"], "kwargs": each["arguments"]} for each in ran]
    return {"name": "opmetrics_contract", "expectations": expectations}


def check_numbers(cells: Cells, column: Column, numbers: Floats, policy: Policy) -> Check:
    """The rule for a score, a cost, a weight or any other number."""
    bounds: dict[str, Any] = {}
    wrong = fix = ""
    if column.role in ("amount", "error_cost"):
        bounds, wrong, fix = {"low": 0}, "is negative", f"Give {column.setting} as 0 or more."
    elif column.role == "chance":
        bounds, wrong = {"low": 0, "high": 1, "excludes_low": True}, "is not above 0 and at most 1"
        fix = "Give the chance that the row had of being picked for a label, such as 0.02."
    elif column.role == "score" and policy.score_type == "probability":
        bounds, wrong = {"low": 0, "high": 1}, "is not a probability"
        fix = "If these are logits, set score_type: logit; if they only rank, score_type: score."

    def report(broken: Bools) -> None:
        is_finite = np.isfinite(numbers)
        cells.refuse_non_finite(broken & ~is_finite)
        cells.refuse(broken & is_finite, wrong, fix)

    return Check(column, _Range(**bounds, may_be_empty=column.may_be_empty), numbers, report)


def check_splits(cells: Cells, column: Column, splits: pd.Categorical) -> Check:
    def report(rows: Bools) -> None:
        fix = "Rename it, and keep the rows that a model was trained on out of this table."
        cells.refuse(rows, 'is neither "calibration" nor "test"', fix)

    return _check_words(cells, column, splits, fold, _Words(_SPLITS), report)


def check_classes(cells: Cells, column: Column, labels: pd.Categorical, policy: Policy) -> Check:
    """Each label must be a class that the policy has costs for."""

    def report(rows: Bools) -> None:
        classes = ", ".join(policy.classes)
        fix = f"The policy has costs for {classes}. Add this class, or correct the label."
        cells.refuse(rows, "is a class with no cost", fix)

    rule = _Words(frozenset(map(label_key, policy.classes)))
    return _check_words(cells, column, labels, label_key, rule, report)


def check_labels(cells: Cells, column: Column, labels: pd.Categorical, policy: Policy) -> Check:
    """The labels must be 0 and 1, or `positive_label` and one other.

    Where `positive_label` is a list, any word is a label except a marker such as "N/A".
    """
    named, keys = policy.positive_label, [*map(label_key, labels.categories)]
    positive = positive_keys(policy)
    markers = _NO_LABEL - positive
    others = set(keys) - positive - markers
    if named is None:
        rule = _Words(frozenset(("0", "1")))
    elif isinstance(named, tuple) or not others:
        rule = _Words(markers, forbidden=True)
    else:
        rule = _Words(positive | {_commonest(others, keys, labels)})

    def report(rows: Bools) -> None:
        is_marker = rows_among(labels, [key in markers for key in keys])
        cells.refuse(is_marker, "is not a label", "Label the row, or remove it.")
        if not (rows := rows & ~is_marker).any():
            return
        names = labels.categories
        listed = ", ".join(f'"{name}"' for name in names[:8]) + (", ..." if len(names) > 8 else "")
        place = f'{cells.raw_table.origin.name}, column "{cells.header}"'
        if named is None and not {"0", "1"} <= set(keys):
            cells.problems.append(
                f"{place}: the labels are {listed}. Set positive_label to the one to alarm on."
            )
        elif positive.isdisjoint(keys):
            cells.problems.append(
                f'{place}: no label is "{named}". Set positive_label to one of {listed}.'
            )
        else:
            fix = "Map every label to one of two, or list those to alarm on in positive_label."
            cells.refuse(rows, f"is a third label, among {listed}", fix)

    return _check_words(cells, column, labels, label_key, rule, report)


def positive_keys(policy: Policy) -> frozenset[str]:
    """The `label_key` of each label that counts as positive."""
    named = "1" if policy.positive_label is None else policy.positive_label
    return frozenset(map(label_key, named if isinstance(named, tuple) else [named]))


def rows_among(words: pd.Categorical, chosen: Sequence[bool] | Bools) -> Bools:
    """The rows whose category is chosen. An empty cell never is."""
    rows: Bools = np.append(np.asarray(chosen, dtype=bool), False)[words.codes]
    return rows


def _commonest(among: set[str], keys: Sequence[str], labels: pd.Categorical) -> str:
    if len(among) == 1:
        return min(among)
    counts = Counter[str]()
    for key, count in zip(keys, np.bincount(labels.codes[labels.codes >= 0]), strict=False):
        counts[key] += count
    return max(sorted(among), key=counts.__getitem__)


def _check_words(
    cells: Cells,
    column: Column,
    words: pd.Categorical,
    key: Callable[[str], str],
    rule: _Words,
    report_rows: Callable[[Bools], None],
) -> Check:
    """Only the distinct words are checked, each in the form in which it is compared."""
    distinct: list[Any] = [_as_stored(key(word)) for word in words.categories]
    has_empty = words.codes.min(initial=0) < 0

    def report(broken: Bools) -> None:
        cells.refuse_empty(words.codes < 0)
        report_rows(rows_among(words, broken[: len(distinct)]))

    return Check(column, rule, np.array(distinct + [None] * bool(has_empty), dtype=object), report)


def _as_stored(word: str) -> int | str:
    """A label such as "1" as the integer, so that the logged suite passes on the user's frame."""
    return int(word) if re.fullmatch(r"0|-?[1-9][0-9]{0,14}", word) else word


def _expect(name: str, **arguments: Any) -> Expectation:
    return {"type": f"expect_{name}", "kwargs": arguments}
