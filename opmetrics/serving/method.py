"""How a version was scored when its decision was derived, which is how it must be scored again."""

from typing import Literal

from opmetrics.stored import Data


class ScoringMethod(Data):
    """A threshold means nothing on scores of another scale, so its record keeps this."""

    release: Literal["0.1", "0.2", "0.3"] = "0.3"
    """The release whose way of scoring it is. docs/upgrading.md lists the differences."""
    inputs: dict[str, str] | None = None
    """The columns that the gate gave the model, in order, each with MLflow's name for its type or
    else "". None if the gate did not score the model, or did not record them."""
    classes: tuple[str, ...] = ()
    """The label of each class, for a model that only numbers its classes."""
    levels: dict[str, tuple[str | int | float | bool, ...]] = {}
    """The levels of each input that the gate gave as a categorical."""
    row_keys: tuple[str, ...] | None = None
    """The inputs that the model returns beside its scores, which tell whose each score is."""

    @property
    def is_old(self) -> bool:
        return self.release != "0.3"
