"""The stages of an evaluation as Prefect tasks."""

from collections.abc import Mapping, Sequence

from opmetrics import loading
from opmetrics.evaluation import evaluate_tables, fit_decision
from opmetrics.gate.assessment import assess
from opmetrics.gate.context import RegistryContext
from opmetrics.gate.rethreshold import assess_rethreshold
from opmetrics.kinds.base import FittedDecision
from opmetrics.kinds.lookup import kind_of
from opmetrics.loading import Request, Stages
from opmetrics.monitoring.recent import Recent, read_recent
from opmetrics.policy import Policy
from opmetrics.registry import runs, scoring
from opmetrics.registry.live import Live
from opmetrics.resolvers import RESOLVERS
from opmetrics.results.result import Result
from opmetrics.scale.chunks import Files
from opmetrics.tables.dataset import Dataset
from opmetrics.tables.io.locating import Locator
from opmetrics.tables.io.reading import Source
from opmetrics.tables.pulling import PulledTable, SplitSources
from opmetrics.tables.table import Table
from opmetrics.tasks.stage import reading_stage, stage


@reading_stage
def evaluate_predictions(policy: Policy, table: Source, champion: Source | None = None) -> Result:
    """Run `opmetrics.evaluate` as one task. It changes nothing.

    Args:
        policy: The policy, as a `Policy`.
        table: The challenger's predictions, as a DataFrame, a path or a URI.
        champion: The champion's predictions on the same rows. Without it, and without
            `columns.champion_score`, the result describes one model and has no verdict.

    Returns:
        The result. A refusal is returned, and not raised.

    Raises:
        InputError: A table is wrong.
        ServiceError: A store failed. In a flow, the task is first retried three times.

    Example:
        >>> policy = Policy.load("policy.yaml")
        >>> evaluate_predictions.fn(policy, "preds/v7.csv", champion="preds/v6.csv").verdict
        'promote'
    """
    return evaluate_tables(policy, table, champion, RESOLVERS)


@reading_stage
def pull_predictions(
    policy: Policy,
    source: Source | SplitSources,
    *,
    with_champion: bool = True,
    cost_columns: Sequence[str] = (),
    name: str = "the table",
) -> PulledTable:
    """Read one model's table.

    Args:
        policy: The policy, which names the columns to read.
        source: A DataFrame, a path or a URI, or `{"calibration": ..., "test": ...}` with one each.
        with_champion: Also read the policy's `columns.champion_score`, if it names one.
        cost_columns: Further numeric columns to read, such as a live decision's row costs.
        name: What messages call a DataFrame, which has no file name.

    Returns:
        The raw table, to pass to `validate_predictions`.

    Raises:
        InputError: The table does not exist or cannot be read.
        ServiceError: A store failed. In a flow, the task is first retried three times.

    Example:
        >>> pulled = pull_predictions.fn(Policy.load("policy.yaml"), "preds/v7.csv")
    """
    return loading.pull(
        RESOLVERS, policy, source, with_champion=with_champion, cost_columns=cost_columns, name=name
    )


@reading_stage
def score_features(
    policy: Policy,
    versions: Mapping[str, int],
    batch: str | None = None,
    cost_columns: Sequence[str] = (),
) -> dict[str, PulledTable]:
    """Score registered versions on the policy's `features`, in place of `pull_predictions`.

    Args:
        policy: A policy with `model` and `features`.
        versions: The version for each role, as in `{"challenger": 7, "champion": 6}`.
        batch: The value of `{batch}` in `features`, if it has one.
        cost_columns: Further numeric columns to read, such as a live decision's row costs.

    Returns:
        For each role, a raw table with that version's scores, to pass to `validate_predictions`.

    Raises:
        InputError: The feature table is wrong, or a version cannot score it.
        ServiceError: MLflow or a store failed.

    Example:
        >>> import mlflow.sklearn
        >>> import pandas as pd
        >>> from sklearn.linear_model import LogisticRegression
        >>> rows = pd.DataFrame({"width": [1.0, 2.0, 3.0, 4.0], "label": [0, 0, 1, 1]})
        >>> rows.to_csv("features.csv", index=False)
        >>> keys = Policy.load("policy.yaml").to_dict()
        >>> policy = Policy.model_validate(keys | {"predictions": None, "features": "features.csv"})
        >>> model = LogisticRegression().fit(rows[["width"]], rows["label"])
        >>> with mlflow.start_run():
        ...     _ = mlflow.sklearn.log_model(
        ...         model, name="model", registered_model_name=policy.model, pip_requirements=[]
        ...     )
        >>> list(score_features.fn(policy, {"challenger": 1}))
        ['challenger']
    """
    return scoring.score_versions(RESOLVERS, policy, versions, batch, cost_columns)


@reading_stage
def validate_predictions(policy: Policy, pulled: PulledTable) -> Table:
    """Type a table's columns, and check them with Great Expectations.

    The built-in expectations always run, and so does the policy's suite in `expectations`.

    Args:
        policy: The policy.
        pulled: What `pull_predictions` returned, or one table from `score_features`.

    Returns:
        The typed table, to pass to `pair_predictions`.

    Raises:
        InputError: A cell cannot be read or an expectation fails. `problems` has each fault.

    Example:
        >>> policy = Policy.load("policy.yaml")
        >>> table = validate_predictions.fn(policy, pull_predictions.fn(policy, "preds/v7.csv"))
    """
    return loading.validate(policy, pulled)


@reading_stage
def pair_predictions(
    policy: Policy,
    tables: Mapping[str, Table],
    training: Sequence[Source] = (),
    events: Source | None = None,
) -> Dataset:
    """Check that the models' tables hold the same rows, and split those into calibration and test.

    Args:
        policy: The policy.
        tables: The typed table of the `"challenger"` and, if there is one, of the `"champion"`.
        training: Tables of the ids that the models were trained on, which no test row may have.
        events: A table of events to read in place of the policy's `events.table`.

    Returns:
        The dataset, to pass to `derive_decision` and `judge_models`.

    Raises:
        InputError: The tables differ in their rows or labels, or test rows have leaked.
        ServiceError: A store failed. In a flow, the task is first retried three times.

    Example:
        >>> policy = Policy.load("policy.yaml")
        >>> new, old = (
        ...     validate_predictions.fn(policy, pull_predictions.fn(policy, path))
        ...     for path in ("preds/v7.csv", "preds/v6.csv")
        ... )
        >>> data = pair_predictions.fn(policy, {"challenger": new, "champion": old})
    """
    return loading.pair(RESOLVERS, policy, tables, training, events)


@reading_stage
def read_large_files(policy: Policy, files: Mapping[str, Files], request: Request) -> Dataset:
    return loading.read_large_files(RESOLVERS, policy, files, request)


TASK_STAGES = Stages(
    RESOLVERS,
    pull_predictions,
    validate_predictions,
    pair_predictions,
    reading_stage(loading.find_large_files),
    read_large_files,
    score_features,
)
"""The stages with which the flows load their tables."""


@stage
def derive_decision(policy: Policy, data: Dataset, model: str) -> FittedDecision:
    """Fit one model's calibrator and threshold on the calibration rows.

    Args:
        policy: The policy.
        data: What `pair_predictions` returned.
        model: `"challenger"` or `"champion"`.

    Returns:
        The fitted decision, to pass to `judge_models`.

    Raises:
        InputError: The calibration rows lack a class, or are too few to assure the alert budget.

    Example:
        >>> policy = Policy.load("policy.yaml")
        >>> table = validate_predictions.fn(policy, pull_predictions.fn(policy, "preds/v7.csv"))
        >>> data = pair_predictions.fn(policy, {"challenger": table})
        >>> fitted = derive_decision.fn(policy, data, "challenger")
    """
    return fit_decision(policy, data, model)


@reading_stage
def judge_models(
    policy: Policy,
    data: Dataset,
    decisions: Mapping[str, FittedDecision],
    standing: RegistryContext | None = None,
) -> Result:
    """Measure each model's decision on the test rows and, given a champion's, give the verdict.

    Args:
        policy: The policy.
        data: What `pair_predictions` returned.
        decisions: What `derive_decision` returned for each model, under that model's role.
        standing: The versions and the live decision, which the gate flow passes. Leave it out.

    Returns:
        The result. A refusal is returned, and not raised.

    Raises:
        InputError: The test rows cannot be judged under this policy.
        ServiceError: Scratch storage or Dask failed, for a table that is read out of core.

    Example:
        >>> policy = Policy.load("policy.yaml")
        >>> tables = {
        ...     role: validate_predictions.fn(policy, pull_predictions.fn(policy, path))
        ...     for role, path in [("challenger", "preds/v7.csv"), ("champion", "preds/v6.csv")]
        ... }
        >>> data = pair_predictions.fn(policy, tables)
        >>> decisions = {role: derive_decision.fn(policy, data, role) for role in tables}
        >>> judge_models.fn(policy, data, decisions).verdict
        'promote'
    """
    return assess(kind_of(policy, data), data, decisions, standing or RegistryContext())


@reading_stage
def judge_threshold(
    policy: Policy, data: Dataset, fitted: FittedDecision, context: RegistryContext, cause: str
) -> Result:
    return assess_rethreshold(kind_of(policy, data), data, fitted, context, cause)


@reading_stage
def pull_recent(policy: Policy, source: Source) -> Recent:
    return read_recent(source, Locator(policy, RESOLVERS))


@stage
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
        >>> policy = Policy.load("policy.yaml")
        >>> logged = log_result.fn(policy, evaluate_predictions.fn(policy, "preds/v7.csv"))
        >>> mlflow.get_run(logged.run.id).info.status
        'FINISHED'
    """
    connection = Live.of(policy).connection
    named = result.model_copy(update={"model": policy.model})
    logged = runs.log_result(connection, named, policy, runs.run_name(result))
    runs.close(connection, logged)
    return logged
