"""The evaluations whose answers release 0.1 gave, and how a decision is tried. Never edit them."""

from contextlib import chdir
from dataclasses import dataclass
from functools import partial

import numpy as np

import opmetrics
from tests.release.tables import faults, parts, pumps, tools


@dataclass(frozen=True)
class Case:
    policy: dict
    challenger: partial
    champion: partial | None = None

    def evaluate(self, folder):
        """Files are written to `folder`, and named relative to it."""
        ours, theirs = self.challenger(), self.champion and self.champion()
        if column := self.policy.get("columns", {}).get("champion_score"):
            ours, theirs = ours.assign(**{column: theirs["score"]}), None
        with chdir(folder):
            if events := self.policy.get("events", {}).get("table"):
                faults(ours).to_csv(events, index=False)
                ours, theirs = ours.drop(columns="label"), theirs.drop(columns="label")
            if "scale" in self.policy:
                ours = write_parquet(ours, folder / "ours", 3)
                theirs = write_parquet(theirs.iloc[::-1], folder / "theirs", 2)
            return opmetrics.evaluate(self.policy, ours, theirs, validate=False)

    def fresh_rows(self):
        """Rows that the decision was not derived from, in time order, with entities mixed."""
        make = self.challenger.func
        size = {"entities": 3, "hours": 100} if make is pumps else {"rows": 200}
        return make(2.0, 99, **size).sort_values("time", kind="stable").reset_index(drop=True)


def write_parquet(rows, folder, files):
    folder.mkdir()
    for number, chosen in enumerate(np.array_split(np.arange(len(rows)), files)):
        rows.iloc[chosen].to_parquet(folder / f"{number}.parquet", index=False, row_group_size=900)
    return folder.name


def conduct(decision, rows):
    """What a decision does with some rows. Each list of booleans is a text of 0 and 1."""
    stream = decision.stream()
    steps = [stream.update(row) for row in rows.to_dict("records")]
    flags = {
        "decide": decision.decide(rows),
        "escalate": decision.escalate(rows),
        "alarm": [step.alarm for step in steps],
        "page": [step.page for step in steps],
    }
    found = {name: "".join(str(int(flag)) for flag in each) for name, each in flags.items()}
    try:
        return found | {"probability": decision.probability(rows.head(25)).tolist()}
    except opmetrics.InputError:
        return found | {"probability": None}


def draws():
    """The sum of each numeric column of one table of each shape."""
    return [make(2.0, 1).sum(numeric_only=True).to_dict() for make in (parts, pumps, tools)]


def pair(make, challenger, champion, **shape):
    return partial(make, challenger, 1, **shape), partial(make, champion, 2, **shape)


COSTS = {"false_positive": 1, "false_negative": 6}
ROW_COSTS = {"false_positive": "handling", "false_negative": "price"}
BETTER, WORSE, EVEN = pair(parts, 2.2, 1.4), pair(parts, 1.4, 2.2), pair(parts, 1.8, 1.8)
BOLD = {"score": "bold"}
SCALE = {"partition_rows": 1500}


def classification(models=BETTER, **keys):
    return Case({"costs": COSTS} | keys, *models)


def events(models=None, *, time="time", columns=None, terms=None, **keys):
    policy = {
        "kind": "events",
        "costs": {"false_positive": 1, "false_negative": 12},
        "columns": {"entity": "pump", "time": time} | (columns or {}),
        "events": {"realert_after": "12h"} if terms is None else terms,
    }
    return Case(policy | keys, *(models or pair(pumps, 2.3, 1.3)))


def regression(models=None, **keys):
    policy = {"kind": "regression", "costs": {"under": 2, "over": 5}, "tolerance": 8}
    return Case(policy | keys, *(models or pair(tools, 5, 7)))


CASES = {
    "min-cost": classification(volume="10000 per week", cost_unit="USD", model="inspection"),
    "worse": classification(WORSE),
    "even": classification(EVEN),
    "wide-margin": classification(EVEN, gate={"margin": "40%", "confidence": 0.9}),
    "few-rows": classification(pair(parts, 2.2, 1.4, rows=220)),
    "lone": classification(BETTER[:1], volume="50 per hour"),
    "champion-column": classification(columns={"champion_score": "old"}),
    "named-split-and-label": classification(
        columns={"split": "half", "label": "state"}, positive_label="faulty"
    ),
    "four-costs": classification(costs=COSTS | {"true_positive": 0.5, "true_negative": -0.1}),
    "sweep": classification(threshold={"rule": "sweep"}),
    "use-budget": classification(threshold={"rule": "use_budget", "alert_budget": "12%"}),
    "fixed": classification(threshold={"value": 0.2}, calibration="none"),
    "fixed-breaks-floor": classification(threshold={"value": 0.6, "min_recall": "80%"}),
    "budget": classification(volume="1000 per day", threshold={"alert_budget": "50 per 8h"}),
    "recall-floor": classification(threshold={"min_recall": "92%"}),
    "precision-floor": classification(threshold={"min_precision": "60%"}),
    "precision-floor-on-the-sample": classification(
        threshold={"rule": "sweep", "min_precision": "70%", "confidence": None}
    ),
    "limits-clash": classification(threshold={"alert_budget": "5%", "min_recall": "90%"}),
    "platt": classification(calibration="platt", columns=BOLD),
    "beta": classification(calibration="beta", columns=BOLD),
    "isotonic": classification(calibration="isotonic", columns=BOLD),
    "temperature": classification(calibration="temperature", columns=BOLD),
    "uncalibrated": classification(calibration="none"),
    "calibrated-at": classification(calibration="none", calibrated_at=0.15, base_rate="5%"),
    "base-rate": classification(base_rate="4%", threshold={"alert_budget": "4%"}),
    "logits": classification(score_type="logit", columns={"score": "logit"}),
    "plain-scores": classification(score_type="score", columns={"score": "points"}),
    "plain-scores-swept": classification(
        score_type="score",
        columns={"score": "points"},
        calibration="none",
        threshold={"rule": "sweep"},
    ),
    "weights": classification(columns={"weight": "weight"}, threshold={"min_recall": "90%"}),
    "row-costs": classification(costs=ROW_COSTS, gate={"worst_miss": 40}),
    "row-costs-budget": classification(costs=ROW_COSTS, threshold={"alert_budget": "15%"}),
    "row-costs-floor": classification(costs=ROW_COSTS, threshold={"min_recall": "93%"}),
    "entities": classification(
        columns={"entity": "device", "time": "time"}, threshold={"alert_budget": "20%"}
    ),
    "time-blocks": classification(columns={"time": "time"}, gate={"unit": "1d"}),
    "slices": classification(gate={"slices": ["site"]}),
    "slices-worse": classification(WORSE, gate={"slices": ["site"]}, base_rate="10%"),
    "latency": classification(
        columns={"latency": "ms"},
        volume="60 per s",
        latency={"unit": "ms", "p95": "60ms", "deadline": "50ms", "max_late": "5%", "workers": 2},
    ),
    "latency-missed": classification(
        (partial(parts, 2.2, 1, ms=45), BETTER[1]),
        columns={"latency": "ms"},
        latency={"unit": "ms", "p50": "30ms", "p99": "200ms"},
    ),
    "cascade": classification(columns={"second_score": "second"}, cascade={"escalation_cost": 0.1}),
    "cascade-fixed-first-stage": classification(
        WORSE,
        columns={"second_score": "second"},
        cascade={"escalation_cost": 0.1, "escalate_at": 0.05},
        threshold={"alert_budget": "15%"},
        base_rate="10%",
    ),
    "events": events(volume="40 per hour"),
    "events-worse": events(pair(pumps, 1.3, 2.3), gate={"slices": ["site"]}),
    # Release 0.1 took 6h here by default, which paged a perfect model twice for one event.
    "events-even": events(pair(pumps, 2.0, 2.0), terms={"realert_after": "6h"}),
    "events-lone": events(pair(pumps, 2.3, 1.3)[:1]),
    "events-table": events(
        terms={
            "table": "faults.csv",
            "columns": {"start": "opened", "end": "closed", "at": "failed"},
            "realert_after": "12h",
            "min_lead": "1h",
        }
    ),
    "events-auto": events(terms={"persistence": "auto", "realert_after": "12h"}),
    "events-lead": events(
        terms={"persistence": "2/3", "min_lead": "3h", "merge_within": "2h", "realert_after": "8h"}
    ),
    "events-rate": events(
        terms={"rate": "1 per 10d", "realert_after": "12h"}, volume="40 per hour"
    ),
    "events-budget": events(threshold={"alert_budget": "3 per week per entity"}),
    "events-floor": events(threshold={"min_recall": "90%"}),
    "events-fixed": events(
        terms={"persistence": "2/4", "realert_after": "6h"}, threshold={"value": 0.3}
    ),
    "events-few-entities": events(pair(pumps, 2.3, 1.3, entities=8, hours=2000)),
    "events-numeric-time": events(
        time="cycle", terms={"persistence": "2/3", "min_lead": 2, "realert_after": 12}
    ),
    "events-cascade": events(
        pair(pumps, 2.3, 1.3, entities=30, hours=150),
        columns={"second_score": "second"},
        cascade={"escalation_cost": 0.02},
    ),
    "regression": regression(volume="500 per week"),
    "regression-worse": regression(
        (partial(tools, 5, 1, bias=4), partial(tools, 6, 2)),
        tolerance={"under": 13, "over": 8},
        regions={"edges": [70, 100, 130]},
    ),
    "regression-even": regression(pair(tools, 6, 6), regions={"column": "load", "edges": [50]}),
    "regression-lone": regression(pair(tools, 5, 7)[:1], tolerance="allowed"),
    "regression-relative": regression(
        tolerance="8%", columns={"entity": "device"}, gate={"slices": ["site"]}
    ),
    "regression-row-costs": regression(
        costs={"under": 2, "over": "price"},
        columns={"weight": "weight", "latency": "ms"},
        latency={"unit": "ms"},
        regions={"column": "site"},
    ),
    "streamed": classification(scale=SCALE, base_rate="5%", gate={"slices": ["site"]}),
    "streamed-entities": classification(
        WORSE,
        scale=SCALE,
        costs=ROW_COSTS,
        columns={"entity": "device", "weight": "weight", "latency": "ms"},
        latency={"unit": "ms", "p95": "60ms"},
        threshold={"alert_budget": "20%"},
    ),
    "streamed-cascade": classification(
        scale=SCALE, columns={"second_score": "second"}, cascade={"escalation_cost": 0.1}
    ),
    "streamed-events": events(
        scale={"partition_rows": 6000}, terms={"persistence": "auto", "realert_after": "12h"}
    ),
    "streamed-regression": regression(scale=SCALE, regions={"column": "site"}),
}
