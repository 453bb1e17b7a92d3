"""The report as Chromium lays it out."""

import numpy as np
import pytest

from opmetrics import evaluate
from opmetrics.report.html import to_html
from tests.support.results import CASES, KINDS, forecasts, judged, result_of

OVERLAPS = """svg => {
    const texts = [...svg.querySelectorAll("text")];
    const boxes = texts.map(text => text.getBoundingClientRect());
    const all = svg.getBoundingClientRect();
    const shared = (a, b, low, high) => Math.min(a[high], b[high]) - Math.max(a[low], b[low]);
    const overlap = (a, b) =>
        shared(a, b, "left", "right") > 1 && shared(a, b, "top", "bottom") > 2;
    return texts.filter((_, i) => boxes[i].left < all.left - 1 || boxes[i].right > all.right + 1
        || boxes.slice(0, i).some(other => overlap(boxes[i], other))).map(text => text.textContent);
}"""


@pytest.fixture
def page(browser):
    opened = browser.new_page()
    yield opened
    opened.close()


def overlapping(page):
    return [text for chart in page.locator("svg").all() for text in chart.evaluate(OVERLAPS)]


@pytest.mark.parametrize("case", CASES)
def test_it_fits_narrow_and_wide_with_no_request_and_no_overlap(page, case):
    result, requests = result_of(case), []
    page.on("request", requests.append)
    page.set_content(to_html(result))
    for width in (375, 570, 1280):
        page.set_viewport_size({"width": width, "height": 720})
        assert page.evaluate("document.documentElement.scrollWidth") == width
    paired = page.locator("#paired table").bounding_box()
    assert paired["y"] + paired["height"] <= 720
    assert page.locator("h1").inner_text() == (result.verdict or "evaluation").upper()
    if result.comparison and result.comparison.difference:
        c, verdict = result.comparison, page.locator("#verdict").inner_text()
        for value in (c.difference, c.lower, c.upper):
            assert f"{10_000 * value:+,.0f}" in verdict
    assert (requests, overlapping(page)) == ([], [])


@pytest.mark.parametrize("verdict", ["promote", "block", "inconclusive"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_whole_opening_is_on_the_first_screen(page, kind, verdict):
    page.set_content(to_html(judged(kind, verdict)))
    for width in (570, 1280):  # the first is that of MLflow's pane for an artifact
        page.set_viewport_size({"width": width, "height": 720})
        opening = page.locator("#verdict").bounding_box()
        assert opening["y"] + opening["height"] <= 720


@pytest.mark.parametrize("sites", [0, 9, 40])
def test_each_region_has_a_label_of_its_own(page, sites):
    policy, pair = KINDS["regression"][0], [forecasts(3) * 1e4, forecasts(4, seed=1) * 1e4]
    policy = policy | {"tolerance": 5e4}
    if sites:
        names = [f"Northern assembly plant, hall {at % sites} (west wing)" for at in range(3000)]
        pair = [rows.assign(site=np.array(names)) for rows in pair]
        policy |= {"regions": {"column": "site"}}
    page.set_content(to_html(evaluate(policy, *pair, validate=False)))
    chart = page.get_by_role("img", name="MAE by")
    labels = [t for t in chart.locator("text").all_text_contents() if " " in t and "MAE" not in t]
    assert len(set(labels)) == (min(sites, 12) or 5)
    assert overlapping(page) == []


def test_a_phone_shows_the_misses_beside_the_false_alarms(page):
    page.set_viewport_size({"width": 375, "height": 720})
    page.set_content(to_html(result_of("promote")))
    misses = page.locator("th", has_text="Misses").all()
    boxes = [box for box in (each.bounding_box() for each in misses) if box]
    assert len(boxes) >= 2 and all(box["x"] + box["width"] <= 375 for box in boxes)
