"""Where one model's errors are: in which slices, and on which entities."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from opmetrics.decision.decision import Decision
from opmetrics.kinds.base import Kind
from opmetrics.metrics.arrays import Floats, ratio
from opmetrics.metrics.unit_losses import LossTotals, UnitLosses
from opmetrics.results.result import GroupCost
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Groups, Rows

_MOST_SLICES, _MOST_ENTITIES = 100, 10


def break_down(kind: Kind, test: Sample, decision: Decision) -> tuple[GroupCost, ...]:
    """For each column of slices and for the entities, the groups whose errors cost most."""
    policy = kind.policy
    columns = [(name, False) for name in policy.gate.slices if name != policy.columns.entity]
    columns += [(policy.columns.entity, True)] if policy.columns.entity else []
    if not columns:
        return ()

    def summed(rows: Rows) -> tuple[LossTotals, list[list[pd.DataFrame]]]:
        exposure = kind.exposure(rows)
        loss = kind.losses(rows, exposure, decision).loss
        stratum = exposure.stratum.astype(np.intp)

        def by_stratum(groups: Groups) -> pd.DataFrame:
            """For each group and stratum: the rows, their weight, the items and their losses."""
            size = len(groups.names)
            codes = groups.codes if exposure.rows is None else groups.codes[exposure.rows]
            cells, length = codes + size * stratum, size * exposure.strata
            # Any further items, such as events, come after the rows.
            of_rows = [
                np.bincount(cells[: len(rows)], term, length) for term in (None, rows.weight)
            ]
            sums = np.array(
                [*of_rows, *(np.bincount(cells, term, length) for term in (None, loss))]
            )
            frame = pd.DataFrame(sums.reshape(-1, size).T, index=groups.names)
            return frame[np.bincount(codes, minlength=size) > 0]

        found = [rows.entity if is_entity else rows.groups[name] for name, is_entity in columns]
        frames = [by_stratum(groups) for groups in found if groups is not None]
        return UnitLosses.of_one(replace(exposure, units=None)).totals, [frames]

    totals, partitions = test.sums(summed)
    scale = kind.weighting(test, totals).per_stratum
    return tuple(
        group
        for (name, is_entity), frames in zip(columns, zip(*partitions, strict=True), strict=True)
        for group in _costliest(name, is_entity, pd.concat(frames), np.nan_to_num(scale))
    )


def _costliest(
    column: str, is_entity: bool, sums: pd.DataFrame, scale: Floats
) -> Iterator[GroupCost]:
    sums = sums.groupby(level=0).sum()
    rows, weights, items, losses = np.split(sums.to_numpy(), 4, axis=1)
    cost = losses @ scale
    for at in np.argsort(-cost, kind="stable")[: _MOST_ENTITIES if is_entity else _MOST_SLICES]:
        yield GroupCost(
            column=column,
            value=sums.index[at],
            is_entity=is_entity,
            rows=int(rows[at].sum()),
            positives=int(items[at, 1:].sum()),
            loss_per_row=ratio(cost[at], weights[at] @ scale),
            share=ratio(cost[at], cost.sum()),
        )
