"""False alarms for each entity, where the policy states how many rows production scores."""

import numpy as np

from opmetrics.policy.quantities import DAY, WEEK
from opmetrics.results.result import Metrics
from opmetrics.tables.dataset import CHALLENGER, Dataset
from opmetrics.tables.rows import Rows

_KEY = "false_alarms_per_entity_week"


def at_stated_volume(metrics: Metrics, data: Dataset) -> Metrics:
    """The table may hold only some of each entity's rows, so a stated volume takes precedence.

    The volume is taken to be that of all the table's entities, in either split. A table that has
    an `observed_time` holds each entity's whole series, so its own rate stands.
    """
    daily = metrics.get("false_alarms_per_day")
    if _KEY not in metrics or daily is None or "observed_time" in metrics:
        return metrics
    entities = {name for sample in data.samples(CHALLENGER) for name in sample.sum(_entities)}
    return metrics | {_KEY: daily * WEEK / DAY / len(entities)}


def _entities(rows: Rows) -> list[str]:
    if (entity := rows.entity) is None:
        return [""]
    return list(entity.names[np.bincount(entity.codes, minlength=len(entity.names)) > 0])
