"""How closely a regression's predictions follow the truth."""

import math
from collections.abc import Sequence

import numpy as np

from opmetrics.kinds.skill import Skill
from opmetrics.metrics.arrays import Floats
from opmetrics.results.phrases import number
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows

_SAMPLED_ROWS = 50_000  # of each partition
_FAR_SMALLER = 5
_NOTICEABLE = 0.25  # of the truth's spread; a smaller bias is an ordinary one


def regression_skill(samples: Sequence[Sample]) -> Skill | None:
    """The correlation with the truth, mapped so that none is 0.5. None if the truth is constant."""
    truth, predicted = np.hstack([part for sample in samples for part in sample.map(_sampled)])
    spread = float(np.abs(truth - truth.mean()).mean())
    if not spread:
        return None
    error = float(np.abs(predicted - truth).mean())
    # Ranks, so that a few huge values can neither make a correlation nor hide one.
    correlation = 0.0
    if np.ptp(predicted):
        correlation = float(np.corrcoef(_ranks(truth), _ranks(predicted))[0, 1])
    return Skill(
        value=(1 + correlation) / 2,
        error=0.5 / math.sqrt(len(truth)),
        text=f"the rank correlation of its predictions with the truth is {number(correlation, 2)}",
        has_direction=False,
        shortfall=error / spread / 2,  # so that predicting the mean falls short by 0.5
        shortfall_text=f"its MAE is {number(error)}",
        other_scale=_other_scale(truth, predicted) if correlation > 0.5 else None,
    )


def _other_scale(truth: Floats, predicted: Floats) -> str | None:
    """Compare the errors with those of predictions that have the truth's own distribution."""
    rescaled = np.sort(truth)[_ranks(predicted).astype(np.intp)]
    typical, reachable = np.median(np.abs(predicted - truth)), np.abs(rescaled - truth).mean()
    if typical <= _FAR_SMALLER * reachable + _NOTICEABLE * np.abs(truth - truth.mean()).mean():
        return None
    return (
        f"ranks the rows well, but its median prediction is {number(float(np.median(predicted)))} "
        f"where the truth's is {number(float(np.median(truth)))}, and rescaling would cut its "
        f"typical error from {number(float(typical))} to {number(float(reachable))}"
    )


def _sampled(rows: Rows) -> Floats:
    assert rows.truth is not None
    step = len(rows) // _SAMPLED_ROWS + 1
    return np.array([rows.truth[::step], rows.score[::step]])


def _ranks(values: Floats) -> Floats:
    """The mean rank of each value. Importing scipy.stats for it would take half a second."""
    ordered = np.sort(values)
    return (
        np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    ) / 2
