"""The evaluations whose answers release 0.2 gave, and how a decision is tried. Never edit them."""

from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

import opmetrics
from tests.release import cases
from tests.release.cases import COSTS, ROW_COSTS, SCALE, pair, write_parquet
from tests.release.tables import faults, parts, pumps, tools
from tests.release.v0_2.tables import CLASSES, fleet, grades, shifted, sites, spells, uniform


def unchanged(ours, theirs):
    return ours, theirs


@dataclass(frozen=True)
class Case:
    policy: dict
    models: tuple
    """What makes the challenger's table, and the champion's if there is one."""
    change: Callable = field(default=unchanged)
    """Alters the two tables, and writes any other that the policy names."""

    def tables(self):
        ours, theirs, *_ = [make() for make in self.models] + [None]
        return self.change(ours, theirs)

    def evaluate(self, folder):
        """Files are written to `folder`, and named relative to it."""
        with chdir(folder):
            ours, theirs = self.tables()
            if "scale" in self.policy:
                ours = write_parquet(ours, folder / "ours", 3)
                theirs = write_parquet(theirs.iloc[::-1], folder / "theirs", 2)
            return opmetrics.evaluate(self.policy, ours, theirs, validate=False)

    def guarded(self, **safeguards):
        return replace(self, policy=self.policy | {"safeguards": safeguards})

    def fresh_rows(self):
        """Rows that the decision was not derived from, with some of a segment that is new."""
        make = self.models[0].func
        if make in (fleet, pumps):
            rows = make(2.0, 99, entities=4, hours=75).sort_values("time", kind="stable")
            return rows.replace({"pump": {"P003": "new"}}).reset_index(drop=True)
        rows = make(2.0, 99, rows=200)
        return rows.assign(site=rows["site"].where(rows["id"] % 9 != 0, "new"))


def conduct(decision, rows):
    """What a decision does with some rows, all at once and one at a time."""
    if decision.actions is None:
        return cases.conduct(decision, rows)
    stream = decision.stream()
    return {
        "decide": decision.decide(rows).tolist(),
        "action": [stream.update(row).action for row in rows.to_dict("records")],
        "probability": decision.probability(rows.head(25)).tolist(),
    }


def draws():
    """The sum of each numeric column of one table of each shape."""
    shapes = (sites, fleet, grades, spells)
    sums = [make(2.0, 1).sum(numeric_only=True).to_dict() for make in shapes]
    return [*sums, float(uniform(100, 1).sum())]


BETTER, WORSE, EVEN = cases.BETTER, cases.WORSE, cases.EVEN
SITES, GRADES, TOOLS = pair(sites, 2.2, 1.4), pair(grades, 2.4, 1.5), pair(tools, 5, 7)
PUMPS = pair(pumps, 2.3, 1.3, entities=30, hours=250)
SPELLS = pair(spells, 2.2, 1.8, rows=8000)
SHIP = {"when_unproven": "ship"}
SCORES = {name: f"p_{name}" for name in CLASSES}
ACTION_COSTS = {
    "pass": {"ok": 0, "scratch": 30, "dent": 200},
    "review": 8,
    "scrap": {"ok": 40, "scratch": 25, "dent": 0},
}
THREE_WAYS = {"pass": {0: 0, 1: 45}, "review": 3, "scrap": {0: 10, 1: 0}}
PER_UNIT = {"under": "2 per unit", "over": "5 per unit"}
LATE = {"labels": "labels.csv"}
SAMPLED = LATE | {"labelling": {"probability": "chance"}}


def classification(models=BETTER, change=unchanged, **keys):
    return Case({"costs": COSTS} | keys, models, change)


def segments(models=SITES, *, threshold=None, **keys):
    return classification(models, threshold={"by": "site"} | (threshold or {}), **keys)


def events(models=PUMPS, change=unchanged, *, time="time", terms=None, **keys):
    policy = {
        "kind": "events",
        "costs": {"false_positive": 1, "false_negative": 12},
        "columns": {"entity": "pump", "time": time},
        "events": terms or {},
    }
    return Case(policy | keys, models, change)


def actions(models=GRADES, change=unchanged, *, columns=None, **keys):
    policy = {"kind": "actions", "costs": ACTION_COSTS}
    return Case(policy | {"columns": {"scores": SCORES} | (columns or {})} | keys, models, change)


def regression(models=TOOLS, change=unchanged, **keys):
    return Case({"kind": "regression", "costs": PER_UNIT} | keys, models, change)


def both(change):
    return lambda ours, theirs: (change(ours), change(theirs))


def our_scores(scores):
    return lambda ours, theirs: (ours.assign(score=scores(theirs)), theirs)


def their_scores(scores):
    return lambda ours, theirs: (ours, theirs.assign(score=scores(theirs)))


def labels_apart(chosen, *columns):
    """Moves the labels, and other columns, to a table that has only the chosen rows."""

    def change(ours, theirs):
        theirs.loc[chosen(theirs), ["id", "label", *columns]].to_csv("labels.csv", index=False)
        return ours.drop(columns=["label", *columns]), theirs.drop(columns=["label", *columns])

    return change


def most(rows):
    return uniform(len(rows), 1) < 0.8


def alarms(rows):
    return rows["score"] >= 1 / 7


def audit(*, rate=0.4, stated=0.4, unanswered=0):
    """The champion's alarms all have a label, and a random part of the other rows."""

    def change(ours, theirs):
        rows = theirs.assign(chance=np.where(alarms(theirs), 1, stated))
        rows = rows[alarms(rows) | (uniform(len(rows), 2) < rate)]
        rows = rows.assign(label=rows["label"].where(np.arange(len(rows)) >= unanswered))
        rows[["id", "label", "chance"]].to_csv("labels.csv", index=False)
        return ours.drop(columns="label"), theirs.drop(columns="label")

    return change


def unreviewed_as_negatives(ours, theirs):
    chance = np.where(alarms(theirs), 1, 0.3)
    label = theirs["label"] * (uniform(len(theirs), 2) < chance)
    return ours.assign(label=label, chance=chance), theirs.assign(label=label, chance=chance)


def a_fifth_too_young(rows):
    """Dates that are long past, or far ahead, so that today's date does not matter."""
    is_young = rows["id"] % 5 == 0
    time = rows["time"] - pd.Timedelta(days=3650)
    return rows.assign(
        time=time.mask(is_young, pd.Timestamp("2200-01-01")), label=rows["label"].mask(is_young, 0)
    )


def easy_in_spells(rows):
    """Every other run of 150 rows is so easy that each model's error is a fifth."""
    error = (rows["score"] - rows["label"]) / np.where(rows["id"] // 150 % 2, 5, 1)
    return rows.assign(score=(rows["label"] + error).round(3))


def events_apart(change=lambda found: found):
    def apart(ours, theirs):
        change(faults(ours)).to_csv("faults.csv", index=False)
        return ours.drop(columns="label"), theirs.drop(columns="label")

    return apart


def priced_moments(found):
    return found[["pump", "failed"]].assign(repair=6 + 3 * (found.index % 5))


def balancing_weights(rows):
    share = rows["label"].mean()
    return rows.assign(weight=np.where(rows["label"], 1 / share, 1 / (1 - share)).round(4))


def one_split_rescaled(rows):
    return rows["score"].where(rows["half"] == "test", (rows["score"] / 100).round(7))


def telling_price(rows):
    return rows.assign(price=(rows["price"] + 8 * rows["label"]).round(2))


def without_test_labels(rows):
    return rows.assign(label=rows["label"].where(rows["half"] == "calibration"))


def request(case, **options):
    return opmetrics.request_labels(case.policy, *case.tables(), **options)


UNLABELLED = classification(BETTER, both(without_test_labels), columns={"split": "half"})
REQUESTS = {
    "calibration-labelled": (UNLABELLED, {"budget": 600}),
    "another-seed": (UNLABELLED, {"budget": 400, "seed": 5}),
    "fixed-threshold": (
        classification(
            BETTER,
            both(lambda rows: rows.drop(columns="label")),
            threshold={"value": 0.2},
            calibration="none",
        ),
        {"budget": 500},
    ),
}


def answered_request(ours, theirs):
    asked = request(UNLABELLED, budget=600)
    truth = ours.set_index("id")["label"]
    asked.assign(label=asked["id"].map(truth)).to_csv("labels.csv", index=False)
    return without_test_labels(ours), without_test_labels(theirs)


FEATURES = {
    "segments": segments(volume="10000 per week", cost_unit="USD", gate={"slices": ["site"]}),
    "segments-worse": segments(pair(sites, 1.4, 2.2)),
    "segments-lone": segments(SITES[:1], gate={"slices": ["site"]}),
    "segments-alike": segments(BETTER),
    "segments-numbered": segments(threshold={"by": "line", "rule": "sweep"}, costs=ROW_COSTS),
    "segments-budget": segments(threshold={"alert_budget": "10%"}, base_rate="8%"),
    "segments-floor": segments(
        threshold={"min_recall": "90%"}, columns={"entity": "device", "weight": "weight"}
    ),
    "segments-logits": segments(score_type="logit", columns={"score": "logit", "time": "time"}),
    "segments-plain-scores": segments(score_type="score", columns={"score": "points"}),
    "segments-events": events(
        pair(fleet, 2.3, 1.3), terms={"persistence": "2/3"}, threshold={"by": "site"}
    ),
    "segments-each-entity": events(pair(fleet, 2.3, 1.3), threshold={"by": "pump"}),
    "segments-streamed": segments(scale=SCALE),
    "actions": actions(volume="7000 per week", cost_unit="USD"),
    "actions-worse": actions(pair(grades, 1.5, 2.4), gate={"slices": ["site"]}),
    "actions-even": actions(pair(grades, 2.0, 2.0)),
    "actions-lone": actions(GRADES[:1]),
    "actions-capacity": actions(volume="7000 per week", capacity={"review": "60 per day"}),
    "actions-capacities": actions(
        capacity={"review": "10%", "scrap": "5%"}, columns={"entity": "device", "weight": "weight"}
    ),
    "actions-shares": actions(base_rate={"ok": "95%", "scratch": "3%", "dent": "2%"}),
    "actions-logits": actions(
        score_type="logit", columns={"scores": {name: f"z_{name}" for name in CLASSES}}
    ),
    "actions-uncalibrated": actions(calibration="none"),
    "actions-one-score": Case({"kind": "actions", "costs": THREE_WAYS}, BETTER),
    "actions-one-score-capacity": Case(
        {"kind": "actions", "costs": THREE_WAYS, "capacity": {"review": "10%"}}, BETTER
    ),
    "actions-streamed": actions(scale=SCALE, capacity={"review": "10%"}),
    "several-positive-labels": classification(GRADES, positive_label=["scratch", "dent"]),
    "per-unit": regression(volume="500 per week"),
    "per-unit-worse": regression((partial(tools, 5, 1, bias=4), partial(tools, 6, 2))),
    "per-unit-even": regression(pair(tools, 6, 6), gate={"worst_miss": 900}),
    "per-unit-lone": regression(TOOLS[:1], tolerance="5%"),
    "per-unit-one-side": regression(
        costs={"under": "price", "over": "5 per unit"},
        tolerance={"under": 8, "over": 3},
        columns={"entity": "device", "weight": "weight"},
        gate={"slices": ["site"]},
    ),
    "per-unit-streamed": regression(scale=SCALE),
    "estimate": classification(pair(parts, 1.9, 1.8), gate=SHIP),
    "estimate-not-asked-for": classification(pair(parts, 1.9, 1.8)),
    "estimate-too-dear": classification(pair(parts, 1.65, 1.8), gate=SHIP),
    "estimate-not-needed": classification(gate=SHIP),
    "estimate-few-rows": classification(pair(parts, 2.2, 1.4, rows=220), gate=SHIP),
    "estimate-actions": actions(pair(grades, 2.2, 2.0), gate=SHIP),
    "estimate-per-unit": regression(pair(tools, 6, 6, rows=600), gate=SHIP),
    "late-labels": classification(BETTER, labels_apart(most), **LATE),
    "late-costs": classification(
        BETTER,
        labels_apart(most, "price", "weight"),
        costs=COSTS | {"false_negative": "price"},
        columns={"weight": "weight"},
        threshold={"rule": "sweep"},
        **LATE,
    ),
    "late-actions": actions(GRADES, labels_apart(most), **LATE),
    "late-per-unit": regression(TOOLS, labels_apart(most), **LATE),
    "immature-labels": classification(
        BETTER, both(a_fifth_too_young), columns={"time": "time"}, labelling={"mature_after": "30d"}
    ),
    "audit": classification(BETTER, audit(), volume="1000 per day", **SAMPLED),
    "audit-even": classification(EVEN, audit(), base_rate="10%", **SAMPLED),
    "audit-entities": classification(BETTER, audit(), columns={"entity": "device"}, **SAMPLED),
    "requested-labels": classification(
        BETTER,
        answered_request,
        columns={"split": "half"},
        labelling={"probability": "probability"},
        **LATE,
    ),
    "spells": classification(SPELLS, columns={"time": "time"}),
    "spells-by-row": classification(SPELLS, columns={"time": "time"}, gate={"unit": "row"}),
    "spells-budget": classification(
        SPELLS, columns={"time": "time"}, threshold={"alert_budget": "15%"}
    ),
    "spells-per-unit": regression(TOOLS, both(easy_in_spells), columns={"time": "id"}),
    "events-default-paging": events(volume="30 per hour"),
    "events-windows": events(
        time="cycle", terms={"time_unit": "h", "before": "2h", "after": "1h", "min_lead": "2h"}
    ),
    "events-priced-moments": events(
        PUMPS,
        events_apart(priced_moments),
        terms={"table": "faults.csv", "columns": {"at": "failed"}, "before": "7h", "after": "1h"},
        costs={"false_positive": 1, "false_negative": "repair"},
    ),
    "events-one-stream": events(
        pair(pumps, 2.3, 1.3, entities=1, hours=6000), columns={"time": "time"}
    ),
}

# A mistake for each safeguard that needs no registry. These hold whatever the policy says.
ALWAYS = {
    "inverted_scores": classification(BETTER, their_scores(lambda r: (1 - r["score"]).round(5))),
    "same_scores": classification(BETTER, our_scores(lambda rows: rows["score"].round(4))),
    "uninformative": classification(threshold={"value": 0.0}, calibration="none"),
    "unlabelled_disagreements": classification(
        BETTER, labels_apart(alarms), calibration="none", **LATE
    ),
    "unanswered_rows": classification(BETTER, audit(unanswered=12), **SAMPLED),
}
# These hold only under `safeguards.strict`.
IF_STRICT = {
    "costs_reveal_label": classification(BETTER, both(telling_price), costs=ROW_COSTS),
    "class_scores": classification(BETTER, their_scores(lambda rows: 1.0 * alarms(rows))),
    "top_class_scores": classification(
        BETTER, their_scores(lambda rows: (0.5 + rows["score"] / 2).round(6))
    ),
    "no_signal": classification(BETTER, their_scores(lambda rows: rows["score"].to_numpy()[::-1])),
    "wrong_scale": classification(
        BETTER, their_scores(one_split_rescaled), columns={"split": "half"}
    ),
    "too_good": classification(
        BETTER, our_scores(lambda rows: shifted(rows["score"], 9 * rows["label"] - 3))
    ),
    "repeated_rows": classification(
        BETTER, both(lambda rows: pd.concat([rows.head(300)[["label", "score"]]] * 12))
    ),
    "selective_labels": classification(
        BETTER,
        labels_apart(lambda rows: (rows["score"] > 0.03) | (uniform(len(rows), 3) < 0.5)),
        **LATE,
    ),
    "wrong_probabilities": classification(
        BETTER, unreviewed_as_negatives, labelling={"probability": "chance"}
    ),
    "balanced_weights": classification(
        BETTER, both(balancing_weights), columns={"weight": "weight"}
    ),
    "incomplete_events": events(
        PUMPS,
        events_apart(lambda found: found[found["closed"] < "2026-01-07"]),
        terms={"table": "faults.csv", "columns": {"start": "opened", "end": "closed"}},
    ),
}
MISTAKES = {
    **ALWAYS,
    **{code: case.guarded(strict=True) for code, case in IF_STRICT.items()},
    **{f"{code}-lenient": case for code, case in IF_STRICT.items()},
    "accepted": IF_STRICT["class_scores"].guarded(strict=True, accept=["class_scores"]),
    "accepted-though-certain": ALWAYS["inverted_scores"].guarded(accept=["inverted_scores"]),
    "another-accepted": IF_STRICT["too_good"].guarded(strict=True, accept=["no_signal"]),
    "strict-and-honest": classification().guarded(strict=True),
    "held-and-blocked": classification(WORSE, our_scores(lambda r: (1 - r["score"]).round(5))),
    "misstated-chances": classification(BETTER, audit(stated=0.1), **SAMPLED),
    "swapped-classes": actions(
        GRADES, lambda ours, theirs: (ours, theirs.assign(p_ok=theirs.p_dent, p_dent=theirs.p_ok))
    ),
    "other-units": regression(TOOLS, their_scores(lambda rows: rows["score"] * 24)).guarded(
        strict=True
    ),
}
CASES = FEATURES | MISTAKES
