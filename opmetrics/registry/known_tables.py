"""What the records know of the versions' tables, and of the inputs that were confirmed."""

from opmetrics.errors import InputError
from opmetrics.names import CHALLENGER
from opmetrics.policy import Policy
from opmetrics.registry.ancestry import confirmed_by
from opmetrics.registry.inputs import Inputs
from opmetrics.registry.live import Live
from opmetrics.registry.live_reader import State
from opmetrics.registry.records import SHORT_HASH
from opmetrics.results.result import ScoreSample
from opmetrics.tables.dataset import Dataset
from opmetrics.tables.storage.locator import has_table_per_version
from opmetrics.verdict.context import RegistryContext
from opmetrics.verdict.safeguards.identity import KnownRows

RECORDS_READ = 10
"""How far back the samples of the tables on record are known."""


def recorded_scores(live: Live, state: State) -> tuple[ScoreSample, ...]:
    """The samples of the newest records, newest first. The first release kept none."""
    return tuple(sample for record in live.history(state, RECORDS_READ) for sample in record.scores)


def recorded_batch(live: Live, state: State) -> str | None:
    """The batch from which the live decision was derived."""
    return None if state.record is None else live.origin(state.record).inputs.batch


def confirmed_inputs(live: Live, state: State) -> Inputs | None:
    """The last inputs that a person confirmed, in the history of the live decision."""
    return None if state.record is None else confirmed_by(live.reader, live.entry(state.record))


def shares_one_table(policy: Policy) -> bool:
    """Whether each challenger's scores overwrite the last one's, beside the champion's column."""
    return bool(policy.columns.champion_score) and not has_table_per_version(policy)


def require_new_table(
    live: Live, state: State, policy: Policy, data: Dataset, context: RegistryContext
) -> None:
    """Where all challengers share one table, refuse it while it holds another version's scores."""
    version = context.versions[CHALLENGER]
    owners = _owners(live, state, data, context) if shares_one_table(policy) else set()
    if owners and version not in owners:
        raise InputError(
            f"{policy.name}: the predictions are still those on which v{max(owners)} was promoted. "
            f"Write those of v{version}, or add {{version}} to predictions."
        )


def require_own_table(
    live: Live, state: State, policy: Policy, data: Dataset, context: RegistryContext
) -> None:
    """Where all challengers share one table, refuse it once the live version's scores are gone."""
    if shares_one_table(policy) and state.version not in _owners(live, state, data, context):
        raise InputError(
            f"{policy.name}: the predictions are no longer those on which v{state.version} was "
            "promoted, so their scores may be a later challenger's. Add {version} to predictions."
        )


def _owners(live: Live, state: State, data: Dataset, context: RegistryContext) -> set[int]:
    """The versions that are on record with the challenger's scores, however long ago.

    The table's hash serves where a sample cannot tell, as with a record of the first release.
    """
    if (summary := live.summary(state)) is None:
        return set()
    known = KnownRows(data, context.batch, [*context.recorded, *summary.shared_scores])
    by_sample = {
        sample.version
        for sample in known.samples
        if (match := known.match(CHALLENGER, sample)) and match.is_same
    }
    table = data.provenance[CHALLENGER].sha256[:SHORT_HASH]
    return by_sample | set(summary.shared_tables.get(table, ()))
