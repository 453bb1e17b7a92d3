"""The tables of a classifier, whose rows may have costs of their own."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from opmetrics.metrics.costs import ERROR_AND_CORRECT
from opmetrics.tables.columns import NUMBER
from opmetrics.tables.layout import Layout
from opmetrics.tables.parsing.cells import Cells


class ClassificationLayout(Layout):
    def check_cells(self, values: Mapping[str, Any], cells: Mapping[str, Cells]) -> None:
        """Refuse rows on which an error would pay. An error may be free on some rows."""
        for error, correct in ERROR_AND_CORRECT:
            costs = [getattr(self.policy.costs, cell) for cell in (error, correct)]
            keys = [NUMBER + cost for cost in costs if isinstance(cost, str)]
            if not keys or not all(key in values for key in keys):
                continue
            wrong, right = (values[NUMBER + c] if isinstance(c, str) else c for c in costs)
            negative = np.broadcast_to(wrong < 0, len(values[keys[0]]))
            cells[keys[0]].refuse(negative, "is negative", "Give costs as positive amounts.")
            cells[keys[0]].refuse(
                (wrong < right) & ~negative,
                f"makes {error} cheaper than {correct}",
                "An error must cost at least as much as the right decision.",
            )
