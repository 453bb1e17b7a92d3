"""Finding, pulling and pairing the predictions of registered versions."""

from collections.abc import Mapping

from opmetrics.errors import InputError, for_each
from opmetrics.evaluation.decision import Decision
from opmetrics.policy import Policy
from opmetrics.policy.sources import varies_by
from opmetrics.tables.dataset import CHALLENGER, CHAMPION, Dataset
from opmetrics.tables.locating import locate, locate_events, locate_predictions, templates
from opmetrics.tables.table import Table
from opmetrics.tasks import pair_predictions, pull_predictions, score_features, validate_predictions
from opmetrics.tasks.stages import find_large_files, stream_predictions


def load_dataset(
    policy: Policy, versions: Mapping[str, int], batch: str | None, live: Decision | None
) -> Dataset:
    """The rows of each model in `versions`, with the columns that the live decision reads."""
    if live is not None and live.kind != policy.kind:
        raise InputError(
            f"{policy.name}: kind is {policy.kind}, but the live decision is for {live.kind}. "
            "Use another alias, or record a new decision with `opmetrics adopt --threshold T`."
        )
    shares_table = bool(policy.columns.champion_score) and CHAMPION in versions
    own_table = [model for model in versions if not (shares_table and model == CHAMPION)]
    by_version = [varies_by(template, "version") for template in templates(policy).values()]
    if len(own_table) > 1 and not (policy.features or all(by_version)):
        raise InputError(
            f"{policy.name}: predictions has no {{version}}, so every model would be read from "
            "the same table. Add {version}, or set columns.champion_score."
        )
    cost_columns = live.cost_columns if live else ()
    training = policy.leakage.training
    each = list(versions.values())[: None if training and varies_by(training, "version") else 1]
    trained = [locate(training, policy, version, batch) for version in each] if training else []
    events = locate_events(policy, versions[CHALLENGER], batch)
    sources = {model: locate_predictions(policy, versions[model], batch) for model in own_table}

    may_stream = policy.scale or not policy.features
    if may_stream and (files := find_large_files(sources, policy)):
        data = stream_predictions(
            files,
            policy,
            champion=shares_table,
            numbers=cost_columns,
            training=trained,
            events=events,
        )
    else:
        scored = score_features(policy, versions, batch, cost_columns) if policy.features else {}

        def table_of(model: str) -> Table:
            pulled = scored.get(model) or pull_predictions(
                policy,
                sources[model],
                with_champion=shares_table and model == CHALLENGER,
                cost_columns=cost_columns,
            )
            return validate_predictions(policy, pulled)

        data = pair_predictions(policy, for_each(own_table, table_of), trained, events)
    if len({data.provenance[model].source for model in own_table}) < len(own_table):
        raise InputError(
            f"{policy.name}: two versions have the one table {data.name}, so a model would be "
            "compared with itself. Add {version} to predictions."
        )
    return data
