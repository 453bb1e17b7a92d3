"""The stages of an evaluation as Prefect tasks."""

from collections.abc import Mapping, Sequence

from opmetrics.evaluation import pipeline
from opmetrics.evaluation.assessment import Standing, assess
from opmetrics.evaluation.kind import Derived
from opmetrics.evaluation.kinds import kind_of
from opmetrics.evaluation.result import Result
from opmetrics.evaluation.rethreshold import assess_rethreshold
from opmetrics.policy import Policy
from opmetrics.registry import runs, scoring
from opmetrics.registry.live import Live
from opmetrics.scale.chunks import files_to_stream
from opmetrics.scale.streaming import stream
from opmetrics.tables import validation
from opmetrics.tables.dataset import Dataset, pair
from opmetrics.tables.reading import Source
from opmetrics.tables.recent import Recent, read_recent
from opmetrics.tables.sheet import Split
from opmetrics.tables.table import Table
from opmetrics.tasks.stage import reading_stage, stage


@reading_stage
def evaluate_predictions(policy: Policy, table: Source, champion: Source | None = None) -> Result:
    """`opmetrics.evaluate` as one task."""
    return pipeline.evaluate(policy, table, champion)


@reading_stage
def pull_predictions(
    policy: Policy,
    source: Source | Mapping[Split | None, Source],
    *,
    with_champion: bool = True,
    cost_columns: Sequence[str] = (),
) -> validation.Pulled:
    """Read one model's table, or its `{"calibration": ..., "test": ...}` tables.

    `with_champion` also reads the policy's `columns.champion_score`, if it names one.
    """
    sources: Mapping[Split | None, Source] = (
        source if isinstance(source, Mapping) else {None: source}
    )
    return validation.pull(
        sources, policy, name="the table", champion=with_champion, numbers=cost_columns
    )


@reading_stage
def score_features(
    policy: Policy,
    versions: Mapping[str, int],
    batch: str | None = None,
    cost_columns: Sequence[str] = (),
) -> dict[str, validation.Pulled]:
    """In place of `pull_predictions`: score registered versions on the policy's features."""
    return scoring.score_versions(policy, versions, batch, cost_columns)


@reading_stage
def validate_predictions(policy: Policy, pulled: validation.Pulled) -> Table:
    """Type the columns, and run the built-in contract and the policy's suite."""
    return validation.validate(pulled, policy)


@reading_stage
def pair_predictions(
    policy: Policy,
    tables: Mapping[str, Table],
    training: Sequence[Source] = (),
    events: Source | None = None,
) -> Dataset:
    """Prove that `{"challenger": ..., "champion": ...}` share their rows, and split them."""
    return pair(tables, policy, training, events)


find_large_files = reading_stage(files_to_stream)
stream_predictions = reading_stage(stream)


@stage
def derive_decision(policy: Policy, data: Dataset, model: str) -> Derived:
    """Calibrate the "challenger" or the "champion", and choose its threshold."""
    return pipeline.derive(data, model, policy)


@reading_stage
def judge_models(
    policy: Policy,
    data: Dataset,
    decisions: Mapping[str, Derived],
    standing: Standing | None = None,
) -> Result:
    """Measure each model's decision on the test rows and, given a champion's, give the verdict."""
    return assess(kind_of(policy, data), data, decisions, standing or Standing())


@reading_stage
def judge_threshold(
    policy: Policy, data: Dataset, derived: Derived, standing: Standing, cause: str
) -> Result:
    return assess_rethreshold(kind_of(policy, data), data, derived, standing, cause)


@reading_stage
def pull_recent(policy: Policy, source: Source) -> Recent:
    return read_recent(source, policy)


@stage
def log_result(policy: Policy, result: Result) -> Result:
    """Log a result to the MLflow experiment of the policy's model. No alias moves."""
    connection = Live.of(policy).connection
    named = result.model_copy(update={"model": policy.model})
    logged = runs.log_result(connection, named, policy, runs.run_name(result))
    runs.close(connection, logged)
    return logged
