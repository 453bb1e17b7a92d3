"""The public functions that take a policy. MLflow and Prefect load only when one needs them."""

from typing import TYPE_CHECKING

from opmetrics.decision.decision import Decision
from opmetrics.errors import InputError
from opmetrics.operations.evaluate import evaluate_tables
from opmetrics.policy import Policy, PolicyLike, as_policy
from opmetrics.results.result import Result
from opmetrics.tables.dataset import CHALLENGER, CHAMPION
from opmetrics.tables.reader import Source
from opmetrics.verdict.label_requests import pick_rows

if TYPE_CHECKING:
    import pandas as pd

    from opmetrics.registry.history import History
    from opmetrics.registry.records import Record


def evaluate(
    policy: PolicyLike, table: Source, champion: Source | None = None, *, validate: bool = True
) -> Result:
    """Report a model's paired metrics and, given a champion, the verdict. It changes nothing.

    Each model gets a calibrator and a threshold from the calibration rows, and is priced on the
    test rows. The verdict is `promote` if those prove that the challenger's errors cost at most
    `1 + gate.margin` times the champion's; docs/gate.md has the bound.

    Args:
        policy: A `Policy`, a mapping with its keys, or the path of its YAML file.
        table: The challenger's predictions, as a path, a URI, or a frame of pandas, Polars or
            any library with Arrow's stream interface.
        champion: The champion's predictions on the same rows. Without it, and without
            `columns.champion_score`, the result describes one model and has no verdict.
        validate: False skips Great Expectations, and no other check.

    Returns:
        The result. A refusal by the gate is a result too, and not an exception.

    Raises:
        InputError: The policy or a table is wrong. The message names the place and the fix.
        ServiceError: A store failed. The same input may succeed later.

    Example:
        >>> import pandas as pd
        >>> table = pd.DataFrame({"label": [1, 1, 0, 0, 0], "score": [0.9, 0.05, 0.3, 0.02, 0.01]})
        >>> policy = {"costs": {"false_positive": 50, "false_negative": 450}, "calibration": "none"}
        >>> model = evaluate(policy, table, validate=False).challenger
        >>> model.threshold, model.metrics["cost_total"]
        (0.1, 500.0)
    """
    return evaluate_tables(as_policy(policy), table, champion, validate=validate)


def request_labels(
    policy: PolicyLike, table: Source, champion: Source | None, *, budget: int, seed: int = 0
) -> "pd.DataFrame":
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
        The id column and `probability`, or the name in `labelling.probability`. With a label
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
    return pick_rows(policy, given, _live_decision(policy), budget=budget, seed=seed)


def _live_decision(policy: Policy) -> Decision | None:
    if policy.model is None:
        return None
    from opmetrics.registry.live import Live

    record = Live.of(policy).state().record
    return None if record is None else record.decision


def adopt(
    policy: PolicyLike, threshold: float | None = None, version: int | None = None
) -> "Record":
    """Record a champion that is already live, as it is, so that the gate can judge against it.

    Use it to start with a model that is in production, after an alias was moved by hand, and when
    the live record is lost. Adopting the same decision again adds no entry.

    Args:
        policy: A `Policy`, a mapping with its keys, or the path of its YAML file. It must name
            `model`. With `costs_variable`, the costs are read from Prefect.
        threshold: The raw-score threshold that production applies. Without it, the version keeps
            its last decision, or if it has none, gets the one that the policy gives.
        version: The live version, if it has no alias yet. It is then given the alias. Default:
            the one version that is in the Production stage, unless the alias has a history.

    Returns:
        The entry that is now live, as in `history`.

    Raises:
        InputError: The policy or the version's table is wrong, nothing says which version is live,
            or `version` is not the one that has the alias.
        ServiceError: MLflow, Prefect or a store failed.

    Example:
        >>> entry = adopt("policy.yaml", threshold=0.37, version=6)
        >>> entry.action, entry.version, entry.decision.threshold
        ('adopted', 6, 0.37)
    """
    from opmetrics.operations import adopt as adoption

    if version is not None and version < 1:
        raise InputError(f"{version} is not a version. MLflow numbers them from 1.")
    policy = as_policy(policy)
    if policy.costs_variable is not None:
        from opmetrics.clients.prefect_server import patient_start
        from opmetrics.operations.inputs import with_variable_costs

        with patient_start():
            policy = with_variable_costs(policy)
    return adoption.adopt(policy, threshold, version)


def history(policy: PolicyLike) -> "History":
    """List what went live under the policy's alias, when and why. It changes nothing.

    Args:
        policy: A `Policy`, a mapping with its keys, or the path of its YAML file. It must name
            `model`.

    Returns:
        An object with `entries`, oldest first, and `live_version`, `moved_by_hand`, `to_dict()`
        and `to_json()`. Each entry has `number`, `id`, `action`, `version`, `decision`, `reason`,
        `by` and `at`. `missing` has the numbers of the entries that were lost with their runs, and
        `purged` of those that outlived their runs.

    Raises:
        InputError: The policy is wrong, or a record is of a later release's format.
        ServiceError: MLflow failed. An outage is never shown as a missing entry.

    Example:
        >>> for threshold in (0.37, 0.5):
        ...     _ = adopt("policy.yaml", threshold, version=6)
        >>> [(entry.number, entry.decision.threshold) for entry in history("policy.yaml").entries]
        [(1, 0.37), (2, 0.5)]
    """
    from opmetrics.registry import history as records

    return records.history(as_policy(policy))


def rollback(
    policy: PolicyLike, to: int | str | None = None, reason: str | None = None
) -> "Record":
    """Undo the last change to what is live: the version and its decision together.

    Repeated, it goes further back. What it restores holds until an input changes again, and the
    schedule never picks up a version that was rolled back.

    Args:
        policy: A `Policy`, a mapping with its keys, or the path of its YAML file. It must name
            `model`.
        to: The `number` or the `id` of the entry to restore, in place of the one before.
        reason: Why, for the history.

    Returns:
        The entry that is now live, as in `history`. None is added if `to` is live already.

    Raises:
        InputError: There is nothing to undo, the entry is lost, its version was deleted, or the
            alias was moved by hand.
        ServiceError: MLflow failed.

    Example:
        >>> for threshold in (0.37, 0.5):
        ...     _ = adopt("policy.yaml", threshold, version=6)
        >>> entry = rollback("policy.yaml", reason="Too many misses.")
        >>> entry.decision.threshold, entry.reason
        (0.37, 'Restored entry 1. Too many misses.')
    """
    from opmetrics.registry import history as records

    return records.rollback(as_policy(policy), None if to is None else str(to), reason)
