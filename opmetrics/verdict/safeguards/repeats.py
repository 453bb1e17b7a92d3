"""The safeguard against rows that were copied, and so count as evidence more than once.

Honest models tie too, so equal scores prove nothing. But honest ties share only their scores:
where the label is uncertain, tied rows have different labels about as often as neighbouring rows
do. Copies share their label as well. So this counts the groups of tied rows that have one label
while the next group has another, against the groups whose labels are mixed.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from opmetrics.metrics.arrays import Floats
from opmetrics.results.phrases import percent
from opmetrics.tables.dataset import CHALLENGER, Dataset
from opmetrics.tables.ids import share_by_value
from opmetrics.tables.partitions import Paired
from opmetrics.verdict.safeguards.codes import Observation

_SAMPLED_ROWS = 20_000
_LEAST_GROUPS = 8
_TIMES_THE_MIXED = 10
_LEAST_SHARE_WITH_IDS = 0.25


def check_repeats(data: Dataset, *, by_entity: bool) -> Iterator[Observation]:
    """`by_entity`: the bound's units are entities, so that copies within one do no harm."""
    models, share = data.models, _SAMPLED_ROWS / (data.test_rows + data.calibration_rows)
    parts = [
        part
        for split in (data.calibration, data.test)
        for part in split.map(lambda paired: _sampled(paired, models, share))
    ]
    table = np.concatenate([columns for columns, _ in parts], axis=1)
    has_ids = any(has_ids for _, has_ids in parts)
    if not table.size or (has_ids and by_entity):
        return
    found = [_groups(table, first) for first in range(len(models))]
    pure, (_, mixed, copies) = min(each[0] for each in found), found[0]
    # Ids say that the rows are distinct, which only many copies can gainsay.
    is_plain = not has_ids or copies >= _LEAST_SHARE_WITH_IDS
    if is_plain and pure >= _LEAST_GROUPS and pure > _TIMES_THE_MIXED * mixed:
        about = "About " if share < 1 else ""
        seen = f"{about}{percent(copies)} of the rows repeat another row, with its label."
        yield Observation("repeated_rows", seen)


def _sampled(paired: Paired, models: Sequence[str], share: float) -> tuple[Floats, bool]:
    """The scores, any time and entity, and last the truth, of a sample that keeps ties together."""
    rows = paired[CHALLENGER]
    at = np.flatnonzero(share_by_value(rows.score, share))[: 10 * _SAMPLED_ROWS]
    columns = [paired[model].score[at] for model in models]
    if rows.time is not None:
        columns.append(rows.time[at])
    if rows.entity is not None:
        entities = rows.entity.units.keys[rows.entity.codes[at]]
        columns.append(entities.astype(np.float64))
    has_ids = rows.ids is not None and not rows.ids.are_positions
    return np.array([*columns, rows.outcomes(at)]), has_ids


def _groups(table: Floats, first: int) -> tuple[int, int, float]:
    """The telling and the mixed groups, ranked by one model's score, and the share of copies."""
    table = table[:, np.lexsort([*table[::-1], table[first]])]
    keys, truth = table[:-1], table[-1]
    starts = np.flatnonzero(np.append(True, (keys[:, 1:] != keys[:, :-1]).any(axis=0)))
    sizes = np.diff(starts, append=len(truth))
    is_mixed = truth[starts] != truth[starts + sizes - 1]  # each group is sorted by its truth
    is_pure = (sizes > 1) & ~is_mixed
    differs = np.append(truth[starts[1:]] != truth[starts[:-1]], False)
    copies = float((sizes[is_pure] - 1).sum()) / len(truth)
    return int(np.count_nonzero(is_pure & differs)), int(np.count_nonzero(is_mixed)), copies
