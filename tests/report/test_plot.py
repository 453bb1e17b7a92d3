import re

import numpy as np
import pytest
from scipy.special import logit

from opmetrics.report.plot import Axis, Chart, Series, to_svg


@pytest.mark.parametrize(
    ("scale", "high", "transform"),
    [("linear", 1, np.asarray), ("log", 1, np.log), ("logit", 0.999, logit)],
)
def test_a_point_lies_where_its_scale_puts_it_and_zero_is_on_the_edge(scale, high, transform):
    low, values = 0 if scale == "linear" else 1e-4, (0, 0.003, 0.2, 0.7, high)
    marks = Series("marks", values, (0.5,) * 5, line="", marker="o")
    svg = to_svg(Chart("", Axis("", low, high, scale), Axis("", 0, 1), (marks,)))
    drawn = np.array(re.findall(r'<use [^>]* x="([\d.]+)"', svg)[:5], dtype=float)
    expected = transform([low, *values[1:]])
    assert (drawn - drawn[0]) / np.ptp(drawn) == pytest.approx(
        (expected - expected[0]) / np.ptp(expected), abs=1e-5
    )


@pytest.mark.parametrize(
    ("low", "high", "scale"),
    [(1e-12, 1 - 1e-12, "logit"), (0.1, 1 - 1e-7, "logit"), (45, 4500, "log"), (1e-9, 1, "log")],
)
def test_an_axis_has_a_few_ticks_whose_labels_differ(low, high, scale):
    axis = Axis("", low, high, scale)
    labels = [axis.text(tick) for tick in axis.ticks()]
    assert 3 <= len(set(labels)) == len(labels) <= 8
