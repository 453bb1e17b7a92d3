"""Each group's rates, and the limit on their ratio."""

import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import beta

from opmetrics import InputError, Result, evaluate
from opmetrics.report.markdown import to_markdown
from tests.support.data import simulated

POLICY = {"costs": {"false_positive": 1, "false_negative": 9}, "calibration": "none"}
LIMIT = {"by": "sex", "metric": "fpr", "max_ratio": 1.25}


def people(separation, bias=0.0):
    rng, rows = np.random.default_rng(6), simulated(separation).drop(columns="split")
    sex, area = rng.choice(["f", "m"], 6000), rng.choice(["north", "south", "west"], 6000)
    score = expit(logit(rows.score) + bias * (sex == "m"))
    return rows.assign(sex=sex, area=area, score=score, w=rng.uniform(0.5, 2, 6000))


def run(rows, champion=None, parity=LIMIT, **keys):
    return evaluate(POLICY | {"gate": {"parity": parity}} | keys, rows, champion, validate=False)


@pytest.mark.locked
@pytest.mark.parametrize("scale", [None, {"partition_rows": 2000}])
def test_the_rates_equal_fairlearns(scale, tmp_path):
    from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate
    from sklearn.metrics import precision_score, recall_score

    tables = people(3, bias=1), people(2)
    paths = [tmp_path / f"{name}.parquet" for name in ("new", "old")]
    for rows, path in zip(tables, paths, strict=True):
        rows.to_parquet(path)
    crossed = LIMIT | {"by": ["sex", "area"]}
    result = run(*paths, parity=crossed, columns={"weight": "w"}, scale=scale)
    oracles = {
        "alert_rate": selection_rate,
        "fpr": false_positive_rate,
        "recall": recall_score,
        "precision": precision_score,
        "cost_per_row": lambda y, alarm, sample_weight: np.average(
            (y != alarm) * np.where(y, 9, 1), weights=sample_weight
        ),
    }
    for rows, model in zip(tables, (result.challenger, result.champion), strict=True):
        frame = MetricFrame(
            metrics=oracles,
            y_true=rows.label,
            y_pred=(rows.score >= 0.1) * 1,
            sensitive_features=rows[["sex", "area"]],
            sample_params={name: {"sample_weight": rows.w} for name in oracles},
        )
        assert len(model.groups) == 6 and sum(group.rows for group in model.groups) == 6000
        for group in model.groups:
            expected = frame.by_group.loc[tuple(group.value.split(", "))].to_dict()
            assert group.metrics == pytest.approx(expected)
        assert model.parity[0].ratio == pytest.approx(1 / frame.ratio()["fpr"])


def test_a_cheaper_model_is_blocked_just_where_the_exact_bounds_prove_a_breach():
    new, old = people(3, bias=2), people(1)
    alarms = (new.score >= 0.1)[new.label == 0].groupby(new.sex).agg(["sum", "size"])
    (k_f, n_f), (k_m, n_m) = alarms.to_numpy()
    proven = beta.ppf(0.025, k_m, n_m - k_m + 1) / beta.ppf(0.975, k_f + 1, n_f - k_f)
    blocked, doubted = (run(new, old, LIMIT | {"max_ratio": proven * x}) for x in (0.999, 1.001))
    assert (blocked.verdict, doubted.verdict) == ("block", "promote")
    assert any("chance could" in warning for warning in doubted.warnings)
    assert "sex: m" in to_markdown(Result.from_json(blocked.to_json()))


def test_entities_are_the_units():
    """All the excess comes from one entity of twenty."""
    rows = people(3).assign(e=lambda rows: rows.sex + (rows["id"] % 20).astype(str))
    rows = rows.assign(score=rows.score.where(rows.e != "m0", 0.9 + rows.score / 20))
    outcomes = [
        run(rows, columns=columns, parity=LIMIT | {"max_ratio": 1.1}).checks[0].outcome
        for columns in ({}, {"entity": "e"})
    ]
    assert outcomes == ["fail", "pass"]


def test_a_rate_that_cannot_be_compared_promotes_nothing():
    new, old = (
        rows.assign(label=rows.label * (rows.sex == "f")) for rows in (people(3), people(1))
    )
    assert run(new, old, LIMIT | {"metric": "recall"}).verdict == "inconclusive"


def test_slices_and_segments_are_groups_too():
    keys = {"gate": {"slices": "area"}, "threshold": {"by": "sex"}, "calibration": "auto"}
    found = evaluate(POLICY | keys, people(2), validate=False).challenger
    assert [group.value for group in found.groups] == ["north", "south", "west", "f", "m"]
    cost = sum(group.rows * group.metrics["cost_per_row"] for group in found.groups[3:])
    assert cost == pytest.approx(found.metrics["cost_total"])


@pytest.mark.parametrize("values", [1, 51])
def test_one_group_or_very_many_are_refused(values):
    with pytest.raises(InputError, match=f"have {values} by sex"):
        run(people(2).assign(sex=np.arange(6000) % values))


def test_the_limit_binds_a_new_threshold_even_if_the_live_one_breaks_it(project):
    project.promote(1, people(3, bias=2))
    project.set(gate={"parity": LIMIT})
    project.price_miss(5)
    assert (project.rethreshold().verdict, project.live) == ("block", (1, 0.1))
