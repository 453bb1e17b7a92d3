"""What every view says about a result, as plain text. Each view escapes it for its own medium."""

from collections.abc import Sequence
from dataclasses import dataclass

from opmetrics.kinds.base import Words
from opmetrics.kinds.lookup import KINDS
from opmetrics.metrics.calibration.reliability import Bin, Reliability
from opmetrics.results.catalog import in_catalogue_order, metric_of
from opmetrics.results.phrases import (
    Money,
    cut_text,
    number,
    percent,
    rival_title,
    threshold_text,
    versioned,
)
from opmetrics.results.result import Metrics, ModelResult, Result, Rival

_SHORT_TITLES = {"baseline": "pinned baseline"}
_DETAIL = {"cost_total", "cost_per_row", "fpr", "accuracy", "brier", "tn", "misses_per_day"}
"""These are left out of a brief table, where their neighbours say the same."""


@dataclass(frozen=True)
class Grid:
    """A table whose first column names its rows, in groups that a view sets apart."""

    title: str
    header: Sequence[str]
    groups: Sequence[Sequence[Sequence[str]]]
    note: str = ""

    @property
    def rows(self) -> list[Sequence[str]]:
        return [row for group in self.groups for row in group]


def money_of(result: Result) -> Money:
    return Money(result.cost_unit, result.rows_per_week)


def words_of(result: Result) -> Words:
    return KINDS[result.kind].words


def roles(result: Result) -> tuple[str, str]:
    """What to call the challenger and the champion."""
    if result.is_rethreshold:
        return "New", "Previous" if result.action == "rethresholded" else "Live"
    return "Challenger" if result.rivals else "Model", "Champion"


def rival_name(result: Result, rival: Rival) -> str:
    """What a table or a chart calls a rival."""
    if result.is_rethreshold:
        return roles(result)[1].lower()
    return _SHORT_TITLES.get(rival.name, rival.name)


def against(result: Result, rival: Rival) -> str:
    """What a sentence calls a rival."""
    return (
        f"the {rival_name(result, rival)} threshold"
        if result.is_rethreshold
        else rival_title(rival)
    )


def names(result: Result) -> tuple[str, str]:
    """The column headings for the two models, which tell their versions apart."""
    challenger, champion = roles(result)
    if result.is_rethreshold:
        return challenger, champion
    version = result.champion and result.champion.version
    return _versioned(challenger, result.challenger.version), _versioned(champion, version)


def _versioned(name: str, version: object) -> str:
    return f"{name} v{version}" if version else name


def paired(result: Result, *, brief: bool = False, changes: bool = False) -> Grid:
    """Each model's operational and task metrics at its one threshold.

    With `changes`, a last column has the first model's values minus the second's.
    """
    challenger, champion = names(result)
    columns = [(challenger, threshold_text(result.challenger.decision), result.challenger.metrics)]
    rival = result.deciding_rival
    stands_for_champion = rival is None or rival.name == "champion" or result.is_rethreshold
    if rival is not None and not stands_for_champion:
        cut = threshold_text(rival.decision)
        columns.append((_versioned(rival.name.capitalize(), rival.version), cut, rival.metrics))
    if result.champion is not None:
        columns.append(
            (champion, threshold_text(result.champion.decision), result.champion.metrics)
        )

    keys = in_catalogue_order(result.challenger.metrics)
    detail = _DETAIL | words_of(result).detail
    keys = [key for key in keys if not brief or key not in detail or key == cost_key(result)]
    if not any(model.has_band for model in (result.challenger, result.champion) if model):
        keys = [key for key in keys if key != "within_tolerance"]
    if brief and result.rows_per_week:  # each action's volume says what its share does
        keys = [key for key in keys if not key.startswith("action_share/")]
    keys = [key for key in keys if any(metrics.get(key) is not None for *_, metrics in columns)]

    extra = ["Change"] if changes and len(columns) > 1 else []

    def side(name: str) -> list[list[str]]:
        return [
            [label(key, result), *(cell(key, metrics, result) for *_, metrics in columns)]
            + ([_change(key, columns[0][2], columns[1][2], result)] if extra else [])
            for key in keys
            if metric_of(key).side == name
        ]

    groups = [side("operation"), side("task")]
    header = ["", *(name for name, *_ in columns), *extra]
    note = f"On {result.data.test_rows:,} test rows"
    if not words_of(result).has_threshold:
        return Grid("Operation and task", header, groups, f"{note}.")
    if "observed_time" in result.challenger.metrics:
        observed = cell("observed_time", result.challenger.metrics, result)
        note += f", observed for {observed} (each entity's first row to its last)"
    groups.insert(0, [["Threshold", *(cut for _, cut, _ in columns), *("" for _ in extra)]])
    return Grid("Operation and task, at each one's threshold", header, groups, f"{note}.")


def cost_key(result: Result) -> str:
    """The cost that a view leads with."""
    return "cost_per_week" if result.rows_per_week else "cost_per_row"


def label(key: str, result: Result) -> str:
    metric = metric_of(key)
    has_cost_unit = metric.unit == "cost" and result.cost_unit
    return f"{metric.label} ({result.cost_unit})" if has_cost_unit else metric.label


def cell(key: str, metrics: Metrics, result: Result) -> str:
    return metric_of(key).text(metrics[key], dated=result.data.dated) if key in metrics else ""


def _change(key: str, challenger: Metrics, champion: Metrics, result: Result) -> str:
    if (new := challenger.get(key)) is None or (old := champion.get(key)) is None or new == old:
        return ""
    text = metric_of(key).text(new - old, dated=result.data.dated).replace("%", " pt")
    return f"+{text}" if new > old else text


def rivals(result: Result) -> Grid | None:
    """The cost difference to each rival, the deciding one first."""
    if not result.rivals:
        return None
    money = money_of(result)
    rows = [
        [
            versioned(rival_name(result, rival), rival.version),
            *map(money.signed, (c.difference, c.lower, c.upper, rival.allowance)),
            "pass, unproven" if rival.on_estimate else rival.outcome,
        ]
        for rival in sorted(result.rivals, key=lambda rival: rival.name != result.decided_by)
        if (c := rival.comparison)
    ]
    return Grid(
        f"Extra cost against each rival ({money.per})",
        ["Rival", "Estimate", "At least", "At most", "Margin", "Outcome"],
        [rows],
        f"Each bound holds with {percent(result.confidence)} confidence, taking "
        f"{result.data.unit} as independent.",
    )


def alternatives(result: Result) -> Grid | None:
    """The challenger's threshold beside the usual alternatives, such as 0.5."""
    model = result.challenger
    if not model.alternatives:
        return None
    words = words_of(result)
    task = "f1" if words.has_threshold else words.task_metrics[0]
    keys = [cost_key(result), task, *words.error_metrics]
    options = [("chosen", threshold_text(model.decision), model.metrics)]
    options += [
        (other.name + "*" * other.breaks_limits, cut_text(other.threshold), other.metrics)
        for other in model.alternatives
    ]
    rows = [
        [name, *[cut] * words.has_threshold, *(cell(key, metrics, result) for key in keys)]
        for name, cut, metrics in options
    ]
    return Grid(
        "The same scores at other thresholds" if words.has_threshold else "Other ways to decide",
        ["", *["Threshold"] * words.has_threshold, *(metric_of(key).label for key in keys)],
        [rows],
        "* It would break a limit." * any(other.breaks_limits for other in model.alternatives),
    )


def reliability(model: ModelResult) -> Grid | None:
    """Predicted against observed, before and after calibration."""
    if model.calibration is None or (after := model.calibration.after) is None:
        return None
    before = model.calibration.before
    stages = {"Raw": after} if before == after else {"Raw": before, "Calibrated": after}
    shown = {name: stage for name, stage in stages.items() if stage is not None}
    edges = sorted({(b.low, b.high) for stage in shown.values() for b in stage.bins})

    def cells(stage: Reliability, low: float) -> list[str]:
        found: Bin | None = next((b for b in stage.bins if b.low == low), None)
        if found is None:
            return ["", "", ""]
        return [number(found.rows), percent(found.predicted), percent(found.observed)]

    return Grid(
        "Reliability on the test rows",
        [
            "Probability",
            *(head for name in shown for head in (f"{name} rows", "Predicted", "Seen")),
        ],
        [
            [
                [
                    f"{100 * low:g}-{100 * high:g}%",
                    *(c for s in shown.values() for c in cells(s, low)),
                ]
                for low, high in edges
            ]
        ],
        " ".join(
            f"{name}: Brier {number(s.brier)} (miscalibration {number(s.miscalibration)}), "
            f"log loss {number(s.log_loss)}, ECE {number(s.ece)}."
            for name, s in shown.items()
        ),
    )


def other_checks(result: Result) -> list[tuple[str, str]]:
    """The outcome and message of each check that neither the reason nor a warning gives."""
    checks = (check for check in result.checks if check.message not in result.warnings)
    return [(c.outcome, c.message) for c in checks if c.message not in result.reason]
