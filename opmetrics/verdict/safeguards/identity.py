"""Detects that a version's prediction table was swapped or overwritten.

Each record keeps a few rows of the version's table. They are chosen and looked up by a hash of
their ids, so the comparison does not depend on the policy, the order of the rows, late labels or
how the files are cut. An id may come back with a new row, as a customer does each month. Rows are
therefore compared only within one batch, and only if nearly all of their labels agree.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from opmetrics.kinds.base import Kind
from opmetrics.metrics.arrays import Floats, Ints
from opmetrics.names import CHALLENGER
from opmetrics.results.phrases import percent
from opmetrics.results.result import ScoreSample
from opmetrics.tables.dataset import Dataset
from opmetrics.tables.ids import value_hash
from opmetrics.tables.partitions import Paired
from opmetrics.tables.rows import Rows
from opmetrics.verdict.safeguards.codes import Observation
from opmetrics.verdict.safeguards.sampling import positive_share
from opmetrics.verdict.safeguards.scores import agree, form_of

_KEPT_ROWS = 128  # shared evenly among the classes
_LEAST_ROWS, _LEAST_RARE_ROWS = 16, 4
_AGREEING_LABELS = 0.9
_RESCORING = 1e-3  # the relative error of scoring one model on other hardware
_CHANGED_ROWS = 0.05
_LEAST_DISTINCT = 12  # two models with fewer distinct scores may agree on a sample by chance


@dataclass(frozen=True)
class Match:
    """How a table compares with a sample, on the rows that they have in common."""

    changed: float
    """The share of the rows whose score differs by more than scoring them again would explain."""
    is_same: bool
    """Whether the scores are the same, but for rounding."""
    is_varied: bool
    """Whether they have too many values for two models to share them by chance."""
    classes_swapped: bool

    @property
    def is_unchanged(self) -> bool:
        return self.changed <= _CHANGED_ROWS


class KnownRows:
    """The rows of a dataset that also occur in the recorded samples. One pass finds them all."""

    def __init__(self, data: Dataset, batch: str | None, samples: Sequence[ScoreSample]) -> None:
        self.samples = [sample for sample in samples if sample.batch == batch]
        wanted = np.array(sorted({key for each in self.samples for key in each.hashes}), np.int64)
        self._rows: dict[str, _Columns] = {}
        if len(wanted):
            self._rows = _gather(data, lambda rows, keys: np.flatnonzero(np.isin(keys, wanted)))

    def match(self, model: str, sample: ScoreSample) -> Match | None:
        """Compare a model's table with a sample. It is None if they share too few rows to tell."""
        rows = self._rows[model]
        _, now, then = np.intersect1d(rows.hashes, sample.hashes, return_indices=True)
        if rows.times is not None and sample.times is not None:
            at_same_time = rows.times[now] == np.array(sample.times)[then]
            now, then = now[at_same_time], then[at_same_time]
        if len(now) < _LEAST_ROWS:
            return None
        truth = np.array(sample.truth)[then]
        swapped = set(truth) == {0, 1} and _labels_agree(1 - truth, rows.truth[now])
        if not (swapped or _labels_agree(truth, rows.truth[now])):
            return None
        pairs = [(rows.scores[now], np.array(sample.scores)[then])]
        if sample.class_scores and len(sample.class_scores) == len(rows.class_scores):
            pairs = [
                *zip(rows.class_scores[:, now], np.array(sample.class_scores)[:, then], strict=True)
            ]
        if rows.second_scores is not None and sample.second_scores is not None:
            pairs.append((rows.second_scores[now], np.array(sample.second_scores)[then]))
        changed = ~np.all([agree(*pair, _RESCORING) for pair in pairs], axis=0)
        is_same = all(agree(*pair).all() for pair in pairs)
        is_varied = len(np.unique(pairs[0][0])) >= _LEAST_DISTINCT
        return Match(float(changed.mean()), is_same, is_varied, swapped)

    def own_match(self, model: str, version: int) -> Match | None:
        """The comparison with the newest sample of a version that has these rows."""
        own = (self.match(model, each) for each in self.samples if each.version == version)
        return next(filter(None, own), None)

    def other_owner(self, model: str, version: int) -> int | None:
        """Another version whose recorded scores are in this model's table, if there is one.

        It is None if the table also matches the record of its own version.
        """
        if (own := self.own_match(model, version)) and own.is_unchanged:
            return None
        for sample in self.samples:
            match = self.match(model, sample) if sample.version != version else None
            if match and match.is_same and match.is_varied:
                return sample.version
        return None


def sample_scores(
    kind: Kind, data: Dataset, versions: Mapping[str, int], batch: str | None
) -> tuple[ScoreSample, ...]:
    """For each model, the rows of each class whose ids have the lowest hashes."""
    each_class = _KEPT_ROWS // len(kind.words.strata)

    def lowest(label: np.typing.NDArray[np.generic], keys: Ints) -> Ints:
        chosen = []
        for rows in (np.flatnonzero(label == each) for each in np.unique(label)):
            last = min(each_class, len(rows)) - 1
            chosen.append(rows[np.argpartition(keys[rows], last)[:each_class]])
        return np.concatenate([np.array([], np.intp), *chosen])

    found = _gather(data, lambda rows, keys: lowest(rows.label, keys))
    kept = np.sort(lowest(found[CHALLENGER].label, found[CHALLENGER].hashes))

    def part(values: Floats | Ints | None) -> object:
        return None if values is None else values[..., kept].tolist()

    return tuple(
        ScoreSample.model_validate(
            {"version": versions[model], "batch": batch, "form": form_of(kind, data, model)}
            | {"positive_share": positive_share(data)}
            | {name: part(values) for name, values in vars(rows).items() if name != "label"}
        )
        for model, rows in found.items()
    )


def check_identity(
    data: Dataset, known: KnownRows, versions: Mapping[str, int], names: Mapping[str, str]
) -> Iterator[Observation]:
    for model in names if known.samples else ():
        version, name = versions[model], names[model]
        own = known.own_match(model, version)
        if own and own.classes_swapped:
            yield Observation(
                "wrong_table",
                f"The rows that were positive when {name} went on record are now the negatives.",
            )
        elif data.provenance[model].scored_here:
            continue  # the scores are this version's, and its features may have been corrected
        elif (owner := known.other_owner(model, version)) is not None:
            seen = f"The table of {name} has the scores that are on record for v{owner}."
            yield Observation("wrong_table", seen)
        elif own and not own.is_unchanged:
            yield Observation(
                "wrong_table",
                f"The scores of {name} have changed since it went on record, on "
                f"{percent(own.changed)} of a sample of the same rows.",
            )


@dataclass(frozen=True, eq=False)
class _Columns:
    hashes: Ints
    label: np.typing.NDArray[np.generic]
    truth: Floats
    scores: Floats
    second_scores: Floats | None
    times: Floats | None
    class_scores: Floats
    """It has a row for each class that has a score."""


def _gather(data: Dataset, choose: Callable[[Rows, Ints], Ints]) -> dict[str, _Columns]:
    """The chosen rows of every partition, as each model scored them, in order of their keys."""
    models = data.models

    def chosen(paired: Paired) -> tuple[Ints, dict[str, Rows]]:
        keys = row_keys(paired[CHALLENGER])
        at = choose(paired[CHALLENGER], keys)
        return keys[at], {model: replace(paired[model], ids=None).take(at) for model in models}

    parts = [part for split in (data.calibration, data.test) for part in split.map(chosen)]
    keys, first = np.unique(np.concatenate([keys for keys, _ in parts]), return_index=True)
    found = {m: Rows.concatenate([rows[m] for _, rows in parts]).take(first) for m in models}
    return {
        model: _Columns(
            keys,
            rows.label,
            rows.outcomes(slice(None)),
            rows.score,
            rows.second,
            rows.time,
            np.array([*rows.class_scores.values()]).reshape(len(rows.class_scores), len(rows)),
        )
        for model, rows in found.items()
    }


def row_keys(rows: Rows) -> Ints:
    """A hash of each row's id; else of its entity and time; else of its position.

    It has 48 bits, which JSON readers in other languages keep whole.
    """
    assert rows.ids is not None
    if rows.ids.are_positions and rows.entity is not None and rows.time is not None:
        entities = rows.entity.units.keys.astype(np.uint64)[rows.entity.codes]
        hashes = entities ^ value_hash(rows.time)
    else:
        hashes = rows.ids.hashes()
    # The top bit halves the rows into splits, so it must not decide which are sampled.
    return (hashes & np.uint64((1 << 48) - 1)).astype(np.int64)


def _labels_agree(then: Floats, now: Floats) -> bool:
    """Whether nearly all labels agree, both in the commonest class and in the other classes.

    With rare positives, most labels of any two tables agree, so the rare ones are checked apart.
    """
    values, counts = np.unique(then, return_counts=True)
    is_common, same = then == values[np.argmax(counts)], np.isclose(then, now, rtol=1e-4, atol=0)
    if np.count_nonzero(~is_common) < _LEAST_RARE_ROWS:
        return False
    return bool(min(same[is_common].mean(), same[~is_common].mean()) >= _AGREEING_LABELS)
