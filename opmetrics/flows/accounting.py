"""The actuals as a flow. Stored deployments name this module, so it never moves."""

from pathlib import Path
from typing import cast

from opmetrics.flows.policy_flow import policy_flow
from opmetrics.monitoring.actuals import Actuals
from opmetrics.operations.actuals import actuals as plain_actuals


@policy_flow
def actuals(policy: str | Path, *, by: str = "month", scheduled: bool = False) -> Actuals:
    """Price the rows of `watch.recent` by the decision that was live at the time of each.

    It logs metric series and a timeline to MLflow, and never changes what is live. For each period
    whose cost is clearly above the expected cost by more than `gate.margin`, it emits
    `opmetrics.cost-overrun` once.

    Args:
        policy: The path of the policy file, which needs `watch.recent` and `columns.time`.
        by: The length of a period: `day`, `week`, `month`, `quarter` or `year`.
        scheduled: For a deployment: if the policy lacks those two keys, end as Skipped with None.

    Returns:
        An object with `periods`, `entries` and `warnings`: see docs/reference/results.md. A
        period with no labels has None for what was paid.

    Raises:
        InputError: The policy or a table is wrong, or the alias was moved by hand.
        ServiceError: MLflow or a store failed.
    """
    return cast(Actuals, plain_actuals(policy, by=by, scheduled=scheduled))
