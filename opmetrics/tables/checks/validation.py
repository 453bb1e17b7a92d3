"""Validating one model's predictions. All problems are reported together."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from itertools import groupby

from opmetrics.errors import InputError
from opmetrics.tables.checks.contract import CONTRACT, check_contract
from opmetrics.tables.checks.expectations import ExpectationResult, check_suite
from opmetrics.tables.columns import CLASS_SCORE, NUMBER, Column
from opmetrics.tables.ids import examples, repeated_rows
from opmetrics.tables.layout import Layout
from opmetrics.tables.parsing.cells import look_like_serial_numbers
from opmetrics.tables.parsing.typed import TypedTable, type_table
from opmetrics.tables.predictions import PulledTable
from opmetrics.tables.raw_table import RawTable
from opmetrics.tables.table import Table, concatenate

MAX_PROBLEMS = 30
"""How many problems are listed at most, since many files may share one fault."""


def validate(pulled: PulledTable, layout: Layout, *, expectations: bool = True) -> Table:
    """The typed table. `expectations=False` skips Great Expectations, and no other check."""
    labelled = _labelled(pulled, layout, expectations) if pulled.raw_tables else None
    unlabelled, immature = (
        _without_labels(raw_tables, pulled.columns, layout) if raw_tables else None
        for raw_tables in (pulled.unlabelled, pulled.immature)
    )
    table = labelled or _without_rows(unlabelled or immature)
    return replace(
        table,
        warnings=(*pulled.warnings, *table.warnings, *_undated(table)),
        unlabelled=unlabelled,
        immature=immature,
        unanswered=pulled.unanswered,
        scored_here=pulled.scored_here,
        features=pulled.features,
    )


def _labelled(pulled: PulledTable, layout: Layout, expectations: bool) -> Table:
    alone = len(pulled.raw_tables) == 1
    parts = [
        validate_raw_table(raw_table, pulled, layout, expectations and alone)
        for raw_table in pulled.raw_tables
    ]
    problems = [problem for part in parts for problem in part.problems]
    if problems:
        problems += [p for part in parts if "id" not in part.faulty for p in repeats(part.table)]
        if (more := len(problems) - MAX_PROBLEMS) > 0:
            problems[MAX_PROBLEMS:] = [f"And {more:,} more."]
        raise InputError(*problems)
    whole = TypedTable(concatenate([part.table for part in parts]), [], set())
    if expectations and not alone:  # once for all the files: each run is slow to start
        whole = _expect(whole, pulled.raw_tables, pulled, layout)
    if problems := [*whole.problems, *repeats(whole.table)]:
        raise InputError(*problems)
    return whole.table


def _without_labels(
    raw_tables: Sequence[RawTable], columns: Sequence[Column], layout: Layout
) -> Table:
    """What it takes to decide rows and to place them. Costs and weights may come with the label."""
    late = [c for c in columns if c.key == "weight" or c.key.startswith(NUMBER)]
    deciding = [c for c in columns if c.key in ("id", "score", "champion_score", "second_score")]
    deciding += [replace(column, required=False, may_be_empty=True) for column in late]
    deciding += [c for c in columns if c.is_segment or c.key.startswith(CLASS_SCORE)]
    placing = [column for column in columns if column.key in ("split", "entity", "time")]
    parts = [type_table(raw, [*deciding, *placing], layout) for raw in raw_tables]
    if any(part.problems for part in parts) and not layout.policy.labelling.probability:
        # Only the safeguards read these rows, and can do without their place.
        parts = [type_table(replace(raw, split=None), deciding, layout) for raw in raw_tables]
    if problems := [problem for part in parts for problem in part.problems][:MAX_PROBLEMS]:
        raise InputError(*problems)
    table = concatenate([part.table for part in parts])
    if problems := list(repeats(table)):
        raise InputError(*problems)
    return table


def _without_rows(table: Table | None) -> Table:
    assert table is not None
    return replace(table, frame=table.frame.iloc[:0])


def validate_raw_table(
    raw_table: RawTable, pulled: PulledTable, layout: Layout, expectations: bool
) -> TypedTable:
    """Run the checks that need only this one raw table."""
    typed = type_table(raw_table, pulled.columns, layout)
    return _expect(typed, [raw_table], pulled, layout) if expectations else typed


def _expect(
    typed: TypedTable, raw_tables: Sequence[RawTable], pulled: PulledTable, layout: Layout
) -> TypedTable:
    """Run the contract on the typed rows, and the user's suite on each of the policy's tables."""
    findings = check_contract(typed.table, layout.policy)
    if pulled.suite is not None and raw_tables[0].origin.rows:
        names = [c.header_in(raw_tables[0]) for c in pulled.columns if c.role in ("id", "group")]
        for _, files in groupby(raw_tables, lambda raw_table: raw_table.split):
            findings += check_suite(list(files), pulled.suite, set(filter(None, names)))
    failed = [finding for finding in findings if not finding.success]
    table = replace(
        typed.table,
        validation=tuple(asdict(finding) for finding in findings),
        warnings=(*typed.table.warnings, *(f.message for f in failed if not f.critical)),
    )
    return TypedTable(table, [*typed.problems, *_problems(failed, typed)], typed.faulty)


def _problems(failed: Sequence[ExpectationResult], typed: TypedTable) -> Iterator[str]:
    """Where the contract fails on a column whose bad cells are listed already, it is only named."""
    listed = {column.name for key, column in typed.table.columns.items() if key in typed.faulty}
    known = [f for f in failed if f.suite == CONTRACT and f.arguments.get("column") in listed]
    yield from (f.message for f in failed if f.critical and f not in known)
    if known:
        named = ", ".join(f'{f.expectation} on "{f.arguments["column"]}"' for f in known)
        yield f"So {typed.table.name} fails {CONTRACT} in Great Expectations: {named}."


def _undated(table: Table) -> Iterator[str]:
    if "time" in table.frame and look_like_serial_numbers(table.frame["time"]):
        yield (
            f'The column "{table.columns["time"].name}" was read as plain numbers. If they are a '
            "spreadsheet's dates, set reading.dates: spreadsheet."
        )


def repeats(table: Table) -> Iterator[str]:
    if "id" not in table.columns:
        return
    if not len(rows := repeated_rows(table.frame["id"], table.hash_ids)):
        return
    repeated = table.frame.iloc[rows]
    ids = repeated["id"]
    where = (
        f'{table.place(int(rows[ids.duplicated().argmax()]))}, column "{table.columns["id"].name}"'
    )
    if "split" in repeated:
        leaked = ids[repeated["split"] & ids.isin(ids[~repeated["split"]])]
        if len(leaked):
            yield (
                f"{where}: ids are repeated across the splits, so test rows were calibrated on: "
                f"{examples(leaked)} ({leaked.nunique():,} in all). Keep each id in one split."
            )
            return
    yield (
        f"{where}: ids are repeated: {examples(ids)} ({ids.nunique():,} in all). "
        "Give each row an id of its own, or remove the copies."
    )
