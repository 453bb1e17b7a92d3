"""Picks the rows that are worth a label: mostly those on which two decisions differ."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from opmetrics.decision.decision import Decision
from opmetrics.errors import InputError, for_each
from opmetrics.kinds.alarms.confusion import rule_inputs
from opmetrics.kinds.base import Kind
from opmetrics.kinds.lookup import KINDS, kind_of, layout_of
from opmetrics.metrics.arrays import Floats, Ints
from opmetrics.names import CHALLENGER, CHAMPION
from opmetrics.policy import Policy
from opmetrics.results.phrases import number
from opmetrics.tables.checks.validation import validate
from opmetrics.tables.columns import CHANCE, Column, column_at, columns_read_by, names_of
from opmetrics.tables.dataset import Dataset, pair
from opmetrics.tables.ids import positions
from opmetrics.tables.parsing.cells import Cells
from opmetrics.tables.parsing.row_ids import read_ids
from opmetrics.tables.partitions import Paired
from opmetrics.tables.predictions import PulledTable, pull
from opmetrics.tables.reader import Source
from opmetrics.tables.splits import mark_test_rows
from opmetrics.tables.storage.locator import Locator
from opmetrics.tables.table import Table
from opmetrics.verdict.assessment import fit_decision
from opmetrics.verdict.comparison import RivalDecision
from opmetrics.verdict.evidence import DISPUTED_SHARE, LEAST_BUDGET, MIN_ROWS

SHARES = np.array([DISPUTED_SHARE, (1 - DISPUTED_SHARE) / 2, (1 - DISPUTED_SHARE) / 2])
"""The budget's shares for the rows where the decisions differ, all alarm, and none alarms."""


def pick_rows(
    policy: Policy,
    sources: Mapping[str, Source],
    live: Decision | None,
    *,
    budget: int,
    seed: int,
) -> pd.DataFrame:
    """What `opmetrics.request_labels` does, given the live decision."""
    _require_request(policy, budget, seed)
    if policy.fits_anything:
        policy = policy.halved_for("requested labels")
    layout = layout_of(policy)
    is_taken = "probability" in map(str.casefold, names_of(layout.columns(champion=True)))
    name = policy.labelling.probability or ("label_probability" if is_taken else "probability")
    read = partial(
        pull,
        layout=layout,
        locator=Locator(policy),
        champion=len(sources) == 1,
        numbers=columns_read_by(live),
        labels_optional=True,
        is_request=True,
    )
    pulled = for_each(sources, lambda m: read({None: sources[m]}, name=f"the {m}'s table"))
    tables = for_each(pulled, lambda model: validate(pulled[model], layout, expectations=False))
    data = pair(tables, layout, may_lack_labels=True)
    if policy.threshold.value is not None and policy.fits_anything and not data.calibration_rows:
        # The threshold is known. Calibration rows are then asked for too, as the gate wants some.
        policy = policy.changed(calibration="none")
        tables = {model: _without_split(table) for model, table in tables.items()}
        data = pair(tables, layout_of(policy), may_lack_labels=True)
    if (waiting := data.test.unlabelled) is None:
        raise InputError(f"{data.name}: every test row has a label already. Run the gate on it.")
    kind = kind_of(policy, data)
    decisions = _decisions(kind, data, live)

    groups = _groups(kind, waiting, decisions)
    chance = spread_budget(np.bincount(groups, minlength=len(SHARES)), budget)[groups]
    _require_enough(policy, data, decisions[0].decision, chance, budget)
    ids = waiting[CHALLENGER].ids
    assert ids is not None
    id_column = column_at(pulled[CHALLENGER].columns, "id")
    rows = pd.DataFrame({id_column.name: ids.series(), name: chance})
    rows = rows.sort_values(id_column.name)  # so that the table's order does not matter
    picked = rows[np.random.default_rng(seed).random(len(rows)) < rows[name]]
    known = _known_labels(policy, pulled[CHALLENGER], tables[CHALLENGER], name)
    request = pd.concat([picked, *([known] if len(known) else [])], ignore_index=True)
    return _with_id_parts(request, id_column, pulled[CHALLENGER]) if id_column.made_of else request


def _with_id_parts(request: pd.DataFrame, column: Column, pulled: PulledTable) -> pd.DataFrame:
    """The request with the columns of an id of several, as the table has them, in its place."""
    raw_tables = [*pulled.raw_tables, *pulled.unlabelled]
    ids = pd.concat([read_ids(raw, column) for raw in raw_tables], ignore_index=True)
    rows = positions(request.pop(column.name), ids)
    for at, part in enumerate(column.parts):
        cells = [Cells(raw, part.required_in(raw)) for raw in raw_tables]
        values = pd.concat(
            [each.raw if each.raw.dtype.kind == "M" else each.ids() for each in cells]
        )
        values = values.astype("str") if values.dtype == object else values  # numbers in some files
        request.insert(at, part.name, values.take(rows).reset_index(drop=True))
    return request


def spread_budget(sizes: Ints, budget: float) -> Floats:
    """Each group's chance of a label. What a small group cannot use goes to the others."""
    chance, is_open = np.ones(len(sizes)), sizes > 0
    while is_open.any():
        left = budget - sizes[~is_open].sum()
        chance[is_open] = left * SHARES[is_open] / SHARES[is_open].sum() / sizes[is_open]
        if (chance <= 1).all():
            break
        is_open &= chance <= 1
        chance = chance.clip(max=1)
    return chance


def _require_request(policy: Policy, budget: int, seed: int) -> None:
    if not KINDS[policy.kind].samples_labels:
        raise InputError(
            f"{policy.name}: labels can be requested for classification only, and this is "
            f"{policy.kind}. Label whole entities or a random sample."
        )
    if policy.threshold.top is not None:
        raise InputError(
            f"{policy.name}: a queue is judged on whole periods. Label all their rows."
        )
    if not policy.columns.id:
        raise InputError(f"{policy.name}: a request for labels needs columns.id.")
    if budget < LEAST_BUDGET:
        raise InputError(
            f"A budget of {budget} labels is too small to decide anything: the gate needs "
            f"{MIN_ROWS} rows of each class. Ask for some hundreds."
        )
    if seed < 0:
        raise InputError(f"The seed is {seed}. Give a whole number from 0.")


def _without_split(table: Table) -> Table:
    if (waiting := table.unlabelled) is None:
        return table
    frame = waiting.frame.drop(columns="split", errors="ignore")
    return replace(table, unlabelled=replace(waiting, frame=frame))


def _decisions(kind: Kind, data: Dataset, live: Decision | None) -> list[RivalDecision]:
    """The challenger's decision and then its rivals', as the gate will derive them."""
    if CHAMPION not in data.models:
        raise InputError(
            f"{data.name}: there is no champion to differ from. Pass its table as the champion, or "
            "set columns.champion_score."
        )
    if kind.policy.fits_anything and not data.calibration_rows:
        raise InputError(
            f"{data.name}: no calibration row has a label, so the thresholds are not known yet. "
            "Label the calibration rows, or fix threshold.value."
        )
    decisions = [
        RivalDecision(model, model, fit_decision(kind, data, model).decision)
        for model in (CHALLENGER, CHAMPION)
    ]
    return decisions + ([RivalDecision("live", CHAMPION, live)] if live else [])


def _groups(kind: Kind, waiting: Paired, decisions: Sequence[RivalDecision]) -> Ints:
    """For each row, its index in `SHARES`."""
    for each in decisions:
        if lacking := set(each.decision.decision_rule.cost_columns) - set(
            waiting[CHALLENGER].numbers
        ):
            raise InputError(
                f'The decision reads the cost column "{min(lacking)}", which the unlabelled rows '
                "lack. Add it to the predictions, or set threshold.rule: sweep."
            )
    choices = np.array([kind.row_choices(waiting[d.model], d.decision) for d in decisions])
    is_disputed = (choices != choices[0]).any(axis=0)
    return np.select([is_disputed, choices[0] != 0], [0, 1], 2)


def _require_enough(
    policy: Policy, data: Dataset, decision: Decision, chance: Floats, budget: int
) -> None:
    """Refuse a request that, going by the calibrated scores, would bring too few positives."""
    if policy.calibration == "none" or data.test.unlabelled is None:
        return
    known = data.test_sample(CHALLENGER).sum(lambda rows: int(np.count_nonzero(rows.label)))
    waiting = rule_inputs(data.test.unlabelled[CHALLENGER], decision)
    likely = decision.decision_rule.probabilities(waiting)
    if (expected := known + float(chance @ likely)) < MIN_ROWS:
        fix = "Raise the budget" if known + likely.sum() >= MIN_ROWS else "Score more rows"
        raise InputError(
            f"A budget of {budget:,} labels is too small to decide anything: it would bring about "
            f"{number(expected, 2)} positives, and the gate needs {MIN_ROWS}. {fix}."
        )


def _known_labels(policy: Policy, pulled: PulledTable, table: Table, name: str) -> pd.DataFrame:
    """The labelled rows that the gate would lose if the request became the policy's `labels`.

    The request is drawn from the other test rows, so each labelled one stands for itself alone.
    """
    frame, label = table.frame, column_at(pulled.columns, "label")
    if not len(frame):
        return frame
    is_test = mark_test_rows(table, layout_of(policy), None)
    cells = [raw.frame[label.required_in(raw)] for raw in pulled.raw_tables]
    known = {
        table.columns["id"].name: frame["id"],
        name: np.where(is_test, 1.0, frame.get(CHANCE, 1.0)),
        label.name: pd.concat(cells, ignore_index=True),
    }
    known |= {
        table.columns[key].name: frame[key] for key in pulled.joined if key not in ("label", CHANCE)
    }
    is_joined = np.arange(len(frame)) < pulled.joined_rows
    return pd.DataFrame(known)[is_test | is_joined]
