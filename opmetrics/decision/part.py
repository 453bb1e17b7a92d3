"""What all parts of a stored decision have in common."""

from pydantic import ConfigDict

from opmetrics.stored import Data


class Strict(Data):
    """A part of a decision. An unknown key could change what is decided, so it is refused."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
