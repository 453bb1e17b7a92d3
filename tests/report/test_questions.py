"""The answers to a manager's questions agree with counts of the rows, and with the gate itself."""

import re

import numpy as np
import pytest

from opmetrics import evaluate
from opmetrics.report import charts, summary, tables
from tests.support.data import fixed, simulated
from tests.support.results import CASES, PRICED, result_of


def figures(cells):
    return [float(cell.split()[0].replace(",", "").rstrip("%*")) for cell in cells]


@pytest.mark.parametrize("case", CASES)
def test_the_parts_of_the_cost_add_up_to_it_even_when_rounded(case):
    result = result_of(case)
    model = result.challenger
    assert sum(model.cost_parts.values()) == pytest.approx(model.metrics["cost_per_row"])
    for grid, at in [
        (tables.cost_parts(result), 1),
        *((g, -1) for g in tables.costs_by_group(result)),
    ]:
        *parts, total = figures(row[at] for row in grid.rows)
        assert sum(parts) == pytest.approx(total)
        assert total == pytest.approx(model.metrics["cost_per_week"], rel=5e-3)


def counted(rows, alarms):
    """Alerts a day, recall and cost a week, where the test rows are one week's."""
    misses, false_alarms = (rows.label & ~alarms).sum(), (alarms & (rows.label == 0)).sum()
    recall = 100 * alarms[rows.label == 1].mean()
    return pytest.approx([alarms.sum() / 7, recall, 450 * misses + 50 * false_alarms], rel=6e-3)


def test_each_other_threshold_gives_what_its_row_says():
    rows = CASES["promote"]()[1].query("split == 'test'")
    grid = tables.other_thresholds(result_of("promote"))
    cuts = figures(row[0] for row in grid.rows)
    assert (len(cuts), grid.chosen) == (5, 2) and cuts == sorted(cuts, reverse=True)
    for at in (0, 1, 3, 4):
        assert figures(grid.rows[at][1:]) == counted(rows, rows.score >= cuts[at])


def test_each_site_has_its_own_threshold_alerts_recall_and_cost():
    result, rows = result_of("segments"), CASES["segments"]()[1].query("split == 'test'")
    [grid] = tables.costs_by_group(result)
    for site, cut, *cells in grid.groups[0]:
        own, threshold = (
            rows[rows.site == site],
            result.challenger.decision.segments.thresholds[site],
        )
        assert float(cut) == pytest.approx(threshold, rel=5e-3)
        assert figures(cells) == counted(own, own.score >= threshold)


@pytest.mark.parametrize(
    "keys",
    [{"base_rate": 0.02}, {"threshold": {"alert_budget": "12%"}}, {"threshold": {"rule": "sweep"}}],
)
def test_each_other_price_gives_what_the_gate_gives_at_that_price(keys):
    rows = simulated(2)
    found = evaluate(PRICED | keys, rows, validate=False).exhibits.curves["challenger"].other_prices
    assert [each.price for each in found] == [225, 450, 900, 1800]
    for each in found[::3]:
        costs = {"costs": {"false_positive": 50, "false_negative": each.price}}
        model = evaluate(PRICED | keys | costs, rows, validate=False).challenger
        assert each.threshold == model.threshold
        assert each.metrics == pytest.approx({key: model.metrics[key] for key in each.metrics})


@pytest.mark.parametrize("case", ["events", "segments", "cascade"])
def test_a_decision_that_takes_a_search_is_derived_again_for_each_price_too(case):
    policy, rows, _ = CASES[case]()
    *_, fourfold = result_of(case).exhibits.curves["challenger"].other_prices
    costs = {"costs": {"false_positive": 50, "false_negative": 1800}}
    model = evaluate(policy | costs, rows, validate=False).challenger
    assert (fourfold.price, fourfold.threshold) == (1800, model.threshold)
    assert fourfold.metrics == pytest.approx({key: model.metrics[key] for key in fourfold.metrics})
    assert model.metrics["cost_per_row"] > result_of(case).challenger.metrics["cost_per_row"]


@pytest.mark.parametrize(
    ("error", "key"), [("miss", "false_negative"), ("false alarm", "false_positive")]
)
def test_at_the_price_that_reverses_the_order_both_models_cost_the_same(error, key):
    rows = simulated(2)
    pair = rows, rows.assign(score=rows.score**0.5)
    said = summary.break_even(evaluate(fixed(0.3) | PRICED, *pair, validate=False))
    [price] = figures(re.findall(rf"a {error} cost (?:over|under) (\S+) USD", said))
    even = evaluate(fixed(0.3) | {"costs": PRICED["costs"] | {key: price}}, *pair, validate=False)
    costs = [model.metrics["cost_total"] for model in (even.challenger, even.champion)]
    assert costs[0] == pytest.approx(costs[1], rel=4e-3)


def test_a_streamed_table_gives_the_same_what_ifs(tmp_path):
    simulated(2).to_parquet(path := tmp_path / "rows.parquet")
    whole, streamed = (
        evaluate(PRICED | keys, path, validate=False)
        for keys in ({}, {"scale": {"partition_rows": 2000}})
    )
    for make in (tables.other_thresholds, tables.other_prices, tables.cost_parts):
        assert make(streamed).rows == make(whole).rows


def test_the_even_bins_are_those_of_a_histogram():
    rows = CASES["promote"]()[1].query("split == 'test'")
    bins = result_of("promote").challenger.calibration.before.even_bins
    for key, chosen in (("rows", rows), ("positives", rows[rows.label == 1])):
        assert [getattr(b, key) for b in bins] == np.histogram(chosen.score, 20, (0, 1))[0].tolist()


def test_the_cost_curve_shades_the_thresholds_that_break_a_budget():
    rows = simulated(2)
    result = evaluate(PRICED | {"threshold": {"alert_budget": "10%"}}, rows, validate=False)
    chart = charts.cost_curve(result)
    [(low, high)] = chart.shaded
    assert low == chart.x.low
    assert (rows.score[rows.split == "test"] >= high).mean() == pytest.approx(0.1, abs=0.015)
