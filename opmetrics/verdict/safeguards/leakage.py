"""Safeguards against leakage: a column that reveals the label, and rows that were copied."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from opmetrics.decision.decision import Decision
from opmetrics.errors import InputError
from opmetrics.kinds.skill import PROOF_Z, auroc_error
from opmetrics.metrics.arrays import Bools, Floats
from opmetrics.metrics.curve import Curve
from opmetrics.metrics.ranked import Ranked
from opmetrics.names import CHALLENGER, fold
from opmetrics.policy.policy import Policy
from opmetrics.results.phrases import number, percent
from opmetrics.tables.dataset import Dataset
from opmetrics.tables.ids import share_by_value
from opmetrics.tables.partitions import Paired
from opmetrics.tables.rows import Rows
from opmetrics.verdict.safeguards.codes import SAFEGUARDS, Observation
from opmetrics.verdict.safeguards.sampling import both_splits

_REFUSED_AUROC, _SUSPECT_AUROC = 0.99, 0.9
"""Limits on a column's own AUROC, or on 1 minus it."""

_LEAST_VARIED_ROWS = 10

_SAMPLED_ROWS = 20_000  # in which copies are looked for
_LEAST_GROUPS = 8
_TIMES_THE_MIXED = 10
_LEAST_SHARE, _LEAST_SHARE_WITH_IDS = 0.01, 0.25


@dataclass(frozen=True)
class _Leak:
    seen: str
    is_certain: bool


def check_read_columns(policy: Policy, data: Dataset, decision: Decision) -> Iterator[Observation]:
    """Detect a column that the decision reads, and that predicts the label by itself.

    Raises:
        InputError: The column certainly reveals the label.
    """
    for leak in _leaks(policy, data, decision):
        if leak.is_certain:
            fix = SAFEGUARDS["costs_reveal_label"].cause_and_fix
            raise InputError(f"{data.name}: costs_reveal_label. {leak.seen} {fix}")
        yield Observation("costs_reveal_label", leak.seen)


def reads_the_label(policy: Policy, data: Dataset, decision: Decision) -> str | None:
    """Explain how a live decision reads the label from a column, or give None."""
    return next((leak.seen for leak in _leaks(policy, data, decision) if leak.is_certain), None)


def segments_reveal_label(policy: Policy, data: Dataset, column: str) -> bool:
    """Whether a threshold for each value of the column might read the label from it."""
    return any(_segment_leaks(policy, both_splits(data, CHALLENGER), column))


def _leaks(policy: Policy, data: Dataset, decision: Decision) -> Iterator[_Leak]:
    rule = decision.decision_rule
    for name in dict.fromkeys(rule.cost_columns):
        yield from _cost_leaks(both_splits(data, CHALLENGER), name)
    if rule.segment_column is not None:
        yield from _segment_leaks(policy, both_splits(data, CHALLENGER), rule.segment_column)


def _cost_leaks(rows: Rows, name: str) -> Iterator[_Leak]:
    column = f'The cost column "{name}"'
    negatives, positives = (np.sort(rows.numbers[name][at]) for at in (~rows.label, rows.label))
    if not len(negatives) or not len(positives):
        return
    yield from _tells_classes_apart(column, negatives, positives, either_way=True)
    for same, varied, label in (
        (negatives, positives, "negative"),
        (positives, negatives, "positive"),
    ):
        if same[0] == same[-1] and _would_be_seen(varied != same[0], len(same)):
            seen = f"{column} is {number(same[0])} on every {label} row, and not on the others."
            yield _Leak(seen, is_certain=True)


def _segment_leaks(policy: Policy, rows: Rows, name: str) -> Iterator[_Leak]:
    """Rank half of the rows by the rate of positives that their segment has in the other half.

    An entity's threshold follows from its negatives alone, so it cannot learn from that rate.
    """
    if fold(name) == fold(policy.columns.entity or "") or rows.label.all() or not rows.label.any():
        return
    column, groups = f'The column "{name}" of threshold.by', rows.groups[name]
    is_learned = np.random.default_rng(0).random(len(rows)) < 0.5
    codes, label = groups.codes[is_learned], rows.label[is_learned]
    positives, sizes = (
        np.bincount(at, minlength=len(groups.names)) for at in (codes[label], codes)
    )
    rates = ((positives + rows.label.mean()) / (sizes + 1))[groups.codes]
    by_class = (np.sort(rates[~is_learned & at]) for at in (~rows.label, rows.label))
    yield from _tells_classes_apart(column, *by_class, either_way=False)
    of_negatives, of_positives = groups.codes[~rows.label], groups.codes[rows.label]
    for code in np.setdiff1d(of_positives, of_negatives):
        if _would_be_seen(of_positives == code, len(of_negatives)):
            yield _Leak(f'{column} is "{groups.names[code]}" on positives alone.', is_certain=True)


def _tells_classes_apart(
    column: str, negatives: Floats, positives: Floats, *, either_way: bool
) -> Iterator[_Leak]:
    if not len(negatives) or not len(positives):
        return
    auroc = Curve.of(Ranked(negatives), Ranked(positives)).auroc
    apart = max(auroc, 1 - auroc) if either_way else auroc
    noise = PROOF_Z * auroc_error(len(negatives), len(positives))
    if apart > _SUSPECT_AUROC and apart - 0.5 > noise:
        seen = f"{column} tells positives from negatives by itself (AUROC {number(auroc)})."
        yield _Leak(seen, apart > _REFUSED_AUROC)


def _would_be_seen(is_marked: Bools, other_rows: int) -> bool:
    """Whether one class has so many marked rows that the other would surely have some too."""
    marked = int(is_marked.sum())
    return min(marked, marked / len(is_marked) * other_rows) >= _LEAST_VARIED_ROWS


def check_repeats(data: Dataset, *, by_entity: bool) -> Iterator[Observation]:
    """Detect rows that were copied, and so would count as evidence more than once.

    Equal scores prove nothing, because real models tie too. But tied rows have different labels
    about as often as neighbouring rows do, while copies share their label. So this counts the
    groups of tied rows that have one label while the next group has another, and compares that with
    the number of groups whose labels are mixed.

    `by_entity` says that the bound's units are entities, so that copies within one do no harm.
    """
    models, share = data.models, _SAMPLED_ROWS / (data.test_rows + data.calibration_rows)
    parts = [
        part
        for split in (data.calibration, data.test)
        for part in split.map(lambda paired: _sample_with_ties(paired, models, share))
    ]
    table = np.concatenate([columns for columns, _ in parts], axis=1)
    has_ids = any(has_ids for _, has_ids in parts)
    if not table.size or (has_ids and by_entity):
        return
    found = [_count_ties(table, first) for first in range(len(models))]
    pure, (_, mixed, copies) = min(each[0] for each in found), found[0]
    # A few duplicates are ordinary. Ids say that the rows are distinct, so then it takes many.
    is_plain = copies > (_LEAST_SHARE_WITH_IDS if has_ids else _LEAST_SHARE)
    if is_plain and pure >= _LEAST_GROUPS and pure > _TIMES_THE_MIXED * mixed:
        about = "About " if share < 1 else ""
        seen = f"{about}{percent(copies)} of the rows repeat another row, with its label."
        yield Observation("repeated_rows", seen)


def _sample_with_ties(paired: Paired, models: Sequence[str], share: float) -> tuple[Floats, bool]:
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


def _count_ties(table: Floats, first: int) -> tuple[int, int, float]:
    """Count the groups of ties that look copied and those with mixed labels.

    The rows are ranked by the score of the model at index `first`. The third value is the share
    of the rows that are copies.
    """
    table = table[:, np.lexsort([*table[::-1], table[first]])]
    keys, truth = table[:-1], table[-1]
    starts = np.flatnonzero(np.append(True, (keys[:, 1:] != keys[:, :-1]).any(axis=0)))
    sizes = np.diff(starts, append=len(truth))
    is_mixed = truth[starts] != truth[starts + sizes - 1]  # each group is sorted by its truth
    is_pure = (sizes > 1) & ~is_mixed
    differs = np.append(truth[starts[1:]] != truth[starts[:-1]], False)
    copies = float((sizes[is_pure] - 1).sum()) / len(truth)
    return int(np.count_nonzero(is_pure & differs)), int(np.count_nonzero(is_mixed)), copies
