"""The sections of a policy for `kind: regression`."""

import itertools
import re
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, PlainValidator, model_validator

from opmetrics.policy.quantities import (
    NUMBER_OR_TEXT,
    WRITTEN,
    Number,
    is_percentage,
    parse_amount,
    parse_number,
    parse_share,
)
from opmetrics.policy.section import Name, Section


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


def _parse_price(value: object) -> float | str | PerUnit:
    if isinstance(value, PerUnit):
        return value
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
        """Whether a larger error costs more, on one side at least."""
        return any(isinstance(cost, PerUnit) for _, cost in self)


class Regions(Section):
    """The operating regions by which errors are reported. Default: fifths of the truth."""

    column: Name | None = None
    """Each of its values is a region, unless `edges` cut it. Default: the truth."""
    edges: tuple[Number, ...] = ()
    """Ascending cuts. A region includes its upper edge."""

    @model_validator(mode="after")
    def _ascending(self) -> Self:
        if any(low >= high for low, high in itertools.pairwise(self.edges)):
            raise ValueError("edges must ascend")
        return self
