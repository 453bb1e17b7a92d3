"""The store of release 0.2, and the sequels: what is done with it, by that release and later ones.

Each sequel starts from a fresh copy in the working folder, and returns what it was answered.
"""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
import yaml

import opmetrics
from tests.release.store import ROOT, command, tracking_uri
from tests.release.v0_2.answers import FIXTURES

ARCHIVE = FIXTURES / "store.tar.xz"
MODELS = ("sites", "grades", "claims", "life")
"""Each has the policy `NAME.yaml`. The first two hold real models, and the others stand-ins."""
SERVED = MODELS[:2]
LATER_USER = "later-user"


def unpack(folder):
    """Put the release's store in a folder, at the schema of the MLflow that is installed."""
    import mlflow.db

    with tarfile.open(ARCHIVE) as archive:
        for member in archive:
            path = folder / member.name
            path.parent.mkdir(parents=True, exist_ok=True)
            content = archive.extractfile(member).read()
            # A record must stay as its compressed copies are. Its paths only say what was read.
            is_record = path.name == "record.json"
            path.write_bytes(content if is_record else content.replace(ROOT, bytes(folder)))
    with closing(sqlite3.connect(folder / "mlflow.db")) as database:
        database.execute("PRAGMA synchronous = OFF")
        database.executescript((folder / "mlflow.sql").read_text("utf-8"))
    mlflow.db.commands.main(["upgrade", tracking_uri(folder)], standalone_mode=False)


def edit(model, section, **keys):
    path = Path(f"{model}.yaml")
    policy = yaml.safe_load(path.read_text())
    policy[section] |= keys
    path.write_text(yaml.safe_dump(policy, sort_keys=False))


def predictions(loaded, model):
    """What a loaded model says of some simulated parts."""
    return loaded.predict(pd.read_csv(f"{model}/live.csv")).to_dict("list")


def live_predictions(model):
    return predictions(opmetrics.load_model(f"models:/{model}@champion"), model)


def live_decision(model):
    return json.loads(opmetrics.load_decision(f"models:/{model}@champion").to_json())


def run(name, model, *options, status=0):
    return command(name, f"{model}.yaml", *options, status=status)


def without_runs(content):
    """An answer without the ids of its runs, which differ each time."""
    if not isinstance(content, dict):
        return content
    return {key: without_runs(value) for key, value in content.items() if key != "run"}


def changes(model):
    """The history, with numbers in place of ids, and no times."""
    entries = command("history", f"{model}.yaml")["entries"]
    numbers = {entry["id"]: entry["number"] for entry in entries} | {None: None}
    return [
        {key: value for key, value in entry.items() if key not in ("id", "at")}
        | {key: numbers[entry[key]] for key in ("parent", "restores")}
        for entry in entries
    ]


def proposal(model):
    """The result of a scheduled dry run of the re-threshold, which a safeguard must hold."""
    from opmetrics import flows

    with pytest.raises(flows.InconclusiveError) as refusal:
        flows.rethreshold(f"{model}.yaml", scheduled=True, dry_run=True)
    return refusal.value.result.to_dict()


def extend_segments(expected):
    import mlflow

    edit("sites", "costs", false_negative=14)
    found = {"rethreshold": run("rethreshold", "sites")}
    mlflow.register_model(expected["unregistered"], "sites")
    found["gate"] = run("gate", "sites", "--version", 4)
    found["predictions"] = live_predictions("sites")
    for _ in range(2):
        command("rollback", "sites.yaml")
    return found | {"changes": changes("sites")}


def extend_actions(expected):
    edit("grades", "capacity", review="3%")
    found = {"watch": run("watch", "grades")}
    found["predictions"] = live_predictions("grades")
    command("rollback", "grades.yaml")
    return found | {"changes": changes("grades")}


def confirm_the_proposal(expected):
    """A person applies the threshold that the schedule could only propose."""
    edit("claims", "costs", false_negative=25)  # or the schedule would not repeat its refusal
    found = {"dry_run": proposal("claims"), "rethreshold": run("rethreshold", "claims")}
    return found | {"changes": changes("claims")}


def look_again(expected):
    """The schedule meets new rows for the version that was inconclusive."""
    from opmetrics import flows

    Path("life/later").rename("life/batches/2")
    result = flows.gate("life.yaml").to_dict()
    return {"gate": result, "changes": changes("life")}


def swap_the_tables(expected):
    """Only the samples in the records can tell that v3's table has the scores of v1."""
    Path("sites/v3.csv").write_bytes(Path("sites/v1.csv").read_bytes())
    return {"gate": run("gate", "sites", "--version", 3, "--dry-run", status=3)}


def add_a_month(expected):
    rows = pd.read_csv("sites/recent-v2.csv")
    may = rows[rows["at"].str.startswith("2025-05")]
    july = may.assign(id=may["id"] + 20_000, at=may["at"].str.replace("-05-", "-07-"))
    pd.concat([rows, july]).to_csv("sites/recent-v2.csv", index=False)
    return {by: run("actuals", "sites", "--by", by) for by in ("month", "quarter")}


def doubt_new_thresholds(expected):
    """Dry runs that meet the three safeguards that only a new threshold can."""
    recent = pd.read_csv("sites/recent-v2.csv")
    unknown_as_0 = recent["label"].where(recent["id"] % 10 == 0, 0).fillna(0)
    recent.assign(label=unknown_as_0).to_csv("sites/recent-v2.csv", index=False)
    watched = run("watch", "sites", "--dry-run", status=4)["result"]

    rows = pd.read_csv("sites/v2.csv")
    rows = rows.assign(id=rows["id"] + 5000, score=(rows["score"] / 20).round(6))
    rows.to_csv("sites/v2.csv", index=False)
    forced = run("rethreshold", "sites", "--force", "--dry-run")

    edit("claims", "costs", false_negative=9e12)
    return {
        "labels_contradict_scores": watched,
        "new_rows_differ": forced,
        "alarms_on_all_or_none": proposal("claims"),
    }


SEQUELS = (
    extend_segments,
    extend_actions,
    confirm_the_proposal,
    look_again,
    swap_the_tables,
    add_a_month,
    doubt_new_thresholds,
)
