"""The test rows on which two decisions differ, where only a sample of all rows has a label."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from opmetrics.decision.decision import Decision
from opmetrics.kinds.base import Kind
from opmetrics.tables.dataset import CHALLENGER, Dataset
from opmetrics.tables.partitions import Paired
from opmetrics.verdict.evidence import MIN_ROWS

DISPUTED_SHARE = 0.8
"""The share of a budget of labels that goes to disputed rows."""
LEAST_BUDGET = 2 * MIN_ROWS

_WAYS = 2  # the challenger alone alarms, or the rival alone does


@dataclass(frozen=True)
class Disputes:
    labelled: int
    unlabelled: int
    stands_for: float
    """The most rows that one disputed row would stand for, if it had a label."""

    @classmethod
    def of(
        cls, kind: Kind, data: Dataset, challenger: Decision, rival: Decision, model: str
    ) -> Self:
        """`model` is the one to whose scores the rival's decision is applied."""

        def by_choices(paired: Paired) -> pd.DataFrame:
            rows = paired[CHALLENGER]
            frame = pd.DataFrame(
                {
                    "own": kind.row_choices(rows, challenger),
                    "other": kind.row_choices(paired[model], rival),
                    "weight": 1.0 if rows.chance is None else 1 / rows.chance,
                }
            )
            return frame.groupby(["own", "other"])["weight"].agg(["size", "max"]).reset_index()

        every = pd.concat(data.test.map(by_choices))
        seen, unseen = every[every.own != every.other], None
        if data.test.unlabelled is not None:
            unseen = by_choices(data.test.unlabelled).query("own != other")
        ways = set(zip(seen.own, seen.other, strict=True))
        # Rows that differ in a way that has no label may have had the least chance of any.
        if unseen is None:
            are_all_seen = len(ways) >= _WAYS
        else:
            are_all_seen = bool(ways) and ways >= set(zip(unseen.own, unseen.other, strict=True))
        return cls(
            labelled=int(seen["size"].sum()),
            unlabelled=0 if unseen is None else int(unseen["size"].sum()),
            stands_for=float(
                np.max((seen if are_all_seen else every)["max"].to_numpy(), initial=1)
            ),
        )
