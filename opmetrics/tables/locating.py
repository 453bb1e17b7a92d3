"""From the policy's templates to the places where one version's tables are."""

import glob
import re
from pathlib import Path

from fsspec.core import url_to_fs

from opmetrics.errors import InputError
from opmetrics.policy import Policy
from opmetrics.policy.sources import SplitLocations
from opmetrics.tables.sheet import Split


def locate(
    template: str, policy: Policy, version: int | None = None, batch: str | None = None
) -> str:
    """Fill in a template, and anchor a relative path at the policy's folder."""
    for key, value in (("version", version), ("batch", batch)):
        if value is not None:
            template = template.replace(f"{{{key}}}", str(value))
    return template if ":/" in template else str(policy.folder / Path(template).expanduser())


def locate_predictions(policy: Policy, version: int, batch: str | None) -> dict[Split | None, str]:
    """Where one version's predictions are, by the split that each table holds (None: both)."""
    return {split: locate(t, policy, version, batch) for split, t in templates(policy).items()}


def templates(policy: Policy) -> dict[Split | None, str]:
    """The templates of the predictions, by the split that each holds (None: both)."""
    if policy.predictions is None:
        raise InputError(
            f"{policy.name}: predictions is missing. Say where each version's predictions are, "
            "such as predictions: preds/v{version}.parquet"
        )
    if isinstance(policy.predictions, SplitLocations):
        return {"calibration": policy.predictions.calibration, "test": policy.predictions.test}
    return {None: policy.predictions}


def choose_batch(policy: Policy, version: int, batch: str | None) -> str | None:
    """The batch that was asked for, or else the last that the version has."""
    batched = [template for template in templates(policy).values() if "{batch}" in template]
    if batch is not None:
        if not batched:
            raise InputError(f"{policy.name}: predictions has no {{batch}} to put {batch} in.")
        if not re.fullmatch(r"[^/\\*?\[\]{}]+", batch) or batch in (".", ".."):
            raise InputError(f'"{batch}" cannot name a batch. Give one plain file or folder name.')
        return batch
    if not batched:
        return None
    uri = locate(batched[-1], policy, version)
    filesystem, path = url_to_fs(uri)
    first, *rest = path.split("{batch}")
    shape = re.compile(f"{re.escape(first)}([^/]+)" + r"(?:\1)".join(map(re.escape, rest)))
    found = filesystem.glob("*".join(map(glob.escape, [first, *rest])))
    batches = [match[1] for name in found if (match := shape.fullmatch(name))]
    if not batches:
        raise InputError(f"{uri}: version {version} has no batch. Write its predictions there.")
    return max(batches)
