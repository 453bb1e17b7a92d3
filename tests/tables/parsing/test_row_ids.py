"""An id of several columns does all that an id of one column does."""

import re
from datetime import date
from itertools import product

import pandas as pd
import pytest

from opmetrics import InputError, Policy, evaluate, request_labels
from opmetrics.monitoring.base_rate import read_recent
from opmetrics.tables.columns import policy_column
from opmetrics.tables.parsing.row_ids import read_ids
from opmetrics.tables.reader import read_raw_tables
from opmetrics.tables.storage.locator import Locator
from tests.support.data import COSTS, simulated
from tests.support.partitioned import write_parts

PARTS = ["shop", "day"]
POLICY = {"costs": COSTS, "columns": {"id": PARTS}}
STREAMED = POLICY | {"scale": {"partition_rows": 800}}


def by_shop(separation):
    """Rows whose `id` spells out their shop and day. The first half are all at midnight."""
    rows = simulated(separation, rows=2000).drop(columns="split")
    hours = rows.id // 20 * 24 + 6 * (rows.id >= 1000)
    day = pd.Timestamp("2026-01-01") + pd.to_timedelta(hours, "h")
    spelt = [f"{n % 20}, {each}".removesuffix(" 00:00:00") for n, each in enumerate(day)]
    return rows.assign(shop=rows.id % 20, day=day, id=spelt)


NEW, OLD = by_shop(3), by_shop(2)


def ids_of(**columns):
    [raw_table] = read_raw_tables(pd.DataFrame(columns), None, "rows")
    return read_ids(raw_table, policy_column("id", tuple(columns), "id", required=True)).tolist()


def test_no_two_combinations_of_cells_share_an_id():
    cells = ["".join(each) for n in (1, 2, 3) for each in product('a,\\" ', repeat=n)]
    cells = [*{cell.strip() for cell in cells} - {""}, "1", "01", "11", "1.1", "1.10", "a, a"]
    first, second = zip(*product(cells, cells), strict=True)
    assert len(set(ids_of(a=first, b=second))) == len(cells) ** 2
    moments = pd.Timestamp("2026-03-04") + pd.to_timedelta([0, 1, 10, 10**9, 10**10], "ns")
    assert len(set(ids_of(a=1, b=moments))) == len(set(ids_of(a=1, b=moments.astype(str)))) == 5


@pytest.mark.parametrize(
    ("number", "day"),
    [
        ([7, 10], pd.to_datetime(["2026-03-04", "2026-03-20"])),
        ([7.0, 10.0], [date(2026, 3, 4), date(2026, 3, 20)]),
        (["7.0", " 10"], ["2026-03-04T00:00:00", "2026-03-20T00:00:00"]),
        (pd.Categorical([7, 10]), ["3/4/26", "3/20/26"]),
        (["7", "10"], pd.to_datetime(["2026-03-04 01:00+01:00", "2026-03-20 01:00+01:00"])),
    ],
)
def test_an_id_does_not_depend_on_how_its_cells_are_stored(number, day):
    assert ids_of(number=number, day=day) == ["7, 2026-03-04", "10, 2026-03-20"]


def test_codes_that_only_look_like_dates_stay_text_and_ambiguous_dates_are_refused():
    found = ids_of(a=["1.2.10", "1.02.10"], b=["1234-5-6", "1234-56-78"])
    assert found == ["1.2.10, 1234-5-6", "1.02.10, 1234-56-78"]
    with pytest.raises(InputError, match=r"reading\.dates"):
        ids_of(a=[1], b=["03/04/2026"])


def test_tables_pair_and_halve_as_by_one_column_in_memory_and_streamed(tmp_path):
    expected = evaluate({"costs": COSTS, "calibration": "platt"}, NEW, OLD, validate=False)
    new, old = NEW.drop(columns="id"), OLD.drop(columns="id")
    old.sample(frac=1, random_state=0).to_csv(tmp_path / "old.csv", index=False)
    whole = evaluate(POLICY | {"calibration": "platt"}, new, tmp_path / "old.csv", validate=False)
    assert whole.comparison == expected.comparison
    assert any(name in whole.to_json() for name in NEW.id)  # among the disagreements
    folders = write_parts(new, tmp_path / "new", 2), write_parts(old, tmp_path / "old", 3, seed=1)
    streamed = evaluate(STREAMED | {"calibration": "platt"}, *folders, validate=False)
    assert streamed.data.test_rows == expected.data.test_rows
    assert streamed.comparison.difference == pytest.approx(expected.comparison.difference)


@pytest.mark.parametrize("policy", [POLICY, STREAMED], ids=["in memory", "streamed"])
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (NEW.drop(columns="day"), 'no column "day"'),
        (NEW.assign(day=NEW.day.mask(NEW.index == 4)), 'row 5, column "day": the cell is empty'),
        (pd.concat([NEW, NEW[3:4]]), 'column "shop . day": ids are repeated: "3, 2026-01-01"'),
        (NEW, 'trained on.*ids "5, 2026-01-01"'),
    ],
)
def test_a_bad_or_leaked_id_is_named(tmp_path, policy, rows, message):
    rows.to_parquet(tmp_path / "rows.parquet")
    NEW.loc[[5], PARTS].to_parquet(tmp_path / "training.parquet")
    keys = {"calibration": "none", "leakage": {"training": str(tmp_path / "training.parquet")}}
    with pytest.raises(InputError, match=message):
        evaluate(policy | keys, tmp_path / "rows.parquet", validate=False)


def test_a_request_has_every_column_and_its_answers_join_to_tables_and_production(tmp_path):
    new, old = (rows[[*PARTS, "score"]] for rows in (NEW, OLD))
    policy = POLICY | {"calibration": "none"}
    request = request_labels(policy, new, old, budget=600)
    assert list(request) == [*PARTS, "probability"]
    answers = request.merge(NEW[["id", *PARTS, "label"]])
    assert len(answers) == len(request)
    answers.to_csv(tmp_path / "labels.csv", index=False)
    keys = {"labels": str(tmp_path / "labels.csv"), "labelling": {"probability": "probability"}}
    by_one = (rows[["id", "score"]] for rows in (NEW, OLD))
    expected = evaluate(policy | keys | {"columns": {}}, *by_one, validate=False)
    assert evaluate(policy | keys, new, old, validate=False).comparison == expected.comparison
    locator = Locator(Policy.model_validate(policy | keys))
    assert read_recent(new, locator).rows_with_label == len(request)


@pytest.mark.parametrize("ids", ["lot", ["shop", "lot"]])
@pytest.mark.parametrize("respelt", ["01200", "1,200", "1.200", "1 200", "\uff11200", "1.2E+03"])
def test_a_label_whose_id_a_spreadsheet_respelt_is_refused_and_not_left_out(tmp_path, ids, respelt):
    rows = NEW.assign(lot=NEW.index.astype(str))
    rows.replace({"lot": {"1200": respelt}}).to_csv(tmp_path / "labels.csv", index=False)
    keys = {"columns": {"id": ids}, "labels": str(tmp_path / "labels.csv")}
    with pytest.raises(InputError, match=f'{re.escape(respelt[-3:])}".*text'):
        evaluate(POLICY | keys, rows.drop(columns="label"), validate=False)


def test_a_list_of_one_column_is_that_column_and_other_odd_lists_are_refused():
    assert Policy.model_validate(POLICY | {"columns": {"id": ["shop"]}}).columns.id == "shop"
    for names in ([], ["shop", "Shop"], ["shop", None]):
        with pytest.raises(InputError, match=r"columns\.id"):
            Policy.model_validate(POLICY | {"columns": {"id": names}})
