"""The costs of `kind: actions`, and the keys that name its classes and its actions."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    PlainValidator,
    RootModel,
    Tag,
    model_validator,
)

from opmetrics.names import find_name, label_key
from opmetrics.policy.quantities import NUMBER_OR_TEXT, WRITTEN, Budget, Fraction, parse_amount
from opmetrics.policy.section import Name

MAX_CLASSES = MAX_ACTIONS = 50

Key = Annotated[Name, BeforeValidator(str)]
"""The name of a class or an action, which in Python may be a number."""


def _distinct(mapping: Any) -> Any:
    """Labels are compared in any case, so `OK` and `ok` would be one class."""
    seen: dict[str, object] = {}
    for name in mapping if isinstance(mapping, Mapping) else ():
        if (other := seen.setdefault(label_key(name), name)) is not name:
            raise ValueError(f'"{other}" and "{name}" are the same name. Keep one of them')
    return mapping


def _parse_cost(value: object) -> float:
    if isinstance(cost := parse_amount(value), str):
        raise ValueError(f'"{cost}" is not a number. Actions cannot take their costs from a column')
    return cost


def _add_up_to_one(shares: dict[str, float]) -> dict[str, float]:
    if not math.isclose(total := sum(shares.values()), 1, abs_tol=1e-3):
        raise ValueError(f"the shares add up to {total:g}. Give every class's, so that they make 1")
    return shares


def one_or_each(value: Any) -> str:
    return "<each>" if isinstance(value, Mapping) else "<one>"


DISTINCT = BeforeValidator(_distinct)
_Cost = Annotated[float, PlainValidator(_parse_cost), NUMBER_OR_TEXT, WRITTEN]
_CostOfAction = Annotated[
    Annotated[_Cost, Tag("<one>")] | Annotated[dict[Key, _Cost], DISTINCT, Tag("<each>")],
    Discriminator(one_or_each),
]
ClassColumns = Annotated[dict[Key, Name], Field(min_length=2, max_length=MAX_CLASSES), DISTINCT]
ClassShares = Annotated[dict[Key, Fraction], DISTINCT, AfterValidator(_add_up_to_one)]
Capacities = Annotated[dict[Key, Budget], DISTINCT]


class ActionCosts(RootModel[Annotated[dict[Key, _CostOfAction], DISTINCT]]):
    """What each [action](actions.md) costs: one number, or one for each true class."""

    model_config = ConfigDict(frozen=True)

    def __iter__(self) -> Iterator[tuple[str, float | dict[str, float]]]:  # type: ignore[override]
        return iter(self.root.items())

    @model_validator(mode="after")
    def _offers_a_choice(self) -> Self:
        if not 2 <= len(self.root) <= MAX_ACTIONS:
            raise ValueError(f"give from 2 to {MAX_ACTIONS} actions, each with its costs")
        return self

    @property
    def columns(self) -> tuple[str, ...]:
        return ()

    @property
    def actions(self) -> tuple[str, ...]:
        return tuple(self.root)

    @property
    def named_classes(self) -> list[str]:
        """Those for which some action has a cost of its own, as they are first spelt."""
        names = [name for _, cost in self if isinstance(cost, dict) for name in cost]
        return [name for name in dict.fromkeys(names) if find_name(name, names) == name]

    def table(self, classes: Sequence[str]) -> tuple[tuple[float, ...], ...]:
        """A row for each action, with its cost for each class."""
        return tuple(
            in_order(cost, classes) if isinstance(cost, dict) else (cost,) * len(classes)
            for _, cost in self
        )

    def merged(self, changes: Mapping[str, Any], classes: Sequence[str]) -> dict[str, Any]:
        """These costs, with another value in each cell that `changes` gives.

        Raises:
            ValueError: It names another action, which is more likely a slip than a new one.
        """
        costs: dict[str, Any] = dict(self.root)
        for name, change in changes.items():
            if (action := find_name(name, self.actions)) is None:
                raise ValueError(f'"{name}" is none of the actions {", ".join(self.actions)}')
            if isinstance(change, Mapping):
                row = self.table(classes)[self.actions.index(action)]
                cells = {find_name(key, classes) or key: cost for key, cost in change.items()}
                change = dict(zip(classes, row, strict=True)) | cells
            costs[action] = change
        return costs


def in_order(by_class: Mapping[str, float], classes: Sequence[str]) -> tuple[float, ...]:
    by_key = {label_key(name): value for name, value in by_class.items()}
    return tuple(by_key[label_key(name)] for name in classes)
