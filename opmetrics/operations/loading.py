"""The one way from sources to a dataset, for `evaluate`, the flows and `adopt`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from opmetrics.errors import InputError, for_each
from opmetrics.kinds.lookup import layout_of
from opmetrics.names import CHALLENGER, CHAMPION
from opmetrics.operations.steps import reading_step
from opmetrics.policy import Policy
from opmetrics.policy.sources import varies_by
from opmetrics.tables import dataset
from opmetrics.tables.checks import background, validation
from opmetrics.tables.columns import columns_read_by
from opmetrics.tables.dataset import Dataset
from opmetrics.tables.layout import Layout
from opmetrics.tables.out_of_core import chunks
from opmetrics.tables.out_of_core.buckets import read_out_of_core
from opmetrics.tables.out_of_core.chunks import Files, Sources
from opmetrics.tables.predictions import PulledTable, SplitSources, pull
from opmetrics.tables.reader import Source
from opmetrics.tables.storage.locator import Locator, has_table_per_version
from opmetrics.tables.table import Table
from opmetrics.threads import keep_arrow_within_cores

if TYPE_CHECKING:
    from opmetrics.registry.records import Record


@dataclass(frozen=True)
class Request:
    """The tables of one evaluation."""

    sources: Sources
    holds_champion: bool = False
    """Whether the challenger's table is also read for `columns.champion_score`."""
    cost_columns: Sequence[str] = ()
    """Further columns, which the live decision reads."""
    training: Sequence[Source] = ()
    events: Source | None = None
    versions: Mapping[str, int] = field(default_factory=dict)
    """The registered version of each model, where there is a registry."""
    batch: str | None = None
    live: "Record | None" = None
    validate: bool = True
    """False skips Great Expectations, and no other check."""


def load(policy: Policy, request: Request) -> Dataset:
    """Pull, validate and pair each model's tables: in memory if they fit, and else out of core."""
    keep_arrow_within_cores()
    is_scored_here = bool(policy.features and request.versions)
    if (policy.scale or not is_scored_here) and (
        files := find_large_files(policy, request.sources)
    ):
        if policy.threshold.top or (request.live and request.live.decision.queue):
            raise InputError(
                f"{policy.name}: a queue (threshold.top) cannot be read out of core, and these "
                "tables would be. Judge it on fewer periods, without scale."
            )
        background.stop_second_process()  # each chunk is validated as it is read
        return read_large_files(policy, files, request)
    scored = {}
    if is_scored_here:
        scored = score_features(
            policy, request.versions, request.batch, request.cost_columns, live=request.live
        )

    def table_of(model: str) -> Table:
        pulled = scored.get(model) or pull_predictions(
            policy,
            request.sources[model],
            with_champion=request.holds_champion and model == CHALLENGER,
            cost_columns=request.cost_columns,
            name="the table" if len(request.sources) == 1 else f"the {model}'s table",
            validate=request.validate,
        )
        if request.validate:
            return validate_predictions(policy, pulled)
        return validation.validate(pulled, layout_of(policy), expectations=False)

    tables = for_each(scored or request.sources, table_of)
    return pair_predictions(policy, tables, request.training, request.events)


def load_versions(
    policy: Policy,
    versions: Mapping[str, int],
    batch: str | None,
    record: "Record | None",
) -> Dataset:
    """The rows of each registered version, with the columns that the live decision reads."""
    live = None if record is None else record.decision
    if live is not None and live.kind != policy.kind:
        raise InputError(
            f"{policy.name}: kind is {policy.kind}, but the live decision is for {live.kind}. "
            "Start again under another alias with --first. Or, if the live version is a model for "
            f"{policy.kind}, record its new decision with `opmetrics adopt POLICY`."
        )
    holds_champion = bool(policy.columns.champion_score) and CHAMPION in versions
    own_table = [model for model in versions if not (holds_champion and model == CHAMPION)]
    if len(own_table) > 1 and not (policy.features or has_table_per_version(policy)):
        raise InputError(
            f"{policy.name}: predictions has no {{version}}, so every model would be read from "
            "the same table. Add {version}, or set columns.champion_score."
        )
    locator, training = Locator(policy), policy.leakage.training
    trained = list(versions.values())[: None if training and varies_by(training, "version") else 1]
    request = Request(
        sources={model: locator.predictions(versions[model], batch) for model in own_table},
        holds_champion=holds_champion,
        cost_columns=columns_read_by(live),
        training=[locator.locate(training, each, batch) for each in trained] if training else [],
        events=locator.events(versions[CHALLENGER], batch),
        versions=versions,
        batch=batch,
        live=record,
    )
    data = load(policy, request)
    if len({data.provenance[model].source for model in own_table}) < len(own_table):
        raise InputError(
            f"{policy.name}: two versions have the one table {data.name}, so a model would be "
            "compared with itself. Add {version} to predictions."
        )
    return data


@reading_step
def pull_predictions(
    policy: Policy,
    source: Source | SplitSources,
    *,
    with_champion: bool = True,
    cost_columns: Sequence[str] = (),
    name: str = "the table",
    validate: bool = True,
) -> PulledTable:
    """Read one model's table.

    Args:
        policy: The policy, which names the columns to read.
        source: A DataFrame, a path or a URI, or `{"calibration": ..., "test": ...}` with one each.
        with_champion: Also read the policy's `columns.champion_score`, if it names one.
        cost_columns: Further numeric columns to read, such as a live decision's row costs.
        name: What messages call a DataFrame, which has no file name.
        validate: False skips Great Expectations on the policy's table of `labels`.

    Returns:
        The raw table, to pass to `validate_predictions`.

    Raises:
        InputError: The table does not exist or cannot be read.
        ServiceError: A store failed. In a flow, the task is first retried three times.

    Example:
        >>> pulled = pull_predictions(Policy.load("policy.yaml"), "preds/v7.csv")
    """
    sources: SplitSources = source if isinstance(source, Mapping) else {None: source}
    layout, locator = layout_of(policy), Locator(policy)
    return pull(
        sources,
        layout,
        locator,
        name=name,
        champion=with_champion,
        numbers=cost_columns,
        expectations=validate,
    )


@reading_step
def score_features(
    policy: Policy,
    versions: Mapping[str, int],
    batch: str | None = None,
    cost_columns: Sequence[str] = (),
    *,
    live: Any = None,
) -> dict[str, PulledTable]:
    """Score registered versions on the policy's `features`, in place of `pull_predictions`.

    Args:
        policy: A policy with `model` and `features`.
        versions: The version for each role, as in `{"challenger": 7, "champion": 6}`.
        batch: The value of `{batch}` in `features`, if it has one.
        cost_columns: Further numeric columns to read, such as a live decision's row costs.
        live: The live record, which the gate passes. Leave it out.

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
        >>> list(score_features(policy, {"challenger": 1}))
        ['challenger']
    """
    from opmetrics.registry.scoring import score_versions

    return score_versions(policy, versions, batch, cost_columns, live)


@reading_step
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
        >>> table = validate_predictions(policy, pull_predictions(policy, "preds/v7.csv"))
    """
    return validation.validate(pulled, layout_of(policy))


@reading_step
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
        ...     validate_predictions(policy, pull_predictions(policy, path))
        ...     for path in ("preds/v7.csv", "preds/v6.csv")
        ... )
        >>> data = pair_predictions(policy, {"challenger": new, "champion": old})
    """
    locator = Locator(policy)
    return dataset.pair(tables, _layout(locator, events), map(locator.source, training))


@reading_step
def find_large_files(policy: Policy, sources: Sources) -> dict[str, Files] | None:
    return chunks.find_large_files(sources, layout_of(policy))


@reading_step
def read_large_files(policy: Policy, files: Mapping[str, Files], request: Request) -> Dataset:
    locator = Locator(policy)
    return read_out_of_core(
        files,
        _layout(locator, request.events),
        locator,
        champion=request.holds_champion,
        numbers=request.cost_columns,
        training=request.training,
        expectations=request.validate,
    )


def _layout(locator: Locator, events: Source | None) -> Layout:
    """The kind's layout, with the policy's table of events or the one given in its place."""
    layout, own = layout_of(locator.policy), locator.events()
    if own is None:
        return layout
    return layout.with_events(own if events is None else locator.source(events))
