"""The ways in which people spell a date. Tables and live rows are both read with these."""

import re

IN_FIGURES = r"^([0-9]{1,2})[-/.] ?([0-9]{1,2})(?:[-/.] ?[0-9]{4}|[/.][0-9]{2})\b"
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
