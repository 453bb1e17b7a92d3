"""Reading what the champion scored lately, which may have no labels yet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from opmetrics.errors import InputError
from opmetrics.kinds.lookup import layout_of
from opmetrics.metrics.curve import Curve
from opmetrics.metrics.ranked import Ranked
from opmetrics.policy import Policy
from opmetrics.policy.sources import varies_by
from opmetrics.tables.checks.validation import validate
from opmetrics.tables.columns import CHANCE, column_at
from opmetrics.tables.predictions import pull
from opmetrics.tables.reader import Source, read_raw_tables
from opmetrics.tables.rows import Rows
from opmetrics.tables.storage.locator import Locator
from opmetrics.tables.table import Table


@dataclass(frozen=True, eq=False)
class Recent:
    scores: Ranked
    """Of the rows that `labelled` stands for, or without it of all rows."""
    labelled: Curve | None
    """None unless every mature row has a label, or had a stated chance of one.

    Rows that are labelled early are seldom a fair sample.
    """
    rows: int
    rows_with_label: int


def as_in_production(policy: Policy) -> Policy:
    """The policy without the columns and checks that only held-out tables have."""
    stated = policy.to_dict()
    unread = dict.fromkeys(("split", "champion_score", "latency"))
    policy = policy.changed(
        columns=stated.get("columns", {}) | unread,
        gate=stated.get("gate", {}) | {"slices": []},
        leakage={},
        regions={},
        latency=None,
        expectations=None,
    )
    is_held_out = policy.labels is not None and varies_by(policy.labels, "batch")
    return _with_own_labels(policy) if is_held_out else policy


def read_recent(source: Source, locator: Locator) -> Recent:
    """Read the scores, with labels from the policy's `labels` if the rows have ids to join by."""
    policy, name = as_in_production(locator.policy), "the recent predictions"
    if policy.labels is not None and not _has_ids(source, policy, name):
        policy = _with_own_labels(policy)
    layout, locator = layout_of(policy), Locator(policy)
    pulled = pull({None: source}, layout, locator, name=name, labels_optional=True)
    needed = {"score", "label", "weight", CHANCE} | ({"id"} if policy.labels else set())
    columns = [
        replace(column, required=column.key != "weight")
        for column in pulled.columns
        if column.key in needed
    ]
    table = validate(replace(pulled, columns=columns), layout, expectations=False)

    with_label = len(table.frame)
    is_whole = not table.unanswered if policy.labelling.probability else table.unlabelled is None
    labelled = Rows.of(table.frame).curve() if with_label and is_whole else None
    parts = [table, table.unlabelled, table.immature if labelled is None else None]
    counted = [part for part in parts if part is not None and len(part.frame)]
    return Recent(_scores(counted), labelled, sum(len(t.frame) for t in counted), with_label)


def _with_own_labels(policy: Policy) -> Policy:
    """The policy for rows to which its table of labels, and any chances in it, do not apply."""
    labelling = policy.to_dict().get("labelling", {}) | {"probability": None}
    return policy.changed(labels=None, labelling=labelling)


def _has_ids(source: Source, policy: Policy, name: str) -> bool:
    columns = layout_of(policy).columns(champion=False)
    ids, score = column_at(columns, "id"), column_at(columns, "score")
    return any(map(ids.header_in, read_raw_tables(source, [ids.name, score.name], name, policy)))


def _scores(tables: Sequence[Table]) -> Ranked:
    """The scores at their own weights. Weights that came with the labels are known for too few."""
    frames = [table.frame for table in tables]
    score, weight = np.concatenate([frame["score"] for frame in frames]), None
    if all("weight" in frame and frame["weight"].notna().all() for frame in frames):
        weight = np.concatenate([frame["weight"] for frame in frames])
        if not weight.any():
            raise InputError(f"{tables[0].name}: every weight is 0. Give some rows a weight.")
    return Ranked.sort(score, weight)
