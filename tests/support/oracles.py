"""Slow, obvious versions of the mathematics, written from the formulas alone."""

import math
from collections import defaultdict
from statistics import NormalDist

from hypothesis import strategies as st


@st.composite
def samples(draw, weighted=False, most=40):
    """Labels of both classes, scores with many ties, and perhaps weights."""
    row = st.tuples(st.integers(0, 1), st.integers(0, 20), st.integers(1, 5))
    rows = draw(st.lists(row, min_size=2, max_size=most))
    labels, scores, weights = map(list, zip(*rows, strict=True))
    labels[:2] = [0, 1]
    return labels, [score / 20 for score in scores], weights if weighted else None


def confusion(labels, scores, threshold, weights=None):
    cells = {"tp": 0, "fp": 0, "fn": 0, "tn": 0}
    for label, score, weight in zip(labels, scores, weights or [1] * len(labels), strict=True):
        alarm = score >= threshold
        cells[("tp" if alarm else "fn") if label else ("fp" if alarm else "tn")] += weight
    return cells


def every_threshold(scores):
    return [*sorted(set(scores)), math.inf]


def bounds(rows, margin, base_rate=None, confidence=0.95):
    """(D, lower, upper) for rows of (unit, class, weight, ours, theirs, most), all unweighted."""
    rows = list(rows)
    classes = range(max(2, *(row[1] + 1 for row in rows)))
    n, total, stake, stake2 = ([0 for _ in classes] for _ in range(4))
    units = defaultdict(lambda: [[0, 0] for _ in classes])
    for unit, k, weight, ours, theirs, most in rows:
        d = weight * (ours - (1 + margin) * theirs)
        n[k] += weight
        total[k] += d
        stake[k] += weight * most
        stake2[k] += (weight * most) ** 2
        units[unit][k][0] += weight
        units[unit][k][1] += d
    w = (
        [1 / sum(n) for _ in classes]
        if base_rate is None
        else [(1 - base_rate) / n[0], base_rate / n[1]]
    )
    u = []
    for unit in units.values():
        share = 0
        for k, (size, d) in enumerate(unit):
            if base_rate is None:
                mean, h = sum(total) / sum(n), sum(size for size, _ in unit) / sum(n)
            else:
                mean, h = total[k] / n[k], size / n[k]
            share += w[k] * (d - size * mean) / math.sqrt(1 - h)
        u.append(share)
    worst = max(*map(abs, u), *(w[k] * stake2[k] / stake[k] for k in classes if stake[k]))
    variance, z = sum(x * x for x in u) + worst**2, NormalDist().inv_cdf(confidence)
    mean, cubes = sum(w[k] * total[k] for k in classes), sum(x**3 for x in u)
    reach, skew = worst + z * math.sqrt(variance), (z * z - 1) / 3 / variance
    return mean, mean - reach + skew * (cubes - worst**3), mean + reach + skew * (cubes + worst**3)


def persistent(scores, threshold, k, n):
    """The alarms of one entity under a k-of-n rule."""
    return [
        sum(s >= threshold for s in scores[max(i + 1 - n, 0) : i + 1]) >= k
        for i in range(len(scores))
    ]


def episodes(times, alarms, merge_within, realert_after):
    """One entity's episodes, each as the list of its rows."""
    found, began = [], None
    for row, time in enumerate(times):
        if not alarms[row]:
            continue
        last = found[-1][-1] if found else None
        if last is None or (last != row - 1 and time - times[last] > merge_within):
            began = time
            found.append([])
        elif (
            realert_after
            and (time - began) // realert_after > (times[last] - began) // realert_after
        ):
            found.append([])
        found[-1].append(row)
    return found
