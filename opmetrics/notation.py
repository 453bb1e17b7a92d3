"""How people write numbers and dates. Tables, policies and live rows are all read with this."""

import re
from typing import Literal

DecimalMark = Literal["point", "comma"]
DateOrder = Literal["day_first", "month_first", "ambiguous", "same"]

PLAIN_NUMBER = r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?"
SPACES = " \u00a0\u202f\u2009"
MARKS: dict[DecimalMark, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}
"""Each decimal mark, and the mark that then separates thousands."""

OFFSET = r"Z|[+-]\d\d:?(?:\d\d)?"
"""An offset from UTC, as ISO 8601 writes it."""
BEFORE_OFFSET = r"\d:?\d\d(?::\d\d(?:\.\d+)?)?\s*"
"""The end of a time of day, which tells an offset from the end of a date."""

_IN_FIGURES = re.compile(r"([0-9]{1,2})([-/.]) ?([0-9]{1,2})(?:[-/.] ?[0-9]{4}|[/.][0-9]{2})\b")
"""A date such as 03/04/2026, whose first two numbers are the day and the month in some order."""
_MONTHS = "january february march april may june july august september october november december"
MONTH_NUMBERS = {
    name[:length]: number
    for number, name in enumerate(_MONTHS.split(), start=1)
    for length in (3, 4, None)
}
_YEAR = r"(?P<year>\d{4}|\d\d)"
_CLOCK = (
    r"(?:(?:,?\s+|T)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)\s*(?P<half>[ap]m)?)?"
    r"\s*(?P<zone>Z|UTC|GMT|[+-]\d\d:?(?:\d\d)?)?"
)
_SPELLINGS = [
    re.compile(rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?{day}{_CLOCK}", re.IGNORECASE)
    for day in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        rf"(?P<first>\d\d?)[-/.] ?(?P<second>\d\d?)(?:[/.] ?|-(?=\d{{4}})){_YEAR}",
        rf"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?(?P<month>[a-z]+)[.,]?[-/ ]?{_YEAR}",
        rf"(?P<month>[a-z]+)\.? (?P<day>\d\d?)(?:st|nd|rd|th)?,? {_YEAR}",
    )
]


def thousands_patterns(mark: DecimalMark, also: str = "") -> tuple[str, str]:
    """The pattern of a number such as 1,234.5, and of its separators, which may be `also`."""
    decimal, thousands = MARKS[mark]
    separator = f"[{thousands}{SPACES}'\u2019{also}]"
    return f"[+-]?[1-9][0-9]{{0,2}}({separator}[0-9]{{3}})+([{decimal}][0-9]*)?", separator


def read_number(text: str) -> float | None:
    """A number that stands alone, with no column to show its decimal mark. None if it is none.

    >>> [read_number(text) for text in ("1e-6", "10_000", "1,234.5", "0,5", "1.234", "five")]
    [1e-06, 10000.0, 1234.5, 0.5, 1.234, None]

    Raises:
        ValueError: Its comma could be either mark, as in 1,234.
    """
    if "," in text and (error := ambiguity(text)):
        raise error
    point = _with_mark(text, "point")
    return _with_mark(text, "comma") if point is None else point


def ambiguity(text: str) -> ValueError | None:
    """The error for a number such as 1.800 or 1,800, whose one mark may separate thousands."""
    text = text.strip()
    point, comma = _with_mark(text, "point"), _with_mark(text, "comma")
    if point is None or comma is None or not re.fullmatch(r"[+-]?\d+[.,]\d+", text):
        return None
    decimal, whole = sorted((point, comma), key=abs)
    return ValueError(f'"{text}" could be {whole:.0f} or {decimal:g}. Write the one you mean')


def _with_mark(text: str, mark: DecimalMark) -> float | None:
    (decimal, thousands), (grouped, separator) = MARKS[mark], thousands_patterns(mark, also="_")
    if not text.isascii():  # such as the digits of an East Asian keyboard
        text = re.sub(r"\d", lambda digit: str(int(digit[0])), text)
    if re.fullmatch(grouped, text):
        text = re.sub(separator, "", text)
    plain = text.replace(decimal, ".")
    return float(plain) if thousands not in text and re.fullmatch(PLAIN_NUMBER, plain) else None


def can_be_date(day: int, month: int) -> bool:
    return 1 <= day <= 31 and 1 <= month <= 12


def date_order(text: str) -> DateOrder | None:
    """What a date such as 03/04/2026 shows about the order of day and month. None for other text.

    "same" shows nothing and needs no answer: both orders give one date, or neither gives any, or
    the date has dots, with which the day comes first unless another date proves otherwise.

    >>> [date_order(text) for text in ("13/04/2026", "4/13/26", "03/04/2026", "03.04.2026")]
    ['day_first', 'month_first', 'ambiguous', 'same']
    """
    if not (match := _IN_FIGURES.match(text)):
        return None
    first, second = int(match[1]), int(match[3])
    if (day_first := can_be_date(first, second)) != can_be_date(second, first):
        return "day_first" if day_first else "month_first"
    return "ambiguous" if day_first and first != second and match[2] != "." else "same"


def as_iso(cell: str, day_first: bool) -> str:
    """One date in ISO 8601, or "" if it is in no known spelling."""
    cell = " ".join(cell.split())
    if not (match := next(filter(None, (form.fullmatch(cell) for form in _SPELLINGS)), None)):
        return ""
    parts = match.groupdict()
    if "first" in parts:
        day, month = (parts["first"], parts["second"])[:: 1 if day_first else -1]
    else:
        day, month = parts["day"], MONTH_NUMBERS.get(parts["month"].lower(), parts["month"])
    year, hour = int(parts["year"]), int(parts["hour"] or 0)
    if len(parts["year"]) == 2:
        year += 2000 if year < 69 else 1900
    if half := parts["half"]:
        if not 1 <= hour <= 12:
            return ""
        hour = hour % 12 + 12 * (half.lower() == "pm")
    rest = (parts["rest"] or ":00").replace(",", ".")
    zone = re.sub("(?i)utc|gmt|z", "Z", parts["zone"] or "")
    return f"{year:04}-{month:0>2}-{day:0>2}T{hour:02}{rest}{zone}"
