"""Picking the rows that are worth a label, given what is live."""

import pandas as pd

from opmetrics.decision.decision import Decision
from opmetrics.names import CHALLENGER, CHAMPION
from opmetrics.policy import Policy, PolicyLike, as_policy
from opmetrics.tables.reader import Source
from opmetrics.verdict.label_requests import pick_rows


def request_labels(
    policy: PolicyLike, table: Source, champion: Source | None, *, budget: int, seed: int = 0
) -> pd.DataFrame:
    """Pick the unlabelled test rows that are worth a label. For classification only.

    Only rows on which two decisions differ say which is cheaper, so those get 80% of the budget.
    Each row is picked independently, with a known probability. If the policy names a registered
    model, the champion's live decision counts too.

    Args:
        policy: A `Policy`, a mapping with its keys, or the path of its YAML file. It needs a fixed
            threshold, or else the calibration rows need labels.
        table: The challenger's predictions on all rows, as a frame, a path or a URI.
        champion: The champion's on the same rows. None where `columns.champion_score` has them.
        budget: About how many rows to pick.
        seed: The same seed picks the same rows.

    Returns:
        The id's columns and `probability`, or the name in `labelling.probability`. With a label
        column added, it is the policy's `labels`. Labels that would otherwise be lost by that
        follow the picked rows, in a label column.

    Raises:
        InputError: The policy or a table is wrong, the thresholds cannot be known yet, or the
            budget is too small to decide anything.
        ServiceError: MLflow or a store failed.

    Example:
        >>> import numpy as np, pandas as pd
        >>> old = pd.DataFrame({"id": range(10_000), "score": np.linspace(0, 1, 10_000)})
        >>> new = old.assign(score=old.score**1.1)
        >>> policy = {"costs": {"false_positive": 1, "false_negative": 1}, "calibration": "none"}
        >>> request = request_labels(policy, new, old, budget=200)
        >>> request.probability.round(3).unique().tolist()
        [0.004, 0.492]
    """
    policy = as_policy(policy)
    given = {CHALLENGER: table} | ({} if champion is None else {CHAMPION: champion})
    policy, live = _in_force(policy)
    return pick_rows(policy, given, live, budget=budget, seed=seed)


def _in_force(policy: Policy) -> tuple[Policy, Decision | None]:
    """The policy with the inputs that the gate will use, and the live decision."""
    if policy.model is None and policy.costs_variable is None:
        return policy, None
    # These import MLflow and Prefect, which a policy that names neither does without.
    from opmetrics.operations.inputs import resolve_inputs
    from opmetrics.registry.live import Live
    from opmetrics.registry.live_reader import State

    state = State() if policy.model is None else Live.of(policy).state()
    live = None if state.record is None else state.record.decision
    return resolve_inputs(policy, state).policy, live
