"""Pulling one model's predictions from storage, with their labels."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from opmetrics.errors import InputError, NoLabelsYetError, NotFoundError
from opmetrics.policy.sources import varies_by
from opmetrics.tables import labelling
from opmetrics.tables.checks.expectations import Suite, load_suite
from opmetrics.tables.columns import CHANCE, NUMBER, Column
from opmetrics.tables.io.address import Address
from opmetrics.tables.io.locating import Locator
from opmetrics.tables.io.raw_table import RawTable, Split, Wanted
from opmetrics.tables.io.reading import Source, read_raw_tables
from opmetrics.tables.joining import Labels
from opmetrics.tables.labelling import ByLabel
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
    """The mature rows that have no label."""
    immature: Sequence[RawTable] = ()
    unanswered: int = 0
    """How many of the unlabelled rows had been picked for a label."""
    joined: tuple[str, ...] = ()
    """The keys of the columns that came from the table of labels."""
    joined_rows: int = 0
    """How many rows took their label from that table. They come first."""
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
    labels_optional: bool = False,
    is_request: bool = False,
) -> PulledTable:
    """Read what the policy needs of each source; `champion` and `numbers` add columns.

    With `labels_optional`, any row or all may lack a label. A request for labels comes before the
    table of labels and its probabilities, so with `is_request` those may be missing too.

    Raises:
        NoLabelsYetError: No row has a final label.
    """
    policy, columns = layout.policy, layout.columns(champion=champion, numbers=numbers)
    if is_request:
        columns = [replace(c, required=False) if c.key == CHANCE else c for c in columns]
    pulled = PulledTable((), columns, load_suite(locator))
    wanted = None if every_column else pulled.wanted
    raw_tables = [
        replace(raw_table, split=split)
        for split, source in sources.items()
        for raw_table in read_raw_tables(locator.source(source), wanted, name, policy)
    ]
    if not (policy.sorts_by_label or labels_optional):
        return replace(pulled, raw_tables=raw_tables)
    mature, immature = labelling.by_age(raw_tables, columns, layout)
    pulled = replace(pulled, immature=immature, warnings=_on_immature(immature, layout))
    if not mature:
        if labels_optional:
            return pulled
        raise labelling.too_young(immature, layout)
    if policy.labels is None:
        may_lack = labels_optional or policy.labelling.probability
        parts = labelling.by_own_labels(mature, columns) if may_lack else ByLabel(mature)
        if not (parts.labelled or labels_optional):
            raise NoLabelsYetError(
                f'{mature[0].origin.name}: has no labels in a column "{policy.columns.label}". '
                "Wait for some, or name their table in labels."
            )
        return _with_parts(pulled, parts)
    try:
        labels = Labels.read(_labels_of(sources, locator), columns, layout)
    except (NoLabelsYetError, NotFoundError) as error:
        if not (is_request or (labels_optional and isinstance(error, NoLabelsYetError))):
            raise
        labels = None
    return _joined(pulled, mature, labels, layout, labels_optional, is_request)


def _labels_of(sources: SplitSources, locator: Locator) -> Source:
    policy, first = locator.policy, next(iter(sources.values()))
    assert policy.labels is not None
    batch = first.batch if isinstance(first, Address) else None
    if batch is None and varies_by(policy.labels, "batch"):
        raise InputError(f"{policy.name}: labels has a batch, but the predictions have none.")
    return locator.locate(policy.labels, batch=batch)


def _joined(
    pulled: PulledTable,
    mature: Sequence[RawTable],
    labels: Labels | None,
    layout: Layout,
    labels_optional: bool,
    is_request: bool,
) -> PulledTable:
    policy, parts = layout.policy, ByLabel(unlabelled=list(mature))
    if labels is not None:
        parts = labels.join(mature, pulled.columns)
        if not (parts.labelled or labels_optional):
            # Mature rows should have their labels by now, so waiting will not help.
            error = InputError if policy.labelling.mature_after else NoLabelsYetError
            raise error(labels.none_found(mature))
        pulled = replace(
            pulled,
            joined=tuple(column.key for column in labels.cells),
            joined_rows=_count(parts.labelled),
            warnings=(*pulled.warnings, *_on_join(labels, mature, parts, layout)),
        )
    if policy.labelling.probability and (is_request or not labels_optional):
        parts = labelling.with_own_calibration_labels(parts, pulled.columns, layout)
    return _with_parts(pulled, parts)


def _with_parts(pulled: PulledTable, parts: ByLabel) -> PulledTable:
    return replace(
        pulled, raw_tables=parts.labelled, unlabelled=parts.unlabelled, unanswered=parts.unanswered
    )


def _count(raw_tables: Iterable[RawTable]) -> int:
    return sum(raw_table.origin.rows for raw_table in raw_tables)


def _on_immature(immature: Sequence[RawTable], layout: Layout) -> tuple[str, ...]:
    wait = layout.policy.labelling.mature_after
    return (f"{_count(immature):,} rows are younger than {wait}, and are left out.",) * bool(
        immature
    )


def _on_join(
    labels: Labels, mature: Sequence[RawTable], parts: ByLabel, layout: Layout
) -> Iterator[str]:
    if parts.unlabelled and not layout.policy.labelling.probability:
        yield (
            f"{_count(parts.unlabelled):,} of {_count(mature):,} rows have no label in "
            f"{labels.name} yet, and are left out. If some outcomes are labelled sooner than "
            "others, the rest are a biased sample."
        )
    for column in labels.cells if layout.policy.cuts_probability else ():
        if column.key.startswith(NUMBER) and column.header_in(mature[0]) is None:
            yield (
                f'The decision reads the cost column "{column.name}", which comes with the labels. '
                "If production does not know it in time, set threshold.rule: sweep."
            )
