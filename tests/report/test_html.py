import re
from html.parser import HTMLParser

import numpy as np
import pytest

from opmetrics import InputError, Result, evaluate, write_report
from opmetrics.report import charts
from opmetrics.report.html import to_html
from opmetrics.report.plot import to_png
from tests.support.data import fixed, simulated, table
from tests.support.results import PRICED, result_of

ALARMS = {"Cost against threshold", "Precision and recall", "ROC", "Reliability: Challenger"}


class Page(HTMLParser):
    def __init__(self, result):
        super().__init__()
        self.tags, self.charts, self.words = set(), set(), []
        self.feed(to_html(result))
        self.text = " ".join(" ".join(self.words).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if dict(attributes).get("role") == "img":
            self.charts.add(dict(attributes)["aria-label"])

    def handle_data(self, data):
        self.words.append(data)


@pytest.mark.parametrize(
    ("case", "drawn", "said"),
    [
        ("promote", ALARMS | {"Net benefit"}, "shift = night"),
        ("row costs", ALARMS, "a threshold from its own costs"),
        ("cascade", ALARMS - {"Cost against threshold"}, "no one curve shows its cost"),
        ("events", ALARMS | {"Lead time"}, "The costliest events"),
        (
            "regression",
            {"MAE by label", "Which costs less, by price"},
            "cost under 67.5 USD",
        ),
        ("alone", {"Cost against threshold", "Reliability: Model"}, "EVALUATION"),
        ("alike", ALARMS, "exactly as the champion does"),
    ],
)
def test_each_kind_has_its_charts(case, drawn, said):
    page = Page(result_of(case))
    assert drawn <= page.charts and said in page.text
    assert not re.search(r"\b(nan|inf|None)\b", page.text)


def test_the_marks_on_the_cost_curve_are_the_tables_figures():
    result = result_of("promote")
    marks = [s for s in charts.cost_curve(result).series if len(s.x) == 1]
    others = {other.name: other for other in result.challenger.alternatives}
    models = result.challenger, result.champion, others["0.5"], others["best F1"]
    assert [mark.label for mark in marks] == ["chosen", "chosen", "0.5", "best F1"]
    for mark, model in zip(marks, models, strict=True):
        cost = 50 * model.metrics["fp"] + 450 * model.metrics["fn"]
        assert (*mark.x, *mark.y) == (model.threshold, pytest.approx(cost))


def test_the_map_puts_today_on_the_cheaper_models_side():
    frame = simulated(2)
    tables = frame, frame.assign(score=frame.score**0.5)
    for ours, theirs in (tables, tables[::-1]):
        result = evaluate(fixed(0.3), ours, theirs, validate=False)
        challenger, _, today = charts.break_even(result).series
        edge = np.interp(today.x[0], challenger.x, challenger.y)
        on_its_side = (today.y[0] > edge) == (challenger.fill_to > edge)
        assert on_its_side == (result.comparison.difference < 0)


@pytest.mark.parametrize(
    ("keys", "scores", "labels"),
    [
        ({}, [0.1, 0.9], [0, 0]),
        ({}, [0.5, 0.5], [0, 1]),
        ({}, [0, 1], [0, 1]),
        ({"score_type": "score"}, [-1e12, 1e12], [1, 0]),
        ({"kind": "events", "columns": {"entity": "e", "time": "t"}}, [0, 0], [0, 1]),
    ],
)
def test_degenerate_tables_render(keys, scores, labels):
    result = evaluate(fixed(0.5, **keys), table(scores, labels, e="a", t=[1, 2]), validate=False)
    assert "On 2 test rows" in Page(result).text


def test_users_text_stays_text():
    hostile = r"<script>$\nope{$</script>名"
    frames = [
        simulated(s).assign(site=hostile, id=lambda rows: hostile + rows.id.astype(str))
        for s in (1, 2)
    ]
    policy = PRICED | {"cost_unit": hostile, "gate": {"slices": ["site"]}}
    result = evaluate(policy, *frames, validate=False)
    page = Page(result)
    assert "script" not in page.tags
    assert f"site = {hostile}" in page.text and f"Cost per week ({hostile})" in page.text
    assert to_png(charts.own_chart(result, "champion")).startswith(b"\x89PNG")


def test_the_report_is_drawn_from_the_stored_result_alone(tmp_path):
    result = result_of("events")
    write_report(Result.from_json(result.to_json()), tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text("utf-8") == to_html(result)
    assert to_html(result.model_copy(update={"exhibits": None})).count("<svg") == 3
    with pytest.raises(InputError, match="cannot write the report"):
        write_report(result, tmp_path)
