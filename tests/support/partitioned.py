"""Tables as partitioned Parquet, and results that must not depend on it."""

import numpy as np
import pytest

from opmetrics import evaluate
from tests.support.data import COSTS, GRADING, fleet, graded, on_sites, simulated


def write_parts(rows, folder, parts, seed=None):
    """Write a table as so many files, shuffled first if there is a seed."""
    folder.mkdir()
    rows = rows if seed is None else rows.sample(frac=1, random_state=seed)
    for number, chosen in enumerate(np.array_split(np.arange(len(rows)), parts)):
        rows.iloc[chosen].to_parquet(
            folder / f"part-{number:03}.parquet", index=False, row_group_size=700
        )
    return folder


def _rows(separation):
    rng = np.random.default_rng(7)
    return simulated(separation).assign(
        score=lambda rows: rows.score.round(3),  # ties between the classes
        w=rng.uniform(0.5, 2, 6000),
        price=rng.lognormal(1, 1, 6000),
        site=rng.choice(list("abc"), 6000),
        device=np.arange(6000) % 80,
        t=rng.integers(0, 500, 6000),
        ms=rng.lognormal(3, 0.5, 6000),
    )


def _streams(separation):
    return fleet(separation, entities=30, hours=400, spikes=0.01).drop(columns="split")


def _truths(separation):
    rows = _rows(separation)
    return rows.assign(label=rows.t, score=rows.t + 20 / separation * np.sin(rows.id))


_RAW = {"costs": COSTS, "calibration": "none"}
CASES = {
    "rows": (
        _rows,
        _RAW | {"base_rate": 0.02, "gate": {"slices": "site"}, "threshold": {"rule": "sweep"}},
    ),
    "weights": (
        _rows,
        _RAW
        | {
            "costs": {"false_positive": 1, "false_negative": "price"},
            "columns": {"weight": "w", "latency": "ms"},
            "latency": {"unit": "ms", "p95": "40ms", "workers": 2},
            "volume": "100 per s",
            "gate": {"slices": "site"},
        },
    ),
    "entities": (
        _rows,
        _RAW | {"columns": {"entity": "device"}, "threshold": {"value": 0.2, "min_recall": 0.5}},
    ),
    "blocks": (_rows, _RAW | {"columns": {"time": "t"}, "gate": {"unit": 10}}),
    "events": (
        _streams,
        _RAW
        | {
            "kind": "events",
            "columns": {"entity": "e", "time": "t"},
            "events": {"persistence": "auto", "rate": "1 per 20d"},
            "threshold": {"alert_budget": "9 per week per entity"},
        },
    ),
    "regression": (
        _truths,
        {
            "kind": "regression",
            "costs": {"under": 1, "over": "price"},
            "tolerance": 8,
            "regions": {"column": "site"},
        },
    ),
    "per unit": (_truths, {"kind": "regression", "costs": {"under": "3 per unit", "over": 2}}),
    "actions": (
        lambda separation: graded(separation).assign(site=_rows(separation).site),
        GRADING | {"gate": {"slices": "site"}},
    ),
    "segments": (
        lambda separation: on_sites(simulated(separation), [-2, 0, 2]),
        _RAW | {"threshold": {"by": "site", "rule": "sweep"}},
    ),
}

_APPROXIMATE = ("brier", "latency_p50", "latency_p95", "latency_p99")


def assert_as_in_memory(case, folder, scale):
    """Stream two tables that are partitioned differently, and compare with holding them whole."""
    make, policy = CASES[case]
    ours, theirs = make(3), make(2)
    paths = write_parts(ours, folder / "ours", 3), write_parts(theirs, folder / "theirs", 5, seed=1)
    streamed = evaluate(policy | {"scale": scale}, *paths, validate=False)
    whole = evaluate(policy, ours, theirs, validate=False)

    assert (streamed.verdict, streamed.data.test_rows) == (whole.verdict, whole.data.test_rows)
    assert streamed.comparison.to_dict() == pytest.approx(whole.comparison.to_dict(), rel=1e-11)
    assert [(c.name, c.outcome) for c in streamed.checks] == [
        (c.name, c.outcome) for c in whole.checks
    ]
    for one, other in zip(streamed.rivals[0].slices, whole.rivals[0].slices, strict=True):
        assert one.to_dict() == pytest.approx(other.to_dict())
    for one, other in (
        (streamed.challenger, whole.challenger),
        (streamed.champion, whole.champion),
    ):
        assert one.decision == other.decision
        assert [r.metrics for r in one.regions] == [pytest.approx(r.metrics) for r in other.regions]
        for key, value in other.metrics.items():
            assert one.metrics[key] == pytest.approx(
                value, rel=1e-2 if key in _APPROXIMATE else 1e-11
            ), key
