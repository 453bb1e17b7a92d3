"""Which of some batches is the last, from their names: `week10` comes after `week9`."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from opmetrics.date_spellings import MONTH_NUMBERS
from opmetrics.errors import InputError

Numbers = tuple[int, ...]

_YEARS = range(1970, 2100)
_DAY_MONTH_ORDERS = ((2, 1, 0), (2, 0, 1))
"""Where the year, the month and the day stand in 04/03/2026, day first and month first."""


def last_batch(names: Sequence[str], place: str) -> str:
    """The last by the numbers and dates in the names. Where that is in doubt, it asks."""
    if len(names) == 1:
        return names[0]
    parsed = [_parse(name) for name in names]
    lasts = set()
    if _have_one_form([words for words, _ in parsed]):
        for keys in _readings(parsed):
            lasts |= {name for name, key in zip(names, keys, strict=True) if key == max(keys)}
    if len(lasts) == 1:
        return lasts.pop()
    listed = ", ".join(sorted(lasts or names)[-6:])
    raise InputError(
        f"{place}: cannot tell which is the last batch among {listed}. Pass --batch, or name all "
        "batches alike, by a number or by a date such as 2026-03-04."
    )


def _parse(name: str) -> tuple[tuple[str, ...], Numbers]:
    """The text before, between and after a name's numbers, and those numbers.

    A month's name counts as its number, and leaves a mark in the text before it.
    """
    words, numbers = [""], list[int]()
    for token in re.findall(r"[0-9]+|[^\W\d_]+", name.lower()):
        if token in MONTH_NUMBERS:
            words[-1] += "<month>"
            found: Numbers = (MONTH_NUMBERS[token],)
        elif not token.isdecimal():
            words[-1] += token
            continue
        elif len(token) == 8 and int(token[4:]) in _YEARS:  # 04032026, as no month is 19 or 20
            found = int(token[:2]), int(token[2:4]), int(token[4:])
        else:
            found = (int(token),)
        numbers += found
        words += [""] * len(found)
    return tuple(words), tuple(numbers)


def _have_one_form(forms: Sequence[tuple[str, ...]]) -> bool:
    """Whether the names differ only in their numbers, of which some may have more at the end."""
    befores = zip_longest(*(form[:-1] for form in forms))
    alike = all(len(set(each) - {None}) == 1 for each in befores)
    return alike and len({form[-1] for form in forms}) == 1 and min(map(len, forms)) > 1


def _readings(parsed: Sequence[tuple[tuple[str, ...], Numbers]]) -> Iterator[list[Numbers]]:
    """Each way to read all the names, as keys whose most significant number comes first."""
    numbers, shortest = [each for _, each in parsed], min(len(each) for _, each in parsed)
    month = next((i for i, word in enumerate(parsed[0][0]) if word.endswith("<month>")), None)
    year = next((i for i in range(shortest) if all(each[i] in _YEARS for each in numbers)), None)
    is_short_date = shortest >= 3 and all(max(each[:3]) < 100 for each in numbers)
    if year is None and month is not None and not is_short_date:
        return  # with no year, January may follow December
    if year == 0 or (year is None and not is_short_date):
        yield numbers
        return
    if year == 1:  # 52-2025 or Q4-2025
        yield [(each[1], each[0], *each[2:]) for each in numbers]
        return
    orders = _DAY_MONTH_ORDERS if year is not None else ((0, 1, 2), *_DAY_MONTH_ORDERS)
    at, found = (year or 2) - 2, False
    for order in orders:
        dates = [tuple(each[at + i] for i in order) for each in numbers]
        is_valid = all(1 <= m <= 12 and 1 <= d <= 31 for _, m, d in dates)
        if is_valid and month in (None, at + order[1]):
            found = True
            yield [(*n[:at], *date, *n[at + 3 :]) for date, n in zip(dates, numbers, strict=True)]
    if not found and year is None and month is None:  # such as 1.0.10, which is no date
        yield numbers
