"""Retrain, score champion and challenger on the same fresh rows, gate, and export what ships.

Run it once with `python -m flows.retrain`, or on a schedule with deployments/prefect.yaml.
"""

from pathlib import Path

from prefect import flow

from opmetrics import Policy, Result
from opmetrics.flows import gate
from tasks.data import TIME, hold_out, load_parts
from tasks.models import champion_version, export, score, train_and_register

DATA = Path("data")


@flow
def retrain(
    policy: str = "deployments/policy.yaml",
    table: str = "data/parts.parquet",
    fresh_share: float = 0.4,
) -> Result | None:
    settings = Policy.load(policy)
    assert settings.model is not None
    training, fresh = hold_out(load_parts(table), fresh_share)
    batch = f"{fresh[TIME].max():%Y-%m-%dT%H%M}"

    challenger = train_and_register(settings.model, training, DATA)
    for version in (champion_version(settings.model, settings.alias), challenger):
        if version is not None:
            score(settings.model, version, fresh, DATA / "predictions" / batch)

    # A refusal raises, so whatever follows this line runs only for a promoted model.
    result = gate(policy, challenger, batch=batch)
    export(settings.model, challenger, DATA / "exports")
    return result


if __name__ == "__main__":
    retrain()
