"""Reading what the champion scored lately, which may have no labels yet."""

from dataclasses import dataclass, replace

import numpy as np

from opmetrics.errors import InputError
from opmetrics.metrics.curve import Curve
from opmetrics.metrics.ranked import Ranked
from opmetrics.tables.columns import Column
from opmetrics.tables.io.raw_table import RawTable
from opmetrics.tables.io.reading import Source, read_raw_tables
from opmetrics.tables.layout import Layout
from opmetrics.tables.parsing.cells import Cells
from opmetrics.tables.parsing.typed import type_table
from opmetrics.tables.table import concatenate


@dataclass(frozen=True, eq=False)
class Recent:
    scores: Ranked
    labelled: Curve | None
    """None unless every row has a label, since rows labelled early are seldom a fair sample."""
    rows: int
    rows_with_label: int


def read_recent(source: Source, layout: Layout) -> Recent:
    known = {column.key: column for column in layout.columns(champion=False)}
    columns = [known["score"], known["label"]]
    columns += [replace(known["weight"], required=False)] if "weight" in known else []
    wanted = [column.name for column in columns]
    raw_tables = read_raw_tables(source, wanted, "the recent predictions")
    rows = sum(raw_table.origin.rows for raw_table in raw_tables)
    with_label = sum(_labels_in(raw_table, known["label"]) for raw_table in raw_tables)
    if with_label < rows or not rows:
        columns.remove(known["label"])
    parts = [type_table(raw_table, columns, layout) for raw_table in raw_tables]
    if problems := [problem for part in parts for problem in part.problems]:
        raise InputError(*problems)
    frame = concatenate([part.table for part in parts]).frame
    label = frame["label"] if "label" in frame else np.zeros(rows, dtype=bool)
    curve = Curve(label, frame["score"], sample_weight=frame.get("weight"))
    weight = frame["weight"].to_numpy() if "weight" in frame else None
    scores = Ranked.sort(frame["score"].to_numpy(copy=True), weight)
    return Recent(scores, curve if "label" in frame else None, rows, with_label)


def _labels_in(raw_table: RawTable, label: Column) -> int:
    header = label.header_in(raw_table)
    return 0 if header is None else int((Cells(raw_table, header).text() != "").sum())
