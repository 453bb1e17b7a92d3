"""Work on several cores gives the same answers and the same errors as on one."""

import threading

import pytest

from opmetrics import InputError, evaluate, select, threads
from opmetrics.tables import dataset
from opmetrics.tables.checks import background, contract
from tests.support.data import simulated

POLICY = {"costs": {"false_positive": 1, "false_negative": 9}}


@pytest.fixture
def cores(monkeypatch):
    """Sets the number of cores, and makes a small table worth using them for."""

    def use(count):
        for module in (threads, background):
            monkeypatch.setattr(module, "cores", lambda: count)
        for module in (dataset, background):
            monkeypatch.setattr(module, "MANY_ROWS", 1)

    return use


@pytest.fixture
def files(tmp_path):
    paths = [tmp_path / f"{skill}.parquet" for skill in (3, 2)]
    for path in paths:
        simulated(int(path.stem)).to_parquet(path, row_group_size=2000)
    return paths


@pytest.mark.parametrize("scale", [None, {"partition_rows": 2000}])
def test_the_result_does_not_depend_on_the_number_of_threads(cores, files, scale):
    results = []
    for count in (1, 3):
        cores(count)
        results.append(evaluate(POLICY | {"scale": scale}, *files).to_dict())
    assert results[0] == results[1] and results[1]["data"]["tables"]["champion"]["validation"]


def test_a_bad_cell_is_reported_alike_and_no_scratch_or_thread_is_left(cores, files, tmp_path):
    rows = simulated(3)
    rows.assign(score=rows.score.where(rows["id"] % 2500 != 7, 7.0)).to_parquet(
        files[0], row_group_size=2000
    )
    (scratch := tmp_path / "scratch").mkdir()
    before = set(threading.enumerate())
    for scale in (None, {"partition_rows": 2000, "scratch": str(scratch)}):
        said = set()
        for count in (1, 3):
            cores(count)
            with pytest.raises(InputError, match="not a probability") as caught:
                evaluate(POLICY | {"scale": scale}, *files)
            said.add(str(caught.value))
        assert len(said) == 1
    left = {each for each in set(threading.enumerate()) - before if "ThreadPool" in each.name}
    assert not (left or list(scratch.iterdir()))


def test_great_expectations_has_the_last_word_in_the_background_too(cores, monkeypatch):
    cores(2)
    stricter = contract._expect("column_max_to_be_between", column="score", max_value=0.5)
    monkeypatch.setattr(contract._Range, "expectations", lambda *_: [stricter])
    with pytest.raises(InputError, match="expect_column_max_to_be_between"):
        evaluate(POLICY, simulated(2))


def test_progress_counts_what_is_done(files):
    with threads.progress_shown_by((notes := []).append):
        select(POLICY, {path.stem: path for path in files}, validate=False)
        evaluate(POLICY | {"scale": {"partition_rows": 2000}}, files[0], validate=False)
    assert notes[:3] == ["0 of 2 candidates", "1 of 2 candidates", ""]
    assert {"2 of 3 chunks", "2 of 3 partitions"} <= set(notes)
