"""The tables of a classifier, whose rows may have costs of their own."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Bools
from opmetrics.metrics.costs import ERROR_AND_CORRECT
from opmetrics.tables.columns import NUMBER, Column
from opmetrics.tables.layout import Layout, Splits
from opmetrics.tables.parsing.cells import Cells
from opmetrics.tables.table import Table


class ClassificationLayout(Layout):
    def own_columns(self) -> list[Column]:
        """Where the decision reads no costs, a row needs only those of its own class."""
        may_be_empty = not self.policy.cuts_probability
        return [replace(column, may_be_empty=may_be_empty) for column in super().own_columns()]

    def check_cells(self, values: dict[str, Any], cells: Mapping[str, Cells]) -> None:
        """Refuse rows on which an error would pay. An error may be free on some rows."""
        if "label" not in values:
            return
        needed = self._fill_costs_that_cannot_apply(values, cells)
        for error, correct in ERROR_AND_CORRECT:
            costs = [getattr(self.policy.costs, cell) for cell in (error, correct)]
            keys = [NUMBER + cost for cost in costs if isinstance(cost, str)]
            if not keys or not all(key in values for key in keys):
                continue
            wrong, right = (values[NUMBER + c] if isinstance(c, str) else c for c in costs)
            negative = np.broadcast_to(wrong < 0, len(values[keys[0]]))
            cells[keys[0]].refuse(negative, "is negative", "Give costs as positive amounts.")
            cells[keys[0]].refuse(
                (wrong < right) & ~negative & np.all([needed[key] for key in keys], axis=0),
                f"makes {error} cheaper than {correct}",
                "An error must cost at least as much as the right decision.",
            )

    def split(self, table: Table, is_test: Bools) -> Splits:
        policy, splits = self.policy, super().split(table, is_test)
        is_shared = policy.entities_are_segments and not policy.leakage.allow_shared_entities
        if is_shared and policy.columns.time:
            _require_later_test_rows(table, splits)
        return splits

    def _fill_costs_that_cannot_apply(
        self, values: dict[str, Any], cells: Mapping[str, Cells]
    ) -> dict[str, Any]:
        """Read an empty cell as 0 on a row of the other class. Gives the rows that each prices."""
        label, needed = values["label"], dict[str, Any]()
        for cell, name in self.policy.costs:
            if isinstance(name, str) and (key := NUMBER + name) in values:
                of_class = label if cell in ("false_negative", "true_positive") else ~label
                needed[key] = needed.get(key, False) | of_class | self.policy.cuts_probability
        for key, rows in needed.items():
            if not cells[key].problems and (empty := np.isnan(values[key])).any():
                cells[key].refuse_empty(empty & rows)
                values[key] = np.where(empty & ~rows, 0.0, values[key])
        return needed


def _require_later_test_rows(table: Table, splits: Splits) -> None:
    """An entity's threshold that was fitted among its test rows in time would flatter it."""
    fitted, judged = splits.calibration, splits.test
    assert fitted.entity and judged.entity and fitted.time is not None and judged.time is not None
    last_fitted = np.full(len(fitted.entity.names), -np.inf)
    np.maximum.at(last_fitted, fitted.entity.codes, fitted.time)
    if len(early := np.flatnonzero(judged.time < last_fitted[judged.entity.codes])):
        raise InputError(
            f"{table.place(int(np.flatnonzero(splits.is_test)[early[0]]))}: is a test row that "
            f"comes before a calibration row of its entity ({len(early):,} in all). With "
            "threshold.by, give each entity's early rows to calibration and its later ones to "
            "test, or set leakage.allow_shared_entities."
        )
