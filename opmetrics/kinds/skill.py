"""How well a model's scores predict the truth, whatever the threshold. Safeguards read this."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from scipy.special import ndtri

from opmetrics.metrics.curve import Curve
from opmetrics.results.phrases import number

PROOF = 0.999
"""The confidence at which a safeguard takes something as proven."""
PROOF_Z = float(ndtri(PROOF))
INVERTED = 0.45
"""If an AUROC is proven to be under this value, the scores belong to another class."""


@dataclass(frozen=True)
class Skill:
    value: float
    """On the scale of an AUROC: 0.5 is chance, and 1 is perfect."""
    error: float
    """The standard error of that value, for a model near chance."""
    text: str
    """The measure with its value, such as `its AUROC is 0.51`."""
    has_direction: bool
    """Whether a value far under 0.5 can only mean that the scores are the other class's."""
    shortfall: float
    """How far it is from perfect, on the scale of 1 minus an AUROC."""
    shortfall_text: str
    """The measure from which the shortfall is taken, with its value."""
    other_scale: str | None = None
    """Why the predictions seem to be in other units than the truth, as a predicate."""
    wrong_order: str = "positives below negatives"
    """What the model ranks, if the value is far under 0.5."""

    def is_proven_under(self, level: float) -> bool:
        return self.value + PROOF_Z * self.error < level

    def is_proven_over(self, level: float) -> bool:
        return self.value - PROOF_Z * self.error > level

    def is_proven_worse_than(self, other: "Skill") -> bool:
        return other.value - self.value > PROOF_Z * math.hypot(self.error, other.error)


def auroc_error(negatives: float, positives: float) -> float:
    """The standard error of an AUROC at chance (Mann and Whitney 1947)."""
    return math.sqrt((negatives + positives + 1) / (12 * negatives * positives))


def ranking_skill(curves: Sequence[Curve], units: float = math.inf) -> Skill | None:
    """The AUROC of several curves' rows together. None unless both classes occur.

    Where rows move together, each class counts for no more than the number of `units`.
    """
    classes = [curve.negatives for curve in curves], [curve.positives for curve in curves]
    totals = [sum(ranked.total for ranked in each) for each in classes]
    if not all(totals):
        return None
    # Each part's positives are ranked among each part's negatives, so nothing is sorted again.
    pairs = [
        curve if curve.negatives is negatives else Curve.of(negatives, curve.positives)
        for negatives in classes[0]
        for curve in curves
    ]
    won = sum(c.auroc * c.negatives.total * c.positives.total for c in pairs if c.has_both_classes)
    auroc = won / (totals[0] * totals[1])
    negatives, positives = (
        min(total**2 / sum(ranked.squares for ranked in each), units)
        for total, each in zip(totals, classes, strict=True)
    )
    text = f"its AUROC is {number(auroc, 4 if auroc > 0.99 else 3)}"
    error = auroc_error(negatives, positives)
    return Skill(auroc, error, text, True, 1 - auroc, text)
