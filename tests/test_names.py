"""Codes that read as the same number are kept apart, or refused."""

import numpy as np
import pytest

from opmetrics import InputError, evaluate
from opmetrics.decision.segments import Segments
from tests.support.data import fixed, table
from tests.support.partitioned import write_parts

ALARMS = fixed(0.5)


def labelled(*labels):
    """Ten rows of each label, of which only the first label's alarm."""
    return table(np.repeat([0.9] + [0.1] * (len(labels) - 1), 10), np.repeat(labels, 10))


@pytest.mark.parametrize(
    ("labels", "positive", "positives"),
    [
        (["1 2", "12", "x"], ["1 2"], 10),
        (["12", "1_2", "x"], ["12"], 10),
        (["9007199254740993", "9007199254740992"], "9007199254740993", 10),
        (["1", "1.0", "TRUE", "1,0", "+1", "0"], 1, 50),
        (["1.00", "1", "0"], None, 20),
        (["01", "02"], 1, 10),
        (["428", "250.1", "250.10"], ["428"], 10),
        (["250.1", "250.10", "428"], ["250.1", "250.10"], 20),
    ],
)
def test_only_the_positive_label_counts_as_positive(labels, positive, positives):
    result = evaluate(ALARMS | {"positive_label": positive}, labelled(*labels), validate=False)
    assert result.challenger.metrics["recall"] == pytest.approx(10 / positives)


@pytest.mark.parametrize(
    ("one", "other"),
    [("250.1", "250.10"), ("01", "1"), ("1", "1,000"), ("1000", "1e3"), ("250.0", "250.00")],
)
def test_two_codes_for_one_number_are_refused_even_in_two_streamed_files(tmp_path, one, other):
    rows = labelled(one, "x", other, "x")
    actions = {"kind": "actions", "costs": {"pass": {one: 9, "x": 0}, "stop": 1}}
    folder = write_parts(rows, tmp_path / "rows", 2)
    for keys, source in (
        (ALARMS | {"positive_label": [one]}, rows),
        (ALARMS | {"positive_label": one, "scale": {"partition_rows": 1000}}, folder),
        (actions | {"positive_label": one}, rows),
    ):
        with pytest.raises(InputError, match="same number") as caught:
            evaluate(keys, source, validate=False)
        assert f'"{one}"' in str(caught.value) and f'"{other}"' in str(caught.value)


def test_a_lone_spelling_matches_the_policys_number():
    """YAML reads 2.50 as 2.5."""
    result = evaluate(ALARMS | {"positive_label": 2.5}, labelled("2.50", "x"), validate=False)
    assert result.challenger.metrics["tp"] + result.challenger.metrics["fn"] > 0


def test_ids_and_slices_are_kept_apart():
    codes = ["250.1", "250.10", "1 2", "12"]
    rows = table([0.9, 0.1] * 2, [1, 0] * 2, id=codes, code=codes)
    result = evaluate(ALARMS | {"gate": {"slices": "code"}}, rows, rows[::-1], validate=False)
    assert (result.data.test_rows, len(result.rivals[0].slices)) == (4, 4)


def test_a_segment_does_not_take_the_threshold_of_another_code():
    own = {"250.10": 0.1, "12": 0.2, "007": 0.3}
    segments = Segments(column="code", common=0.9, thresholds=own, shifts=dict.fromkeys(own, 0.0))
    values = ["250.10", 250.1, "250.1", "1 2", 12.0, "7"]
    assert segments.thresholds_of(values).tolist() == [0.1, 0.1, 0.9, 0.9, 0.2, 0.3]
