"""The three forms of the costs in a policy: for alarms, for regression and for actions."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    PlainSerializer,
    PlainValidator,
    RootModel,
    Tag,
    model_validator,
)

from opmetrics.metrics.costs import senseless_costs
from opmetrics.names import find_name, label_key
from opmetrics.policy.base import Name, Section
from opmetrics.policy.quantities import (
    NUMBER_OR_TEXT,
    WRITTEN,
    Budget,
    Fraction,
    is_percentage,
    parse_amount,
    parse_number,
    parse_share,
)

MAX_CLASSES = MAX_ACTIONS = 50


class CostRange(float):
    """A cost that is only known to lie in a range. As a number, it is the geometric mean."""

    low: float
    high: float

    def __new__(cls, low: float, high: float) -> Self:
        cost = super().__new__(cls, math.copysign(math.sqrt(low * high), low))
        cost.low, cost.high = low, high
        return cost

    def __getnewargs__(self) -> tuple[float, float]:  # type: ignore[override]
        return self.low, self.high

    def __str__(self) -> str:
        return " to ".join(repr(end).removesuffix(".0") for end in (self.low, self.high))


def _parse_cell(value: object) -> float | str:
    if isinstance(value, CostRange):
        return value
    if isinstance(value, Mapping | list | tuple) or re.fullmatch(r"\s*\d+ ?- ?\d+\s*", str(value)):
        raise ValueError("write a range with the word to, as in 300 to 900")
    if not (ends := re.fullmatch(r"(?i)\s*([-+.\d]\S*)\s+to\s+(\S+)\s*", str(value))):
        return parse_amount(value)
    low, high = map(parse_number, ends.groups())
    if low > high:
        raise ValueError(f"{value} is reversed. Write {ends[2]} to {ends[1]}")
    if low <= 0 <= high:
        raise ValueError(f"{value} includes 0. Give the least that it could really cost")
    return low if low == high else CostRange(low, high)


Cell = Annotated[
    float | str,
    PlainValidator(_parse_cell),
    NUMBER_OR_TEXT,
    PlainSerializer(lambda cost: str(cost) if isinstance(cost, CostRange) else cost),
]


class CellCosts(Section):
    """What each outcome costs: a number, a range such as `300 to 900`, or the name of a column."""

    false_positive: Cell
    """A false alarm."""
    false_negative: Cell
    """A miss."""
    true_positive: Cell = 0.0
    """A true alarm. Negative for a gain."""
    true_negative: Cell = 0.0
    """A row rightly left alone. Negative for a gain."""

    @model_validator(mode="after")
    def _errors_cost_something(self) -> Self:
        for corner in self.corners:
            if problems := senseless_costs(dict(self) | corner):
                raise ValueError(" ".join(problems))
        return self

    @property
    def ranges(self) -> dict[str, CostRange]:
        return {cell: cost for cell, cost in self if isinstance(cost, CostRange)}

    @property
    def corners(self) -> list[dict[str, float]]:
        """Each combination of the ends of the ranges."""
        ends = ((cost.low, cost.high) for cost in self.ranges.values())
        return [dict(zip(self.ranges, each, strict=True)) for each in itertools.product(*ends)]

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(cost for _, cost in self if isinstance(cost, str))


@dataclass(frozen=True)
class Relative:
    """A tolerance that is a share of the true value's magnitude."""

    share: float

    def __str__(self) -> str:
        return f"{self.share * 100:.12g}%"


def _parse_width(value: object) -> float | str | Relative:
    if isinstance(value, Relative) or is_percentage(value):
        return Relative(parse_share(str(value)))
    if not isinstance(width := parse_amount(value), str) and width < 0:
        raise ValueError(f"{value} is negative. Give how far a prediction may be off")
    return width


Width = Annotated[float | str | Relative, PlainValidator(_parse_width), NUMBER_OR_TEXT, WRITTEN]


class Band(Section):
    """How far a prediction may be off: a number, a percentage of the truth, or a column."""

    under: Width
    """Below the truth."""
    over: Width
    """Above the truth."""

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(width for _, width in self if isinstance(width, str))


def _both_sides(value: Any) -> Any:
    if isinstance(value, dict | Band):
        return value
    width = _parse_width(value)
    return {"under": width, "over": width}


Tolerance = Annotated[Band, BeforeValidator(_both_sides, json_schema_input_type=Band | float | str)]


@dataclass(frozen=True)
class PerUnit:
    """A price for each unit by which a prediction lies outside the band."""

    price: float

    def __str__(self) -> str:
        return f"{repr(self.price).removesuffix('.0')} per unit"


def _refuse_range(value: object) -> None:
    if re.match(r"(?i)\s*[-+.\d]\S*\s+to\s", str(value)):
        raise ValueError("a range is for kind: classification or events. Give one number")


def _parse_price(value: object) -> float | str | PerUnit:
    if isinstance(value, PerUnit):
        return value
    _refuse_range(value)
    by_size = re.fullmatch(r"(?i)\s*([-+.\d].*?)\s*(?:per|/)\s*unit\s*", str(value))
    return PerUnit(parse_number(by_size[1])) if by_size else parse_amount(value)


Price = Annotated[float | str | PerUnit, PlainValidator(_parse_price), NUMBER_OR_TEXT, WRITTEN]


class BandCosts(Section):
    """What a prediction outside the band costs: a number, a column, or such as `10 per unit`."""

    under: Price
    """Too low."""
    over: Price
    """Too high."""

    @model_validator(mode="after")
    def _errors_cost_something(self) -> Self:
        prices = [cost.price if isinstance(cost, PerUnit) else cost for _, cost in self]
        constant = [price for price in prices if not isinstance(price, str)]
        if min(constant, default=0) < 0 or constant == [0, 0]:
            raise ValueError("under and over may not be negative, nor both 0. State real costs")
        return self

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(cost for _, cost in self if isinstance(cost, str))

    @property
    def by_size(self) -> bool:
        """Whether the cost grows with the size of the error, on at least one side of the band."""
        return any(isinstance(cost, PerUnit) for _, cost in self)


Key = Annotated[Name, BeforeValidator(str)]
"""The name of a class or an action, which in Python may be a number."""


def _distinct(mapping: Any) -> Any:
    """Refuse names that differ only in case, such as `OK` and `ok`. Labels ignore case."""
    seen: dict[str, object] = {}
    for name in mapping if isinstance(mapping, Mapping) else ():
        if (other := seen.setdefault(label_key(name), name)) is not name:
            raise ValueError(f'"{other}" and "{name}" are the same name. Keep one of them')
    return mapping


def _parse_cost(value: object) -> float:
    _refuse_range(value)
    if isinstance(cost := parse_amount(value), str):
        raise ValueError(f'"{cost}" is not a number. Actions cannot take their costs from a column')
    return cost


def _add_up_to_one(shares: dict[str, float]) -> dict[str, float]:
    if not math.isclose(total := sum(shares.values()), 1, abs_tol=1e-3):
        raise ValueError(f"the shares add up to {total:g}. Give every class's, so that they make 1")
    return shares


def one_or_each(value: Any) -> str:
    return "<each>" if isinstance(value, Mapping) else "<one>"


_DISTINCT = BeforeValidator(_distinct)
_Cost = Annotated[float, PlainValidator(_parse_cost), NUMBER_OR_TEXT, WRITTEN]
_CostOfAction = Annotated[
    Annotated[_Cost, Tag("<one>")] | Annotated[dict[Key, _Cost], _DISTINCT, Tag("<each>")],
    Discriminator(one_or_each),
]
ClassColumns = Annotated[dict[Key, Name], Field(min_length=2, max_length=MAX_CLASSES), _DISTINCT]
ClassShares = Annotated[dict[Key, Fraction], _DISTINCT, AfterValidator(_add_up_to_one)]
Capacities = Annotated[dict[Key, Budget], _DISTINCT]


class ActionCosts(RootModel[Annotated[dict[Key, _CostOfAction], _DISTINCT]]):
    """What each [action](../how-to/actions.md) costs: one number, or one for each true class."""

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
        """The classes that the costs name, each in the spelling of its first mention."""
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
            ValueError: `changes` names an unknown action, which is probably a typing error.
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
