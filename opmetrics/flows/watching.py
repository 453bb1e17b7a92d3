"""The watch: notice a moved base rate or an edited policy, and re-threshold."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import cast

from opmetrics.errors import InputError
from opmetrics.flows.defining import policy_flow
from opmetrics.flows.ending import announce, begin, emit, publish_markdown, refuse
from opmetrics.flows.judging import load_champion
from opmetrics.flows.threshold_change import ThresholdChange, what_changed
from opmetrics.kinds.lookup import KINDS
from opmetrics.monitoring.base_rate import RateReading, Watch, read_base_rate
from opmetrics.operations.inputs import resolve_inputs
from opmetrics.policy import Policy
from opmetrics.registry.live import State, until_committed
from opmetrics.report.markdown import escape, to_markdown
from opmetrics.results.result import Result
from opmetrics.tables.dataset import CHALLENGER, Dataset
from opmetrics.tables.storage.locator import Locator
from opmetrics.tasks.stages import pull_recent
from opmetrics.verdict.context import RegistryContext
from opmetrics.verdict.safeguards.codes import Observation, finding_of

_EVENTS = {"moved": "base-rate-moved", "drift": "score-drift"}


@policy_flow
def watch(policy: str | Path, *, dry_run: bool = False) -> Watch:
    """Measure the base rate of recent predictions, and re-threshold if any input has changed.

    A refused re-threshold ends the run as Blocked, once, and raises `BlockedError` to the caller.
    One that a safeguard holds is only proposed: it is logged, and emits `opmetrics.proposed`.

    Args:
        policy: The path of the policy file. A `Policy` or a mapping is refused.
        dry_run: Report what would change, but change nothing.

    Returns:
        An object with `reading`, the measured base rate, and `result`, the re-threshold that was
        made or proposed. `reading` is None without `watch.recent`, `result` is None if nothing
        has changed, and both are None while there is no champion.

    Raises:
        BlockedError: The new decision was refused, so the old one stays live.
        InputError: The policy or a table is wrong. If it is the table of recent predictions, a
            change of costs is still applied first.
        ServiceError: MLflow or a store failed.

    Example:
        Here the recent predictions are the champion's own table, so the rate has not moved.

        >>> from opmetrics.flows import gate
        >>> with open("policy.yaml", "a") as file:
        ...     print("watch: {recent: preds/v7.csv}", file=file)
        >>> _ = gate("policy.yaml", version=7)
        >>> found = watch("policy.yaml")
        >>> found.reading.finding, found.result
        ('steady', None)
    """
    unread: list[InputError] = []
    written = Policy.load(policy)
    found = until_committed(lambda: _attempt(Path(policy), dry_run, unread))
    result, logged = found.result, found.result is not None and found.result.run is not None
    if (reading := found.reading) is not None:
        _announce(written, reading, None if logged else result, dry_run)
    if result is not None and logged:
        announce(result, dry_run=dry_run)
    if unread and result is not None and result.action == "rethresholded":
        done = f"Meanwhile a new threshold went live. {result.reason}"
        raise InputError(*(f"{problem} {done}" for problem in unread[-1].problems))
    if unread:
        raise unread[-1]
    if result is not None and logged and result.verdict == "block":
        return cast(Watch, refuse(result))
    return found


def _attempt(path: Path, dry_run: bool, unread: list[InputError]) -> Watch:
    written, live, state = begin(path, dry_run=dry_run)
    live.require_recorded(state)
    if state.record is None:
        return Watch(reading=None, result=None)
    in_force, reading = resolve_inputs(written, state), None
    # The rows do not depend on the base rate, so one reading serves to measure it and to apply it.
    champion = cache(partial(load_champion, live, state, in_force.policy))
    try:
        reading = _measure(state, in_force.policy, champion)
    except InputError as error:  # raised at the end, so that a cost change still goes through
        unread.append(error)

    observed, is_unlabelled = list[Observation](), False
    if reading is not None and (rate := reading.new_rate) is not None:
        is_unlabelled = not (reading.labelled or written.watch.apply_unlabelled)
        if reading.contradiction is not None:
            observed.append(Observation("labels_contradict_scores", reading.contradiction))
        is_doubted = is_unlabelled or any(finding_of(o, written.safeguards).holds for o in observed)
        if is_doubted and what_changed(state, in_force):  # the other change goes ahead without it
            observed, is_unlabelled = [], False
        else:
            in_force = in_force.with_measured(rate)
    if (cause := what_changed(state, in_force)) is None:
        return Watch(reading=reading, result=None)
    if is_unlabelled:
        cause = f"Proposed only, as there are no labels (see watch.apply_unlabelled). {cause}"
    change = ThresholdChange(path, live, state, in_force, cause, dry_run, True, tuple(observed))
    act = change.propose if is_unlabelled else change.make
    return Watch(reading=reading, result=act(*champion()))


def _measure(
    state: State, policy: Policy, champion: Callable[[], tuple[Dataset, RegistryContext]]
) -> RateReading | None:
    if policy.watch.recent is None or not KINDS[policy.kind].has_base_rate:
        return None
    source = Locator(policy).locate(policy.watch.recent, state.version)
    recent, (data, _) = pull_recent(policy, source), champion()
    fitted_on = data.calibration_sample if data.calibration_rows else data.test_sample
    return read_base_rate(fitted_on(CHALLENGER).curve(), recent, policy.positive_rate)


def _announce(policy: Policy, reading: RateReading, proposal: Result | None, dry_run: bool) -> None:
    markdown = escape(reading.message) + (
        "" if proposal is None else f"\n\n{to_markdown(proposal)}"
    )
    publish_markdown(
        markdown, f"Base rate: {reading.finding}", f"{policy.model} {policy.alias} watch"
    )
    if reading.finding in _EVENTS and not dry_run:
        emit(_EVENTS[reading.finding], policy.model, policy.alias, reading.to_dict())
