"""Every model's curves, and whether one model dominates the other."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from opmetrics.kinds.base import Kind
from opmetrics.metrics.curve import Curve, at_most
from opmetrics.results.report_data import ReportData
from opmetrics.results.result import ModelResult
from opmetrics.tables.dataset import CHALLENGER, CHAMPION, Dataset


def trace_curves(kind: Kind, data: Dataset, models: Mapping[str, ModelResult]) -> ReportData:
    found = {name: kind.curves(data.test_sample(name), model) for name, model in models.items()}
    curves = {name: each for name, each in found.items() if each is not None}
    if CHAMPION not in curves or curves[CHAMPION].ranking is None:
        return ReportData(curves=curves)
    dominant = _dominant(*(data.test_sample(model).curve() for model in (CHALLENGER, CHAMPION)))
    return ReportData(curves=curves, dominant=dominant)


def _dominant(
    challenger: Curve, champion: Curve
) -> Literal["challenger", "champion", "both", "neither"]:
    if _matches(challenger, champion):
        return "both" if _matches(champion, challenger) else "challenger"
    return "champion" if _matches(champion, challenger) else "neither"


def _matches(one: Curve, other: Curve) -> bool:
    """Whether `one` reaches each recall of `other` with no more false alarms."""
    tp, fp = one.corners.tp[::-1], one.corners.fp[::-1]
    enough = np.searchsorted(tp, other.corners.tp[::-1] * (1 - 1e-12))
    return bool(at_most(fp[np.minimum(enough, len(fp) - 1)], other.corners.fp[::-1]).all())
