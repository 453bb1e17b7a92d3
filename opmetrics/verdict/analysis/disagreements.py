"""The rows or events on which the challenger and the deciding rival differ most."""

import operator
from functools import reduce

import numpy as np

from opmetrics.kinds.base import Kind
from opmetrics.kinds.disagreements import SHOWN, Disagreements
from opmetrics.metrics.bound import Weighting
from opmetrics.metrics.unit_losses import LossTotals
from opmetrics.results.report_data import ReportData
from opmetrics.results.result import Result
from opmetrics.tables.dataset import CHALLENGER, Dataset
from opmetrics.tables.partitions import Paired
from opmetrics.verdict.analysis.sensitivity import sensitivity


def with_disagreements(
    result: Result,
    kind: Kind,
    data: Dataset,
    rival_model: str,
    totals: LossTotals,
    weighting: Weighting,
) -> Result:
    """The result, with its disagreements and its sensitivity against the deciding rival."""
    rival = result.deciding_rival
    assert rival is not None
    decisions = result.challenger.decision, rival.decision

    def differ(paired: Paired) -> Disagreements:
        return kind.disagreements((paired[CHALLENGER], paired[rival_model]), decisions)

    found = reduce(operator.add, data.test.map(differ))
    ranked = sorted(found.costliest, key=lambda d: (-abs(d[1].extra_cost), -d[0], d[1].name))
    worse = [each for _, each in ranked if each.extra_cost > 0]
    better = [each for _, each in ranked if each.extra_cost < 0]
    balance = kind.cost_balance(found, totals, weighting)
    extra = np.nan_to_num(weighting.per_stratum * (totals.challenger - totals.rival)).tolist()
    update = {
        "extra_by_stratum": {} if balance else dict(zip(kind.words.strata, extra, strict=True)),
        "sensitivity": sensitivity(balance, rival.comparison.difference, kind.policy),
        "disagreements": found.count,
        "disputes": (*worse[:SHOWN], *better[:SHOWN]),
    }
    report_data = (result.exhibits or ReportData()).model_copy(update=update)
    return result.model_copy(update={"exhibits": report_data})
