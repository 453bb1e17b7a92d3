"""Each metric's label, side, direction and definition, declared once for all views and docs."""

from dataclasses import dataclass, replace
from typing import Literal

from opmetrics.policy import Policy
from opmetrics.policy.quantities import WEEK
from opmetrics.results.phrases import amount, duration, number, percent
from opmetrics.results.result import Metrics


@dataclass(frozen=True)
class Metric:
    label: str
    side: Literal["operation", "task"]
    better: Literal["lower", "higher", "neither"]
    unit: Literal["cost", "count", "share", "number", "time", "seconds"]
    definition: str

    @property
    def name(self) -> str:
        """The label as it stands inside a sentence. An abbreviation keeps its capitals."""
        return self.label[0].lower() + self.label[1:] if self.label[1].islower() else self.label

    def text(self, value: float | None, *, dated: bool = True) -> str:
        if self.unit in ("time", "seconds"):
            return duration(value, dated or self.unit == "seconds")
        if self.unit == "cost":
            return amount(value)
        return percent(value) if self.unit == "share" else number(value)


# fmt: off
METRICS = {
    "cost_per_week": Metric("Cost per week", "operation", "lower", "cost",
        "`cost_per_row` times a week's `volume`."),
    "cost_per_row": Metric("Cost per row", "operation", "lower", "cost",
        "The mean cost of a row in deployment, at `base_rate` if one is stated."),
    "cost_total": Metric("Cost of the test rows", "operation", "lower", "cost",
        "The cost of the test rows as they are, times their weights."),
    "cost_per_event": Metric("Cost per event", "operation", "lower", "cost",
        "The cost of all episodes and misses, over the events."),
    "events": Metric("Events", "operation", "neither", "count",
        "Events whose window meets their entity's test rows."),
    "events_detected": Metric("Events detected", "operation", "higher", "count",
        "Events with an alarm in their window."),
    "events_in_time": Metric("Events caught in time", "operation", "higher", "count",
        "Events detected at least `min_lead` before `at`. The rest count as misses."),
    "event_recall": Metric("Event recall", "operation", "higher", "share",
        "`events_detected / events`."),
    "listed_event_recall": Metric("Event recall, with the unscored", "operation", "higher", "share",
        "`event_recall` times the share of `events.table` whose windows meet any scored period."),
    "event_precision": Metric("Event precision", "operation", "higher", "share",
        "`events_detected / (events_detected + false_episodes)`."),
    "event_f1": Metric("Event F1", "operation", "higher", "number",
        "The harmonic mean of `event_recall` and `event_precision`."),
    "episodes": Metric("Episodes", "operation", "neither", "count",
        "Runs of alarms, merged and repeated as the policy says. Each is one page."),
    "false_episodes": Metric("False episodes", "operation", "lower", "count",
        "Episodes with no alarm in any window."),
    "false_episodes_per_entity_day": Metric(
        "False episodes per entity-day", "operation", "lower", "number",
        "`false_episodes` over `observed_time` in days. Null for numbers with no `time_unit`."),
    "false_episodes_per_entity_week": Metric(
        "False episodes per entity-week", "operation", "lower", "number",
        "`false_episodes` over `observed_time` in weeks."),
    "episodes_per_day": Metric("Episodes per day", "operation", "neither", "number",
        "True and false episodes, at `volume` and `events.rate`."),
    "median_delay": Metric("Median delay", "operation", "lower", "time",
        "From a window's start to its first alarm, over the detected events."),
    "median_lead": Metric("Median lead", "operation", "higher", "time",
        "From an event's first alarm to its `at`."),
    "observed_time": Metric("Observed time", "operation", "neither", "time",
        "Last minus first time of each entity, summed, with gaps capped at `max_gap`."),
    "within_tolerance": Metric("Within tolerance", "operation", "higher", "share",
        "Predictions inside the band, ends included."),
    "under_tolerance": Metric("Too low", "operation", "lower", "share",
        "Predictions below the band."),
    "over_tolerance": Metric("Too high", "operation", "lower", "share",
        "Predictions above the band."),
    "best_shift": Metric("Cheapest shift", "operation", "neither", "number",
        "The constant that, added to every prediction, makes the test rows cost least."),
    "shift_saving": Metric("Saved by that shift", "operation", "neither", "share",
        "The share of the test rows' cost that `best_shift` would save."),
    "wrong_actions": Metric("Wrong actions", "operation", "lower", "count",
        "Test rows whose action costs more than the best one for their true class."),
    "actions_per_day/*": Metric("* per day", "operation", "neither", "number",
        "For each action, how often it is taken, at `volume` and the deployed class shares."),
    "action_share/*": Metric("Share of *", "operation", "neither", "share",
        "For each action, the share of deployed rows that get it."),
    "escalated_share": Metric("Escalated", "operation", "lower", "share",
        "Rows that a cascade sends to its second stage, at the deployed base rate."),
    "queue_length": Metric("Places filled", "operation", "neither", "number",
        "The mean number of alarms in one period of a queue."),
    "queue_full": Metric("Periods with a full queue", "operation", "neither", "share",
        "The share of a queue's periods in which every place is taken."),
    "alerts_per_day": Metric("Alerts per day", "operation", "neither", "number",
        "True and false alarms together, at `volume` and the deployed base rate."),
    "false_alarms_per_day": Metric("False alarms per day", "operation", "lower", "number",
        "False alarms alone, at `volume` and the deployed base rate."),
    "misses_per_day": Metric("Misses per day", "operation", "lower", "number",
        "Positives that raise no alarm, at `volume` and the deployed base rate."),
    "false_alarms_per_event": Metric("False alarms per catch", "operation", "lower", "number",
        "False alarms for each true one, at the deployed base rate."),
    "false_alarms_per_entity_week": Metric(
        "False alarms per entity-week", "operation", "lower", "number",
        "False alarms a week at `volume`, over the table's entities. For events, or with no "
        "volume, `fp` over the weeks from each entity's first test row to its last."),
    "deployed_precision": Metric("Alerts that are real", "operation", "higher", "share",
        "Precision at the deployed base rate."),
    "latency_p50": Metric("Latency p50", "operation", "lower", "seconds", "The median."),
    "latency_p95": Metric("Latency p95", "operation", "lower", "seconds", "The 95th percentile."),
    "latency_p99": Metric("Latency p99", "operation", "lower", "seconds", "The 99th percentile."),
    "late_share": Metric("Past the deadline", "operation", "lower", "share",
        "Rows that took longer than `latency.deadline`."),
    "rows_per_second": Metric("Rows per second", "operation", "higher", "number",
        "The sustainable throughput: `latency.workers` (default 1) over the mean latency."),
    "utilization": Metric("Utilization", "operation", "lower", "share",
        "`volume` over that throughput. Above 1, a queue grows without end."),
    "mae": Metric("MAE", "task", "lower", "number", "The mean absolute error."),
    "rmse": Metric("RMSE", "task", "lower", "number", "The root of the mean squared error."),
    "bias": Metric("Bias", "task", "neither", "number", "The mean of prediction minus truth."),
    "class_recall/*": Metric("Recall of *", "task", "higher", "share",
        "For each class, the share of its test rows that get its best action."),
    "class_precision/*": Metric("Precision of *", "task", "higher", "share",
        "For each class, its share of the test rows that get its best action."),
    "macro_recall": Metric("Mean recall", "task", "higher", "share",
        "The mean of `class_recall` over the classes that have test rows."),
    "best_action_share": Metric("Right actions", "task", "higher", "share",
        "Test rows that get the best action for their true class."),
    "likeliest_accuracy": Metric("Accuracy of the likeliest class", "task", "higher", "share",
        "Test rows whose true class has the highest raw score."),
    "recall": Metric("Recall", "task", "higher", "share", "`tp / (tp + fn)`."),
    "precision": Metric("Precision", "task", "higher", "share", "`tp / (tp + fp)`."),
    "f1": Metric("F1", "task", "higher", "number", "`2 tp / (2 tp + fp + fn)`."),
    "fpr": Metric("False positive rate", "task", "lower", "share", "`fp / (fp + tn)`."),
    "accuracy": Metric("Accuracy", "task", "higher", "share", "`(tp + tn)` over all rows."),
    "auroc": Metric("AUROC", "task", "higher", "number",
        "The chance that a positive outranks a negative on the raw score; ties count half."),
    "average_precision": Metric("Average precision", "task", "higher", "number",
        "Precision averaged over the positives, on the raw score, with no interpolation."),
    "brier": Metric("Brier score", "task", "lower", "number",
        "The mean squared error of the calibrated probability, before any base-rate shift."),
    "tp": Metric("True alarms", "task", "higher", "count", "Positive test rows that alarm."),
    "fp": Metric("False alarms", "task", "lower", "count", "Negative test rows that alarm."),
    "fn": Metric("Misses", "task", "lower", "count", "Positive test rows that do not alarm."),
    "tn": Metric("Rightly quiet", "task", "higher", "count",
        "Negative test rows that do not alarm."),
}
# fmt: on


def metric_of(key: str) -> Metric:
    """A metric by its key. One such as `class_recall/dent` is of the family `class_recall/*`."""
    family, _, member = key.partition("/")
    if not member:
        return METRICS[key]
    metric = METRICS[f"{family}/*"]
    return replace(metric, label=metric.label.replace("*", f'"{member}"'))


def in_catalogue_order(metrics: Metrics) -> list[str]:
    """The known keys in the catalogue's order. The members of a family keep their own order."""
    places = {key.removesuffix("/*"): place for place, key in enumerate(METRICS)}
    known = (key for key in metrics if key.partition("/")[0] in places)
    return sorted(known, key=lambda key: places[key.partition("/")[0]])


def cost_metrics(total: float, per_row: float, policy: Policy) -> Metrics:
    """The metrics that every kind has, from the cost of the test rows and of a deployed row."""
    weekly = {"cost_per_week": per_row * policy.volume.frequency * WEEK} if policy.volume else {}
    return {**weekly, "cost_per_row": per_row, "cost_total": total}
