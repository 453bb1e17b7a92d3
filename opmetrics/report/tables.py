"""The tables of a result, as plain text. Each view escapes and lays them out for its own medium."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise
from operator import attrgetter

from opmetrics.metrics.arrays import ratio
from opmetrics.metrics.reliability import Reliability
from opmetrics.names import CHALLENGER, CHAMPION
from opmetrics.report.summary import (
    against,
    doubts,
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
    settled,
    threshold_text,
    versioned,
)
from opmetrics.results.report_data import Curves, WhatIf
from opmetrics.results.result import Group, Metrics, ModelResult, Region, Result

_SHOWN = 10
_NARROW = 52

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
    chosen: int | None = None
    """The position of the row that a view should set off, in the first group."""

    @property
    def rows(self) -> list[Sequence[str]]:
        return [row for group in self.groups for row in group]

    @property
    def is_wide(self) -> bool:
        """Whether it has too many characters for half of a page, even with its headings wrapped."""
        words = [max(head.split(), key=len, default="") for head in self.header]
        return (
            sum(max(map(len, column)) + 2 for column in zip(words, *self.rows, strict=True))
            > _NARROW
        )


def compared(result: Result) -> list[tuple[str, str, Metrics]]:
    """The name, threshold and metrics of the challenger, the deciding rival and the champion."""
    challenger, champion = names(result)
    columns = [(challenger, threshold_text(result.challenger.decision), result.challenger.metrics)]
    rival = result.deciding_rival
    stands_for_champion = rival is None or rival.name == "champion" or result.is_rethreshold
    if rival is not None and not stands_for_champion:
        name = with_version(rival.name[0].upper() + rival.name[1:], rival.version)
        if rival.name == "live":
            name = f"v{rival.version} as it runs today"
        columns.append((name, threshold_text(rival.decision), rival.metrics))
    if result.champion is not None:
        columns.append(
            (champion, threshold_text(result.champion.decision), result.champion.metrics)
        )
    return columns


def paired(result: Result) -> Grid:
    """Each model's operational and task metrics at its one threshold, with the costs unrounded."""
    columns = compared(result)
    keys = in_catalogue_order(result.challenger.metrics)
    if all(
        cell("deployed_precision", m, result) == cell("precision", m, result) for *_, m in columns
    ):
        keys = [key for key in keys if key != "deployed_precision"]
    if not any(model.has_band for model in (result.challenger, result.champion) if model):
        keys = [key for key in keys if key != "within_tolerance"]
    keys = [key for key in keys if any(metrics.get(key) is not None for *_, metrics in columns)]

    def text(key: str, metrics: Metrics) -> str:
        is_exact = metric_of(key).unit == "cost"
        return number(metrics.get(key)) if is_exact else cell(key, metrics, result)

    def side(name: str) -> list[list[str]]:
        return [
            [label(key, result), *(text(key, metrics) for *_, metrics in columns)]
            for key in keys
            if metric_of(key).side == name
        ]

    groups = [side("operation"), side("task")]
    header = ["", *(name for name, *_ in columns)]
    note = f"On {result.data.test_rows:,} test rows"
    if not words_of(result).has_threshold:
        return Grid("Operation and task", header, groups, f"{note}.")
    if "observed_time" in result.challenger.metrics:
        observed = cell("observed_time", result.challenger.metrics, result)
        note += f", observed for {observed} (each entity's first row to its last)"
    if "event_recall" in keys:
        note += (
            ". Recall, precision and F1 count rows. Event recall counts the events that have a "
            "scored row, and its variant with the unscored counts every listed event"
        )
    if "deployed_precision" in keys:
        note += (
            '. Precision is among the test rows. "Alerts that are real" is the same share at the '
            "policy's base rate, which is what an operator will see"
        )
    groups.insert(0, [["Threshold", *(cut for _, cut, _ in columns)]])
    return Grid("Operation and task, at each one's threshold", header, groups, f"{note}.")


def cost_key(result: Result) -> str:
    """The key of the main cost metric: per week if the volume is known, and otherwise per row."""
    return "cost_per_week" if result.rows_per_week else "cost_per_row"


def label(key: str, result: Result) -> str:
    metric = metric_of(key)
    has_cost_unit = metric.unit == "cost" and result.cost_unit
    return f"{metric.label} ({result.cost_unit})" if has_cost_unit else metric.label


def cell(key: str, metrics: Metrics, result: Result) -> str:
    return metric_of(key).text(metrics[key], dated=result.data.dated) if key in metrics else ""


def cost_parts(result: Result) -> Grid | None:
    """Each model's cost by kind of error, or by action. The rounded parts add up to the total."""
    models = [m for m in (result.challenger, result.champion) if m is not None and m.cost_parts]
    if not result.challenger.cost_parts:
        return None
    money, parts = money_of(result), list(dict.fromkeys(n for m in models for n in m.cost_parts))
    costs = [[model.cost_parts.get(name) or 0 for name in parts] for model in models]
    columns = [_adding_up(each, money) for each in costs]
    titles = [name[0].upper() + name[1:] for name in parts]
    rows = [list(row) for row in zip([*titles, "Total"], *columns, strict=True)]
    by = "action" if result.challenger.actions else "error"
    header = ["", *names(result)[: len(models)]]
    return Grid(f"Cost by {by} ({money.per})", header, [rows[:-1], rows[-1:]])


def _adding_up(per_row: Sequence[float], money: Money) -> list[str]:
    """The parts and then their total, all rounded to the third digit of the total."""
    running = [(money.rows_per_week or 1) * each for each in accumulate(per_row, initial=0.0)]
    places = 2 - math.floor(math.log10(abs(running[-1]) or 1))
    rounded = [round(settled(each), places) for each in running]
    parts = [round(high - low, places) for low, high in pairwise(rounded)]
    return [number(each) for each in (*parts, rounded[-1])]


def main_metrics(result: Result) -> list[str]:
    """The keys of the alerts, the recall and the cost, or of what stands for them in this kind."""
    words, model = words_of(result), result.challenger
    keys = [
        key
        for key in words.summary_metrics or words.task_metrics
        if model.metrics.get(key) is not None and (key != "within_tolerance" or model.has_band)
    ]
    return [*keys[:2], cost_key(result)]


def _what_ifs(result: Result, role: str = CHALLENGER) -> Curves:
    return result.exhibits.curves.get(role, Curves()) if result.exhibits else Curves()


def _cuts(found: Sequence[WhatIf]) -> list[str]:
    """The thresholds to three significant digits, or to more where that would merge two."""
    cuts = [each.threshold for each in found]
    enough = (n for n in (3, 6) if len({cut_text(cut, n) for cut in cuts}) == len(set(cuts)))
    digits = next(enough, 6)
    return [cut_text(cut, digits) for cut in cuts]


def other_thresholds(result: Result) -> Grid | None:
    """What a somewhat higher or lower threshold would give."""
    if len(found := _what_ifs(result).other_thresholds) < 2:
        return None
    keys, chosen = main_metrics(result), [each.is_chosen for each in found].index(True)
    rows = [
        [
            cut + " (chosen)" * each.is_chosen + "*" * each.breaks_limits,
            *(cell(key, each.metrics, result) for key in keys),
        ]
        for cut, each in zip(_cuts(found), found, strict=True)
    ]
    note = "The threshold was chosen without the test rows, so a neighbour may cost less by chance."
    return Grid(
        "A higher or a lower threshold",
        ["Threshold", *(label(key, result) for key in keys)],
        [rows],
        note * bool(result.data.calibration_rows and result.challenger.decision.rule != "fixed")
        + " * It misses a limit on the test rows." * any(each.breaks_limits for each in found),
        chosen,
    )


def other_prices(result: Result) -> Grid | None:
    """The challenger at other prices of a miss, and what the champion would cost at each."""
    if not (found := _what_ifs(result).other_prices):
        return None
    keys, cost = main_metrics(result), cost_key(result)
    others = {each.price: each.metrics for each in _what_ifs(result, CHAMPION).other_prices}
    has_cut = any(each.threshold is not None for each in found)  # a queue has none, for one
    rows = [
        [
            number(each.price, 6) + " (today)" * each.is_chosen,
            *[cut] * has_cut,
            *(cell(key, each.metrics, result) for key in keys),
            *([cell(cost, others[each.price], result)] if others else []),
        ]
        for cut, each in zip(_cuts(found), found, strict=True)
    ]
    header = ["A miss costs", *["Threshold"] * has_cut, *(label(key, result) for key in keys)]
    note = "The decision is derived again for each price, as the gate would derive it."
    if result.challenger.decision.rule == "fixed":
        note = "The policy fixes the threshold, so only the cost moves."
    elif has_cut and len({each.threshold for each in found}) == 1:
        note += " It comes out the same each time, as it does where a limit sets it."
    note += " The last column is the champion's cost at the same price." * bool(others)
    return Grid(
        "If a miss cost less or more",
        [*header, *["Champion"] * bool(others)],
        [rows],
        note,
        [each.is_chosen for each in found].index(True),
    )


def leaderboard(result: Result, most: int | None = None) -> Grid | None:
    """The candidates of a search, from the best down."""
    if len(result.candidates) < 2:
        return None
    words, shown = words_of(result), result.candidates[:most]
    keys = [cost_key(result), *words.task_metrics[:2]]
    rows = [
        [
            each.name + " (chosen)" * each.chosen + "*" * bool(each.passed_over),
            *[each.threshold] * words.has_threshold,
            *(cell(key, each.metrics, result) for key in keys),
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
        chosen=0,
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
            "pass, on the estimate" if rival.on_estimate else rival.outcome,
        ]
        for rival in sorted(result.rivals, key=lambda rival: rival.name != result.decided_by)
        if (c := rival.comparison)
    ]
    return Grid(
        f"The challenger's extra cost ({money.per})",
        ["Against", "Estimate", "At least", "At most", "Margin", "Outcome"],
        [rows],
        f"Each bound has {percent(result.confidence)} confidence, taking "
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
    keys = [cost_key(result), task, *words.error_metrics]
    has_threshold = words.has_threshold and model.decision.queue is None
    title = "The usual alternatives" if has_threshold else "Other ways to decide"
    if model.decision.queue is not None:
        title = "What more or fewer places would be worth"
        keys = [cost_key(result), "precision", "recall", "queue_full"]
    options = [
        (
            f"{model.decision.queue} (chosen)" if model.decision.queue else "chosen",
            threshold_text(model.decision),
            model.metrics,
        )
    ]
    options += [
        (other.name + "*" * other.breaks_limits, cut_text(other.threshold), other.metrics)
        for other in model.alternatives
    ]
    chosen = 0
    if (queue := model.decision.queue) is not None:  # the other sizes come first, in order
        sizes = (other.name.split()[0].replace(",", "") for other in model.alternatives)
        chosen = sum(size.isdecimal() and int(size) < queue.places for size in sizes)
        options.insert(chosen, options.pop(0))
    rows = [
        [name, *[cut] * has_threshold, *(cell(key, metrics, result) for key in keys)]
        for name, cut, metrics in options
    ]
    return Grid(
        title,
        ["", *["Threshold"] * has_threshold, *(metric_of(key).label for key in keys)],
        [rows],
        "* It would break a limit." * any(other.breaks_limits for other in model.alternatives),
        chosen=chosen,
    )


def reliability(model: ModelResult, *, even: bool = False) -> Grid | None:
    """Predicted against observed, before and after calibration."""
    if model.calibration is None or (after := model.calibration.after) is None:
        return None
    before = model.calibration.before
    stages = {"Raw": after} if before == after else {"Raw": before, "Calibrated": after}
    shown = {name: stage for name, stage in stages.items() if stage is not None}
    edges = sorted(
        {(b.low, b.high) for s in shown.values() for b in (s.even_bins if even else s.bins)}
    )
    if not edges:
        return None

    def cells(stage: Reliability, low: float) -> list[str]:
        found = next((b for b in (stage.even_bins if even else stage.bins) if b.low == low), None)
        if found is None:
            return ["", "", ""]
        return [number(found.rows), percent(found.predicted), percent(found.observed)]

    return Grid(
        "Reliability in even bins of 0.05" if even else "Reliability on the test rows",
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
            *(" / ".join(cell(key, region.metrics, result) for region in same) for key in keys),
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
        ["Slice", "Rows", "Positives", "Challenger", "The other", "Blocks"],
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
    note = "Only a clear breach blocks. Passing this one limit does not show that a model is fair."
    return Grid("The highest group's rate, over the lowest's", header, [rows], note)


def groups(result: Result, most: int = 5 * _SHOWN) -> Grid | None:
    """Each group's rates, with the champion's in brackets."""
    if not (found := result.challenger.groups):
        return None
    others = {(g.column, g.value): g.metrics for g in getattr(result.champion, "groups", ())}

    def both(key: str, group: Group) -> str:
        text = number if key == "cost_per_row" else percent
        other = others.get((group.column, group.value))
        return text(group.metrics[key]) + ("" if other is None else f" ({text(other[key])})")

    parts = [
        [
            [f"{column}: {g.value}", f"{g.rows:,}", *(both(k, g) for k in _GROUP_METRICS)]
            for g in part
        ]
        for column, part in groupby(found[:most], attrgetter("column"))
    ]
    notes = [f"In brackets: {names(result)[1]}."] * bool(others)
    notes += [f"These are the first {most} of {len(found):,} groups."] * (len(found) > most)
    return Grid("Each group", ["", "Rows", *_GROUP_METRICS.values()], parts, " ".join(notes))


def cost_by_group(result: Result, column: str, most: int = _SHOWN) -> Grid:
    """The alerts, recall and cost in each group of one column, the costliest first."""
    model, money = result.challenger, money_of(result)

    def cost(group: Group) -> float:
        return (group.share or 0) * (group.metrics["cost_per_row"] or 0)

    found = sorted((g for g in model.groups if g.column == column), key=cost, reverse=True)
    own = model.decision.segments
    own = own if own is not None and own.column == column else None
    costs = [*map(cost, found[:most])]
    has_rest = len(found) > most or sum(g.share or 0 for g in found) < 1 - 1e-9
    costs += [(model.metrics["cost_per_row"] or 0) - sum(costs)] * has_rest
    *amounts, total = _adding_up(costs, money)
    daily = (result.rows_per_week or 0) / 7

    def alerts(group: Group) -> str:
        rate = group.metrics["alert_rate"]
        return number((rate or 0) * (group.share or 0) * daily) if daily else percent(rate)

    rows = [
        [
            g.value,
            *([cut_text(own.thresholds.get(g.value, own.common), 3)] if own else []),
            *(alerts(g), percent(g.metrics["recall"]), text),
        ]
        for g, text in zip(found[:most], amounts, strict=False)
    ]
    header = [column, *["Threshold"] * bool(own), "Alerts per day" if daily else "Alert rate"]
    blank = [""] * len(header)
    rows += [["All others", *blank, amounts[-1]]] * has_rest
    return Grid(
        f"{names(result)[0]}: cost by {column}",
        [*header, "Recall", label(cost_key(result), result)],
        [rows, [["Total", *blank, total]]],
    )


def costs_by_group(result: Result) -> list[Grid]:
    """A table for each column of groups. Earlier releases did not store the groups' shares."""
    columns = dict.fromkeys(g.column for g in result.challenger.groups if g.share is not None)
    return [cost_by_group(result, column) for column in columns]


def details(result: Result) -> list[Grid]:
    """Every table that follows the summary, for the terminal and for Markdown."""
    found = [
        leaderboard(result),
        None if doubts(result) else rivals(result),
        None if doubts(result) else corners(result),
        paired(result),
        cost_parts(result),
        *costs_by_group(result),
        actions(result),
        regions(result),
        breakdown(result, entities=False),
        breakdown(result, entities=True),
        other_thresholds(result),
        alternatives(result),
        other_prices(result),
        segments(result),
        parity(result),
        groups(result),
        slices(result),
        reliability(result.challenger),
    ]
    return list(filter(None, found))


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
            *map(number, counts),
        ]
        for action, counts in zip(table.actions, table.rows, strict=True)
    ]
    notes = ["Test rows, by their action and their true class."]
    if len(table.bands) > 1:
        first, *others = table.bands
        edges = ", ".join(f"{band.action} from {cut_text(band.lowest)}" for band in others)
        notes.append(f"By the raw score: {first.action} at the lowest, {edges}.")
    notes += [
        f'To stay within its capacity, "{name}" is chosen as if it cost {number(extra)} more.'
        for name, extra in zip(plan.names, plan.surcharges, strict=True)
        if extra
    ]
    header = ["Action", *table.classes]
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
