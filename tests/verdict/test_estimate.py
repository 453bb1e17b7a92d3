"""`gate.when_unproven: ship`."""

import numpy as np
import pytest

from opmetrics import evaluate
from opmetrics.report.markdown import to_markdown
from opmetrics.report.summary import headline
from tests.support.data import fixed, table

SHIP = {"when_unproven": "ship"}


def judged(extra_false_alarms, positives=100, **keys):
    """The champion has 200 false alarms and misses a half. The challenger errs on other rows."""
    label = np.arange(2000) < positives
    old, new = np.zeros((2, 2000))
    old[: positives // 2] = new[positives // 2 : positives] = 0.9
    old[1000:1200] = new[1200 : 1400 + extra_false_alarms] = 0.9
    jitter = np.random.default_rng(0).random((2, 2000)) / 100 + label / 20
    tables = table(new + jitter[0], label), table(old + jitter[1], label)
    return evaluate(fixed(0.5) | keys, *tables, validate=False)


@pytest.mark.parametrize(("extra", "ships"), [(-10, True), (0, True), (15, True), (17, False)])
def test_it_ships_what_stays_within_the_margin_with_one_more_miss(extra, ships):
    # The champion's errors cost 200 + 4 * 50, so the margin is 20, of which a miss takes 4.
    assert judged(extra).verdict == "inconclusive"
    result = judged(extra, gate=SHIP)
    assert (result.verdict, result.basis) == (
        ("promote", "estimate") if ships else ("inconclusive", None)
    )


def test_every_view_says_what_a_promotion_rests_on_and_its_worst_case():
    estimated, proven = judged(0, gate=SHIP), judged(-150, gate=SHIP)
    assert (headline(estimated), headline(proven)) == ("PROMOTE ON THE ESTIMATE", "PROMOTE")
    assert f"could cost up to {estimated.comparison.upper:.3g} per row more" in estimated.reason
    assert (proven.basis, "on the estimate" in to_markdown(proven)) == ("proof", False)


def test_too_few_rows_and_a_broken_limit_still_stop_it():
    few = judged(-20, positives=18, gate=SHIP)
    assert (few.verdict, few.basis) == ("inconclusive", None)
    limited = judged(0, gate=SHIP, threshold={"value": 0.5, "min_recall": 0.9})
    assert (limited.verdict, limited.basis) == ("block", None)
