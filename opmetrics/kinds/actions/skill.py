"""How well a score for each class tells each pair of classes apart (Hand and Till 2001)."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from opmetrics.kinds.actions.sampling import of_each_class
from opmetrics.kinds.skill import INVERTED, PROOF_Z, Skill, ranking_skill
from opmetrics.metrics.curve import Curve
from opmetrics.metrics.ranked import Ranked
from opmetrics.policy import Policy
from opmetrics.results.phrases import number
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows

_SAMPLED_ROWS = 20_000  # shared evenly among the classes


def class_skill(samples: Sequence[Sample], policy: Policy) -> Skill | None:
    """The mean AUROC over the pairs of classes; or that of a pair whose columns seem swapped.

    Against all other classes, two kinds of defect rank well even in each other's column.
    """
    classes = policy.classes
    most = _SAMPLED_ROWS // len(classes)
    rows = Rows.concatenate([of_each_class(sample, len(classes), most) for sample in samples])
    units = math.inf if rows.entity is None else len(np.unique(rows.entity.codes))
    if not rows.class_scores:
        return ranking_skill([sample.curve() for sample in samples], units)
    logits = np.array(rows.outputs)
    logits = logits if policy.score_type == "logit" else np.log(np.maximum(logits, 1e-300))
    members = [np.flatnonzero(rows.label == k) for k in range(len(classes))]
    pairs = {}
    for j, k in combinations(range(len(classes)), 2):
        ranked = (
            Ranked.sort(logits[k, at] - logits[j, at], rows.weights[at])
            for at in (members[j], members[k])
        )
        if skill := ranking_skill([Curve.of(*ranked)], units):
            pairs[classes[j], classes[k]] = skill
    if not pairs:
        return None
    (one, other), worst = min(pairs.items(), key=lambda p: p[1].value + PROOF_Z * p[1].error)
    if worst.is_proven_under(INVERTED):
        return replace(worst, wrong_order=f'"{one}" and "{other}" the wrong way round')
    mean = float(np.mean([skill.value for skill in pairs.values()]))
    error = float(np.mean([skill.error for skill in pairs.values()]))
    text = f"its mean AUROC over the pairs of classes is {number(mean, 4 if mean > 0.99 else 3)}"
    return Skill(mean, error, text, True, 1 - mean, text, wrong_order="the classes wrongly")
