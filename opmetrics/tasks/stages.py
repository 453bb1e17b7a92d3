"""The stages of an evaluation as Prefect tasks."""

from opmetrics.kinds.base import FittedDecision
from opmetrics.kinds.lookup import kind_of
from opmetrics.monitoring.recent import Recent, read_recent
from opmetrics.operations.steps import reading_step, step
from opmetrics.policy import Policy
from opmetrics.registry import runs
from opmetrics.registry.live import Live
from opmetrics.results.result import Result
from opmetrics.tables.dataset import Dataset
from opmetrics.tables.reader import Source
from opmetrics.tables.storage.locator import Locator
from opmetrics.verdict.context import RegistryContext
from opmetrics.verdict.rethreshold import assess_rethreshold


@reading_step
def judge_threshold(
    policy: Policy, data: Dataset, fitted: FittedDecision, context: RegistryContext, cause: str
) -> Result:
    return assess_rethreshold(kind_of(policy, data), data, fitted, context, cause)


@reading_step
def pull_recent(policy: Policy, source: Source) -> Recent:
    return read_recent(source, Locator(policy))


@step
def log_result(policy: Policy, result: Result) -> Result:
    """Log a result to the MLflow experiment of the policy's model. No alias moves.

    Args:
        policy: A policy that names its `model`.
        result: What `judge_models` or `evaluate_predictions` returned.

    Returns:
        A copy of the result, whose `run` says where it was logged.

    Raises:
        InputError: The policy names no model.
        ServiceError: MLflow failed.

    Example:
        >>> import mlflow
        >>> from opmetrics.operations.evaluate import evaluate_predictions
        >>> policy = Policy.load("policy.yaml")
        >>> logged = log_result(policy, evaluate_predictions(policy, "preds/v7.csv"))
        >>> mlflow.get_run(logged.run.id).info.status
        'FINISHED'
    """
    connection = Live.of(policy).connection
    named = result.model_copy(update={"model": policy.model})
    logged = runs.log_result(connection, named, policy, runs.run_name(result))
    runs.close(connection, logged)
    return logged
