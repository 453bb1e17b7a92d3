"""How often the safeguards catch a mistake, and how often they hold honest tables.

`uv run python -m benchmarks.safeguards [TRIALS]`
"""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, get_args
from zlib import crc32

import numpy as np

from benchmarks.measuring import print_machine, print_table
from benchmarks.mistakes import LOOK_ALIKES, MISTAKES, ORDINARY, Case, Change, Make
from opmetrics import InputError, Policy, Result, evaluate
from opmetrics.kinds.lookup import kind_of
from opmetrics.operations import loading
from opmetrics.policy.sections import Code
from opmetrics.tables.dataset import Dataset
from opmetrics.verdict.assessment import assess, fit_decision
from opmetrics.verdict.context import RegistryContext
from opmetrics.verdict.safeguards.identity import sample_scores

SETTINGS: dict[str, dict[str, Any]] = {
    "strict": {"strict": True},
    "default": {},
    "off": {"accept": get_args(Code)},
}


def judged(case: Case, setting: str) -> Result:
    """`evaluate`, or with a record what the gate's flow calls, without its servers."""
    policy = Policy.model_validate(case.policy | {"safeguards": SETTINGS[setting]})
    if case.on_record is None:
        return evaluate(policy, case.challenger, case.champion, validate=False)

    def load(**tables: Any) -> Dataset:
        request = loading.Request(
            {model: {None: table} for model, table in tables.items()}, validate=False
        )
        return loading.load(policy, request)

    then, data = (
        load(challenger=case.on_record),
        load(challenger=case.challenger, champion=case.champion),
    )
    recorded = sample_scores(kind_of(policy, then), then, {"challenger": 1}, None)
    context = RegistryContext({"challenger": 2, "champion": 1}, recorded=recorded)
    fitted = {model: fit_decision(kind_of(policy, data), data, model) for model in data.models}
    return assess(kind_of(policy, data), data, fitted, context)


def outcomes(name: str, trials: int, settings: tuple[str, ...]) -> Counter[str]:
    """Under each setting, the trials that were `promoted` and `held`; and each code's."""
    make, change = (MISTAKES | ORDINARY | LOOK_ALIKES)[name]
    rng, counts = np.random.default_rng(crc32(name.encode())), Counter[str]()
    for _ in range(trials):
        case = change(
            make(rng, rng.uniform(-0.7, -0.3) if name in MISTAKES else rng.uniform(0, 0.5)), rng
        )
        result = None
        for setting in settings:
            try:
                # The settings decide only what a finding does, so without one they agree.
                result = judged(case, setting) if result is None or result.findings else result
            except InputError as error:
                if "costs_reveal_label" not in str(error):
                    raise
                counts.update(
                    [f"held {setting}", *(["costs_reveal_label"] * (setting == "strict"))]
                )
                continue
            counts[f"promoted {setting}"] += result.verdict == "promote"
            counts[f"held {setting}"] += any(finding.holds for finding in result.findings)
            counts.update({finding.code for finding in result.findings if setting == "strict"})
    return counts


def _rows(
    cases: Mapping[str, tuple[Make, Change]], trials: int, columns: tuple[str, ...]
) -> Iterator[list[str]]:
    for name in cases:
        counts = outcomes(name, trials, tuple(s for s in SETTINGS if any(s in c for c in columns)))
        codes = sorted(counts.keys() & get_args(Code), key=lambda code: (-counts[code], code))
        shares = (f"{100 * counts[column] / trials:.3g}" for column in columns)
        yield [name, *shares, ", ".join(f"`{code}`" for code in codes[:2])]


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 100
    print_machine()
    shown: tuple[str, ...] = ("held strict", "promoted off", "promoted default", "promoted strict")
    header = ["Mistake", "Caught", "Promoted: all accepted", "default", "strict", "Commonest codes"]
    print_table(f"Mistakes, % of {count} trials", header, _rows(MISTAKES, count, shown))
    shown = ("held default", "held strict")
    header = ["Honest tables", "Held: default", "strict", "Commonest codes"]
    print_table(f"Ordinary, % of {3 * count} trials", header, _rows(ORDINARY, 3 * count, shown))
    print_table(f"Look-alikes, % of {count} trials", header, _rows(LOOK_ALIKES, count, shown))
