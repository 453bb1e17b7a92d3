"""Places each label of a chart beside what it names, clear of the lines and of other labels."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product

import numpy as np

from opmetrics.metrics.arrays import Floats

_GAP = 4.0
_SIDES = [(0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)]
_ANCHORS = 15


def along(points: Floats, step: float = 4.0) -> Floats:
    """Points at short steps along a line."""
    pieces = (
        np.linspace(a, b, min(int(np.hypot(*(b - a)) / step), 200) + 1, endpoint=False)
        for a, b in pairwise(points)
    )
    return np.vstack([*pieces, points[-1:]])


def place(
    labels: Sequence[tuple[Floats, Floats]], drawn: Floats, frame: Floats
) -> Iterator[tuple[Floats, Floats | None]]:
    """The centre of each label, and its anchor if the label is so far off that it needs a line.

    Args:
        labels: For each label, its width and height, and the points beside which it may stand.
        drawn: The points that a label should not cover.
        frame: The lower left and the upper right corner of the room that there is.
    """
    taken: list[tuple[Floats, Floats]] = []
    for size, points in labels:
        half = size / 2
        inside = points[((frame[0] <= points) & (points <= frame[1])).all(axis=1)]
        points = inside if len(inside) else np.clip(points, *frame)
        spread = np.unique(np.linspace(0, len(points) - 1, _ANCHORS).astype(int))
        options = list(product(spread, _SIDES, (1, 4, 8, 12)))
        at, sides, reach = (np.array(each) for each in zip(*options, strict=True))
        wanted = points[at] + sides * (half + _GAP * reach[:, None])
        centres = np.clip(wanted, frame[0] + half, frame[1] - half)
        across, up = (np.abs(centres[:, [k]] - drawn[:, k]) < half[k] + 1 for k in (0, 1))
        covered = np.count_nonzero(across & up, axis=1)
        cost = covered + 1.5 * reach + np.abs(wanted - centres).sum(axis=1) / 10
        cost += np.abs(at / len(points) - 0.5)
        for centre, other in taken:
            cost += 1e4 * (np.abs(centres - centre) < half + other + 1).all(axis=1)
        best = int(cost.argmin())
        taken.append((centres[best], half))
        yield centres[best], points[at[best]] if reach[best] > 1 else None
