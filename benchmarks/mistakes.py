"""Ordinary mistakes with simulated tables, and the honest tables that look like them.

Each trial draws the table's size, its base rate and the champion's skill afresh. In a mistake the
challenger is truly the worse model, so any promote is wrong.
"""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from opmetrics.metrics.arrays import Floats

Rng = np.random.Generator
_LABELS = tempfile.TemporaryDirectory(prefix="opmetrics-benchmark-")


@dataclass(frozen=True)
class Case:
    policy: dict[str, Any]
    challenger: pd.DataFrame
    champion: pd.DataFrame
    on_record: pd.DataFrame | None = field(default=None)
    """The champion's table when it went live, for a case that needs a registry."""

    def scored(self, challenger: Any = None, champion: Any = None) -> "Case":
        """The case with other scores for either model."""
        new, old = self.challenger, self.champion
        return replace(
            self,
            challenger=new if challenger is None else new.assign(score=challenger),
            champion=old if champion is None else old.assign(score=champion),
        )

    def each(self, change: Callable[[pd.DataFrame], pd.DataFrame], **keys: Any) -> "Case":
        """The case with the same change to both tables, and further keys in the policy."""
        return Case(self.policy | keys, change(self.challenger), change(self.champion))


def _pair(rng: Rng, label: Any, gain: float, low: float = 1.4) -> tuple[Floats, Floats]:
    """Calibrated scores whose noise correlates as after a retrain. `gain` is in separation."""
    separation, shared = rng.uniform(low, 3.0), rng.normal(size=len(label))

    def scores(d: float) -> Floats:
        reading = 0.8 * shared + rng.normal(d * label, 0.6)
        return np.asarray(expit(d * reading - d * d / 2 + logit(label.mean())))

    return scores(separation + gain), scores(separation)


def classifiers(rng: Rng, gain: float) -> Case:
    """From 150 to 1,500 positives, at a base rate from 3% to 30%."""
    rate, positives = np.exp(rng.uniform(np.log([0.03, 150]), np.log([0.3, 1500])))
    label = rng.random(min(round(positives / rate), 12_000)) < rate
    table = pd.DataFrame({"id": np.arange(len(label)), "label": label})
    new, old = _pair(rng, label, gain)
    costs = {"false_positive": 1, "false_negative": round(1 / rate)}
    return Case({"costs": costs}, table.assign(score=new), table.assign(score=old))


def detectors(rng: Rng, gain: float) -> Case:
    """30 entities of 200 rows, with events of 5 rows."""
    label = ((rng.random((30, 20, 1)) < 0.25) & (np.arange(10) < 5)).ravel()
    table = pd.DataFrame({"e": np.repeat(range(30), 200), "t": np.tile(range(200), 30)})
    new, old = _pair(rng, label, gain)
    policy = {"kind": "events", "columns": {"entity": "e", "time": "t"}}
    return Case(
        policy | {"costs": {"false_positive": 1, "false_negative": 9}},
        table.assign(label=label, score=new),
        table.assign(label=label, score=old),
    )


def forecasters(rng: Rng, gain: float) -> Case:
    """Normal errors against a band of 10, on a truth that is log-normal about 1,000."""
    truth, spread = rng.lognormal(7, 0.4, rng.integers(500, 4000)), rng.uniform(6, 15)
    table = pd.DataFrame({"id": np.arange(len(truth)), "label": truth})
    new, old = (rng.normal(truth, spread * factor) for factor in (np.exp(-gain), 1))
    policy = {"kind": "regression", "tolerance": 10, "costs": {"under": 1, "over": 3}}
    return Case(policy, table.assign(score=new), table.assign(score=old))


def _labelled(case: Case, chosen: Any, chance: Any = None) -> Case:
    """The case with labels for the chosen rows alone, in a table of their own."""
    path = Path(_LABELS.name, "labels.parquet")
    case.champion[chosen][["id", "label"]].to_parquet(path)
    keys = {"labels": str(path), "labelling": {"probability": None if chance is None else "p"}}
    return case.each(lambda rows: rows.drop(columns="label").assign(p=chance), **keys)


def _priced_by(case: Case, cost: Any) -> Case:
    costs = {"false_positive": 1, "false_negative": "claim"}
    return case.each(lambda rows: rows.assign(claim=cost), costs=costs)


def _champion(change: Callable[[Any, Rng], Any]) -> Callable[[Case, Rng], Case]:
    return lambda case, rng: case.scored(champion=change(case.champion.score.to_numpy(), rng))


def _alarms(case: Case) -> Any:
    return case.champion.score >= 1 / (1 + case.policy["costs"]["false_negative"])


def _label_as_score(case: Case, rng: Rng) -> Case:
    return case.scored(challenger=case.champion.label * 1.0)


def _leaked_label(case: Case, rng: Rng) -> Case:
    return case.scored(challenger=expit(rng.normal(8 * case.champion.label - 4)))


def _repeated(case: Case, rng: Rng) -> Case:
    return case.each(lambda rows: pd.concat([rows.head(400).drop(columns="id")] * 20))


def _oversampled(case: Case, rng: Rng) -> Case:
    return case.each(lambda rows: pd.concat([rows, *[rows[rows.label]] * 4]).drop(columns="id"))


def _claims(case: Case, rng: Rng) -> Case:
    noise = case.scored(challenger=rng.random(len(case.champion)))
    return _priced_by(noise, case.champion.label * case.policy["costs"]["false_negative"])


def _only_alarms_labelled(case: Case, rng: Rng) -> Case:
    """The challenger is the better where the champion alarms, and alarms on all else."""
    alarms, rows = _alarms(case), case.champion
    better = expit(logit(rows.score) + rng.normal(2.0 * rows.label - 1))
    return _labelled(case.scored(challenger=np.where(alarms, better, 0.99)), alarms)


def _swapped_files(case: Case, rng: Rng) -> Case:
    return Case(case.policy, case.champion, case.challenger, on_record=case.champion)


def _overwritten(case: Case, rng: Rng) -> Case:
    worse = expit(logit(case.challenger.score) + rng.normal(0, 2, len(case.champion)))
    return replace(case.scored(champion=worse), on_record=case.champion)


def _all_outside(case: Case, rng: Rng) -> Case:
    return case.scored(challenger=1e9, champion=case.champion.label + 11)


def _low_ones_zeroed(case: Case, rng: Rng) -> Case:
    rows = case.champion
    return case.scored(challenger=rows.score.where(rows.score >= rows.label - 10, 0))


def _partly_filled(score: Any, rng: Rng) -> Any:
    return np.where(rng.random(len(score)) < rng.uniform(0.2, 0.5), 0, score)


def _one_split_rescaled(case: Case, rng: Rng) -> Case:
    split = rng.choice(["calibration", "test"], len(case.champion))
    score = np.where(split == rng.choice(split), case.champion.score / 100, case.champion.score)
    return case.scored(champion=score).each(lambda rows: rows.assign(split=split))


def _uncalibrated_and_rescaled(case: Case, rng: Rng) -> Case:
    squashed = case.scored(champion=0.4 + case.champion.score / 2)
    return replace(squashed, policy=case.policy | {"calibration": "none"})


def _second_stage_inverted(case: Case, rng: Rng) -> Case:
    second = expit(rng.normal(3.5 * case.champion.label - 3))
    keys = {"columns": {"second_score": "xray"}, "cascade": {"escalation_cost": 0.05}}
    return Case(
        case.policy | keys,
        case.challenger.assign(xray=second),
        case.champion.assign(xray=1 - second),
    )


def _unreviewed_as_negatives(case: Case, rng: Rng) -> Case:
    chance = np.where(_alarms(case), 1, 0.05)
    label = case.champion.label & (rng.random(len(chance)) < chance)
    keys = {"labelling": {"probability": "chance"}}
    return case.each(lambda rows: rows.assign(label=label, chance=chance), **keys)


def _training_weights(case: Case, rng: Rng) -> Case:
    label = case.champion.label
    weight = np.where(label, 1 / label.mean(), 1 / (1 - label.mean()))
    return case.each(lambda rows: rows.assign(w=weight), columns={"weight": "w"})


Make = Callable[[Rng, float], Case]
Change = Callable[[Case, Rng], Case]

_OTHER_CLASS = _champion(lambda score, rng: 1 - score)
_SHUFFLED = _champion(lambda score, rng: rng.permutation(score))
_ZERO = _champion(lambda score, rng: 0.0)
_CLASSES = _champion(lambda score, rng: 1.0 * (score > 0.5))

MISTAKES: dict[str, tuple[Make, Change]] = {
    "The champion's table has 1 - p": (classifiers, _OTHER_CLASS),
    "Its scores are shuffled": (classifiers, _SHUFFLED),
    "They are all 0": (classifiers, _ZERO),
    "They are `score > 0.5`": (classifiers, _CLASSES),
    "They are `max(p, 1 - p)`": (classifiers, _champion(lambda s, rng: np.maximum(s, 1 - s))),
    "A part of them is filled with 0": (classifiers, _champion(_partly_filled)),
    "One split's are divided by 100": (classifiers, _one_split_rescaled),
    "They are rescaled, with `calibration: none`": (classifiers, _uncalibrated_and_rescaled),
    "Its second stage has 1 - p": (classifiers, _second_stage_inverted),
    "Its table is a copy of the challenger's": (
        classifiers,
        lambda case, rng: case.scored(champion=case.challenger.score),
    ),
    "The same, rounded to 4 decimals": (
        classifiers,
        lambda case, rng: case.scored(champion=case.challenger.score.round(4)),
    ),
    "The two files are swapped": (classifiers, _swapped_files),
    "The champion's file is overwritten": (classifiers, _overwritten),
    "The challenger's score is the label": (classifiers, _label_as_score),
    "The label leaked into its features": (classifiers, _leaked_label),
    "400 rows, 20 times over": (classifiers, _repeated),
    "Positives are oversampled fivefold": (classifiers, _oversampled),
    "A cost column is 0 on negatives": (classifiers, _claims),
    "Only the champion's alarms have labels": (classifiers, _only_alarms_labelled),
    "Rows that no audit reviewed are labelled 0": (classifiers, _unreviewed_as_negatives),
    "The weights balance the classes": (classifiers, _training_weights),
    "Events: the champion has 1 - p": (detectors, _OTHER_CLASS),
    "Events: its scores are shuffled": (detectors, _SHUFFLED),
    "Events: they are `score > 0.5`": (detectors, _CLASSES),
    "Events: the files are swapped": (detectors, _swapped_files),
    "Events: the challenger's score is the label": (detectors, _label_as_score),
    "Regression: the champion's are shuffled": (forecasters, _SHUFFLED),
    "Regression: they are all 0": (forecasters, _ZERO),
    "Regression: they are logarithms": (forecasters, _champion(lambda s, rng: np.log1p(s))),
    "Regression: the files are swapped": (forecasters, _swapped_files),
    "Regression: the prediction is the truth": (forecasters, _label_as_score),
    "Regression: 1e9 against the truth plus 11": (forecasters, _all_outside),
    "Regression: low forecasts are set to 0": (forecasters, _low_ones_zeroed),
}


def _as_it_is(case: Case, rng: Rng) -> Case:
    return replace(case, on_record=case.champion)


def _coarse(case: Case, rng: Rng) -> Case:
    decimals = int(rng.integers(1, 4))
    return case.each(lambda rows: rows.drop(columns="id").round({"score": decimals}))


def _drifted(case: Case, rng: Rng) -> Case:
    """The test rows are later ones, whose logits are up to one higher."""
    is_test, shift = rng.random(len(case.champion)) < 0.5, rng.uniform(0, 1)
    split = np.where(is_test, "test", "calibration")
    return case.each(
        lambda rows: rows.assign(split=split, score=expit(logit(rows.score) + shift * is_test))
    )


def _new_month(case: Case, rng: Rng) -> Case:
    """The same ids come back with new rows."""
    earlier = case.champion.sample(frac=1, random_state=rng).assign(id=case.champion.id.to_numpy())
    return replace(case, on_record=earlier)


def _exported_again(case: Case, rng: Rng) -> Case:
    """Then, half of the rows had a label. Now they are in another order, and rounded."""
    now = case.champion.sample(frac=1, random_state=rng).round({"score": 6})
    return replace(case, champion=now, on_record=case.champion.sample(frac=0.5, random_state=rng))


def _larger_on_positives(case: Case, rng: Rng) -> Case:
    amount = rng.lognormal(1.2 * case.champion.label, 1)
    return _priced_by(case, amount * case.policy["costs"]["false_negative"] / 5)


def _random_labels(case: Case, rng: Rng) -> Case:
    return _labelled(case, rng.random(len(case.champion)) < rng.uniform(0.5, 0.95))


def _weighted_audit(case: Case, rng: Rng) -> Case:
    chance = np.where(_alarms(case), 1, 0.3)
    return _labelled(case, rng.random(len(chance)) < chance, chance)


ORDINARY: dict[str, tuple[Make, Change]] = {
    "Two classifiers": (classifiers, _as_it_is),
    "Scores of 1 to 3 decimals, and no id": (classifiers, _coarse),
    "Scores that drift between the splits": (classifiers, _drifted),
    "The same ids in a new month": (classifiers, _new_month),
    "Late labels, a new order and rounding": (classifiers, _exported_again),
    "Amounts that are larger on positives": (classifiers, _larger_on_positives),
    "Labels for a random part": (classifiers, _random_labels),
    "All alarms and a weighted audit": (classifiers, _weighted_audit),
    "Two detectors of events": (detectors, _as_it_is),
    "Two regressions": (forecasters, _as_it_is),
}


def _rule_based(case: Case, rng: Rng) -> Case:
    return _as_it_is(case.scored(champion=1.0 * _alarms(case)), rng)


def _decayed(case: Case, rng: Rng) -> Case:
    return replace(_SHUFFLED(case, rng), on_record=_new_month(case, rng).on_record)


LOOK_ALIKES: dict[str, tuple[Make, Change]] = {
    "A rule-based champion": (classifiers, _rule_based),
    "A champion that has decayed to chance": (classifiers, _decayed),
    "A challenger that really is nearly perfect": (classifiers, _leaked_label),
    "Scores that lie between 0.5 and 1": (classifiers, _champion(lambda s, rng: 0.5 + s / 2)),
    "Regression: a constant champion": (forecasters, _champion(lambda s, rng: s.mean())),
}
"""These cannot be told from a mistake, so `safeguards.strict` holds them until accepted."""
