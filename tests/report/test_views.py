import io

import numpy as np
import pytest
from rich.console import Console

from opmetrics import evaluate, write_report
from opmetrics.report.markdown import to_markdown
from opmetrics.report.terminal import show
from tests.support.data import simulated

HOSTILE = "[red]<b>|x\x1b[2J"


@pytest.fixture(scope="module")
def result():
    policy = {
        "costs": {"false_positive": 50, "false_negative": 450},
        "cost_unit": "USD",
        "volume": "3000 per week",
        "gate": {"slices": ["site"]},
    }
    site = np.where(np.arange(6000) % 3, "north", HOSTILE)
    return evaluate(policy, *(simulated(s).assign(site=site) for s in (1, 2)), validate=False)


def printed(result, **options):
    console = Console(file=io.StringIO(), width=200)
    show(result, console, **options)
    return console.file.getvalue()


def test_the_terminal_fits_one_screen_and_has_the_rest_in_its_details(result):
    brief, lines = printed(result).splitlines(), printed(result, details=True).splitlines()
    assert brief[0] == "BLOCK" and len(brief) <= 24 and brief[:12] == lines[:12]
    assert max(map(len, lines)) <= 80
    models = result.challenger, result.champion
    costs = [f"{50 * m.metrics['fp'] + 450 * m.metrics['fn']:,}" for m in models]
    assert costs in [line.split()[-2:] for line in lines if line.startswith("Cost per week")]
    f1 = [f"{m.metrics['f1']:.3g}" for m in models]
    assert next(line for line in lines if line.startswith("F1 ")).split()[-2:] == f1


def test_a_rethresholded_champion_is_not_passed_off_as_production(flowless, tmp_path):
    champion = simulated(2)
    flowless.write(1, champion), flowless.write(2, 3)
    flowless.adopt(0.5, version=1)
    result = flowless.gate(2, dry_run=True)
    write_report(result, tmp_path / "report.html")

    test = champion[champion.split == "test"]
    alarm, positive = test.score >= 0.5, test.label == 1
    cost = ((alarm & ~positive).sum() + 9 * (~alarm & positive).sum()) / len(test)
    today = f"Cost per row: {cost:.3g}. Recall: {100 * alarm[positive].mean():.3g}%."
    for view in (printed(result), to_markdown(result), (tmp_path / "report.html").read_text()):
        assert "v1 re-thresholded" in view and "Champion v1" not in view
        assert today in " ".join(view.split())
    assert "than the re-thresholded champion (v1)" in (tmp_path / "report.html").read_text()


def test_the_next_command_has_the_policys_path():
    policy = {"costs": {"false_positive": 1, "false_negative": 9}}
    result = evaluate(policy, simulated(3), simulated(2), validate=False)
    assert "`opmetrics gate ours.yaml --version N`" in printed(result, policy="ours.yaml")


def test_users_text_stays_text(result):
    assert r"[red]<b>|x\x1b[2J" in printed(result, details=True)
    assert r"site = \[red\]&lt;b&gt;\|x" in to_markdown(result)


def test_every_view_leads_with_the_findings(tmp_path):
    good, policy = simulated(2), {"costs": {"false_positive": 1, "false_negative": 9}}
    held = evaluate(policy, simulated(1), good.assign(score=1 - good.score), validate=False)
    write_report(held, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text().partition("<body")[2]
    for text in (" ".join(printed(held).split()), to_markdown(held), page):
        assert text.count("ranks positives below negatives") == 1
        assert text.index("ranks positives below negatives") < text.index("Cost per row")
        assert "less than" not in text and "saves" not in text
