import subprocess
import sys

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from opmetrics import InputError, load_decision
from tests.support.data import ROOT

EVENTS = ROOT / "tests/fixtures/format-1/decision-events.json"
ROWS = {"SCORE": [0.9, 0.9], "e": ["a", "a"], "t": ["2026-01-01 10:00", "1 Jan 2026 11:00"]}


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_of_any_library_is_read_by_its_column_names(frame):
    decision = load_decision(EVENTS)
    assert decision.decide(frame(ROWS)).tolist() == [False, True]
    for gap in ({"e": ["a", None]}, {"SCORE": [0.9, None]}):
        with pytest.raises(InputError):
            decision.decide(frame(ROWS | gap))


def test_a_missing_category_of_arrow_is_refused():
    rows = ROWS | {"e": pa.array(["a", None]).dictionary_encode()}
    with pytest.raises(InputError, match="is missing"):
        load_decision(EVENTS).decide(pa.table(rows))


def test_lists_and_dicts_need_no_frame_library():
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["narwhals", "pandas", "charset_normalizer"]))
import opmetrics
print(opmetrics.load_decision({str(EVENTS)!r}).decide({ROWS}).tolist())
print(opmetrics.Decision(rule="fixed", threshold=0.5).decide([0.1, 0.9]).tolist())
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.splitlines() == ["[False, True]"] * 2
