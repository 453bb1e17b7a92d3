import pytest

from opmetrics import InputError
from opmetrics.tables.storage.locator import last_batch


@pytest.mark.parametrize(
    "oldest_first",
    [
        ["week9", "week10"],
        ["9", "10", "100"],
        ["2025-12-31", "2026-1-2", "2026-01-10"],
        ["2025-W52", "2026-W1"],
        ["20251231", "20260101"],
        ["31.12.2025", "02.01.2026"],
        ["12-31-2025", "01-02-2026"],
        ["Q4-2025", "Q1-2026"],
        ["Dec 2025", "Jan 2026", "Apr 2026"],
        ["2026-03-04T09-00", "2026-03-04T10-00"],
        ["v1.0.9", "v1.0.10"],
        ["anything"],
    ],
    ids=lambda names: names[-1],
)
def test_the_last_batch_is_found_by_numbers_and_dates(oldest_first):
    assert last_batch(oldest_first, "here") == oldest_first[-1]
    assert last_batch(oldest_first[::-1], "here") == oldest_first[-1]


@pytest.mark.parametrize(
    "names",
    [
        ["spring", "autumn"],
        ["week9", "final"],
        ["week9", "week9-fixed"],
        ["03-04-2026", "04-03-2026"],
        ["dec", "jan"],
        ["week9", "week09"],
    ],
    ids=" ".join,
)
def test_names_that_have_no_sure_order_are_refused(names):
    with pytest.raises(InputError, match=r"cannot tell which is the last batch.*--batch"):
        last_batch(names, "here")
