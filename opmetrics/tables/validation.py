"""Pulling one model's predictions and validating them. All problems are reported together."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace

from opmetrics.errors import InputError
from opmetrics.policy import Policy
from opmetrics.tables.columns import Column, needed_columns
from opmetrics.tables.expectations import Suite, check_contract, check_suite, load_suite
from opmetrics.tables.ids import examples, repeated_rows
from opmetrics.tables.reading import Source, read_sheets
from opmetrics.tables.sheet import Sheet, Split
from opmetrics.tables.table import Table, concatenate
from opmetrics.tables.typed import Typed, type_sheet


@dataclass(frozen=True)
class Pulled:
    """One model's sheets, and what they are to be held against."""

    sheets: Sequence[Sheet]
    columns: Sequence[Column]
    suite: Suite | None


def pull(
    sources: Mapping[Split | None, Source],
    policy: Policy,
    *,
    name: str,
    champion: bool = False,
    numbers: Iterable[str] = (),
) -> Pulled:
    """Read what the policy needs of each source; `champion` and `numbers` add columns."""
    columns = needed_columns(policy, champion=champion, numbers=numbers)
    suite = load_suite(policy)
    extra = set() if suite is None else suite.columns
    wanted = None if extra is None else extra | {column.name for column in columns}
    sheets = [
        replace(sheet, split=split)
        for split, source in sources.items()
        for sheet in read_sheets(source, wanted, name)
    ]
    return Pulled(sheets, columns, suite)


def validate(pulled: Pulled, policy: Policy, *, expectations: bool = True) -> Table:
    """The typed table. `expectations=False` skips Great Expectations, and no other check."""
    parts = [validate_sheet(sheet, pulled, policy, expectations) for sheet in pulled.sheets]
    problems = [problem for part in parts for problem in part.problems]
    if problems:
        problems += [p for part in parts if "id" not in part.faulty for p in _repeats(part.table)]
        raise InputError(*problems)
    table = concatenate([part.table for part in parts])
    if problems := list(_repeats(table)):
        raise InputError(*problems)
    return table


def validate_sheet(sheet: Sheet, pulled: Pulled, policy: Policy, expectations: bool) -> Typed:
    """Every check that one sheet can answer alone."""
    typed = type_sheet(sheet, pulled.columns, policy)
    if not expectations:
        return typed
    findings = check_contract(typed.table, typed.faulty, policy)
    if pulled.suite is not None and sheet.origin.rows:
        names = [c.header_in(sheet) for c in pulled.columns if c.role in ("id", "group")]
        findings += check_suite(sheet, pulled.suite, filter(None, names))
    failed = [finding for finding in findings if not finding.success]
    table = replace(
        typed.table,
        validation=tuple(asdict(finding) for finding in findings),
        warnings=(*typed.table.warnings, *(f.message for f in failed if not f.critical)),
    )
    return Typed(table, typed.problems + [f.message for f in failed if f.critical], typed.faulty)


def _repeats(table: Table) -> Iterator[str]:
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
