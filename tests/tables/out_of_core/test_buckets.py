import gc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

from opmetrics import Costs, Curve, InputError, evaluate
from opmetrics.metrics.ranked import class_of
from opmetrics.metrics.sketches import PartitionScores, Pools, merge_pools, merge_scores
from tests.support.data import COSTS, fleet, simulated
from tests.support.oracles import samples
from tests.support.partitioned import CASES, assert_as_in_memory, write_parts

STREAMED = {"costs": COSTS, "scale": {"partition_rows": 1500}}


@pytest.mark.parametrize("case", CASES)
def test_a_streamed_table_gives_what_it_gives_in_memory(case, tmp_path):
    assert_as_in_memory(
        case, tmp_path, {"partition_rows": 2500, "scratch": str(tmp_path / "scratch")}
    )
    gc.collect()
    assert list((tmp_path / "scratch").iterdir()) == []


@given(samples() | samples(weighted=True))
def test_pooling_by_the_positives_alone_keeps_the_ranking_exact(sample):
    y, s, w = (
        np.array(sample[0], bool),
        np.array(sample[1]),
        sample[2] and np.array(sample[2], float),
    )
    parts = [(y[k::3], s[k::3], None if w is None else w[k::3]) for k in range(3)]
    positives, _ = merge_scores([PartitionScores.of(*part) for part in parts])
    cuts = np.unique(positives.values)
    negatives = merge_pools((Pools.of(class_of(~a, b, c), cuts) for a, b, c in parts), cuts)
    pooled, whole = Curve.of(negatives, positives), Curve(y, s, sample_weight=w)
    assert (pooled.auroc, pooled.average_precision) == (whole.auroc, whole.average_precision)
    costs = Costs(**COSTS)
    assert pooled.cheapest_threshold(costs) == whole.cheapest_threshold(costs)


@pytest.mark.parametrize("threshold", [{}, {"rule": "use_budget", "alert_budget": "1%"}])
def test_fitted_thresholds_are_close(tmp_path, threshold):
    rows = simulated(2, rows=200_000, rate=0.01).drop(columns=["id", "split"])
    policy = {"costs": COSTS, "threshold": threshold}
    rows.to_parquet(tmp_path / "t.parquet", row_group_size=50_000)
    streamed = evaluate(
        policy | {"scale": {"partition_rows": 50_000}}, tmp_path / "t.parquet", validate=False
    )
    whole = evaluate(policy, rows, validate=False)
    assert streamed.data.test_rows == whole.data.test_rows
    assert streamed.challenger.threshold == pytest.approx(whole.challenger.threshold, rel=1e-3)


def test_a_table_too_large_for_memory_is_streamed_and_each_partition_validated(
    tmp_path, monkeypatch
):
    folder = write_parts(simulated(2), tmp_path / "t", 2)
    monkeypatch.setattr("opmetrics.tables.out_of_core.chunks.available_bytes", lambda: 1000)
    table = evaluate({"costs": COSTS}, folder).data.tables["challenger"]
    assert (table.rows, {entry["partitions"] for entry in table.validation}) == (6000, {2})


def changed(rows, at, **values):
    rows = rows.copy()
    for name, value in values.items():
        rows.loc[at, name] = value
    return rows


ROWS = simulated(2).assign(device=np.arange(6000) % 80, site=np.arange(6000) % 2)
BY_DEVICE = {"columns": {"entity": "device"}}


@pytest.mark.parametrize(
    ("ours", "keys", "message"),
    [
        (
            changed(ROWS, 5900, score=np.nan),
            {},
            r'part-002.parquet, row 1901, column "score": the cell is empty',
        ),
        (
            changed(ROWS, 5901, id=1),
            {},
            r'part-002.parquet, row 1902, column "id": ids are repeated: "1"',
        ),
        (changed(ROWS, 5901, id=1), BY_DEVICE, 'ids are repeated: "1"'),
        (ROWS.drop(index=77), {}, r'lacks 1 of the .* "77".*one of 4 partitions'),
        (
            ROWS.assign(label=ROWS.label.where(ROWS.id != 9, 1 - ROWS.label)),
            {},
            r'row 10, column "label": differs',
        ),
        (ROWS, {"leakage": {"training": "ours"}}, "test rows were trained on"),
        (ROWS, BY_DEVICE | {"leakage": {"training": "ours"}}, "test rows were trained on"),
    ],
)
def test_faults_across_partitions_are_found_and_placed(tmp_path, monkeypatch, ours, keys, message):
    monkeypatch.chdir(tmp_path)
    paths = (
        write_parts(ours, tmp_path / "ours", 3),
        write_parts(ROWS, tmp_path / "theirs", 2, seed=0),
    )
    with pytest.raises(InputError, match=message):
        evaluate(STREAMED | keys, *paths, validate=False)


@pytest.mark.parametrize("keys", [BY_DEVICE, {"leakage": {"columns": "device"}}])
def test_one_row_that_leaks_is_found(tmp_path, keys):
    folder = write_parts(changed(ROWS, 4000, split="test"), tmp_path / "t", 3)
    with pytest.raises(InputError, match='1 of 80 values are in both splits: "0"'):
        evaluate(STREAMED | keys, folder, validate=False)


def test_a_few_streams_are_halved_in_time_as_in_memory(tmp_path):
    rows = fleet(3, entities=3, hours=2000).drop(columns="split")
    policy = {
        "kind": "events",
        "costs": COSTS,
        "calibration": "none",
        "columns": {"entity": "e", "time": "t"},
    }
    streamed = evaluate(STREAMED | policy, write_parts(rows, tmp_path / "t", 4), validate=False)
    whole = evaluate(policy, rows, validate=False)
    assert streamed.challenger.metrics == pytest.approx(whole.challenger.metrics, rel=1e-3)


def test_ids_may_be_numbers_in_some_files_only(tmp_path):
    rows = ROWS.assign(id=pd.Series([*map(str, range(5999)), "last"]))
    paths = (
        write_parts(rows, tmp_path / "ours", 3),
        write_parts(rows, tmp_path / "theirs", 2, seed=0),
    )
    assert evaluate(STREAMED, *paths, validate=False).rivals[0].alike


def test_only_parquet_is_streamed(tmp_path):
    ROWS.to_csv(tmp_path / "t.csv")
    with pytest.raises(InputError, match="only Parquet is streamed"):
        evaluate(STREAMED, tmp_path / "t.csv")


PRICED = {"costs": {"false_positive": 1, "false_negative": "price"}}
CASCADE = {"cascade": {"escalation_cost": 0.02}, "columns": {"second_score": "second"}}
FLOOR = {"threshold": {"min_recall": 0.9}}


@pytest.mark.parametrize("excerpt_rows", [1_000_000, 2_000])
@pytest.mark.parametrize(
    "keys", [CASCADE, PRICED | {"threshold": {"rule": "sweep"}}, PRICED | FLOOR, BY_DEVICE | FLOOR]
)
def test_fits_that_need_rows_see_every_positive(tmp_path, monkeypatch, keys, excerpt_rows):
    monkeypatch.setattr("opmetrics.tables.out_of_core.partitions.EXCERPT_ROWS", excerpt_rows)
    rows, second = (simulated(s, rows=16_000, rate=0.01, noise_seed=s) for s in (2, 5))
    rows = rows.assign(second=second.score, price=50 + rows.id % 7, device=rows.id % 400)
    policy = {"costs": {"false_positive": 1, "false_negative": 50}, "calibration": "none"} | keys
    rows.to_parquet(tmp_path / "t.parquet")
    streamed = evaluate(
        policy | {"scale": {"partition_rows": 2000}}, tmp_path / "t.parquet", validate=False
    )
    costs = [
        r.challenger.metrics["cost_total"]
        for r in (streamed, evaluate(policy, rows, validate=False))
    ]
    assert costs[0] == pytest.approx(costs[1], rel=1e-9 if excerpt_rows > 16_000 else 0.1)


def test_a_cascade_for_events_is_chosen_on_all_streams_or_refused(tmp_path, monkeypatch):
    rows = fleet(2, entities=20, hours=300).assign(second=lambda rows: rows.label * 0.9)
    columns = {"entity": "e", "time": "t", "second_score": "second"}
    policy = {
        "kind": "events",
        "costs": COSTS,
        "calibration": "none",
        **CASCADE,
        "columns": columns,
    }
    folder = write_parts(rows, tmp_path / "t", 2)
    streamed, whole = (
        evaluate(STREAMED | policy, folder, validate=False),
        evaluate(policy, rows, validate=False),
    )
    assert streamed.challenger.decision == whole.challenger.decision
    monkeypatch.setattr("opmetrics.tables.out_of_core.partitions.EXCERPT_ROWS", 100)
    with pytest.raises(InputError, match="too many calibration rows"):
        evaluate(STREAMED | policy, folder, validate=False)
