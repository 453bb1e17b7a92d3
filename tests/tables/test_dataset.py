import numpy as np
import pandas as pd
import pytest

from opmetrics import InputError, evaluate
from opmetrics.tables.ids import stable_hash, text_hash
from tests.support.data import COSTS, fixed, simulated, table

FITTED = {"costs": COSTS}


def run(policy, *tables):
    return evaluate(policy, *tables, validate=False)


def test_rows_pair_by_id_in_any_order_and_format(tmp_path):
    ours, theirs = simulated(2).drop(columns="split"), simulated(1).drop(columns="split")
    expected = run(FITTED, ours, theirs)
    theirs.sample(frac=1, random_state=0).to_csv(tmp_path / "champion.csv", index=False)
    found = run(
        FITTED, ours.sample(frac=1, random_state=1).set_index("id"), tmp_path / "champion.csv"
    )
    assert found.comparison.to_dict() == pytest.approx(expected.comparison.to_dict())
    assert found.data.test_rows == expected.data.test_rows == pytest.approx(3000, abs=100)


def test_repeated_ids_are_refused_not_joined():
    rows = table([0.1] * 4, [0, 1, 1, 0], id=list("abbc"))
    with pytest.raises(InputError, match='row 3, column "id": ids are repeated: "b"'):
        run(fixed(0.5), rows, rows)


def test_missing_rows_are_refused_with_counts_and_ids():
    champion = table([0.1] * 5, [0, 1, 1, 0, 1], id=list("abcde"))
    with pytest.raises(InputError, match=r'challenger\'s table lacks 2 of the 5 rows .* "b", "e"'):
        run(fixed(0.5), champion.iloc[[0, 2, 3]], champion)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"label": [0, 1, 0]},
            'row 3, column "label": differs from the champion\'s table on 1 of 3',
        ),
        ({"split": ["test", "test", "calibration"]}, 'column "split": differs'),
        ({"w": [1, 1, 2]}, 'column "w": differs'),
        ({"site": list("xyy")}, 'column "site": differs'),
    ],
)
@pytest.mark.parametrize("ids", [{}, {"id": [5, 6, 7]}])
def test_shared_columns_must_agree(change, message, ids):
    rows = table([0.1] * 3, [0, 1, 1], split="test", w=1.0, site=list("xyz"), **ids)
    with pytest.raises(InputError, match=message):
        run(
            fixed(0.5, columns={"weight": "w"}, gate={"slices": "site"}),
            rows,
            rows.assign(**change),
        )


def test_without_ids_the_tables_must_be_as_long_and_neither_may_have_one():
    rows = table([0.1] * 3, [0, 1, 1])
    with pytest.raises(InputError, match=r"has 3 rows and .* has 2"):
        run(fixed(0.5), rows, rows.head(2))
    with pytest.raises(InputError, match='has a column "id", but'):
        run(fixed(0.5), rows, rows.assign(id=[3, 2, 1]))


def test_the_hash_is_splitmix64_of_integers_and_of_fnv1a():
    # The first outputs of SplitMix64 for seeds 0 and 1234567, and FNV-1a's own test vectors.
    assert stable_hash(pd.Series([0, 1234567])).tolist() == [
        0xE220A8397B1DCDAF,
        6457827717110365317,
    ]
    texts = pd.Series(["x", "a", "foobar"], dtype="str")[1:]
    assert text_hash(texts).tolist() == [0xAF63DC4C8601EC8C, 0x85944171F73967E8]
    mixed = stable_hash(pd.Series(["0", "00", "a"], dtype="str"))
    assert mixed[0] == 0xE220A8397B1DCDAF != mixed[1]


def test_every_row_is_a_test_row_where_nothing_is_fitted():
    rows = simulated(2).drop(columns="split")
    assert run({"costs": COSTS, "calibration": "none"}, rows).data.test_rows == 6000
    assert (
        run(
            {"costs": COSTS, "calibration": "none", "threshold": {"min_recall": 0.5}}, rows
        ).data.test_rows
        < 3100
    )


def test_a_hash_split_keeps_entities_whole():
    rows = simulated(2).drop(columns="split").assign(device=np.arange(6000) // 100)
    assert run(FITTED | {"columns": {"entity": "device"}}, rows).data.test_rows % 100 == 0


def test_an_entity_in_both_splits_needs_an_order_in_time_or_permission():
    rows = simulated(2).assign(device=np.arange(6000) // 100)
    policy = FITTED | {"columns": {"entity": "device", "time": "t"}}
    with pytest.raises(InputError, match="60 of 60 values are in both splits"):
        run(policy, rows.assign(t=rows.id))
    in_order = rows.assign(t=rows.id + 10_000 * (rows.split == "test"))
    assert run(policy, in_order).data.test_rows == 3000
    allowed = policy | {"leakage": {"allow_shared_entities": True}}
    assert run(allowed, rows.assign(t=rows.id)).data.test_rows == 3000
    with pytest.raises(InputError, match='column "device"'):
        run(policy | {"leakage": {"columns": ["device"]}}, in_order)


def test_a_test_id_that_was_trained_on_is_refused(tmp_path):
    policy = FITTED | {"leakage": {"training": str(tmp_path / "train.csv")}}
    (tmp_path / "train.csv").write_text("id\nx\n2\n")
    assert run(policy, simulated(2)).data.test_rows == 3000
    (tmp_path / "train.csv").write_text("id\nx\n3\n")
    with pytest.raises(InputError, match=r'1 test rows were trained on.* ids "3"'):
        run(policy, simulated(2))


@pytest.mark.parametrize("only", ["test", "calibration"])
def test_a_missing_split_is_refused(only):
    other = "test" if only == "calibration" else "calibration"
    with pytest.raises(InputError, match=f"has no {other} rows"):
        run(FITTED, simulated(2).assign(split=only))
