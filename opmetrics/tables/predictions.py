"""The one way to read a model's predictions: `pull` reads them, with their labels."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from opmetrics.errors import InputError
from opmetrics.policy.sources import varies_by
from opmetrics.tables.checks.expectations import Suite, load_suite
from opmetrics.tables.columns import CHANCE, Column, names_of
from opmetrics.tables.labels import ByLabel, LabelSorter
from opmetrics.tables.layout import Layout
from opmetrics.tables.raw_table import Split, Wanted
from opmetrics.tables.reader import Source, read_raw_tables
from opmetrics.tables.storage.address import Address
from opmetrics.tables.storage.locator import Locator
from opmetrics.tables.table import ScoredHere

SplitSources = Mapping[Split | None, Source]
"""One model's tables, by the split that each holds. The key None is for a table of both."""


@dataclass(frozen=True, eq=False, kw_only=True)
class PulledTable(ByLabel):
    """One model's raw tables, with the columns and the suite to validate them against."""

    columns: Sequence[Column]
    suite: Suite | None
    scored_here: ScoredHere | None = None

    @property
    def wanted(self) -> Wanted:
        """The columns that the policy and the suite read."""
        extra = set() if self.suite is None else self.suite.columns
        return None if extra is None else extra | set(names_of(self.columns))


def pull(
    sources: SplitSources,
    layout: Layout,
    locator: Locator,
    *,
    name: str,
    champion: bool = False,
    numbers: Iterable[str] = (),
    every_column: bool = False,
    labels_optional: bool = False,
    is_request: bool = False,
    expectations: bool = False,
) -> PulledTable:
    """Read what the policy needs of each source; `champion` and `numbers` add columns.

    With `labels_optional`, any row or all may lack a label. A request for labels comes before the
    table of labels and its probabilities, so with `is_request` those may be missing too. A table of
    labels is checked as it is joined: by Great Expectations, if `expectations` is true.

    Raises:
        NoLabelsYetError: No row has a final label.
    """
    policy, columns = layout.policy, layout.columns(champion=champion, numbers=numbers)
    if is_request:
        columns = [replace(c, required=False) if c.key == CHANCE else c for c in columns]
    pulled = PulledTable(columns=columns, suite=load_suite(locator))
    wanted = None if every_column else pulled.wanted
    raw_tables = [
        replace(raw_table, split=split)
        for split, source in sources.items()
        for raw_table in read_raw_tables(locator.source(source), wanted, name, policy)
    ]
    if not (policy.sorts_by_label or labels_optional):
        return replace(pulled, raw_tables=raw_tables)
    locate = partial(_labels_of, sources, locator)
    sorter = LabelSorter(columns, layout, locate, labels_optional, is_request, expectations)
    return replace(pulled, **vars(sorter.sort(raw_tables)))


def _labels_of(sources: SplitSources, locator: Locator) -> Source:
    policy, first = locator.policy, next(iter(sources.values()))
    assert policy.labels is not None
    batch = first.batch if isinstance(first, Address) else None
    if batch is None and varies_by(policy.labels, "batch"):
        raise InputError(f"{policy.name}: labels has a batch, but the predictions have none.")
    return locator.locate(policy.labels, batch=batch)
