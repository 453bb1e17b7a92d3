"""Safeguards against scores that rank well, but are on another scale than they should be."""

from collections.abc import Iterator, Mapping, Sequence

from opmetrics.kinds.base import Kind
from opmetrics.kinds.skill import Skill
from opmetrics.results.phrases import number
from opmetrics.results.result import Rival
from opmetrics.tables.dataset import Dataset
from opmetrics.verdict.safeguards.codes import Observation
from opmetrics.verdict.safeguards.sampling import ClassScores, even_sample

SPLITS_APART = 0.3
"""A Kolmogorov-Smirnov distance. Normal scores that moved by 0.77 standard deviations have it."""

_RANKS_WELL = 0.7


def check_scales(
    kind: Kind, data: Dataset, skills: Mapping[str, Skill], names: Mapping[str, str]
) -> Iterator[Observation]:
    for model, name in names.items():
        if data.provenance[model].scored_here:
            continue
        skill = skills.get(model)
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
    """A model whose scores are taken at face value, and which therefore lie all on one side."""
    if kind.predicts_numbers or (kind.policy.fits_anything and kind.policy.threshold.value is None):
        return
    for rival in rivals:
        if rival.name not in names or (idle := kind.ignores_scores(rival.metrics)) is None:
            continue
        skill = kind.skill(data.samples(rival.name))
        if skill and skill.is_proven_over(_RANKS_WELL):
            seen = f"{names[rival.name].capitalize()} {idle}, although {skill.text}."
            yield Observation("wrong_scale", seen)
