"""The safeguard against a cost column from which a decision could read the label."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from opmetrics.decision.decision import Decision
from opmetrics.errors import InputError
from opmetrics.kinds.skill import PROOF_Z, auroc_error
from opmetrics.metrics.arrays import Floats
from opmetrics.metrics.curve import Curve
from opmetrics.metrics.ranked import Ranked
from opmetrics.results.phrases import number
from opmetrics.tables.dataset import CHALLENGER, Dataset
from opmetrics.verdict.safeguards.codes import SAFEGUARDS, Observation
from opmetrics.verdict.safeguards.sampling import both_splits

REFUSED, SUSPECT = 0.99, 0.9
"""The column's own AUROC, or 1 minus it."""

_LEAST_ROWS = 10


@dataclass(frozen=True)
class _Leak:
    seen: str
    is_certain: bool


def check_cost_columns(data: Dataset, decision: Decision) -> Iterator[Observation]:
    """Raises `InputError` where a column that the decision reads gives the label away."""
    for leak in _leaks(data, decision):
        if leak.is_certain:
            fix = SAFEGUARDS["costs_reveal_label"].cause_and_fix
            raise InputError(f"{data.name}: costs_reveal_label. {leak.seen} {fix}")
        yield Observation("costs_reveal_label", leak.seen)


def reads_the_label(data: Dataset, decision: Decision) -> str | None:
    """Why a live decision's cost on the test rows cannot be believed, if it cannot."""
    return next((leak.seen for leak in _leaks(data, decision) if leak.is_certain), None)


def _leaks(data: Dataset, decision: Decision) -> Iterator[_Leak]:
    for name in dict.fromkeys(decision.decision_rule.cost_columns):
        negatives, positives = _by_class(data, name)
        if not len(negatives) or not len(positives):
            continue
        auroc = Curve.of(Ranked(negatives), Ranked(positives)).auroc
        apart, column = max(auroc, 1 - auroc), f'The cost column "{name}"'
        if apart > SUSPECT and apart - 0.5 > PROOF_Z * auroc_error(len(negatives), len(positives)):
            seen = f"{column} tells positives from negatives by itself (AUROC {number(auroc)})."
            yield _Leak(seen, apart > REFUSED)
        for same, varied, label in (
            (negatives, positives, "negative"),
            (positives, negatives, "positive"),
        ):
            others = np.count_nonzero(varied != same[0])
            # As large a share of the constant class would surely have been seen to differ too.
            if same[0] == same[-1] and min(others, others / len(varied) * len(same)) >= _LEAST_ROWS:
                seen = f"{column} is {number(same[0])} on every {label} row, and not on the others."
                yield _Leak(seen, is_certain=True)


def _by_class(data: Dataset, name: str) -> tuple[Floats, Floats]:
    """The column's sorted values on an even sample of the negatives, and of the positives."""
    rows = both_splits(data, CHALLENGER)
    negatives, positives = (np.sort(rows.numbers[name][at]) for at in (~rows.label, rows.label))
    return negatives, positives
