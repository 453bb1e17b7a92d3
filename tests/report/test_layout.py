"""The pages as Chromium lays them out."""

import pytest

from opmetrics import Result, evaluate
from opmetrics.monitoring.actuals import Actuals
from opmetrics.report.actuals import timeline_html
from opmetrics.report.html import to_html
from tests.support.data import ROOT
from tests.support.results import CASES, KINDS, PRICED, forecasts, judged, parts, result_of

SAMPLES = ROOT / "tests" / "fixtures" / "format-1"
LONG = "Northern assembly plant, hall {} (west wing, behind the paint shop)"

FAULTS = """() => {
    document.querySelectorAll("details").forEach(each => each.open = true);
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    const shared = (a, b, low, high) => Math.min(a[high], b[high]) - Math.max(a[low], b[low]);
    const seen = new Map(), faults = [];
    while (walker.nextNode()) {
        const node = walker.currentNode, parent = node.parentElement, range = new Range();
        if (!node.data.trim() || parent.closest("style")) continue;
        const holder = parent.closest("svg, table, .card, body");
        const room = holder.getBoundingClientRect();
        const others = seen.get(holder) ?? seen.set(holder, []).get(holder);
        range.selectNodeContents(node);
        for (const box of range.getClientRects()) {
            if (box.left < room.left - 1 || box.right > room.right + 1 || box.top < room.top - 2
                || box.bottom > room.bottom + 2) faults.push(`clipped: ${node.data}`);
            if (others.some(other => shared(box, other, "left", "right") > 1
                && shared(box, other, "top", "bottom") > 3)) faults.push(`overlaps: ${node.data}`);
            others.push(box);
        }
    }
    if (document.documentElement.scrollWidth > innerWidth) faults.push("the page scrolls sideways");
    return faults;
}"""


@pytest.fixture(scope="module")
def page(browser):
    return browser.new_page()


def long_names():
    pair = [
        rows.assign(site=[LONG.format(at % 14) for at in range(len(rows))])
        for rows in (parts(3), parts(2, 1))
    ]
    policy = PRICED | {
        "model": "surface_inspection_of_painted_panels_for_the_northern_plant",
        "cost_unit": "thousands of Norwegian kroner",
        "volume": "90000000 per week",
        "threshold": {"alert_budget": "3%", "min_recall": 0.2},
        "gate": {"slices": ["site"]},
    }
    return evaluate(policy, *pair, validate=False)


def many_regions():
    names = [LONG.format(at % 40) for at in range(3000)]
    pair = [(forecasts(3 + seed, seed=seed) * 1e4).assign(site=names) for seed in (0, 1)]
    policy = KINDS["regression"][0] | {"tolerance": 5e4, "regions": {"column": "site"}}
    return evaluate(policy, *pair, validate=False)


PAGES = {case: lambda case=case: to_html(result_of(case)) for case in CASES if case != "alike"} | {
    "long names and limits": lambda: to_html(long_names()),
    "many regions": lambda: to_html(many_regions()),
    "release 0.1": lambda: to_html(Result.from_json((SAMPLES / "result.json").read_text())),
    "timeline": lambda: timeline_html(Actuals.from_json((SAMPLES / "actuals.json").read_text())),
}


@pytest.mark.parametrize("case", PAGES)
def test_no_text_is_clipped_or_overlaps_and_nothing_is_fetched(page, case):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.set_content(PAGES[case]())
    for width in (375, 570, 1280):  # the second is that of MLflow's pane for an artifact
        page.set_viewport_size({"width": width, "height": 720})
        assert page.evaluate(FAULTS) == []
        summary = page.locator("#verdict").bounding_box()
        assert summary["y"] + summary["height"] <= 720
    for link in page.locator("nav a").all():
        assert page.locator(link.get_attribute("href")).count() == 1
    assert requests == []


def test_a_phone_shows_the_what_if_tables_whole(page):
    page.set_viewport_size({"width": 375, "height": 720})
    page.set_content(to_html(judged("classification", "block")))
    boxes = [each.bounding_box() for each in page.locator("#threshold table, #prices table").all()]
    assert len(boxes) == 2 and all(box["x"] + box["width"] <= 375 for box in boxes)


def test_the_verdict_and_the_interval_print_without_backgrounds_even_in_dark_mode(browser):
    page = browser.new_page(color_scheme="dark")
    page.set_content(to_html(result_of("block")))

    def style(selector, name):
        return page.locator(selector).first.evaluate(f"each => getComputedStyle(each).{name}")

    def is_dark(colour):
        return sum(map(int, colour[4:-1].split(","))) < 384

    assert is_dark(style("html", "backgroundColor")) and not is_dark(style("svg text", "fill"))
    assert style("svg text", "fontFamily") == style("p", "fontFamily")
    page.emulate_media(media="print")
    assert is_dark(style("h1", "color")) and is_dark(style(".bar .range", "borderTopColor"))
