"""`evaluate`, and the resolvers that it hands down for blocks, `runs:/` and Dask.

Each resolver imports its library when it is first needed, so a plain evaluation loads neither
Prefect nor MLflow.
"""

from typing import TYPE_CHECKING

from opmetrics.evaluation import evaluate_tables
from opmetrics.loading import Resolvers
from opmetrics.policy import PolicyLike, as_policy
from opmetrics.results.result import Result
from opmetrics.scale.workers import Workers
from opmetrics.tables.io.address import Address
from opmetrics.tables.io.reading import Source

if TYPE_CHECKING:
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
        table: The challenger's predictions, as a DataFrame, a path or a URI.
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
    return evaluate_tables(as_policy(policy), table, champion, RESOLVERS, validate=validate)


def adopt(
    policy: PolicyLike, threshold: float | None = None, version: int | None = None
) -> "Record":
    """Record a champion that is already live, as `opmetrics adopt` does."""
    from opmetrics.registry import adoption

    return adoption.adopt(as_policy(policy), RESOLVERS, threshold, version)


def _block(address: Address) -> Address:
    from opmetrics.tasks.blocks import unlock

    return unlock(address)


def _run_artifact(address: Address) -> Address:
    from opmetrics.registry.artifacts import fetch

    return fetch(address)


def _cluster(scheduler: str) -> Workers:
    from opmetrics.tasks.cluster import Cluster

    return Cluster(scheduler)


RESOLVERS = Resolvers(_block, _run_artifact, _cluster)
