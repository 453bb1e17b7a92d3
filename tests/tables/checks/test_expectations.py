"""A user's suite gives here what it gives in Great Expectations, whose project is left alone."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from pathlib import Path

import pandas as pd
import pytest

from opmetrics import InputError, Policy
from opmetrics.operations import loading
from tests.support.data import fixed, table

ROWS = table(
    [0.1, 0.9, 0.4],
    [0, 1, 0],
    day=[date(2026, 3, 4), date(2026, 3, 5), None],
    at=pd.to_datetime(["2026-03-04 10:00", "2026-03-05 10:00", None]),
    year=[2025, 2026, 2026],
).set_axis([5, 3, 9])


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def expect(name, **arguments):
    return {"type": f"expect_{name}", "kwargs": arguments, "severity": "warning"}


def between(column, low, high=None):
    return expect("column_values_to_be_between", column=column, min_value=low, max_value=high)


def failures(source, expectations, name="suite.json", **document):
    """The types and columns of the suite's expectations that fail, all having run."""
    document["expectations"] = expectations
    Path(name).write_text(json.dumps(document, default=lambda moment: moment.isoformat()))
    policy = Policy.model_validate(fixed(0.5, expectations=name))
    found = loading.validate_predictions(
        policy, loading.pull_predictions(policy, source, with_champion=False)
    ).validation
    own = [entry for entry in found if entry["suite"] == name]
    assert len(own) == len(expectations)
    return [f"{e['arguments'].get('column')}: {e['found']}" for e in own if not e["success"]]


@pytest.mark.parametrize("source", ["frame", "t.parquet", "t.csv", "parts"])
def test_a_suite_passes_however_the_table_is_stored(source):
    ROWS.to_parquet("t.parquet"), ROWS.to_csv("t.csv", index=False)
    ROWS.to_parquet("parts", partition_cols=["year"])
    expectations = [
        between("day", date(2026, 3, 4), date(2026, 3, 5)),
        between("at", datetime(2026, 3, 4, 10), datetime(2026, 3, 6)),
        between("at", datetime(2026, 3, 4, 10, tzinfo=UTC)),
        expect("column_max_to_be_between", column="at", max_value={"$PARAMETER": "last"}),
        expect("table_columns_to_match_set", column_set=list(ROWS)),
        expect("table_column_count_to_equal", value=5),
        between("year", {"$PARAMETER": "first - 1"}, 2026),
        expect("column_values_to_be_in_set", column="year", value_set=[2025, 2026]),
        expect("column_values_to_be_in_set", column="day", value_set=list(ROWS["day"][:2])),
        between("day", date(2026, 3, 5)),
        expect("column_values_to_not_be_in_set", column="day", value_set=[date(2026, 3, 5)]),
    ]
    parameters = {"first": 2026, "last": "2026-03-05T10:00:00"}
    found = failures(
        ROWS if source == "frame" else source, expectations, suite_parameters=parameters
    )
    assert sorted(found) == [f"day: 1 unexpected value, such as 2026-03-0{n}" for n in (4, 5)]


def test_a_suite_may_take_a_folders_name_for_text_and_an_index_for_a_column():
    ROWS.rename_axis("id").to_parquet("parts", partition_cols=["year"])
    expectations = [
        expect("column_values_to_be_in_set", column="year", value_set=["2025", "2026"]),
        expect("table_columns_to_match_set", column_set=["id", *ROWS]),
    ]
    assert failures("parts", expectations) == []


def test_a_cell_that_is_no_date_fails_a_bound_and_one_that_is_a_list_is_quoted():
    rows = table([[0.9, 0.1], [0.1, 0.9]], [0, 1], day=["2026-03-04", "soon"], raw=[b"\xff", b""])
    rows.to_parquet("t.parquet")
    nulls = [expect("column_values_to_be_null", column=name) for name in ("score", "raw")]
    found = failures("t.parquet", [between("day", date(2026, 1, 1)), *nulls])
    assert sorted(each[:21] for each in found) == [
        "day: it could not run",
        "raw: 2 unexpected val",
        "score: 2 unexpected v",
    ]


@pytest.mark.parametrize(
    ("expectation", "message"),
    [
        (between("year", {"$PARAMETER": "first"}), "a value in suite_parameters"),
        ({"expectation_type": "expect_column_to_exist", "kwargs": {"column": "year"}}, "0.18"),
    ],
)
def test_a_suite_that_cannot_run_says_why(expectation, message):
    with pytest.raises(InputError, match=message):
        failures(ROWS, [expectation])


def test_threads_get_their_own_verdicts():
    def fails(year):
        return bool(failures(ROWS.assign(year=year), [between("year", 4)], f"{year}.json"))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fails, range(8))) == [True] * 4 + [False] * 4


def test_the_users_own_project_stays_the_current_one():
    import great_expectations as gx
    from great_expectations.data_context import project_manager

    context = gx.get_context(mode="ephemeral")
    try:
        assert failures(ROWS, [between("year", 2000)]) == []
        assert project_manager.get_expectations_store() is context.expectations_store
        assert not context.data_sources.all()
    finally:
        project_manager.set_project(None)


@pytest.mark.server  # a new process, in which the library is imported for the first time
def test_the_host_keeps_its_environment_its_warnings_and_its_log():
    script = """
import logging, os, warnings
import pandas as pd
import opmetrics

logging.basicConfig(level=logging.INFO)
rows = pd.DataFrame({"label": [0, 1], "score": [0.1, 0.9]})
policy = {"costs": {"false_positive": 1, "false_negative": 4}, "calibration": "none"}
opmetrics.evaluate(policy, rows, validate=False)
before = dict(os.environ), list(warnings.filters)
opmetrics.evaluate(policy, rows)
assert (dict(os.environ), warnings.filters) == before
assert logging.getLogger("great_expectations").level == logging.NOTSET
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
