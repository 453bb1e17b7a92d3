"""The one way from sources to a dataset, for `evaluate`, the flows and `adopt`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from opmetrics.decision.decision import Decision
from opmetrics.errors import InputError, for_each
from opmetrics.kinds.lookup import layout_of
from opmetrics.policy import Policy
from opmetrics.policy.sources import varies_by
from opmetrics.scale import chunks
from opmetrics.scale.chunks import Files, Sources
from opmetrics.scale.out_of_core import read_out_of_core
from opmetrics.scale.workers import Workers
from opmetrics.tables import dataset, pulling
from opmetrics.tables.checks import validation
from opmetrics.tables.columns import columns_read_by
from opmetrics.tables.dataset import CHALLENGER, CHAMPION, Dataset
from opmetrics.tables.io.address import AddressResolvers
from opmetrics.tables.io.locating import Locator, has_table_per_version
from opmetrics.tables.io.reading import Source
from opmetrics.tables.layout import Layout
from opmetrics.tables.pulling import PulledTable, SplitSources
from opmetrics.tables.table import Table


@dataclass(frozen=True)
class Resolvers(AddressResolvers):
    """All that loading needs of Prefect, MLflow and Dask."""

    cluster: Callable[[str], Workers]
    """Connects to the Dask scheduler at an address."""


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


def pull(
    resolvers: Resolvers,
    policy: Policy,
    source: Source | SplitSources,
    *,
    with_champion: bool = False,
    cost_columns: Sequence[str] = (),
    name: str = "the table",
) -> PulledTable:
    sources: SplitSources = source if isinstance(source, Mapping) else {None: source}
    layout, locator = layout_of(policy), Locator(policy, resolvers)
    return pulling.pull(
        sources, layout, locator, name=name, champion=with_champion, numbers=cost_columns
    )


def validate(policy: Policy, pulled: PulledTable, *, expectations: bool = True) -> Table:
    return validation.validate(pulled, layout_of(policy), expectations=expectations)


def pair(
    resolvers: Resolvers,
    policy: Policy,
    tables: Mapping[str, Table],
    training: Sequence[Source] = (),
    events: Source | None = None,
) -> Dataset:
    locator = Locator(policy, resolvers)
    return dataset.pair(tables, _layout(locator, events), map(locator.source, training))


def find_large_files(policy: Policy, sources: Sources) -> dict[str, Files] | None:
    return chunks.find_large_files(sources, layout_of(policy))


def read_large_files(
    resolvers: Resolvers,
    policy: Policy,
    files: Mapping[str, Files],
    request: Request,
    *,
    expectations: bool = True,
) -> Dataset:
    locator = Locator(policy, resolvers)
    return read_out_of_core(
        files,
        _layout(locator, request.events),
        locator,
        resolvers.cluster,
        champion=request.holds_champion,
        numbers=request.cost_columns,
        training=request.training,
        expectations=expectations,
    )


def _layout(locator: Locator, events: Source | None) -> Layout:
    """The kind's layout, with the policy's table of events or the one given in its place."""
    layout, own = layout_of(locator.policy), locator.events()
    if own is None:
        return layout
    return layout.with_events(own if events is None else locator.source(events))


ScoreFeatures = Callable[
    [Policy, Mapping[str, int], str | None, Sequence[str]], Mapping[str, PulledTable]
]


@dataclass(frozen=True)
class Stages:
    """The steps of loading: the plain functions above, or a flow's tasks in their place."""

    resolvers: Resolvers
    pull: Callable[..., PulledTable]
    validate: Callable[[Policy, PulledTable], Table]
    pair: Callable[[Policy, Mapping[str, Table], Sequence[Source], Source | None], Dataset]
    find_large_files: Callable[[Policy, Sources], Mapping[str, Files] | None]
    read_large_files: Callable[[Policy, Mapping[str, Files], Request], Dataset]
    score_features: ScoreFeatures | None = None
    """Scores registered versions on the policy's features. Only a registry can supply it."""

    @classmethod
    def plain(cls, resolvers: Resolvers, *, expectations: bool = True) -> "Stages":
        return cls(
            resolvers,
            partial(pull, resolvers),
            partial(validate, expectations=expectations),
            partial(pair, resolvers),
            find_large_files,
            partial(read_large_files, resolvers, expectations=expectations),
        )


def load(policy: Policy, request: Request, stages: Stages) -> Dataset:
    """Pull, validate and pair each model's tables: in memory if they fit, and else out of core."""
    score = stages.score_features if policy.features and request.versions else None
    if (policy.scale or score is None) and (
        files := stages.find_large_files(policy, request.sources)
    ):
        return stages.read_large_files(policy, files, request)
    scored = score(policy, request.versions, request.batch, request.cost_columns) if score else {}

    def table_of(model: str) -> Table:
        pulled = scored.get(model) or stages.pull(
            policy,
            request.sources[model],
            with_champion=request.holds_champion and model == CHALLENGER,
            cost_columns=request.cost_columns,
            name="the table" if len(request.sources) == 1 else f"the {model}'s table",
        )
        return stages.validate(policy, pulled)

    tables = for_each(request.sources, table_of)
    return stages.pair(policy, tables, request.training, request.events)


def load_versions(
    policy: Policy,
    versions: Mapping[str, int],
    batch: str | None,
    live: Decision | None,
    stages: Stages,
) -> Dataset:
    """The rows of each registered version, with the columns that the live decision reads."""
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
    locator, training = Locator(policy, stages.resolvers), policy.leakage.training
    trained = list(versions.values())[: None if training and varies_by(training, "version") else 1]
    request = Request(
        sources={model: locator.predictions(versions[model], batch) for model in own_table},
        holds_champion=holds_champion,
        cost_columns=columns_read_by(live),
        training=[locator.locate(training, each, batch) for each in trained] if training else [],
        events=locator.events(versions[CHALLENGER], batch),
        versions=versions,
        batch=batch,
    )
    data = load(policy, request, stages)
    if len({data.provenance[model].source for model in own_table}) < len(own_table):
        raise InputError(
            f"{policy.name}: two versions have the one table {data.name}, so a model would be "
            "compared with itself. Add {version} to predictions."
        )
    return data
