"""The watch: notice a moved base rate or an edited policy, and re-threshold."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache

from opmetrics.decision.decision import Decision
from opmetrics.errors import InputError, MissingFileError
from opmetrics.kinds.alarms.segments import calibrated_curve
from opmetrics.kinds.lookup import KINDS
from opmetrics.monitoring.base_rate import RateReading, Recent, Watch, read_base_rate, read_recent
from opmetrics.names import CHALLENGER
from opmetrics.operations.announcements import Notice, RateNews, Skipped, announce
from opmetrics.operations.current import Current, attempted
from opmetrics.operations.proposals import Request, standing_proposal
from opmetrics.operations.rethreshold import (
    change_threshold,
    judge_new_decision,
    what_changed,
    with_command_to_apply,
)
from opmetrics.operations.steps import reading_step
from opmetrics.policy import Policy, PolicyLike, as_policy
from opmetrics.policy.sources import Location, varies_by
from opmetrics.registry.records import Record
from opmetrics.results.result import Result
from opmetrics.tables.dataset import Dataset
from opmetrics.tables.reader import Source
from opmetrics.tables.storage.locator import Locator
from opmetrics.verdict.context import RegistryContext
from opmetrics.verdict.safeguards.codes import Observation, finding_of

Champion = Callable[[], tuple[Dataset, RegistryContext]]


def watch(policy: PolicyLike, *, dry_run: bool = False) -> Watch:
    """Measure the base rate of recent predictions, and re-threshold if any input has changed.

    A refused re-threshold is returned once, and not raised. One that a safeguard stops is logged,
    and only proposed.

    Args:
        policy: A `Policy`, a mapping with its keys, or the path of its YAML file. It must name
            `model`.
        dry_run: Report what would change, but change nothing.

    Returns:
        An object with `reading`, the measured base rate, and `result`, the re-threshold that was
        made, refused or proposed. `reading` is None without `watch.recent`, `result` is None if
        nothing has changed, and both are None while there is no champion. `warnings` has what a
        person should know.

    Raises:
        InputError: The policy or a table is wrong. If it is the table of recent predictions, a
            change of costs is still applied first.
        ServiceError: MLflow or a store failed.

    Example:
        Here the recent predictions are the champion's own table, so the rate has not moved.

        >>> import opmetrics
        >>> with open("policy.yaml", "a") as file:
        ...     print("watch: {recent: preds/v7.csv}", file=file)
        >>> _ = opmetrics.gate("policy.yaml", version=7)
        >>> found = watch("policy.yaml")
        >>> found.reading.finding, found.result
        ('steady', None)
    """

    def attempt(current: Current) -> tuple[Watch, InputError | None]:
        current.live.require_recorded(current.state)
        if current.state.record is None:
            return Watch(reading=None, result=None), None
        # The rows do not depend on the base rate, so they are read once to measure and to apply it.
        champion, reading, unread = cache(current.load_champion), None, None
        has_rate = KINDS[current.policy.kind].has_base_rate and not current.policy.threshold.top
        if (recent := current.policy.watch.recent) and has_rate:
            try:
                reading = _measure(current, recent, champion)
            except InputError as error:  # raised last, so that a cost change goes through
                unread = error
        result = _follow(current, reading, champion, dry_run)
        is_mended = result is not None and result.action == "rethresholded"
        warnings = [] if is_mended else _on_old_scoring(current, champion)
        return Watch(reading=reading, result=result, warnings=warnings), unread

    written = as_policy(policy)
    found, unread = attempted(policy, attempt, dry_run=dry_run)
    logged = found.result if found.result is not None and found.result.run is not None else None
    if found.reading is not None:
        announce(RateNews(written, found.reading, None if logged else found.result, dry_run))
    announce(logged)
    for warning in found.warnings:
        announce(Notice(written, warning))
    if unread is None:
        return found
    if logged is not None and logged.action == "rethresholded":
        done = f"Meanwhile a new threshold went live. {logged.reason}"
        raise InputError(*(f"{problem} {done}" for problem in unread.problems))
    raise unread


def _is_new(record: Record) -> bool:
    """Whether production may not have written a table since this change. Later, that is a fault."""
    return datetime.now(UTC) - record.at < timedelta(weeks=1)


def _on_old_scoring(current: Current, champion: Champion) -> list[str]:
    record = current.state.record
    if not (record and current.policy.features and current.live.method(record).is_old):
        return []
    try:
        return current.on_old_scoring(champion()[0])
    except InputError as error:  # a watch with nothing to change can do without the features
        return [f"Whether v{record.version} is still scored rightly could not be checked. {error}"]


def _measure(current: Current, recent: Location, champion: Champion) -> RateReading | None:
    policy, record = current.policy, current.state.record
    assert record is not None
    try:
        rows = pull_recent(policy, Locator(policy).locate(recent, record.version), record.decision)
    except MissingFileError as error:
        if not (varies_by(recent, "version") and _is_new(record)):
            raise
        announce(Skipped(f"v{record.version} has no recent rows yet. {error}"))
        return None
    data, _ = champion()
    fitted_on = data.calibration_sample if data.calibration_rows else data.test_sample
    sample = fitted_on(data.as_served(CHALLENGER))
    curve = sample.curve() if rows.missing_segment else calibrated_curve(sample, record.decision)
    return read_base_rate(curve, rows, policy.positive_rate)


@reading_step
def pull_recent(policy: Policy, source: Source, live: Decision) -> Recent:
    return read_recent(source, Locator(policy), live)


def _follow(
    current: Current, reading: RateReading | None, champion: Champion, dry_run: bool
) -> Result | None:
    """Re-threshold for whatever has changed. A rate that was measured unlabelled is only judged."""
    policy, observed, is_unlabelled = current.policy, list[Observation](), False
    if reading is not None and (rate := reading.new_rate) is not None:
        is_unlabelled = not (reading.labelled or policy.watch.apply_unlabelled)
        if reading.contradiction is not None:
            observed.append(Observation("labels_contradict_scores", reading.contradiction))
        is_doubted = is_unlabelled or any(finding_of(o, policy.safeguards).holds for o in observed)
        if is_doubted and what_changed(current):  # the other change goes ahead without the rate
            observed, is_unlabelled = [], False
        else:
            current.in_force = current.in_force.with_measured(
                _as_proposed(current, reading) or rate
            )
    if (cause := what_changed(current)) is None:
        return None
    data, context = champion()
    context = replace(context, unattended=True, observed=tuple(observed))
    if not is_unlabelled:
        return change_threshold(current, data, context, cause, Request(dry_run, scheduled=True))
    cause = f"Only suggested, as there are no labels (see watch.apply_unlabelled). {cause}"
    result = judge_new_decision(current, data, context, cause)
    return result if result.verdict == "block" else with_command_to_apply(result, current)


def _as_proposed(current: Current, reading: RateReading) -> float | None:
    """The rate of a standing proposal, if the reading bears it out. Noise then makes no new one."""
    standing = standing_proposal(current, "threshold")
    if standing is None or (measured := standing.inputs.measured) is None:
        return None
    return None if reading.has_moved_from(measured.base_rate) else measured.base_rate
