"""What a ranked queue adds to a classifier's result: its limit, and other sizes of it."""

from collections.abc import Iterator

import numpy as np

from opmetrics.decision.decision import Decision, with_rule
from opmetrics.decision.queue import Queue
from opmetrics.decision.rules import QueueRule
from opmetrics.kinds.alarms.confusion import reached
from opmetrics.kinds.thresholds.limits import LimitCheck
from opmetrics.metrics.arrays import Ints
from opmetrics.results.result import Check
from opmetrics.tables.partitions import Sample
from opmetrics.tables.units import periods_of

_OTHER_SIZES = (0.5, 0.75, 1.25, 1.5, 2)


def alarms_by_period(test: Sample, decision: Decision, queue: Queue) -> Ints:
    """How many rows alarm in each period that has rows."""
    rows = test.excerpt()  # a queue's rows are all in memory
    _, codes = np.unique(periods_of(rows, queue), return_inverse=True)
    return np.bincount(codes, reached(rows, decision)).astype(np.intp)


def check_overflow(test: Sample, decision: Decision, queue: Queue) -> LimitCheck:
    """A decision that was not made for this queue, such as the live one, may overflow it."""
    alarms = alarms_by_period(test, decision, queue)
    over = int(np.count_nonzero(alarms > queue.places))
    message = (
        f"The alarms overflow the queue of {queue} in {over or 'none'} of the test rows' "
        f"{len(alarms):,} periods."
    )
    return LimitCheck(Check(name="top", outcome="fail" if over else "pass", message=message))


def other_sizes(decision: Decision) -> Iterator[tuple[str, Decision]]:
    """The same ranking with fewer places and with more, each under its name."""
    rule = decision.decision_rule
    assert isinstance(rule, QueueRule)
    sizes = {max(round(factor * rule.queue.places), 1) for factor in _OTHER_SIZES}
    for places in sorted(sizes - {rule.queue.places}):
        queue = rule.queue.model_copy(update={"places": places})
        yield str(queue), with_rule(decision, rule.model_copy(update={"queue": queue}))
