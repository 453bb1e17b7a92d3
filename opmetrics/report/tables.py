"""The tables of a result, as plain text. Each view escapes and lays them out for its own medium."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

from opmetrics.metrics.arrays import ratio
from opmetrics.metrics.reliability import Bin, Reliability
from opmetrics.report.summary import (
    against,
    money_of,
    names,
    rival_name,
    roles,
    with_version,
    words_of,
)
from opmetrics.results.catalog import in_catalogue_order, metric_of
from opmetrics.results.phrases import (
    Money,
    counted,
    cut_text,
    duration,
    listed,
    number,
    percent,
    threshold_text,
    versioned,
)
from opmetrics.results.result import Group, Metrics, ModelResult, Region, Result

_SHOWN = 10
_DETAIL = {"cost_total", "cost_per_row", "fpr", "accuracy", "brier", "tn", "misses_per_day"}
"""A brief table leaves out these metrics, because others in it say much the same."""

_GROUP_METRICS = {
    "alert_rate": "Alert rate",
    "fpr": "False-positive rate",
    "recall": "Recall",
    "precision": "Precision",
    "cost_per_row": "Cost per row",
}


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
        columns.append((with_version(rival.name.capitalize(), rival.version), cut, rival.metrics))
    if result.champion is not None:
        columns.append(
            (champion, threshold_text(result.champion.decision), result.champion.metrics)
        )

    keys = in_catalogue_order(result.challenger.metrics)
    detail = _DETAIL | words_of(result).detail
    keys = [key for key in keys if not brief or key not in detail or key == _cost_key(result)]
    if not any(model.has_band for model in (result.challenger, result.champion) if model):
        keys = [key for key in keys if key != "within_tolerance"]
    if brief and result.rows_per_week:  # each action's volume says what its share does
        keys = [key for key in keys if not key.startswith("action_share/")]
    keys = [key for key in keys if any(metrics.get(key) is not None for *_, metrics in columns)]

    extra = ["Change"] if changes and len(columns) > 1 else []

    def side(name: str) -> list[list[str]]:
        return [
            [label(key, result), *(_cell(key, metrics, result) for *_, metrics in columns)]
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
        observed = _cell("observed_time", result.challenger.metrics, result)
        note += f", observed for {observed} (each entity's first row to its last)"
    groups.insert(0, [["Threshold", *(cut for _, cut, _ in columns), *("" for _ in extra)]])
    return Grid("Operation and task, at each one's threshold", header, groups, f"{note}.")


def _cost_key(result: Result) -> str:
    """The key of the main cost metric: per week if the volume is known, and otherwise per row."""
    return "cost_per_week" if result.rows_per_week else "cost_per_row"


def label(key: str, result: Result) -> str:
    metric = metric_of(key)
    has_cost_unit = metric.unit == "cost" and result.cost_unit
    return f"{metric.label} ({result.cost_unit})" if has_cost_unit else metric.label


def _cell(key: str, metrics: Metrics, result: Result) -> str:
    return metric_of(key).text(metrics[key], dated=result.data.dated) if key in metrics else ""


def _change(key: str, challenger: Metrics, champion: Metrics, result: Result) -> str:
    if (new := challenger.get(key)) is None or (old := champion.get(key)) is None or new == old:
        return ""
    metric = metric_of(key)
    if metric.unit == "share":
        text = f"{number(100 * (new - old))} pt"
    else:
        text = metric.text(new - old, dated=result.data.dated)
    return f"+{text}" if new > old else text


def leaderboard(result: Result, most: int | None = None) -> Grid | None:
    """The candidates of a search, from the best down."""
    if len(result.candidates) < 2:
        return None
    words, shown = words_of(result), result.candidates[:most]
    keys = [_cost_key(result), *words.task_metrics[:2]]
    rows = [
        [
            each.name + " (chosen)" * each.chosen + "*" * bool(each.passed_over),
            *[each.threshold] * words.has_threshold,
            *(_cell(key, each.metrics, result) for key in keys),
        ]
        for each in shown
    ]
    hidden = len(result.candidates) - len(shown)
    return Grid(
        "The candidates, on the calibration rows",
        ["", *["Threshold"] * words.has_threshold, *(label(key, result) for key in keys)],
        [rows],
        f"Another {hidden} did worse. " * bool(hidden)
        + "The test rows judged only the chosen one. These figures flatter it, since they chose it."
        + " * It cannot meet the limits." * any(each.passed_over for each in shown),
    )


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


def corners(result: Result) -> Grid | None:
    """The cost difference at each end of the costs that are ranges."""
    if not result.corners:
        return None
    money = money_of(result)
    rows = [
        [
            corner.in_words.capitalize(),
            *map(money.signed, (c.difference, c.lower, c.upper)),
            "yes" if corner.passes else "no",
        ]
        for corner in result.corners
        if (c := corner.comparison)
    ]
    return Grid(
        f"Extra cost at the ends of the range ({money.per})",
        ["If", "Estimate", "At least", "At most", "Passes"],
        [rows],
        "The thresholds stay as they are. All other costs are at the range's geometric mean.",
    )


def alternatives(result: Result) -> Grid | None:
    """The challenger's threshold beside the usual alternatives, such as 0.5."""
    model = result.challenger
    if not model.alternatives:
        return None
    words = words_of(result)
    task = "f1" if words.has_threshold else words.task_metrics[0]
    keys = [_cost_key(result), task, *words.error_metrics]
    has_threshold = words.has_threshold and model.decision.queue is None
    title = "The same scores at other thresholds" if has_threshold else "Other ways to decide"
    if model.decision.queue is not None:
        title = "What more or fewer places would be worth"
        keys = [_cost_key(result), "precision", "recall", "queue_full"]
    options = [
        (str(model.decision.queue or "chosen"), threshold_text(model.decision), model.metrics)
    ]
    options += [
        (other.name + "*" * other.breaks_limits, cut_text(other.threshold), other.metrics)
        for other in model.alternatives
    ]
    rows = [
        [name, *[cut] * has_threshold, *(_cell(key, metrics, result) for key in keys)]
        for name, cut, metrics in options
    ]
    return Grid(
        title,
        ["", *["Threshold"] * has_threshold, *(metric_of(key).label for key in keys)],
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


def region_key(result: Result) -> str:
    """The metric by which a regression's regions are compared, beside the MAE."""
    regions = result.challenger.regions  # those of release 0.1 have no cost per row
    has_cost = all("cost_per_row" in region.metrics for region in regions)
    return "cost_per_row" if has_cost and not result.challenger.has_band else "within_tolerance"


def regions(result: Result) -> Grid | None:
    """A regression's errors by operating region."""
    if not result.challenger.regions:
        return None
    models = [model for model in (result.challenger, result.champion) if model is not None]
    keys = ("mae", region_key(result))

    def share_of_cost(model: ModelResult, region: Region) -> str:
        return percent(ratio(region.metrics["cost_total"] or 0, model.metrics["cost_total"] or 0))

    rows = [
        [
            same[0].name,
            number(same[0].rows),
            *(" / ".join(_cell(key, region.metrics, result) for region in same) for key in keys),
            " / ".join(map(share_of_cost, models, same)),
        ]
        for same in zip(*(model.regions for model in models), strict=True)
    ]
    which = f" ({' / '.join(names(result))})" if len(models) > 1 else ""
    header = ["Region", "Rows", *(label(key, result) for key in keys), "Share of cost"]
    return Grid(f"By region{which}", header, [rows])


def slices(result: Result, most: int = _SHOWN) -> Grid | None:
    """The slices in which the challenger does worst against the deciding rival."""
    rival = next(
        (r for r in result.rivals if any(s.blocks for s in r.slices)), result.deciding_rival
    )
    if rival is None or not rival.slices:
        return None
    worst = sorted(
        rival.slices, key=lambda s: (not s.blocks, (s.rival_loss or 0) - (s.challenger_loss or 0))
    )
    rows = [
        [
            f"{s.column} = {s.value}",
            *map(number, (s.rows, s.positives, s.challenger_loss, s.rival_loss)),
            "yes" if s.blocks else "no",
        ]
        for s in worst[:most]
    ]
    return Grid(
        f"Cost of errors per row, by slice, against {against(result, rival)}",
        ["Slice", "Rows", "Positives", "Challenger", "Rival", "Blocks"],
        [rows],
        f"The worst {most} of {len(worst):,}." if len(worst) > most else "",
    )


def breakdown(result: Result, *, entities: bool, most: int = _SHOWN) -> Grid | None:
    """For a model with no champion, the slices or the entities whose errors cost most."""
    groups = [group for group in result.challenger.breakdown if group.is_entity == entities]
    if not groups:
        return None
    has_positives = any(group.positives for group in groups)
    by_column = [
        [
            [
                f"{group.column} = {group.value}",
                number(group.rows),
                *([number(group.positives)] if has_positives else []),
                number(group.loss_per_row),
                percent(group.share),
            ]
            for group in groups
            if group.column == column
        ]
        for column in dict.fromkeys(group.column for group in groups)
    ]
    return Grid(
        "Cost of errors on the worst entities" if entities else "Cost of errors, by slice",
        [
            "Entity" if entities else "Slice",
            "Rows",
            *["Positives"] * has_positives,
            "Per row",
            "Share",
        ],
        [rows[:most] for rows in by_column],
        f"The costliest {most} of each column."
        if max(map(len, by_column)) > most and not entities
        else "",
    )


def parity(result: Result) -> Grid | None:
    """Each model's ratio between groups, beside its limit."""
    if not result.challenger.parity:
        return None
    models = [*filter(None, [result.challenger, result.champion])]
    rows = [
        [
            f"{_GROUP_METRICS[found[0].metric]} by {found[0].column}",
            *(number(each.ratio) for each in found),
            number(found[0].max_ratio),
        ]
        for found in zip(*(model.parity for model in models), strict=True)
    ]
    header = ["", *names(result)[: len(models)], "Limit"]
    note = "Only a proven breach blocks. Passing this one limit does not show that a model is fair."
    return Grid("The highest group's rate, over the lowest's", header, [rows], note)


def groups(result: Result, most: int = 5 * _SHOWN) -> Grid | None:
    """Each group's rates and cost, with the champion's in brackets."""
    if not (found := result.challenger.groups):
        return None
    others = {(g.column, g.value): g.metrics for g in getattr(result.champion, "groups", ())}

    def cell(key: str, group: Group) -> str:
        text = number if key == "cost_per_row" else percent
        other = others.get((group.column, group.value))
        return text(group.metrics[key]) + ("" if other is None else f" ({text(other[key])})")

    parts = [
        [
            [f"{column}: {g.value}", f"{g.rows:,}", *(cell(k, g) for k in _GROUP_METRICS)]
            for g in part
        ]
        for column, part in groupby(found[:most], attrgetter("column"))
    ]
    notes = [f"In brackets: {names(result)[1]}."] * bool(others)
    notes += [f"These are the first {most} of {len(found):,} groups."] * (len(found) > most)
    return Grid("Each group", ["", "Rows", *_GROUP_METRICS.values()], parts, " ".join(notes))


def segments(result: Result, most: int = 2 * _SHOWN) -> Grid | None:
    """The lowest and the highest of the segments' own thresholds, and the common one."""
    if (found := result.challenger.decision.segments) is None:
        return None
    other = result.champion.decision.segments if result.champion else None
    shown = [found, *([other] if other and other.column == found.column else [])]
    own = sorted(found.thresholds.keys() - set(found.thin), key=lambda n: (found.shifts[n], n))
    parts = [own] if len(own) <= most else [own[: most // 2], own[-(most // 2) :]]
    groups = [
        [[name, *(cut_text(s.thresholds.get(name, s.common)) for s in shown)] for name in part]
        for part in parts
    ]
    groups.append([["any other", *(cut_text(each.common) for each in shown)]])
    notes = [f"The lowest and the highest of {counted(len(own), 'segment')}."] * (len(parts) > 1)
    for without, why in ((found.thin, "too few"), (result.challenger.unseen_segments, "no")):
        notes += [f"With {why} calibration rows: {listed(without, most)}."] if without else []
    header = [found.column, *names(result)[: len(shown)]]
    return Grid(f"The threshold for each {found.column}", header, groups, " ".join(notes))


def actions(result: Result, *, of_champion: bool = False) -> Grid | None:
    """The test rows by action and true class, with what each cell cost."""
    model = result.champion if of_champion else result.challenger
    if (
        model is None
        or (table := model.actions) is None
        or (plan := model.decision.actions) is None
    ):
        return None
    rows = [
        [
            action,
            *(f"{number(n)} ({number(cost)})" for n, cost in zip(counts, costs, strict=True)),
            number(sum(costs)),
        ]
        for action, counts, costs in zip(table.actions, table.rows, table.costs, strict=True)
    ]
    notes = ["Test rows by their true class, and in brackets what they cost."]
    if len(table.bands) > 1:
        first, *others = table.bands
        edges = ", ".join(f"{band.action} from {cut_text(band.lowest)}" for band in others)
        notes.append(f"By the raw score: {first.action} at the lowest, {edges}.")
    notes += [
        f'To stay within its capacity, "{name}" is chosen as if it cost {number(extra)} more.'
        for name, extra in zip(plan.names, plan.surcharges, strict=True)
        if extra
    ]
    header = [
        "Action",
        *table.classes,
        f"Cost ({result.cost_unit})" if result.cost_unit else "Cost",
    ]
    return Grid(f"{names(result)[of_champion]}: actions by class", header, [rows], " ".join(notes))


def disagreements(result: Result) -> Grid | None:
    """The costliest rows or events that the two models decide differently, in each direction."""
    rival = result.deciding_rival
    if rival is None or result.exhibits is None or not result.exhibits.disputes:
        return None
    words, money = words_of(result), Money(result.cost_unit, None)
    has_truth = any(each.truth is not None for each in result.exhibits.disputes)

    def said(value: float | None) -> str:
        if not words.outputs_are_times:
            return number(value, 4)
        return "no alarm" if value is None else duration(value, result.data.dated)

    groups = [
        [
            [
                d.name,
                *(
                    d.words
                    or [*[number(d.truth, 4)] * has_truth, said(d.challenger), said(d.rival)]
                ),
                money.signed(d.extra_cost),
            ]
            for d in result.exhibits.disputes
            if (d.extra_cost > 0) == worse
        ]
        for worse in (True, False)
    ]
    noun, value = words.item, words.output
    extra = f"Extra cost ({result.cost_unit})" if result.cost_unit else "Extra cost"
    sides = [
        f"{name} {value}" for name in (roles(result)[0], rival_name(result, rival).capitalize())
    ]
    return Grid(
        f"The costliest {noun}s on which they disagree",
        [noun.capitalize(), *(["Truth"] if has_truth else []), *sides, extra],
        groups,
        f"Of {counted(result.exhibits.disagreements or 0, noun)} in all. An extra cost above 0 "
        f"counts against the {'new threshold' if result.is_rethreshold else 'challenger'}.",
    )
