"""Pulling one model's predictions and validating them. All problems are reported together."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import groupby

import pandas as pd

from opmetrics.errors import InputError
from opmetrics.policy import Policy
from opmetrics.policy.sources import varies_by
from opmetrics.tables.columns import Column, needed_columns
from opmetrics.tables.dates import look_like_serial_numbers
from opmetrics.tables.expectations import Suite, check_contract, check_suite, load_suite
from opmetrics.tables.ids import examples, repeated_rows
from opmetrics.tables.joining import Labels
from opmetrics.tables.locating import locate
from opmetrics.tables.reading import Source, read_sheets
from opmetrics.tables.sheet import Sheet, Split, Wanted
from opmetrics.tables.storage.address import Address
from opmetrics.tables.table import Table, concatenate
from opmetrics.tables.typed import Typed, type_sheet

MAX_PROBLEMS = 30
"""A thousand files with one fault are not a thousand things to read."""


@dataclass(frozen=True, eq=False)
class Pulled:
    """One model's sheets, and what they are to be held against."""

    sheets: Sequence[Sheet]
    columns: Sequence[Column]
    suite: Suite | None
    warnings: tuple[str, ...] = ()
    unlabelled: "pd.Series[str] | None" = None
    """The ids of the rows that were left out for want of a label."""

    @property
    def wanted(self) -> Wanted:
        """The columns that the policy and the suite read."""
        extra = set() if self.suite is None else self.suite.columns
        return None if extra is None else extra | {column.name for column in self.columns}


def pull(
    sources: Mapping[Split | None, Source],
    policy: Policy,
    *,
    name: str,
    champion: bool = False,
    numbers: Iterable[str] = (),
    every_column: bool = False,
) -> Pulled:
    """Read what the policy needs of each source; `champion` and `numbers` add columns."""
    columns = needed_columns(policy, champion=champion, numbers=numbers)
    pulled = Pulled((), columns, load_suite(policy))
    sheets = [
        replace(sheet, split=split)
        for split, source in sources.items()
        for sheet in read_sheets(source, None if every_column else pulled.wanted, name, policy)
    ]
    if policy.labels is None:
        return replace(pulled, sheets=sheets)
    first = next(iter(sources.values()))
    batch = first.batch if isinstance(first, Address) else None
    if batch is None and varies_by(policy.labels, "batch"):
        raise InputError(f"{policy.name}: labels has a batch, but the predictions have none.")
    joined = Labels.read(locate(policy.labels, policy, batch=batch), columns, policy).join(sheets)
    return Pulled(joined.sheets, columns, pulled.suite, joined.warnings, joined.unlabelled)


def validate(pulled: Pulled, policy: Policy, *, expectations: bool = True) -> Table:
    """The typed table. `expectations=False` skips Great Expectations, and no other check."""
    alone = len(pulled.sheets) == 1
    parts = [validate_sheet(s, pulled, policy, expectations and alone) for s in pulled.sheets]
    problems = [problem for part in parts for problem in part.problems]
    if problems:
        problems += [p for part in parts if "id" not in part.faulty for p in repeats(part.table)]
        if (more := len(problems) - MAX_PROBLEMS) > 0:
            problems[MAX_PROBLEMS:] = [f"And {more:,} more."]
        raise InputError(*problems)
    whole = Typed(concatenate([part.table for part in parts]), [], set())
    if expectations and not alone:  # once for all the files: each run is slow to start
        whole = _expect(whole, pulled.sheets, pulled, policy)
    if problems := [*whole.problems, *repeats(whole.table)]:
        raise InputError(*problems)
    warnings = (*pulled.warnings, *whole.table.warnings, *_undated(whole.table))
    return replace(whole.table, warnings=warnings, unlabelled=pulled.unlabelled)


def validate_sheet(sheet: Sheet, pulled: Pulled, policy: Policy, expectations: bool) -> Typed:
    """Every check that one sheet can answer alone."""
    typed = type_sheet(sheet, pulled.columns, policy)
    return _expect(typed, [sheet], pulled, policy) if expectations else typed


def _expect(typed: Typed, sheets: Sequence[Sheet], pulled: Pulled, policy: Policy) -> Typed:
    """Run the contract on the typed rows, and the user's suite on each of the policy's tables."""
    findings = check_contract(typed.table, typed.faulty, policy)
    if pulled.suite is not None and sheets[0].origin.rows:
        names = [c.header_in(sheets[0]) for c in pulled.columns if c.role in ("id", "group")]
        for _, files in groupby(sheets, lambda sheet: sheet.split):
            findings += check_suite(list(files), pulled.suite, set(filter(None, names)))
    failed = [finding for finding in findings if not finding.success]
    table = replace(
        typed.table,
        validation=tuple(asdict(finding) for finding in findings),
        warnings=(*typed.table.warnings, *(f.message for f in failed if not f.critical)),
    )
    return Typed(table, typed.problems + [f.message for f in failed if f.critical], typed.faulty)


def _undated(table: Table) -> Iterator[str]:
    if "time" in table.frame and look_like_serial_numbers(table.frame["time"]):
        yield (
            f'The column "{table.columns["time"].name}" was read as plain numbers. If they are a '
            "spreadsheet's dates, set reading.dates: spreadsheet."
        )


def repeats(table: Table) -> Iterator[str]:
    if "id" not in table.columns or not len(rows := repeated_rows(table.frame["id"])):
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
