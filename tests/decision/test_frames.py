"""A decision reads any frame by name, and spells a segment as the tables did."""

import uuid
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from opmetrics import Decision, InputError, evaluate, load_decision
from tests.support.data import COSTS, ROOT, simulated

ACTIONS = load_decision(ROOT / "tests/fixtures/format-1/decision-actions.json")
WITH_UUIDS = pytest.mark.skipif(pa.__version__.startswith("18."), reason="Arrow 18 takes no UUID")
FRAMES = {
    "pandas": lambda rows: rows,
    "Polars": pl.from_pandas,
    "lazy Polars": lambda rows: pl.from_pandas(rows).lazy(),
    "Arrow": pa.Table.from_pandas,
}


@pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
def test_a_frame_and_one_of_its_rows_are_read_by_name(make):
    columns = [name for key, name in ACTIONS.columns.items() if key.startswith("scores.")]
    rows = pd.DataFrame([[1.0, 0, 0], [0.1, 0.9, 0], [0, 0, 1]], columns=columns)[columns[::-1]]
    assert ACTIONS.decide(make(rows)).tolist() == ["pass", "review", "scrap"]
    assert ACTIONS.stream().update(make(rows.head(1))).action == "pass"
    assert ACTIONS.decide(rows.iloc[0]).tolist() == ["pass"]


def test_a_series_is_a_row_only_if_it_names_the_score():
    decision = Decision(rule="fixed", threshold=0.5)
    assert not decision.decide(pd.Series({"weight": 0.9, "score": 0.1}))
    assert decision.decide(pd.Series({"a": 0.9, "b": 0.1})).tolist() == [True, False]


def test_a_pair_of_scores_is_not_taken_for_two_rows():
    decision = Decision(rule="fixed", threshold=0.5)
    with pytest.raises(InputError, match="positive class's score alone"):
        decision.decide([[0.9, 0.1]])
    with pytest.raises(InputError, match="one row at a time"):
        decision.stream().update([0.9, 0.1])


@pytest.mark.parametrize(
    "sites",
    [
        [b"east", b"west"],
        [b"\x00\x01", b"\x00\x02"],
        [uuid.UUID(int=1).bytes, uuid.UUID(int=2).bytes],
        pytest.param([uuid.UUID(int=1), uuid.UUID(int=2)], marks=WITH_UUIDS),
        [date(2026, 1, 1), date(2026, 1, 2)],
    ],
    ids=["text as bytes", "bytes", "UUIDs as bytes", "UUIDs", "dates"],
)
def test_a_segment_is_served_as_it_was_counted(sites, tmp_path):
    rows = simulated(2).assign(side=lambda rows: rows.id // 2 % 2)
    rows["score"] **= np.where(rows.side, 0.3, 1)
    table = pa.Table.from_pandas(rows).append_column(
        "site", pa.array([sites[s] for s in rows.side])
    )
    pl.from_arrow(table).write_parquet(path := tmp_path / "rows.parquet")
    model = evaluate({"costs": COSTS, "threshold": {"by": "site"}}, path, validate=False).challenger

    is_test, cells = (rows.split == "test").to_numpy(), [sites[side] for side in rows.side]
    given = [pd.read_parquet(path), pl.read_parquet(path), rows.assign(site=cells)]
    if isinstance(sites[0], date):
        given += [rows.assign(site=[*map(str, cells)]), rows.assign(site=pd.to_datetime(cells))]
    for frame in given:
        alarms = model.decision.decide(frame)
        assert (alarms & is_test & (rows.label == 0)).sum() == model.metrics["fp"]
    assert (
        is_test & (rows.label == 0) & (rows.score >= model.decision.segments.common)
    ).sum() != model.metrics["fp"]
