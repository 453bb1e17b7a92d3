"""Reading what the champion scored lately, which may have no labels yet."""

from dataclasses import dataclass, replace

import numpy as np

from opmetrics.errors import InputError
from opmetrics.metrics.curve import Curve
from opmetrics.metrics.ranked import Ranked
from opmetrics.policy import Policy
from opmetrics.tables.cells import Cells
from opmetrics.tables.columns import Column, needed_columns
from opmetrics.tables.reading import Source, read_sheets
from opmetrics.tables.sheet import Sheet
from opmetrics.tables.table import concatenate
from opmetrics.tables.typed import type_sheet


@dataclass(frozen=True, eq=False)
class Recent:
    scores: Ranked
    labelled: Curve | None
    """None unless every row has a label: those that have one early are seldom a fair sample."""
    rows: int
    rows_with_label: int


def read_recent(source: Source, policy: Policy) -> Recent:
    known = {column.key: column for column in needed_columns(policy, champion=False)}
    columns = [known["score"], known["label"]]
    columns += [replace(known["weight"], required=False)] if "weight" in known else []
    sheets = read_sheets(source, [column.name for column in columns], "the recent predictions")
    rows = sum(sheet.origin.rows for sheet in sheets)
    with_label = sum(_labels_in(sheet, known["label"]) for sheet in sheets)
    if with_label < rows or not rows:
        columns.remove(known["label"])
    parts = [type_sheet(sheet, columns, policy) for sheet in sheets]
    if problems := [problem for part in parts for problem in part.problems]:
        raise InputError(*problems)
    frame = concatenate([part.table for part in parts]).frame
    label = frame["label"] if "label" in frame else np.zeros(rows, dtype=bool)
    curve = Curve(label, frame["score"], sample_weight=frame.get("weight"))
    weight = frame["weight"].to_numpy() if "weight" in frame else None
    scores = Ranked.sort(frame["score"].to_numpy(copy=True), weight)
    return Recent(scores, curve if "label" in frame else None, rows, with_label)


def _labels_in(sheet: Sheet, label: Column) -> int:
    header = label.header_in(sheet)
    return 0 if header is None else int((Cells(sheet, header).text() != "").sum())
