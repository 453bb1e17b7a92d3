"""Safeguards on the scores: their form, their skill, their scale, and whether they are copies."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from opmetrics.kinds.base import Kind
from opmetrics.kinds.skill import INVERTED, Skill, ranking_skill
from opmetrics.metrics.arrays import Bools, Floats
from opmetrics.names import CHALLENGER
from opmetrics.results.phrases import number, percent
from opmetrics.results.result import Form, Rival
from opmetrics.tables.dataset import Dataset
from opmetrics.tables.partitions import Paired, Sample
from opmetrics.tables.rows import Rows
from opmetrics.verdict.safeguards.codes import Observation
from opmetrics.verdict.safeguards.sampling import ClassScores, both_splits, even_sample

NO_SIGNAL, WEAK = 0.55, 0.6
"""On the scale of an AUROC."""
NEARLY_PERFECT, ORDINARY = 0.001, 0.02
"""On the scale of 1 minus an AUROC."""

_LEAP = 100
_FILLED = 0.1
_FIRST_LOOK = 1_000
_LEAST_ROWS = 20  # fewer rows have few distinct scores by chance
SPLITS_APART = 0.3
"""A Kolmogorov-Smirnov distance. Normal scores that moved by 0.77 standard deviations have it."""
_RANKS_WELL = 0.7
_SINGLE_PRECISION = 1e-6
_DECIMALS = range(2, 13)


def form_of(kind: Kind, data: Dataset, model: str) -> Form:
    """The form of one model's scores, in both splits."""
    if data.test_rows + data.calibration_rows < _LEAST_ROWS:
        return "graded"
    samples = data.samples(model)
    parts = [each for sample in samples for each in sample.map(_few_values)]
    # One class's column may be constant, such as that of a class too rare to be predicted.
    values = max(
        (np.unique(np.concatenate(column)) for column in zip(*parts, strict=True)), key=len
    )
    if len(values) == 1:
        return "constant"
    if kind.predicts_numbers:
        return "graded"
    if len(values) == 2:
        return "classes"
    if kind.policy.score_type != "probability" or kind.policy.columns.scores or values[0] < 0.5:
        return "graded"
    skill = _skill_of(kind, data, model)
    if skill and not skill.has_direction and skill.is_proven_over(NO_SIGNAL):
        return "graded"  # a detector that works, and whose score is a tail probability from 0.5
    negatives = data.test_sample(model).sum(lambda rows: len(rows) - np.count_nonzero(rows.label))
    return "top_class" if 5 * negatives >= data.test_rows else "graded"


def _few_values(rows: Rows) -> list[Floats]:
    """For each output, its lowest value and its highest, and one between them if there is any."""

    def few(output: Floats) -> Floats:
        if not len(output):
            return output
        ends = np.array([output.min(), output.max()])
        for part in (output[:_FIRST_LOOK], output):
            if len(between := part[(part > ends[0]) & (part < ends[1])][:1]):
                break
        return np.append(ends, between)

    return [*map(few, rows.outputs)]


def check_forms(
    forms: Mapping[str, Form], names: Mapping[str, str], were_graded: Mapping[str, bool]
) -> Iterator[Observation]:
    """Detect predicted classes, or the top class's probability, in place of scores.

    `were_graded` says for each model whether its record shows graded scores.
    """
    for model, form in forms.items():
        changed = were_graded.get(model, False)
        since = " They were graded when it went live." if changed else ""
        name, holds = names[model].capitalize(), changed or None
        is_odd_one = changed or any(
            other not in ("constant", "classes") for other in forms.values()
        )
        if form == "top_class":
            seen = f"{name} gives no probability under 0.5, though negatives are common.{since}"
            yield Observation("top_class_scores", seen, holds)
        elif form != "graded" and is_odd_one:
            count = "one value" if form == "constant" else "two values"
            yield Observation("class_scores", f"{name}'s scores have only {count}.{since}", holds)


def _skill_of(kind: Kind, data: Dataset, model: str) -> Skill | None:
    """One model's skill on both splits. Several safeguards read it, and it is measured once."""
    key = (_skill_of, kind, model)
    return data.test_sample(model).remembered(key, lambda: kind.skill(data.samples(model)))


def check_skill(kind: Kind, data: Dataset, names: Mapping[str, str]) -> Iterator[Observation]:
    """Detect scores that are inverted, that have no signal, or that are too good to be true."""
    skills = {model: skill for model in data.models if (skill := _skill_of(kind, data, model))}
    by_split = {
        model: [kind.skill([sample]) for sample in data.samples(model)]
        for model, skill in skills.items()
        if skill.has_direction
        and data.calibration_rows  # the two splits may come from different files
    }
    yield from _check_ranking(data, skills, by_split, names)
    if seconds := {m: skill for m in names if (skill := _second_stage_skill(data, m))}:
        yield from _check_ranking(
            data, seconds, {}, {m: f"{names[m]}'s second stage" for m in names}
        )


def _second_stage_skill(data: Dataset, model: str) -> Skill | None:
    rows = both_splits(data, model)
    if rows.second is None:
        return None
    units = math.inf if rows.entity is None else len(np.unique(rows.entity.codes))
    return ranking_skill([replace(rows, score=rows.second).curve()], units)


def _check_ranking(
    data: Dataset,
    skills: Mapping[str, Skill],
    by_split: Mapping[str, Sequence[Skill | None]],
    names: Mapping[str, str],
) -> Iterator[Observation]:
    for model, skill in skills.items():
        name, each = names[model].capitalize(), filter(None, [skill, *by_split.get(model, ())])
        inverted = [part for part in each if part.has_direction and part.is_proven_under(INVERTED)]
        if inverted:
            seen = f"{name} ranks {inverted[0].wrong_order}: {inverted[0].text}."
            yield Observation("inverted_scores", seen)
        elif _has_no_signal(skill, [each for other, each in skills.items() if other != model]):
            has_decayed = model != CHALLENGER and data.provenance[model].scored_here
            seen = f"{name} does little or no better than chance: {skill.text}."
            yield Observation("no_signal", seen, False if has_decayed else None)
        elif model == CHALLENGER and (splits := [*filter(None, by_split.get(model, ()))]):
            for split in splits:
                # One of two small halves is often weak by chance.
                if not _has_no_signal(split, [*filter(split.is_proven_worse_than, splits)]):
                    continue
                seen = f"In one split, {names[model]} does no better than chance: {split.text}."
                yield Observation("no_signal", seen)
    challenger = skills.get(CHALLENGER)
    for model, rival in skills.items():
        if challenger is not None and _is_too_good(challenger.shortfall, rival.shortfall):
            yield Observation(
                "too_good",
                f"{names[CHALLENGER].capitalize()} is nearly perfect "
                f"({challenger.shortfall_text}), and {names[model]} is not "
                f"({rival.shortfall_text}).",
            )
            return


def check_filled(data: Dataset, names: Mapping[str, str]) -> Iterator[Observation]:
    """Detect that only one model gives many rows the same score, as after a failed join."""
    rows = {model: both_splits(data, model) for model in names}
    for model, name in names.items():
        if data.provenance[model].scored_here or (value := _filler(rows[model])) is None:
            continue
        # A rival of the same family, such as a forest with another seed, ties about as often.
        ties = {each: _commonest_share(rows[each]) for each in names}
        if min(ties.values()) < ties[model] / 2:
            yield Observation(
                "no_signal",
                f"{name.capitalize()} gives {percent(ties[model])} of the rows the one score "
                f"{number(value)}, whatever their outcome.",
            )


def _commonest_share(rows: Rows) -> float:
    """The share of the rows with the commonest score, if that is far commoner than the next."""
    _, codes = np.unique(rows.score, return_inverse=True)
    *_, second, first = np.sort(np.append(np.bincount(codes, rows.weights), 0.0))
    return float(first / rows.weights.sum()) if first >= 3 * second else 0.0


def _filler(rows: Rows) -> float | None:
    """A score that seems filled in: it is far commoner than any other, in every class."""
    values, counts = np.unique(rows.score, return_counts=True)
    if len(values) < _LEAST_ROWS or counts.max() < 10 * np.sort(counts)[-2]:
        return None
    value = float(values[counts.argmax()])
    is_filled = rows.score == value
    groups = rows.label if rows.truth is None else rows.truth > np.median(rows.truth)
    shares = [float(is_filled[groups == each].mean()) for each in np.unique(groups)]
    return value if min(shares) >= max(_FILLED, max(shares) / 2) else None


def _is_too_good(challenger: float, rival: float) -> bool:
    """Whether the challenger is implausibly good, given how far each falls short of perfect."""
    is_a_leap = rival > ORDINARY or rival > max(_LEAP * challenger, NEARLY_PERFECT)
    return challenger < NEARLY_PERFECT and is_a_leap


def _has_no_signal(skill: Skill, others: list[Skill]) -> bool:
    if skill.is_proven_under(NO_SIGNAL):
        return True
    # Few positives prove nothing. But a model that may be at chance, beside one that is far
    # better, is more likely a wrong table than an honest rival.
    gap = 0.1 if skill.value < WEAK else 0.25
    is_doubtful = skill.value < NO_SIGNAL or not skill.is_proven_over((0.5 + NO_SIGNAL) / 2)
    return is_doubtful and any(
        other.is_proven_over(0.5) and other.value >= skill.value + gap for other in others
    )


def twins_of_challenger(data: Dataset) -> list[str]:
    """The other models whose tables have the challenger's scores."""
    if data.provenance[CHALLENGER].scored_here or data.test_rows < _LEAST_ROWS:
        return []
    others = (model for model in data.models if model != CHALLENGER)
    return [model for model in others if _have_same_scores(data.test_sample(model))]


def check_twins(twins: Sequence[str], names: Mapping[str, str]) -> Iterator[Observation]:
    for model in twins:
        seen = f"{names[CHALLENGER].capitalize()} and {names[model]} have the same scores."
        yield Observation("same_scores", seen)


def _have_same_scores(rival: Sample) -> bool:
    model = rival.model

    def same(paired: Paired) -> bool:
        one, other = paired[CHALLENGER], paired[model]
        pairs = [*zip(one.outputs, other.outputs, strict=True)]
        if one.second is not None and other.second is not None:
            pairs.append((one.second, other.second))
        # Different models part on the first few rows, which spares a pass over the rest.
        return all(agree(a[:n], b[:n]).all() for n in (_FIRST_LOOK, None) for a, b in pairs)

    return all(rival.partitions.map(same))


def check_scales(kind: Kind, data: Dataset, names: Mapping[str, str]) -> Iterator[Observation]:
    """Detect scores that rank well, but are on another scale than they should be."""
    for model, name in names.items():
        if data.provenance[model].scored_here:
            continue
        skill = _skill_of(kind, data, model)
        if why := (skill and skill.other_scale) or _splits_differ(kind, data, model):
            yield Observation("wrong_scale", f"{name.capitalize()} {why}.")


def _splits_differ(kind: Kind, data: Dataset, model: str) -> str | None:
    if not data.calibration_rows or kind.predicts_numbers:
        return None
    test, calibration = (
        ClassScores.of_each_class(even_sample(each), kind.class_names)
        for each in data.samples(model)
    )
    for (name, judged), fitted in zip(test.items(), calibration.values(), strict=True):
        if judged.proven_distance(fitted) > SPLITS_APART:
            return (
                f"scores the {name} of its two splits differently: their median is "
                f"{number(fitted.median)} in calibration, and {number(judged.median)} in test"
            )
    return None


def check_idle_rivals(
    kind: Kind, data: Dataset, rivals: Sequence[Rival], names: Mapping[str, str]
) -> Iterator[Observation]:
    """Detect an uncalibrated rival that ranks well, yet alarms on all rows or on none."""
    if kind.predicts_numbers or (kind.policy.fits_anything and kind.policy.threshold.value is None):
        return
    for rival in rivals:
        if rival.name not in names or (idle := kind.ignores_scores(rival.metrics)) is None:
            continue
        skill = _skill_of(kind, data, rival.name)
        if skill and skill.is_proven_over(_RANKS_WELL):
            seen = f"{names[rival.name].capitalize()} {idle}, although {skill.text}."
            yield Observation("wrong_scale", seen)


def agree(one: Floats, other: Floats, relative: float = _SINGLE_PRECISION) -> Bools:
    """Whether each pair of scores is equal, apart from a `relative` error and from rounding.

    The rounding is that of the array with fewer decimals, such as one read from a CSV file.
    """
    steps = _rounding_step(one), _rounding_step(other)
    # Scores that were rounded alike would be equal, so neighbouring steps are a real difference.
    rounding = 0.0 if steps[0] == steps[1] else max(steps) * 0.5001
    return np.abs(one - other) <= rounding + relative * np.maximum(np.abs(one), np.abs(other))


def _rounding_step(values: Floats) -> float:
    """0.001 for values with three decimals. Fewer than two decimals count as no rounding."""
    head = values[:_FIRST_LOOK]
    head = head[np.abs(head) < 1e6]
    for decimals in (1, *_DECIMALS):
        if np.array_equal(head, head.round(decimals)):
            return 10.0**-decimals if decimals in _DECIMALS else 0.0
    return 0.0
