import pytest

from opmetrics import InputError, evaluate
from tests.support.data import fixed, simulated, table
from tests.support.reading import problems, typed

SCORES = table([0.9, 0.2, 0.7, 0.1], None, id=["01", "02", "03", "04"]).drop(columns="label")


@pytest.fixture
def labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text):
        (tmp_path / "labels.csv").write_text(text)
        return {"labels": "labels.csv"}

    return write


def test_rows_with_no_label_yet_are_counted_and_left_out(labels):
    found = typed(SCORES.assign(label=1), **labels("ID,Label\n04,no\n99,yes\n03,\n01,yes\n"))
    assert found.frame.to_dict("list") == {
        "id": ["01", "04"],
        "label": [True, False],
        "score": [0.9, 0.1],
    }
    assert found.warnings[0].startswith("2 of 4 rows have no label in ")


def test_the_verdict_is_that_of_the_labelled_rows(labels):
    ours, theirs = simulated(2, rows=2000), simulated(1, rows=2000)
    policy = fixed(0.1, **labels(ours[["id", "label"]][:1500][::-1].to_csv(index=False)))
    joined = evaluate(
        policy, ours.drop(columns="label"), theirs.drop(columns="label"), validate=False
    )
    plain = evaluate(fixed(0.1), ours[:1500], theirs[:1500], validate=False)
    assert (joined.verdict, joined.comparison) == ("promote", plain.comparison)
    assert sum("500 of 2,000 rows have no label" in warning for warning in joined.warnings) == 1
    with pytest.raises(InputError, match='only one has the unlabelled ids "1999"'):
        evaluate(policy, ours, theirs[:-1], validate=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,label\n01,1\n01,0\n", 'row 2 (line 3), column "id": ids are repeated'),
        ("id,label\n01,\n02,0\n03,1\n04,2\n", 'labels.csv, row 4 (line 5), column "label"'),
        ("id,label\n01,1\n2,0\n", 'the id "02" has no label, but'),
        ("id,label\n77,1\n", "none of its ids"),
        ("id,label\n01,\n", "has no labels yet"),
        ("id,outcome\n01,1\n", 'labels.csv: no column "label"'),
    ],
)
def test_labels_that_cannot_be_joined(labels, text, message):
    assert message in problems(SCORES, **labels(text))[0]


def test_a_bad_score_keeps_its_row_number(labels):
    rows = SCORES.assign(score=[0.1, 0.1, 0.1, 7])
    assert 'row 4, column "score"' in problems(rows, **labels("id,label\n03,0\n04,1\n"))[0]
