"""What a release stored must open in every later one. These samples are never edited."""

import json

import pytest

from opmetrics import Decision, InputError, Policy, Result, load_decision
from opmetrics.monitoring.actuals import Actuals
from opmetrics.monitoring.base_rate import Watch
from opmetrics.operations.loading import Request, load
from opmetrics.operations.proposals import Proposal
from opmetrics.registry.history import History
from opmetrics.registry.waiting import Pointer
from opmetrics.verdict.safeguards.identity import KnownRows
from tests.support.data import ROOT, simulated

SAMPLES = ROOT / "tests" / "fixtures" / "format-1"
KINDS = {"decision": Decision, "history": History, "result": Result, "watch": Watch}
KINDS |= {"actuals": Actuals, "proposal": Proposal}

documents = pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.json")), ids=lambda p: p.stem)


def kept(stored, opened):
    """`opened`, less the keys that were added since `stored` was written."""
    if isinstance(stored, dict):
        return {key: kept(value, opened[key]) for key, value in stored.items()}
    if isinstance(stored, list):
        return [kept(one, other) for one, other in zip(stored, opened, strict=True)]
    return opened


@documents
def test_each_document_opens_whole(path):
    stored = json.loads(path.read_text())
    opened = KINDS[path.stem.partition("-")[0]].from_json(path.read_text())
    assert kept(stored, opened.to_dict()) == stored


@documents
def test_an_unknown_format_is_refused(path):
    later = json.dumps(json.loads(path.read_text()) | {"format": 99})
    with pytest.raises(InputError, match=r"of format 99.*Upgrade opmetrics"):
        KINDS[path.stem.partition("-")[0]].from_json(later)


@pytest.mark.parametrize(
    ("name", "rows", "alarms"),
    [
        ("decision", {"score": [0.26, 0.2601]}, [False, True]),
        ("decision-row-costs", {"score": [0.2, 0.2], "price": [3, 4]}, [False, True]),
        (
            "decision-cascade",
            {"score": [0.1, 0.2, 0.2], "second": [1, 0.6, 0.7]},
            [False, False, True],
        ),
        ("decision-segments", {"score": [0.1, 0.5, 0.5], "site": ["s0", "s1", "new"]}, [1, 0, 1]),
        ("decision-actions", [[1.0, 0, 0], [0.1, 0.9, 0], [0, 0, 1]], ["pass", "review", "scrap"]),
        (
            "decision-events",
            {"score": [0.5, 0, 0.5], "e": [1] * 3, "t": [1, 2, 3]},
            [False, False, True],
        ),
    ],
)
def test_a_stored_decision_decides_as_it_did(name, rows, alarms):
    assert load_decision(SAMPLES / f"{name}.json").decide(rows).tolist() == alarms


def test_a_stored_calibrator_gives_what_it_gave():
    probabilities = load_decision(SAMPLES / "decision.json").probability([0.01, 0.5])
    assert probabilities == pytest.approx([0.0183096, 0.36132291], abs=1e-7)


def test_a_stored_policy_of_actions_keeps_its_table():
    policy = Policy.load(SAMPLES / "policy-actions.yaml")
    assert policy.action_costs.table(policy.classes) == ((0, 40, 300), (6, 6, 6), (30, 30, 1))


def test_an_upgrade_alone_changes_no_input_of_a_stored_record():
    policy = Policy.load(SAMPLES / "policy.yaml")
    entries = History.from_json((SAMPLES / "history.json").read_text()).entries
    assert entries[1].inputs.changes(policy) == []
    measured = entries[-1].inputs.measured_for(policy).base_rate
    assert entries[-1].inputs.changes(policy.changed(base_rate=measured)) == []


def test_a_decision_with_a_key_that_is_not_understood_is_refused():
    with pytest.raises(InputError, match="is not a valid decision"):
        Decision.from_json('{"format": 1, "rule": "fixed", "threshold": 0.5, "invert": true}')


def test_a_stored_sample_still_knows_its_table():
    policy = Policy.load(SAMPLES / "policy-sampled.yaml")
    record = History.from_json((SAMPLES / "history-samples.json").read_text()).entries[-1]
    rows = simulated(2.1, rows=3000, noise_seed=2).assign(chance=1, scored_at="2026-01-05")
    data = load(policy, Request({"challenger": {None: rows}}, validate=False))
    assert KnownRows(data, None, record.scores).other_owner("challenger", 3) == 2


def test_the_tag_of_a_proposal_still_points_to_it():
    tags = {"opmetrics.proposal.champion.threshold": "73b7 none 12 superseding"}
    assert Pointer.read(tags, "champion") == (
        Pointer("threshold", "73b7", None, 12, "superseding"),
    )
