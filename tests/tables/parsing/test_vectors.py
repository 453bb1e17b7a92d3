import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest

from opmetrics import InputError, evaluate
from tests.support.data import GRADE_COLUMNS, GRADING, graded, simulated, table
from tests.support.reading import problems, typed

SCORES, LABELS = [0.25, 0.875, 0.0, 1.0], [0, 1, 0, 1]
PAIRS = [[1 - score, score] for score in SCORES]
SPARK = [
    *({"type": 1, "values": pair} for pair in PAIRS[:2]),
    {"type": 0, "size": 2, "indices": [0], "values": [1.0]},
    {"type": 0, "size": 2, "indices": [1], "values": [1.0]},
]
VECTOR = pa.struct(
    {
        "type": pa.int8(),
        "size": pa.int32(),
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float64()),
    }
)
"""How Spark ML stores a vector in Parquet."""
COLUMNS = {
    "lists": pa.array(PAIRS),
    "lists of float32": pa.array(PAIRS, pa.large_list(pa.float32())),
    "arrays": pa.array(PAIRS, pa.list_(pa.float64(), 2)),
    "lists of one": pa.array([[score] for score in SCORES]),
    "spark": pa.array(SPARK, VECTOR),
}
RIGHT = {"label": [False, True, False, True], "score": SCORES}


@pytest.mark.parametrize("form", COLUMNS)
def test_the_second_entry_is_the_score_and_a_lone_entry_the_label(form, tmp_path):
    rows = pa.table({"score": COLUMNS[form], "label": [[label] for label in LABELS]})
    pyarrow.parquet.write_table(rows, tmp_path / "t.parquet")
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, rows.to_pylist())))
    for source in (rows, pl.from_arrow(rows), rows.to_pandas(), *tmp_path.iterdir()):
        assert typed(source).frame.to_dict("list") == RIGHT


@pytest.mark.parametrize("kind", [list, tuple, np.array])
def test_pairs_as_pandas_writes_them_to_text(kind, tmp_path):
    table(list(map(kind, PAIRS)), [["ok"], [1], ["ok"], [1]]).to_csv(tmp_path / "t.csv")
    assert "labels are not 0 and 1" in problems(tmp_path / "t.csv", positive_label=1)[0]
    table(list(map(kind, PAIRS)), [[label] for label in LABELS]).to_csv(tmp_path / "t.csv")
    assert typed(tmp_path / "t.csv").frame.to_dict("list") == RIGHT


def test_the_first_entry_is_the_score_where_class_0_is_positive():
    found = typed(table(PAIRS, LABELS), positive_label=0).frame
    assert found["score"].tolist() == [0.75, 0.125, 1, 0]


def test_a_pair_of_margins():
    found = typed(table([[2.0, -2.0], [-1.5, 1.5]], [0, 1]), score_type="logit").frame
    assert found["score"].tolist() == [-2, 1.5]


@pytest.mark.parametrize("make", [pd.DataFrame, pa.table])
@pytest.mark.parametrize(
    ("last", "labels", "keys", "message"),
    [
        ([0.2, 0.3, 0.5], [0, 1], {}, '"[0.2, 0.3, 0.5]" is not a pair of finite numbers'),
        (None, [0, 1], {}, 'row 2, column "score": the cell is not a pair'),
        ([None, 0.5], [0, 1], {}, "is not a pair"),
        ([1.0, 0.9], [0, 1], {}, "does not add up to 1"),
        ([3.0, 0.9], [0, 1], {"score_type": "logit"}, "its own less the other"),
        ([-0.5, 1.5], [0, 1], {}, "is not a probability"),
        ([0.1, 0.9], ["ok", "fault"], {"positive_label": "fault"}, "which entry is which class"),
        ([0.1, 0.9], [1, 2], {"positive_label": 1}, "which entry is which class"),
        ([0.1, 0.9], [1, 2], {"positive_label": [1]}, "which entry is which class"),
        ([0.1, 0.9], [0, 1], {"positive_label": [1, 2]}, "which entry is which class"),
        ([0.1, 0.9], [[0], []], {}, 'row 2, column "label": the cell is empty'),
        ([0.1, 0.9], [[1, 0], [0, 1]], {}, 'the labels are "[0, 1]", "[1, 0]"'),
    ],
)
def test_a_pair_is_never_guessed_at(make, last, labels, keys, message):
    rows = make({"score": [[0.5, 0.5], last], "label": labels})
    assert message in problems(rows, **keys)[0]


def test_actions_take_a_pair_only_for_the_classes_0_and_1():
    def policy(other):
        return {"kind": "actions", "costs": {"pass": {other: 0, 1: 50}, "review": 6}}

    rows = simulated(2, rows=400).astype({"label": int})
    paired = rows.assign(score=[[1 - score, score] for score in rows["score"]])
    found, right = (evaluate(policy(0), each, validate=False) for each in (paired, rows))
    assert found.challenger.metrics == right.challenger.metrics
    with pytest.raises(InputError, match="which entry is which class"):
        evaluate(policy(2), paired.replace({"label": {0: 2}}), validate=False)


def test_actions_need_a_list_of_more_classes_as_a_column_for_each():
    rows = graded(2, rows=400)
    listed = rows.assign(p_ok=rows[list(GRADE_COLUMNS)].to_numpy().tolist())
    with pytest.raises(InputError, match="Write a column for each class"):
        evaluate(GRADING, listed, validate=False)
    in_one = {"columns": {"scores": dict.fromkeys(GRADING["columns"]["scores"], "p_ok")}}
    with pytest.raises(InputError, match="write each entry to a column"):
        evaluate(GRADING | in_one, listed, validate=False)
    listed[list(GRADE_COLUMNS)] = listed["p_ok"].tolist()
    assert evaluate(GRADING, listed, validate=False).data.tables["challenger"].rows == 400
