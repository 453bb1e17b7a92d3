"""Numbers, shares, durations and rates, as people write them in a policy."""

import math
import re
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Annotated, Any

from pydantic import AfterValidator, PlainSerializer, PlainValidator, WithJsonSchema

from opmetrics.notation import ambiguity, read_number

DAY = 86_400.0
WEEK = 7 * DAY

_SECONDS = {
    name: seconds
    for names, seconds in [
        ("us µs microsecond microseconds", 1e-6),
        ("ms millisecond milliseconds", 1e-3),
        ("s sec secs second seconds", 1.0),
        ("min mins minute minutes", 60.0),
        ("h hr hrs hour hours", 3_600.0),
        ("shift shifts", 8 * 3_600.0),
        ("d day days", DAY),
        ("w wk week weeks", WEEK),
        ("month months", 365.25 / 12 * DAY),
        ("y yr year years", 365.25 * DAY),
    ]
    for name in names.split()
}
_DURATION = re.compile(r"(?P<amount>[\d.,_]+(?:e[+-]?\d+)?)?\s*(?P<unit>[a-zµ]*)")
_RATE = re.compile(
    r"(?P<count>[\d.,_ '\u00a0\u202f]+?(?:e[+-]?\d+)?)\s*(?:rows?|alerts?|alarms?|pages?|events?)?"
    r"(?P<before>\s+per\s+entity)?\s*(?:/|\bper\b|\ban?\b|\bevery\b)\s*(?P<period>.+?)"
    r"(?P<after>\s*(?:/|\bper\b)\s*entity)?"
)


def parse_number(value: object) -> float:
    """A finite number: `450`, `1e-6`, `10_000`, `1,234.5` or `0,5`, but not `1,234`."""
    if isinstance(value, bool) or not isinstance(value, str | Real):
        raise ValueError(f"{value!r} is not a number")
    if isinstance(value, str):
        if (written := read_number(value.strip())) is None:
            raise ValueError(f'"{value}" is not a number')
        value = written
    if not math.isfinite(number := float(value)):
        raise ValueError(f"{value} is not a finite number")
    return number


def is_percentage(value: object) -> bool:
    return isinstance(value, str) and value.strip().endswith("%")


def parse_share(value: object) -> float:
    """`5%` or `0.05`. A bare 5 is refused, since it more likely means 5% than 500%."""
    if is_percentage(value):
        share = float(Decimal(repr(parse_number(str(value).strip()[:-1]))) / 100)
    elif (share := parse_number(value)) > 1:
        raise ValueError(f"{value} is more than 1. For a percentage, write {value}%")
    if share < 0:
        raise ValueError(f"{value} is negative. Write a share such as 5% or 0.05")
    return share


def _parse_margin(value: object) -> float:
    if str(value).strip() == "1":
        raise ValueError("1 could be 1% or 100%. Write the one you mean, with its % sign")
    return parse_share(value)


@dataclass(frozen=True)
class Duration:
    """Seconds if `dated`, and otherwise steps of a numeric time column."""

    length: float
    dated: bool
    text: str = field(compare=False)

    def __str__(self) -> str:
        return self.text


def parse_duration(value: object) -> Duration:
    """`8h`, `10 minutes`, `week`, or a bare number for numeric time."""
    if isinstance(value, Duration):
        return value
    text = str(value).strip()
    match = _DURATION.fullmatch(text.lower())
    if not text or not match or (match["unit"] and match["unit"] not in _SECONDS):
        raise ValueError(
            f'"{text}" is not a duration. Write a number and one of ms, s, min, h, d, week, month'
        )
    amount = parse_number(match["amount"] or 1)
    return Duration(amount * _SECONDS.get(match["unit"], 1.0), bool(match["unit"]), text)


@dataclass(frozen=True)
class Rate:
    """A count in each period, over all entities or `per_entity`."""

    frequency: float
    """The count in one second, or in one step of numeric time."""
    period: Duration = field(compare=False)
    per_entity: bool
    text: str = field(compare=False)

    def __str__(self) -> str:
        return self.text


def parse_rate(value: object) -> Rate:
    """`15 per 8h`, `10,000/week` or `5 per shift per entity`. A shift is eight hours."""
    if isinstance(value, Rate):
        return value
    text = str(value).strip()
    if not (match := _RATE.fullmatch(text.lower())):
        raise ValueError(f'"{text}" is not a rate. Write a count and a period, as in 15 per 8h')
    written = match["count"].strip()
    if error := ambiguity(written):
        if "." in written:
            raise error
        written = written.replace(",", "")  # a count such as 10,000 is a whole number
    count, period = parse_number(written), parse_duration(match["period"])
    if count <= 0 or period.length <= 0:
        raise ValueError(f'"{text}" needs a count and a period above zero')
    return Rate(count / period.length, period, bool(match["before"] or match["after"]), text)


def parse_amount(value: object) -> float | str:
    """A number, or else the name of a column that holds one for each row."""
    if isinstance(value, str) and re.match(r"[^\W\d]", value.strip()):
        return value.strip()
    try:
        return parse_number(value)
    except ValueError as error:
        if ambiguity(str(value)):  # its message has the fix already
            raise
        raise ValueError(f"{error}. Write a bare number, or a column's name") from None


def _parse_budget(value: object) -> Rate | float:
    if isinstance(value, Rate) or re.search(r"/|[a-z]{2}| a ", str(value).lower()):
        return parse_rate(value)
    if not is_percentage(value) and parse_number(value) >= 1:
        raise ValueError(f"{value} has no period. Write {value} per day, or a share such as 1%")
    return _fraction(parse_share(value))


def _fraction(share: float) -> float:
    if not 0 < share < 1:
        raise ValueError(f"{share:g} must lie between 0 and 1, such as 0.05 or 5%")
    return share


def _floor(share: float) -> float:
    return share if share == 1 else _fraction(share)


def _confidence(share: float) -> float:
    if not 0.5 <= share < 1:
        raise ValueError(f"{share:g} must be at least 0.5 and below 1, such as 0.95")
    return share


def positive(number: float) -> float:
    if number <= 0:
        raise ValueError(f"{number:g} must be above zero")
    return number


def as_written(value: Any) -> Any:
    """What a quantity is stored as: numbers and names as they are, all else as its text."""
    return value if value is None or isinstance(value, float | int | str) else str(value)


def _share_as_written(share: float) -> float | str:
    return share if share < 1 else f"{share * 100:g}%"


NUMBER_OR_TEXT = WithJsonSchema({"type": ["number", "string"]})
WRITTEN = PlainSerializer(as_written)

Number = Annotated[float, PlainValidator(parse_number), NUMBER_OR_TEXT, WRITTEN]
Positive = Annotated[Number, AfterValidator(positive)]
Amount = Annotated[float | str, PlainValidator(parse_amount), NUMBER_OR_TEXT, WRITTEN]
Share = Annotated[float, PlainValidator(parse_share), NUMBER_OR_TEXT, WRITTEN]
Fraction = Annotated[Share, AfterValidator(_fraction)]
Floor = Annotated[Share, AfterValidator(_floor)]
Confidence = Annotated[Share, AfterValidator(_confidence)]
Margin = Annotated[
    float, PlainValidator(_parse_margin), NUMBER_OR_TEXT, PlainSerializer(_share_as_written)
]
Span = Annotated[Duration, PlainValidator(parse_duration), NUMBER_OR_TEXT, WRITTEN]
Frequency = Annotated[Rate, PlainValidator(parse_rate), WithJsonSchema({"type": "string"}), WRITTEN]
Budget = Annotated[Rate | float, PlainValidator(_parse_budget), NUMBER_OR_TEXT, WRITTEN]
