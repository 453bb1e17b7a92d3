"""The stages of an evaluation as Prefect tasks."""

from collections.abc import Mapping, Sequence

from opmetrics import loading
from opmetrics.evaluation import evaluate_tables, fit_decision
from opmetrics.gate.assessment import RegistryContext, assess
from opmetrics.gate.rethreshold import assess_rethreshold
from opmetrics.kinds.base import FittedDecision
from opmetrics.kinds.lookup import kind_of, layout_of
from opmetrics.loading import Request, Resolvers, Stages
from opmetrics.monitoring.recent import Recent, read_recent
from opmetrics.policy import Policy
from opmetrics.registry import runs, scoring
from opmetrics.registry.artifacts import fetch
from opmetrics.registry.live import Live
from opmetrics.results.result import Result
from opmetrics.scale.chunks import Files
from opmetrics.tables.dataset import Dataset
from opmetrics.tables.io.reading import Source
from opmetrics.tables.pulling import PulledTable, SplitSources
from opmetrics.tables.table import Table
from opmetrics.tasks.blocks import unlock
from opmetrics.tasks.cluster import Cluster
from opmetrics.tasks.stage import reading_stage, stage

RESOLVERS = Resolvers(unlock, fetch, Cluster)


@reading_stage
def evaluate_predictions(policy: Policy, table: Source, champion: Source | None = None) -> Result:
    """`opmetrics.evaluate` as one task."""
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
    """Read one model's table, or its `{"calibration": ..., "test": ...}` tables.

    `with_champion` also reads the policy's `columns.champion_score`, if it names one.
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
    """In place of `pull_predictions`: score registered versions on the policy's features."""
    return scoring.score_versions(RESOLVERS, policy, versions, batch, cost_columns)


@reading_stage
def validate_predictions(policy: Policy, pulled: PulledTable) -> Table:
    """Type the columns, and run the built-in contract and the policy's suite."""
    return loading.validate(policy, pulled)


@reading_stage
def pair_predictions(
    policy: Policy,
    tables: Mapping[str, Table],
    training: Sequence[Source] = (),
    events: Source | None = None,
) -> Dataset:
    """Prove that `{"challenger": ..., "champion": ...}` share their rows, and split them."""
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
    """Calibrate the "challenger" or the "champion", and choose its threshold."""
    return fit_decision(policy, data, model)


@reading_stage
def judge_models(
    policy: Policy,
    data: Dataset,
    decisions: Mapping[str, FittedDecision],
    standing: RegistryContext | None = None,
) -> Result:
    """Measure each model's decision on the test rows and, given a champion's, give the verdict."""
    return assess(kind_of(policy, data), data, decisions, standing or RegistryContext())


@reading_stage
def judge_threshold(
    policy: Policy, data: Dataset, fitted: FittedDecision, context: RegistryContext, cause: str
) -> Result:
    return assess_rethreshold(kind_of(policy, data), data, fitted, context, cause)


@reading_stage
def pull_recent(policy: Policy, source: Source) -> Recent:
    return read_recent(source, layout_of(policy))


@stage
def log_result(policy: Policy, result: Result) -> Result:
    """Log a result to the MLflow experiment of the policy's model. No alias moves."""
    connection = Live.of(policy).connection
    named = result.model_copy(update={"model": policy.model})
    logged = runs.log_result(connection, named, policy, runs.run_name(result))
    runs.close(connection, logged)
    return logged
