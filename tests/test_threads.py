"""Work on several cores gives the same answers and the same errors as on one."""

import json
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pytest

from opmetrics import InputError, ServiceError, evaluate, select, threads
from opmetrics.kinds.thresholds.search import cheapest
from opmetrics.tables import dataset
from opmetrics.tables.checks import background, contract
from tests.support.data import simulated
from tests.support.projects import opmetrics

POLICY = {"costs": {"false_positive": 1, "false_negative": 9}}


@pytest.fixture
def cores(monkeypatch):
    """Sets the number of cores, and makes a small table worth using them for."""

    def use(count):
        monkeypatch.setattr(threads, "cores", lambda: count)
        monkeypatch.setattr(dataset, "MANY_ROWS", 1)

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


@pytest.mark.server
def test_great_expectations_finds_the_same_in_a_second_process(files):
    with background.second_process():
        there = evaluate(POLICY, *files)
    assert there.data.tables["champion"].validation
    assert there.to_dict() == evaluate(POLICY, *files).to_dict()


@pytest.mark.server
def test_great_expectations_has_the_last_word_in_a_second_process_too(monkeypatch):
    stricter = contract._expect("column_max_to_be_between", column="score", max_value=0.5)
    monkeypatch.setattr(contract._Range, "expectations", lambda *_: [stricter])
    with background.second_process(), pytest.raises(InputError, match="expect_column_max_to"):
        evaluate(POLICY, simulated(2))


@pytest.mark.server
def test_a_banner_from_the_second_process_is_not_taken_for_its_answer(files, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('Tracing is on', end='', flush=True)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with background.second_process():
        assert evaluate(POLICY, *files).data.tables["champion"].validation


def test_there_is_no_result_if_the_second_process_dies(files):
    def command():
        with background.second_process():
            background.stop_second_process()
            evaluate(POLICY, *files)

    with pytest.raises(ServiceError, match="not validated"):
        command()


def test_a_search_ends_when_nobody_waits_for_it(cores):
    rounds, has_begun = [], threading.Event()

    def slow_cost(thresholds):
        rounds.append(thresholds)
        has_begun.set()
        threads._abandoned.get().wait(60)
        return thresholds

    def work(is_search):
        if is_search:
            return cheapest(np.arange(1000.0), slow_cost, tries=10)
        has_begun.wait(60)
        raise KeyboardInterrupt

    cores(2)
    with pytest.raises(KeyboardInterrupt):
        list(threads.in_threads(work, [False, True], 2))
    assert len(rounds) == 1


def test_arrow_is_kept_within_the_cores(cores):
    before = pa.cpu_count()
    pa.set_cpu_count(64)
    cores(3)
    try:
        evaluate(POLICY, simulated(2), validate=False)
        assert pa.cpu_count() == 3
    finally:
        pa.set_cpu_count(before)


@pytest.mark.server
def test_the_commands_weighted_sums_are_those_of_one_thread(tmp_path, monkeypatch):
    rng, count = np.random.default_rng(0), 100_000
    rows = {
        "label": rng.integers(2, size=count),
        "score": rng.random(count),
        "w": rng.random(count),
    }
    pd.DataFrame(rows).to_parquet(table := tmp_path / "a.parquet")
    (policy := tmp_path / "policy.yaml").write_text(
        json.dumps(POLICY | {"columns": {"weight": "w"}})
    )
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    one, default = (
        json.loads(opmetrics("evaluate", policy, table, "--json", env=env).stdout)["challenger"]
        for env in ({"OPENBLAS_NUM_THREADS": "1"}, {})
    )
    assert one == default


def test_streamed_tables_are_validated_without_the_second_process(files):
    with background.second_process():
        result = evaluate(POLICY | {"scale": {"partition_rows": 2000}}, *files)
    assert all(entry["success"] for entry in result.data.tables["champion"].validation)
    assert result.data.tables["champion"].validation


@pytest.mark.server
@pytest.mark.parametrize(
    ("is_streamed", "stop"), [(False, signal.SIGINT), (True, signal.SIGINT), (True, signal.SIGTERM)]
)
def test_a_stopped_command_leaves_no_process_and_no_scratch(tmp_path, is_streamed, stop):
    (scratch := tmp_path / "scratch").mkdir()
    scale = {"partition_rows": 2000, "scratch": str(scratch)} if is_streamed else None
    (policy := tmp_path / "policy.yaml").write_text(json.dumps(POLICY | {"scale": scale}))
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"label": rng.integers(2, size=1_300_000), "score": rng.random(1_300_000)})
    rows.rename_axis("id").reset_index().to_parquet(tmp_path / "a.parquet", row_group_size=2000)
    command = psutil.Popen(
        [sys.executable, "-m", "opmetrics", "evaluate", policy, tmp_path / "a.parquet"],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    while not (any(scratch.glob("*/*")) if is_streamed else command.children()):
        if command.poll() is not None:
            assert threads.cores() == 1
            pytest.skip("With one core there is no second process.")
        time.sleep(0.05)
    time.sleep(0.2)
    children = command.children()
    command.send_signal(stop)
    assert command.communicate()[0] == b""
    assert command.returncode in (128 + stop, -stop)  # a shell shows both alike
    assert not (list(scratch.iterdir()) or any(child.is_running() for child in children))


def test_progress_counts_what_is_done(files):
    with threads.progress_shown_by((notes := []).append):
        select(POLICY, {path.stem: path for path in files}, validate=False)
        evaluate(POLICY | {"scale": {"partition_rows": 2000}}, files[0], validate=False)
    assert notes[:3] == ["0 of 2 candidates", "1 of 2 candidates", ""]
    assert {"2 of 3 chunks", "2 of 3 partitions"} <= set(notes)
