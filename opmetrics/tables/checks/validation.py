"""Validates one model's predictions. All problems are reported together."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from itertools import groupby

from opmetrics.errors import InputError
from opmetrics.tables.checks.expectations import ExpectationResult, check_suite
from opmetrics.tables.columns import CLASS_SCORE, NUMBER, Column
from opmetrics.tables.ids import examples, repeated_rows
from opmetrics.tables.layout import Layout
from opmetrics.tables.parsing.cells import look_like_serial_numbers
from opmetrics.tables.parsing.typed import MAX_PROBLEMS, ambiguous_labels, type_files
from opmetrics.tables.predictions import PulledTable
from opmetrics.tables.raw_table import RawTable
from opmetrics.tables.table import Table


def validate(pulled: PulledTable, layout: Layout, *, expectations: bool = True) -> Table:
    """The typed table. `expectations=False` skips Great Expectations, and no other check."""
    labelled = validate_labelled(pulled, layout, expectations) if pulled.raw_tables else None
    unlabelled, immature = (
        _without_labels(raw_tables, pulled.columns, layout, expectations) if raw_tables else None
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
    )


def validate_labelled(
    pulled: PulledTable, layout: Layout, expectations: bool, *, is_whole: bool = True
) -> Table:
    """The rows that have a label, checked against the contract and the user's suite.

    Unless the table `is_whole`, it is one chunk, whose ids are checked later with the others'.
    """
    options = {"expectations": expectations, "may_wait": is_whole and pulled.suite is None}
    typed = type_files(pulled.raw_tables, pulled.columns, layout, **options)
    problems = typed.problems
    whole = None if problems else typed.whole()
    problems += ambiguous_labels(whole, layout) if whole else ()
    # The suite needs several files to have the same columns, which `whole` has then checked.
    may_run = expectations and (whole is not None or len(typed.parts) == 1)
    results = list(run_users_suite(pulled)) if may_run else []
    failed = [result for result in results if not result.success]
    problems += [result.message for result in failed if result.critical]
    if is_whole:
        parts = [part.table for part in typed.parts if "id" not in part.faulty]
        problems += [
            each
            for table in ([whole] if whole else parts[:MAX_PROBLEMS])
            for each in repeats(table)
        ]
    if problems or whole is None:
        raise InputError(*problems)
    return replace(
        whole,
        validation=(*whole.validation, *map(asdict, results)),
        warnings=(*whole.warnings, *(result.message for result in failed)),
    )


def run_users_suite(pulled: PulledTable) -> Iterator[ExpectationResult]:
    """Run the suite on each of the policy's tables, which may each have several files."""
    first = pulled.raw_tables[0]
    if pulled.suite is None or not first.origin.rows:
        return
    names = [
        p.header_in(first) for c in pulled.columns if c.role in ("id", "group") for p in c.parts
    ]
    for _, files in groupby(pulled.raw_tables, lambda raw_table: raw_table.split):
        yield from check_suite(list(files), pulled.suite, set(filter(None, names)))


def _without_labels(
    raw_tables: Sequence[RawTable], columns: Sequence[Column], layout: Layout, expectations: bool
) -> Table:
    """Rows that have no label yet. Their costs and weights may be empty until the label arrives."""
    late = [c for c in columns if c.key == "weight" or c.key.startswith(NUMBER)]
    deciding = [c for c in columns if c.key in ("id", "score", "champion_score", "second_score")]
    deciding += [replace(column, required=False, may_be_empty=True) for column in late]
    deciding += [c for c in columns if c.is_segment or c.key.startswith(CLASS_SCORE)]
    placing = [column for column in columns if column.key in ("split", "entity", "time")]
    typed = type_files(raw_tables, [*deciding, *placing], layout, expectations=expectations)
    if typed.problems and not layout.policy.labelling.probability:
        # Only the safeguards read these rows, and they need no split, entity or time.
        unplaced = [replace(raw_table, split=None) for raw_table in raw_tables]
        typed = type_files(unplaced, deciding, layout, expectations=expectations)
    table = typed.whole()
    if problems := list(repeats(table)):
        raise InputError(*problems)
    return table


def _without_rows(table: Table | None) -> Table:
    assert table is not None
    return replace(table, frame=table.frame.iloc[:0])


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
        "Remove the copies, or name in columns.id the column or columns that tell rows apart."
    )
