"""The tables of actions: a label that is one of several classes, and perhaps a score for each."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from opmetrics.metrics.calibrators import are_not_distributions
from opmetrics.results.phrases import number
from opmetrics.tables.columns import CLASS_SCORE, Column, Role
from opmetrics.tables.layout import Layout
from opmetrics.tables.parsing.cells import Cells


class ActionsLayout(Layout):
    def roles(self) -> dict[str, Role]:
        roles: dict[str, Role] = super().roles() | {"label": "class"}
        if self.policy.columns.scores:
            del roles["score"]
        return roles

    def own_columns(self) -> list[Column]:
        return [
            Column(CLASS_SCORE + name, column, "score", f"columns.scores.{name}")
            for name, column in (self.policy.columns.scores or {}).items()
        ]

    def check_cells(self, values: dict[str, Any], cells: Mapping[str, Cells]) -> None:
        """Refuse probabilities that do not add up, and give each row one score for safeguards."""
        keys = [column.key for column in self.own_columns()]
        if not keys or not all(key in values for key in keys):
            return
        first, *others = (values[key] for key in keys)
        if self.policy.score_type == "logit":
            with np.errstate(over="ignore"):
                values["score"] = 1 - 1 / (1 + sum(np.exp(each - first) for each in others))
            return
        values["score"], total = 1 - first, sum(others, first)
        bad = are_not_distributions(total, len(keys))
        if bad.any() and not any(cells[key].problems for key in keys):
            cells[keys[0]].refuse(
                bad,
                f"and the other classes' probabilities add up to {number(total[bad.argmax()], 4)}",
                "They must add up to 1: list every class in columns.scores. If each class has a "
                "model of its own, divide the scores by their sum.",
            )
