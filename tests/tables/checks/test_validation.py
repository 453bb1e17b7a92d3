import json

import numpy as np
import pandas as pd
import pytest

from opmetrics import InputError, evaluate
from tests.support.data import fixed, table
from tests.support.reading import problems, typed


@pytest.fixture
def csv(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text):
        (tmp_path / "v7.csv").write_bytes(text.encode())
        return "v7.csv"

    return write


def test_a_file_saved_by_excel(csv):
    frame = typed(csv("\ufeffid;score;label\r\n007;0,8;TRUE\r\n7;0,1;FALSE\r\n")).frame
    assert frame.to_dict("list") == {
        "id": ["007", "7"],
        "label": [True, False],
        "score": [0.8, 0.1],
    }


def test_a_missing_score_is_refused_by_its_row(csv):
    [problem] = problems(csv("id,score,label\na,.2,0\nb,,1\nc,.9,1\n"))
    assert problem.startswith('v7.csv, row 2 (line 3), column "score": the cell is empty. Fill it')


def test_all_problems_of_a_table_come_together(csv):
    found = problems(
        csv("id,score,label,split\na,1.7,0,test\nb,x,1,train\na,.3,2,test\n"),
        columns={"weight": "w"},
    )
    expected = [
        'no column "w"',
        'row 3 (line 4), column "label": "2" is a third label',
        'row 2 (line 3), column "score": "x" is not a finite number',
        '"1.7" is not a probability. If these are logits, set score_type: logit',
        '"train" is neither "calibration" nor "test"',
        'ids are repeated: "a"',
    ]
    assert len(found) == len(expected)
    for problem, words in zip(found, expected, strict=True):
        assert words in problem


@pytest.mark.parametrize(
    ("rows", "keys", "message"),
    [
        (table([], []), {}, "has no rows"),
        (pd.DataFrame({"scores": [0.1], "label": [0]}), {}, 'Did you mean "scores"?'),
        (table([0.1], [0]), {"columns": {"id": "part"}}, 'no column "part"'),
        (table([0.1, np.inf], [0, 1]), {"score_type": "logit"}, "inf is not a finite number"),
        (table([0.1, 0.2], [0, np.nan]), {}, 'row 2, column "label": the cell is empty'),
        (table([0.1, 0.2], ["ok", "NaN"]), {"positive_label": "fault"}, '"NaN" is not a label'),
        (table([0.1, 0.2], [-1, 1]), {}, "Set positive_label"),
        (table([0.1, 0.2], ["ok", "fault"]), {"positive_label": "falt"}, 'no label is "falt"'),
        (
            table([0.1] * 4, ["ok", "ok", "fault", "?!"]),
            {"positive_label": "fault"},
            "a third label",
        ),
        (table([0.1, 0.2], [0, 1], id=[1, None]), {}, 'column "id": the cell is empty'),
        (table([0.1, 0.2], [0, 1], id=[1, 2.0**60]), {}, "has lost digits"),
        (table([0.1], [0], w=[-1]), {"columns": {"weight": "w"}}, "-1 is negative"),
        (table([0.1], [0], e=[None]), {"columns": {"entity": "e"}}, "the cell is empty"),
        (table([0.1], [0], t=["soon"]), {"columns": {"time": "t"}}, '"soon" is not a date'),
        (
            table([0.1], [0], c=[-3]),
            {"costs": {"false_positive": "c", "false_negative": 1}},
            "-3 is negative",
        ),
        (
            table([0.1], [1], c=[3]),
            {"costs": {"false_positive": 1, "false_negative": "c", "true_positive": 5}},
            "makes false_negative cheaper than true_positive",
        ),
        (
            table([0.1] * 2, [0, 1], id=[4, 4], split=["calibration", "test"]),
            {},
            "were calibrated on",
        ),
        ("absent.csv", {}, "absent.csv: no such file"),
    ],
)
def test_bad_tables(rows, keys, message):
    assert message in " ".join(problems(rows, **keys))


def test_words_as_labels_need_the_positive_one_named():
    rows = table([0.9, 0.7, 0.6, 0.2, 0.1], ["fault", "ok", "Fault", "ok", "ok"])
    result = evaluate(fixed(0.5, positive_label="fault"), rows, validate=False)
    assert result.challenger.metrics["auroc"] == pytest.approx(5 / 6)
    assert '"fault", "ok". Set positive_label' in problems(rows)[0]


def test_the_hash_covers_every_row_in_any_format(tmp_path):
    rows = table(np.linspace(0, 1, 20_000), np.arange(20_000) % 2, id=np.arange(20_000))
    rows.to_csv(tmp_path / "t.csv", index=False)
    assert typed(tmp_path / "t.csv").sha256 == typed(rows).sha256
    rows.loc[19_999, "score"] = 0.5
    assert typed(tmp_path / "t.csv").sha256 != typed(rows).sha256


def suite(folder, *expectations):
    (folder / "suite.json").write_text(json.dumps({"name": "mine", "expectations": expectations}))
    return fixed(0.5, expectations=str(folder / "suite.json"))


def between(column, low, high, **extra):
    kwargs = {"column": column, "min_value": low, "max_value": high}
    return {"type": "expect_column_values_to_be_between", "kwargs": kwargs, **extra}


def test_great_expectations_runs_the_contract_and_the_users_suite(tmp_path, csv):
    path = csv("score,label,age\n.1,0,30\n.9,1,250\n")
    found = (
        evaluate(suite(tmp_path, between("age", 0, 300)), path).data.tables["challenger"].validation
    )
    assert [(f["arguments"].get("column"), f["success"]) for f in found] == [
        (None, True),
        *[(column, True) for column in ("label", "label", "score", "score", "score", "age")],
    ]
    with pytest.raises(InputError) as error:
        evaluate(suite(tmp_path, between("age", 0, 120), between("height", 0, 3)), path)
    assert "1 unexpected value, such as 250" in str(error.value)
    assert "there is no such column" in str(error.value)


def test_a_suite_may_warn_instead_and_says_when_it_is_skipped(tmp_path):
    rows, policy = (
        table([0.1, 0.9], [0, 1]),
        suite(tmp_path, between("score", 0, 0.5, severity="warning")),
    )
    assert "fails expect_column_values_to_be_between" in evaluate(policy, rows).warnings[0]
    assert "was not checked" in evaluate(policy, rows, validate=False).warnings[0]


@pytest.mark.parametrize(
    ("expectations", "message"),
    [([], "has no expectations"), ([{"type": "expect_miracles", "kwargs": {}}], "is not valid")],
)
def test_a_suite_that_checks_nothing_is_refused(tmp_path, expectations, message):
    with pytest.raises(InputError, match=message):
        evaluate(suite(tmp_path, *expectations), table([0.1, 0.9], [0, 1]))
