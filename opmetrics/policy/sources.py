"""The policy's word on where tables are kept."""

import os
from typing import Annotated, Any

from pydantic import BeforeValidator, Discriminator, Tag

from opmetrics.policy.section import Name, Section


def _as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


Location = Annotated[Name, BeforeValidator(_as_text)]
"""A path or URI, in which `{version}` and `{batch}` are filled in."""


class SplitLocations(Section):
    """Calibration and test rows that are kept apart."""

    calibration: Location
    """The rows on which the calibrator and the threshold are fitted."""
    test: Location
    """The rows on which the models are judged."""


def _form(value: Any) -> str:
    return "<split>" if isinstance(value, dict | SplitLocations) else "<whole>"


Predictions = Annotated[
    Annotated[Location, Tag("<whole>")] | Annotated[SplitLocations, Tag("<split>")],
    Discriminator(_form),
]
