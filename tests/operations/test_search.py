"""Many candidates: one is chosen on the calibration rows, and only that one is judged."""

import numpy as np
import pandas as pd
import pytest

from opmetrics import InputError, evaluate, select
from opmetrics.report.html import to_html
from opmetrics.report.markdown import to_markdown
from tests.support.data import GRADING, fleet, graded, simulated, table

POLICY = {"costs": {"false_positive": 1, "false_negative": 9}, "calibration": "none"}


def run(candidates, champion=None, **keys):
    return select(POLICY | keys, candidates, champion, validate=False)


def cost_of(rows):
    alarm, label = rows.score >= 0.1, rows.label == 1
    return (1 * (alarm & ~label) + 9 * (label & ~alarm)).mean()


def test_the_cheapest_on_the_calibration_rows_is_judged_and_no_other():
    tables = {f"m{seed}": simulated(2, noise_seed=seed) for seed in range(8)}
    on = {
        split: {name: cost_of(rows[rows.split == split]) for name, rows in tables.items()}
        for split in ("calibration", "test")
    }
    order = sorted(tables, key=on["calibration"].get)
    assert order[0] != min(tables, key=on["test"].get)
    result, alone = run(tables, simulated(1)), evaluate(POLICY, tables[order[0]], simulated(1))
    assert [(c.name, c.chosen) for c in result.candidates] == [(n, n == order[0]) for n in order]
    assert {c.name: c.cost_per_row for c in result.candidates} == pytest.approx(on["calibration"])
    assert (result.verdict, result.comparison) == ("promote", alone.comparison)
    assert all(order[-1] in view(result) for view in (to_html, to_markdown))


@pytest.mark.parametrize("gate", [{}, {"rows": "all"}])
def test_a_search_halves_the_rows_even_where_nothing_is_fitted(gate):
    tables = {name: simulated(skill).drop(columns="split") for name, skill in (("a", 1), ("b", 2))}
    data = run(tables, gate=gate).data
    assert data.calibration_rows + data.test_rows == 6000 and 2800 < data.test_rows < 3200
    only = run({"b": tables["b"]})
    assert (only.data.test_rows, only.candidates[0].chosen) == (6000, True)


def test_a_candidate_that_cannot_meet_the_limits_is_passed_over():
    tables = {"slow": simulated(3).assign(ms=50), "quick": simulated(2).assign(ms=5)}
    keys = {"columns": {"latency": "ms"}, "latency": {"unit": "ms", "p95": "10ms"}}
    quick, slow = run(tables, **keys).candidates
    assert (quick.name, quick.chosen, quick.passed_over) == ("quick", True, None)
    assert slow.cost_per_row < quick.cost_per_row and "p95" in slow.passed_over


TRUTH = np.arange(1000.0)
EVENTS = {"kind": "events", "columns": {"entity": "e", "time": "t"}, "calibration": "auto"}
REGRESSION = {"kind": "regression", "costs": {"under": "1 per unit", "over": "1 per unit"}}


@pytest.mark.parametrize(
    ("policy", "make"),
    [
        (POLICY | EVENTS, lambda skill: fleet(skill, hours=200)),
        (GRADING, graded),
        (REGRESSION, lambda skill: table(TRUTH + 9 / skill, TRUTH)),
    ],
    ids=["events", "actions", "regression"],
)
def test_every_kind_has_a_search(policy, make):
    result = select(policy, {"weak": make(1), "strong": make(3)}, validate=False)
    assert [each.name for each in result.candidates] == ["strong", "weak"]
    assert "strong (chosen)" in to_markdown(result)


def test_a_search_may_be_streamed(tmp_path):
    tables = {name: tmp_path / f"{name}.parquet" for name in ("weak", "strong")}
    for skill, path in enumerate(tables.values(), start=1):
        simulated(skill).drop(columns="split").sample(frac=1, random_state=skill).to_parquet(path)
    costs = [
        [each.cost_per_row for each in run(tables, scale=scale).candidates]
        for scale in (None, {"partition_rows": 2000})
    ]
    assert costs[1] == pytest.approx(costs[0])


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda rows: rows[1:], "lacks 1 of"),
        (lambda rows: rows.assign(id=rows.id.replace(7, -7)), "lacks 1 of"),
        (lambda rows: rows.assign(label=rows.label.where(rows.id != 7, 1 - rows.label)), "label"),
        (lambda rows: rows.assign(split=rows.split.where(rows.id != 7, "calibration")), "split"),
        (lambda rows: "nowhere.csv", "nowhere.csv"),
    ],
)
def test_a_loser_on_other_rows_is_refused_too(change, said):
    with pytest.raises(InputError, match=f"Candidate weak: .*{said}"):
        run({"strong": simulated(3), "weak": change(simulated(1))})


@pytest.mark.parametrize("candidates", [{}, ["a.csv"], dict.fromkeys(range(101), pd.DataFrame())])
def test_too_few_or_too_many_candidates_are_refused(candidates):
    with pytest.raises(InputError, match="candidates"):
        run(candidates)


def test_the_gate_promotes_the_winner_and_the_schedule_tries_no_runner_up(project):
    project.promote(1, 1)
    for version, skill in ((2, 2), (3, 3), (4, 2.5)):
        project.write(version, skill)
    result = project.gate("2-4")
    assert (result.action, project.champion) == ("promoted", 3)
    assert [each.version for each in result.candidates] == [3, 4, 2]
    runs = [
        run.data for run in project.runs() if run.data.tags.get("opmetrics.role") == "candidate"
    ]
    assert {run.params["name"]: run.metrics["cost_per_row"] for run in runs} == pytest.approx(
        {each.name: each.cost_per_row for each in result.candidates}
    )
    assert project.gate(None) is None
    assert any("lost an earlier search to v3" in each for each in project.gate(4).warnings)
    again = project.gate([2, "@champion"])
    assert (again.verdict, again.action, again.candidates[0].version) == (None, "none", 3)


def test_a_schedule_searches_all_new_versions_once(project):
    project.set(gate={"candidates": "all"})
    project.promote(1, 3)
    for skills, verdict, searched in (((2, 1), "block", [2, 3]), ((1, 4), "promote", [5, 4])):
        for skill in skills:
            project.write(project.add_version(), simulated(skill, noise_seed=1))
        result = project.gate(None)
        assert (result.verdict, [each.version for each in result.candidates]) == (verdict, searched)
        assert project.gate(None) is None


def test_an_alias_serves_wherever_a_version_does(project):
    project.set(alias="shadow")
    project.promote(1, 2)
    project.set(alias=None, gate={"candidates": "@shadow"})
    assert (project.gate(None).action, project.champion) == ("promoted", 1)
    assert project.gate(None) is None
    project.write(2, 1.5)
    project.set(alias="third", gate={"baseline": "@champion"})
    refused = project.gate(2, first=True)
    assert (refused.verdict, refused.decided_by) == ("block", "baseline")
    for wrong, said in (("@shadwo", '"@shadow"'), ("4-2", "2-4"), ("new", "12-31"), ([], "empty")):
        with pytest.raises(InputError, match=said):
            project.gate(wrong)
