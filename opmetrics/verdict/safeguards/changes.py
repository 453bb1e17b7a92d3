"""Safeguards on what has changed since the live threshold was derived."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import logit

from opmetrics.kinds.base import Kind
from opmetrics.kinds.skill import PROOF_Z
from opmetrics.names import CHALLENGER
from opmetrics.policy import Policy
from opmetrics.results.phrases import number, percent
from opmetrics.results.result import Metrics, Rival, ScoreSample
from opmetrics.tables.dataset import Dataset
from opmetrics.verdict.context import RegistryContext
from opmetrics.verdict.safeguards.codes import Observation
from opmetrics.verdict.safeguards.identity import KnownRows
from opmetrics.verdict.safeguards.sampling import ClassScores, both_splits, positive_share

LARGE_CHANGE = 10.0
SCORES_MOVED = 0.1
"""A Kolmogorov-Smirnov distance."""
ODDS_MOVED = 3.0


def check_inputs(kind: Kind, data: Dataset, previous: Policy | None) -> Iterator[Observation]:
    """Compare what sets the threshold today with what a person last confirmed."""
    if previous is None:
        yield Observation(
            "large_change",
            "The inputs that a person last confirmed do not fit the rest of today's policy, so "
            "nothing shows how far they have moved.",
        )
        return
    change = kind.change_since(type(kind)(previous, data.statistics), data.test_sample(CHALLENGER))
    if change.unmeasured:
        yield Observation(
            "large_change",
            f"Since a person last confirmed the inputs, {change.unmeasured[0]} has changed by an "
            "amount that cannot be measured.",
        )
    elif change.factor > LARGE_CHANGE * (1 + 1e-9):
        yield Observation(
            "large_change",
            f"Since a person last confirmed them, the inputs have moved {number(change.factor)}-"
            f"fold: {' and '.join(change.moves)}.",
        )


def check_new_cost(live: Rival) -> Iterator[Observation]:
    """Detect a new threshold that costs over twice as much, as a mistyped limit can cause."""
    cost, comparison = live.metrics["cost_per_row"], live.comparison
    # Where there are too few units for a bound, the measured difference has to decide.
    extra = comparison.difference if comparison.lower is None else comparison.lower
    if cost is not None and extra is not None and extra > abs(cost):
        seen = "The new threshold costs over twice as much as the live one."
        yield Observation("large_change", seen)


def check_new_alarms(kind: Kind, new: Metrics, live: Metrics) -> Iterator[Observation]:
    """Detect a new threshold that ignores the scores, unless the live one does the same."""
    if (extreme := kind.ignores_scores(new)) and extreme != kind.ignores_scores(live):
        yield Observation("alarms_on_all_or_none", f"The new threshold {extreme}.")


def check_new_rows(kind: Kind, data: Dataset, context: RegistryContext) -> Iterator[Observation]:
    """Compare the rows of a re-threshold, if they are new, with those on the version's record."""
    version = context.versions[CHALLENGER]
    then = next((each for each in context.recorded if each.version == version), None)
    if kind.predicts_numbers:
        return
    if then is None:
        if context.unattended:
            yield Observation(
                "new_rows_differ",
                f"No rows of v{version} are on record to compare today's with. A re-threshold "
                "that a person runs records them.",
            )
        return
    # The record's sample has no weights.
    rows = replace(both_splits(data, CHALLENGER), weight=None)
    now = ClassScores.of_each_class(rows, kind.class_names)
    are_known = KnownRows(data, context.batch, [then]).own_match(CHALLENGER, version) is not None
    if not are_known and not data.provenance[CHALLENGER].scored_here:
        yield from _check_moved_scores(then, now)
    share, policy = positive_share(data), kind.policy
    is_stated = policy.base_rate is not None or policy.events.rate is not None
    if is_stated or not then.positive_share or not all(each.size for each in now.values()):
        return
    noise = PROOF_Z * math.sqrt(2 * sum(1 / each.size for each in now.values()))
    if abs(logit(share) - logit(then.positive_share)) > max(math.log(ODDS_MOVED), noise):
        yield Observation(
            "new_rows_differ",
            f"Positives were {percent(then.positive_share)} of the rows on record, and are "
            f"{percent(share)} of today's.",
        )


def _check_moved_scores(then: ScoreSample, now: dict[str, ClassScores]) -> Iterator[Observation]:
    scores, truth = np.array(then.scores), np.array(then.truth)
    for k, (name, today) in enumerate(now.items()):
        recorded = ClassScores.of(scores[truth == k], None, units=today.size)
        if today.proven_distance(recorded) > SCORES_MOVED:
            yield Observation(
                "new_rows_differ",
                f"The median score of the {name} was about {number(recorded.median)} on the "
                f"rows on record, and is {number(today.median)} on today's.",
            )
            return
