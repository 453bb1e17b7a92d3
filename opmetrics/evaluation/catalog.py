"""Each metric's label, side, direction and definition, declared once for all views and docs."""

from dataclasses import dataclass
from typing import Literal

from opmetrics.evaluation.phrases import number, percent


@dataclass(frozen=True)
class Metric:
    label: str
    side: Literal["operation", "task"]
    better: Literal["lower", "higher", "neither"]
    unit: Literal["cost", "count", "share", "number", "time"]
    definition: str

    def text(self, value: float | None) -> str:
        return percent(value) if self.unit == "share" else number(value)


# fmt: off
METRICS = {
    "cost_per_week": Metric("Cost per week", "operation", "lower", "cost",
        "`cost_per_row` times a week's `volume`."),
    "cost_per_row": Metric("Cost per row", "operation", "lower", "cost",
        "The mean cost of a row in deployment, at `base_rate` if one is stated."),
    "cost_total": Metric("Cost of the test rows", "operation", "lower", "cost",
        "The cost of the test rows as they are, times their weights."),
    "alerts_per_day": Metric("Alerts per day", "operation", "neither", "number",
        "True and false alarms together, at `volume` and the deployed base rate."),
    "false_alarms_per_day": Metric("False alarms per day", "operation", "lower", "number",
        "False alarms alone, likewise."),
    "misses_per_day": Metric("Misses per day", "operation", "lower", "number",
        "Positives that raise no alarm, likewise."),
    "false_alarms_per_event": Metric("False alarms per catch", "operation", "lower", "number",
        "False alarms for each true one, at the deployed base rate."),
    "false_alarms_per_entity_week": Metric(
        "False alarms per entity-week", "operation", "lower", "number",
        "`fp` over the weeks from each entity's first test row to its last."),
    "deployed_precision": Metric("Alerts that are real", "operation", "higher", "share",
        "Precision at the deployed base rate."),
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
    "tn": Metric("Rightly quiet", "task", "higher", "count", "Negative test rows that do not."),
}
# fmt: on
