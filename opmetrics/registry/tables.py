"""What the records know of the versions' tables, and of the inputs that were confirmed."""

from itertools import islice

from opmetrics.errors import InputError
from opmetrics.gate.safeguards.identity import KnownRows, ScoreSample
from opmetrics.policy import Policy
from opmetrics.registry.inputs import Inputs
from opmetrics.registry.live import Live, State
from opmetrics.tables.dataset import CHALLENGER, Dataset
from opmetrics.tables.io.locating import has_table_per_version

RECORDS_READ = 10
"""How far back the tables on record are known. Each record takes a download."""


def recorded_scores(live: Live, state: State) -> tuple[ScoreSample, ...]:
    """The samples of the newest records, newest first. The first release kept none."""
    records = islice(live.history(state), RECORDS_READ)
    return tuple(sample for record in records for sample in record.scores)


def recorded_batch(live: Live, state: State) -> str | None:
    """The batch from which the live decision was derived."""
    if (record := state.record) is None:
        return None
    return (record if record.restores is None else live.record(record.restores)).inputs.batch


def confirmed_inputs(live: Live, state: State) -> Inputs | None:
    """The inputs from which a person last had a decision derived, on the way to the live one.

    Neither a rollback nor an adoption confirms the inputs of its day, and nor does a schedule.
    """
    if (record := state.record) is None:
        return None
    for _ in range(RECORDS_READ):
        is_passed_over = record.unattended or record.action == "adopted"
        if (earlier := record.restores or (record.parent if is_passed_over else None)) is None:
            break
        record = live.record(earlier)
    return record.inputs


def shares_one_table(policy: Policy) -> bool:
    """Whether each challenger's scores overwrite the last one's, beside the champion's column."""
    return bool(policy.columns.champion_score) and not has_table_per_version(policy)


def require_new_table(
    live: Live, state: State, policy: Policy, version: int, data: Dataset, batch: str | None
) -> None:
    """Where all challengers share one table, refuse it while it holds another version's scores."""
    owners = _owners(live, state, data, batch) if shares_one_table(policy) else set()
    if owners and version not in owners:
        raise InputError(
            f"{policy.name}: the predictions are still those on which v{max(owners)} was promoted. "
            f"Write those of v{version}, or add {{version}} to predictions."
        )


def require_own_table(
    live: Live, state: State, policy: Policy, data: Dataset, batch: str | None
) -> None:
    """Where all challengers share one table, refuse it once the live version's scores are gone."""
    if shares_one_table(policy) and state.version not in _owners(live, state, data, batch):
        raise InputError(
            f"{policy.name}: the predictions are no longer those on which v{state.version} was "
            "promoted, so their scores may be a later challenger's. Add {version} to predictions."
        )


def _owners(live: Live, state: State, data: Dataset, batch: str | None) -> set[int]:
    """The versions that are on record with the challenger's scores.

    The table's hash serves where a sample cannot tell, as with a record of the first release.
    """
    known = KnownRows(data, batch, recorded_scores(live, state))
    by_sample = {
        sample.version
        for sample in known.samples
        if (match := known.match(CHALLENGER, sample)) and match.is_same
    }
    return by_sample | {
        record.version
        for record in islice(live.history(state), RECORDS_READ)
        if record.action != "rolled_back"
        and (used := record.inputs.data.get(CHALLENGER))
        and used.sha256 == data.provenance[CHALLENGER].sha256
    }
