"""The tables that break a result down: by region, slice, entity, segment or action."""

from opmetrics.metrics.arrays import ratio
from opmetrics.report.summary import Grid, against, cell, label, names
from opmetrics.results.phrases import counted, cut_text, listed, number, percent
from opmetrics.results.result import ModelResult, Region, Result

_SHOWN = 10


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
