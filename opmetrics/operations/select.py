"""Choosing among many candidates, which is an outer step around the verdict on one."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from opmetrics.errors import InputError
from opmetrics.kinds.lookup import kind_of
from opmetrics.operations.evaluate import evaluate, load_tables
from opmetrics.operations.steps import reading_step
from opmetrics.policy import Policy, PolicyLike, as_policy
from opmetrics.results.result import Candidate, Result
from opmetrics.tables.dataset import Dataset
from opmetrics.tables.reader import Source
from opmetrics.threads import with_progress
from opmetrics.verdict import selection

K = TypeVar("K", int, str)


def select(
    policy: PolicyLike,
    candidates: Mapping[str, Source],
    champion: Source | None = None,
    *,
    validate: bool = True,
) -> Result:
    """Choose the cheapest of many models, and give the verdict on that one. It changes nothing.

    The choice is made on the calibration rows, so the test rows judge only the winner. If it is
    refused, the search has failed. Do not try the runner-up on the same rows.

    Args:
        policy: A `Policy`, a mapping with its keys, or the path of its YAML file.
        candidates: Up to 100 names, each with that model's predictions on the same rows. Paths
            are read one at a time.
        champion: The champion's predictions, as for `evaluate`.
        validate: False skips Great Expectations, and no other check.

    Returns:
        The result of the winner, as the challenger. Its `candidates` are the leaderboard.

    Raises:
        InputError: The policy or a table is wrong, or the tables differ in their rows.
        ServiceError: A store failed.

    Example:
        >>> tables = {"forest": "preds/v6.csv", "boosted": "preds/v7.csv"}
        >>> [(each.name, each.chosen) for each in select("policy.yaml", tables).candidates]
        [('boosted', True), ('forest', False)]
    """
    if not isinstance(candidates, Mapping) or not candidates:
        raise InputError('candidates must map names to tables, as in {"forest": "forest.csv"}.')
    tables, policy = {str(name): table for name, table in candidates.items()}, as_policy(policy)
    if len(tables) == 1:
        [(name, table)] = tables.items()
        only = Candidate(name=name, chosen=True)
        return selection.with_candidates(
            evaluate(policy, table, champion, validate=validate), (only,)
        )
    policy = policy.halved_for("a search")

    def load(name: str, other: str | None) -> Dataset:
        beside = None if other is None else tables[other]
        return load_tables(policy, tables[name], beside, validate=validate, alone=True)

    board = choose_candidate(policy, list(tables), load)
    result = evaluate(policy, tables[board[0].name], champion, validate=validate)
    return selection.with_candidates(result, board)


@reading_step
def choose_candidate(
    policy: Policy, keys: Sequence[K], load: Callable[[K, K | None], Dataset]
) -> tuple[Candidate, ...]:
    """The leaderboard of some names or versions. One table is in memory at a time.

    `load` gives a candidate's rows. Given a second candidate, it pairs their rows too.
    """
    selection.require_few(len(keys))
    priced, first = list[Candidate](), None
    for key in with_progress(keys, len(keys), "candidates"):
        name, version = (f"v{key}", key) if isinstance(key, int) else (key, None)
        try:
            data = load(key, None)
            marks = selection.fingerprint(data)
            first = marks if first is None else first
            if marks.shape != first.shape or not np.allclose(marks, first, rtol=1e-9, atol=1e-6):
                load(key, keys[0])  # pairing them says how they differ
            priced.append(selection.price_candidate(kind_of(policy, data), data, name, version))
            del data
        except InputError as error:
            raise type(error)(*(f"Candidate {name}: {each}" for each in error.problems)) from None
    return selection.ranked(priced)
