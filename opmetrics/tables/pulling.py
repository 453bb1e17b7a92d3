"""Pulling one model's predictions from storage, with their labels."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from opmetrics.errors import InputError
from opmetrics.policy.sources import varies_by
from opmetrics.tables.checks.expectations import Suite, load_suite
from opmetrics.tables.columns import Column
from opmetrics.tables.io.address import Address
from opmetrics.tables.io.locating import Locator
from opmetrics.tables.io.raw_table import RawTable, Split, Wanted
from opmetrics.tables.io.reading import Source, read_raw_tables
from opmetrics.tables.joining import Labels
from opmetrics.tables.layout import Layout

SplitSources = Mapping[Split | None, Source]
"""One model's tables, by the split that each holds. The key None is for a table of both."""


@dataclass(frozen=True, eq=False)
class PulledTable:
    """One model's raw tables, with the columns and the suite to validate them against."""

    raw_tables: Sequence[RawTable]
    columns: Sequence[Column]
    suite: Suite | None
    warnings: tuple[str, ...] = ()
    unlabelled: Sequence[RawTable] = ()
    """The rows that have no label yet, which only the safeguards read."""
    scored_here: bool = False
    """Whether opmetrics scored the model itself."""
    features: tuple[str, ...] | None = None
    """The columns that a model was scored on, where its decision is to record them."""

    @property
    def wanted(self) -> Wanted:
        """The columns that the policy and the suite read."""
        extra = set() if self.suite is None else self.suite.columns
        return None if extra is None else extra | {column.name for column in self.columns}


def pull(
    sources: SplitSources,
    layout: Layout,
    locator: Locator,
    *,
    name: str,
    champion: bool = False,
    numbers: Iterable[str] = (),
    every_column: bool = False,
) -> PulledTable:
    """Read what the policy needs of each source; `champion` and `numbers` add columns."""
    policy, columns = layout.policy, layout.columns(champion=champion, numbers=numbers)
    pulled = PulledTable((), columns, load_suite(locator))
    wanted = None if every_column else pulled.wanted
    raw_tables = [
        replace(raw_table, split=split)
        for split, source in sources.items()
        for raw_table in read_raw_tables(locator.source(source), wanted, name, policy)
    ]
    if policy.labels is None:
        return replace(pulled, raw_tables=raw_tables)
    first = next(iter(sources.values()))
    batch = first.batch if isinstance(first, Address) else None
    if batch is None and varies_by(policy.labels, "batch"):
        raise InputError(f"{policy.name}: labels has a batch, but the predictions have none.")
    labels = Labels.read(locator.locate(policy.labels, batch=batch), columns, layout)
    joined = labels.join(raw_tables)
    return PulledTable(joined.raw_tables, columns, pulled.suite, joined.warnings, joined.unlabelled)
