import numpy as np
import pandas as pd
import pytest

from opmetrics import InputError, evaluate
from opmetrics.tables.checks import contract
from tests.support.data import COSTS, GRADE_COLUMNS, GRADING, fixed, fleet, graded, simulated

NULL, LEAST, GREATEST, AMONG, NOT_AMONG = (
    f"expect_column_{name}"
    for name in (
        *("values_to_not_be_null", "min_to_be_between", "max_to_be_between"),
        *("values_to_be_in_set", "values_to_not_be_in_set"),
    )
)
ROWS = simulated(2, rows=1000).assign(x=1.0)
WORDS = ROWS.assign(label=np.where(ROWS.label, "fault", "ok"))
ROW_COSTS = {"costs": COSTS | {"false_positive": "x"}}
EVENTS = {"kind": "events", "costs": COSTS, "columns": {"entity": "e", "time": "t"}}
REGRESSION = {"kind": "regression", "costs": {"under": "x", "over": 1}, "tolerance": 8}
STREAMS, GRADED = fleet(2, entities=30, hours=40).astype({"label": int}), graded(2, rows=1000)

# The policy, good rows, the column, its bad cell, the expectation, and what that observed.
FAULTS = {
    "empty score": (fixed(0.5), ROWS, "score", None, NULL, "1 unexpected"),
    "negative score": (fixed(0.5), ROWS, "score", -0.1, LEAST, "-0.1"),
    "score above 1": (fixed(0.5), ROWS, "score", 1.5, GREATEST, "1.5"),
    "negative weight": (fixed(0.5, columns={"weight": "x"}), ROWS, "x", -2, LEAST, "-2"),
    "negative cost": (fixed(0.5, **ROW_COSTS), ROWS, "x", -3, LEAST, "-3"),
    "empty cost": (ROW_COSTS, ROWS, "x", None, NULL, "1 unexpected"),
    "empty label": (fixed(0.5), ROWS, "label", None, NULL, "1 unexpected"),
    "third label": (fixed(0.5), ROWS, "label", 2, AMONG, "such as 2"),
    "third word": (fixed(0.5, positive_label="fault"), WORDS, "label", "odd", AMONG, "odd"),
    "no label": (fixed(0.5, positive_label=["fault"]), WORDS, "label", "?", NOT_AMONG, "?"),
    "empty split": (fixed(0.5), ROWS, "split", None, NULL, "1 unexpected"),
    "training row": (fixed(0.5), ROWS, "split", "train", AMONG, "train"),
    "events' score": (EVENTS, STREAMS, "score", 7, GREATEST, "7"),
    "events' label": (EVENTS, STREAMS, "label", 2, AMONG, "such as 2"),
    "unpriced class": (GRADING, GRADED, "label", "rust", AMONG, "rust"),
    "class's score": (GRADING, GRADED, GRADE_COLUMNS[1], -0.5, LEAST, "-0.5"),
    "empty true value": (REGRESSION, ROWS, "label", None, NULL, "1 unexpected"),
    "regression's cost": (REGRESSION, ROWS, "x", -1, LEAST, "-1"),
}


def with_cell(rows, column, value):
    cells = rows[column].tolist()
    cells[617] = value
    return rows.assign(**{column: cells})


def refusal(policy, table, **options):
    with pytest.raises(InputError) as error:
        evaluate(policy, table, **options)
    return error.value.problems


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_file_fails_its_expectation_and_is_refused_without_it_too(fault, streamed, tmp_path):
    policy, rows, column, value, expectation, observed = FAULTS[fault]
    bad, path = with_cell(rows, column, value), tmp_path / ("t.parquet" if streamed else "t.csv")
    if streamed:
        policy = policy | {"scale": {"partition_rows": 400}}
        bad.to_parquet(path, row_group_size=400)
    else:
        bad.to_csv(path, index=False)
    place, failure = refusal(policy, path)
    assert "row 618" in place and f'column "{column}"' in place
    assert observed in failure.partition(f'{expectation} on "{column}" (')[2]
    assert refusal(policy, path, validate=False) == (place,)


def test_a_file_with_no_rows_fails_the_row_count(tmp_path):
    (tmp_path / "t.csv").write_text("id,label,score\n")
    empty, failure = refusal(fixed(0.5), tmp_path / "t.csv")
    assert "has no rows" in empty and "expect_table_row_count_to_be_between (found 0)" in failure


def test_an_infinite_logit_fails():
    place, failure = refusal(fixed(0.5, score_type="logit"), with_cell(ROWS, "score", np.inf))
    assert "inf is not a finite number" in place and f'{GREATEST} on "score" (found inf' in failure


def test_a_chance_of_zero_fails():
    policy = fixed(0.5, labelling={"probability": "x"})
    place, failure = refusal(policy, with_cell(ROWS, "x", 0))
    assert "row 618" in place and f'{LEAST} on "x" (found 0' in failure


def test_one_bad_file_of_a_folder_is_named(tmp_path):
    bad = with_cell(ROWS, "split", "train")
    for start in (0, 500):
        bad[start : start + 500].to_csv(tmp_path / f"{start}.csv", index=False)
    place, failure = refusal(fixed(0.5), tmp_path)
    assert "500.csv, row 118" in place and f'{AMONG} on "split"' in failure


def test_a_table_of_labels_is_checked_too(tmp_path):
    with_cell(ROWS, "label", 2)[["id", "label"]].to_csv(tmp_path / "labels.csv", index=False)
    policy, scores = fixed(0.5, labels=str(tmp_path / "labels.csv")), ROWS.drop(columns="label")
    place, failure = refusal(policy, scores)
    assert "labels.csv, row 618" in place and f'{AMONG} on "label"' in failure
    assert refusal(policy, scores, validate=False) == (place,)


@pytest.mark.parametrize("fault", ["score above 1", "training row"])
def test_great_expectations_refuses_even_if_we_find_no_row(fault, monkeypatch):
    for rule in (contract._Range, contract._Words):
        monkeypatch.setattr(rule, "broken_by", lambda _, values: np.zeros(len(values), bool))
    policy, rows, column, value, expectation, _ = FAULTS[fault]
    [failure] = refusal(policy, with_cell(rows, column, value))
    assert expectation in failure


def test_a_cost_may_be_empty_where_it_cannot_apply_but_may_not_be_text():
    policy = fixed(0.5, **ROW_COSTS)
    rows = ROWS.assign(x=pd.Series(1.0, ROWS.index).where(ROWS.label == 0))
    costs = [evaluate(policy, each).challenger.metrics["cost_total"] for each in (rows, ROWS)]
    assert costs[0] == costs[1]
    [problem] = refusal(policy, with_cell(rows, "x", "ask"))
    assert '"ask" is not a finite number' in problem


def test_the_logged_suite_runs_in_great_expectations_alone():
    import great_expectations as gx

    checked = evaluate(fixed(0.5), ROWS).data.tables["challenger"].validation
    context = gx.get_context(mode="ephemeral")
    suite = gx.ExpectationSuite(**contract.contract_suite(checked))
    asset = context.data_sources.add_pandas("theirs").add_dataframe_asset("predictions")
    whole = asset.add_batch_definition_whole_dataframe("whole")
    faults = [("score", 1.5), ("label", 2), ("split", "train")]
    frames = [ROWS, *(with_cell(ROWS, *fault) for fault in faults)]
    passed = [whole.get_batch({"dataframe": frame}).validate(suite).success for frame in frames]
    assert passed == [True, False, False, False]
