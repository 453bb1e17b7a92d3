"""Which columns a policy needs, and what a typed table calls them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from opmetrics.errors import suggestion
from opmetrics.policy import Policy
from opmetrics.tables.sheet import Sheet, fold

Role = Literal["id", "label", "score", "split", "group", "time", "amount", "number"]
"""How cells are read. An amount is a number that may not be negative."""

NUMBER = "number:"
GROUP = "group:"
"""Prefixes for the user's own column names, in a typed table."""

MODEL_KEYS = ("score", "champion_score", "second_score", "latency")
"""The columns that are a model's own. All others must agree between two models' tables."""


@dataclass(frozen=True)
class Column:
    key: str
    """Its name in a typed table."""
    name: str
    """Its name in the user's table."""
    role: Role
    setting: str
    """The policy key that names it."""
    required: bool = True

    def header_in(self, sheet: Sheet) -> str | None:
        """The header that matches exactly, or else the only one that does apart from case."""
        if self.name in sheet.headers:
            return self.name
        alike = [header for header in sheet.headers if fold(header) == fold(self.name)]
        return alike[0] if len(alike) == 1 else None

    def missing_from(self, sheet: Sheet) -> str:
        shown = ", ".join(sheet.headers[:20]) + (", ..." if len(sheet.headers) > 20 else "")
        return (
            f'{sheet.origin.name}: no column "{self.name}". Add it, or set {self.setting} to one '
            f"of: {shown}.{suggestion(self.name, sheet.headers)}"
        )


def needed_columns(policy: Policy, *, champion: bool, numbers: Iterable[str] = ()) -> list[Column]:
    """The policy's columns, with the champion's score if asked, and further `numbers`."""
    names, chosen = policy.columns, policy.columns.model_fields_set
    roles: dict[str, Role] = {
        "id": "id",
        "label": "label",
        "score": "score",
        "champion_score": "score",
        "split": "split",
        "entity": "group",
        "time": "time",
        "weight": "amount",
        "second_score": "score",
        "latency": "amount",
    }
    if policy.kind == "regression":
        roles |= dict.fromkeys(("label", "score", "champion_score"), "number")
    if policy.events.table is not None:
        del roles["label"]
    columns = [
        Column(key, name, role, f"columns.{key}", key in chosen or key not in ("id", "split"))
        for key, role in roles.items()
        if (name := getattr(names, key)) and (champion or key != "champion_score")
    ]
    priced: dict[str, Role] = {"costs": "number", "tolerance": "amount"}
    if policy.kind == "regression":
        priced["costs"] = "amount"
    columns += [
        Column(NUMBER + name, name, role, f"{section}.{key}")
        for section, role in priced.items()
        for key, name in getattr(policy, section) or ()
        if isinstance(name, str)
    ]
    if region := policy.regions.column:
        role: Role = "number" if policy.regions.edges else "group"
        columns.append(Column(f"{role}:{region}", region, role, "regions.column"))
    columns += [Column(GROUP + name, name, "group", "gate.slices") for name in policy.gate.slices]
    columns += [Column(GROUP + n, n, "group", "leakage.columns") for n in policy.leakage.columns]
    columns += [Column(NUMBER + n, n, "number", "the live decision's costs") for n in numbers]
    return list({column.key: column for column in reversed(columns)}.values())[::-1]
