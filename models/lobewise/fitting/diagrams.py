"""Models drawn so that they can be worked by hand: nomograms and trees."""

from collections.abc import Sequence
from itertools import count
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.special import logit

from lobewise.diagnosis.model_file import ModelFile
from lobewise.diagnosis.predict import question
from lobewise.fitting.cohort import Cohort, Floats
from lobewise.fitting.drawing import GREY, NEGATIVE, POSITIVE, picture, shortened
from lobewise.fitting.figures import panel
from lobewise.fitting.logistic import Logistic
from lobewise.fitting.univariate import is_binary

# A scale's label, and its ticks as (place from 0 to 1, text).
Scale = tuple[str, Sequence[tuple[float, str]]]

_RISKS = (0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99)
_LABEL_GAP = 0.07


def nomogram_scales(cohort: Cohort, model: Logistic) -> list[Scale]:
    """Points, a scale for each input, total points and probability.

    The input with the widest effect over the cohort's range spans 100 points.
    """
    inputs, scaling = model.inputs(cohort.values), model.scaling
    labels = [cohort.columns[index].label for index in scaling.columns] + ["Radscore"]
    effects = inputs * model.coefficients[1:]
    floor, spans = effects.min(axis=0), np.ptp(effects, axis=0)
    widest, total = max(spans.max(), 1e-9), max(spans.sum(), 1e-9)
    means, deviations = np.append(scaling.mean, 0), np.append(scaling.deviation, 1)

    scales: list[Scale] = [("Points", [(tick / 100, str(tick)) for tick in range(0, 101, 10)])]
    for at, coefficient in enumerate(model.coefficients[1:]):
        if at < len(scaling.columns) and is_binary(cohort.values[:, scaling.columns[at]]):
            ticks = [(0.0, "no"), (1.0, "yes")]
        else:
            raw = inputs[:, at] * deviations[at] + means[at]
            ticks = [(value, f"{value:.4g}") for value in _ticks(raw, spans[at] / widest)]
        places = [
            ((value - means[at]) / deviations[at] * coefficient - floor[at]) / widest
            for value, _ in ticks
        ]
        scales.append((labels[at], list(zip(places, (text for _, text in ticks), strict=True))))
    most = 100 * total / widest
    totals = [t for t in MaxNLocator(10).tick_values(0, most) if 0 <= t < most]
    scales.append(("Total points", [*((t / most, f"{t:g}") for t in totals), (1.0, "")]))
    lowest = model.coefficients[0] + floor.sum()
    risks = [((logit(risk) - lowest) / total, f"{risk:g}") for risk in _RISKS]
    scales.append(("Probability", [(place, text) for place, text in risks if 0 <= place <= 1]))
    return scales


def _ticks(values: Floats, length: float) -> list[float]:
    low, high = values.min(), values.max()
    gap = (high - low) * _LABEL_GAP / max(length, _LABEL_GAP)
    rounded = MaxNLocator(max(int(length * 9), 1)).tick_values(low, high)
    return [low, *(tick for tick in rounded if low + gap < tick < high - gap), high]


@picture
def nomogram(cohort: Cohort, model: Logistic) -> Figure:
    scales = nomogram_scales(cohort, model)
    figure, axes = panel(2.1 * len(scales), width=7)
    for row, (label, ticks) in enumerate(scales):
        axes.text(-0.06, row, shortened(label), ha="right", va="center")
        _draw_scale(axes, row, sorted(ticks))
    axes.set(xlim=(-0.02, 1.02), ylim=(len(scales) - 0.4, -0.6))
    axes.set_axis_off()
    return figure


def _draw_scale(axes: Axes, row: int, ticks: list[tuple[float, str]]) -> None:
    axes.plot([place for place, _ in ticks], [row] * len(ticks), "|-", color="black", linewidth=0.8)
    last = {True: -1.0, False: -1.0}
    for place, text in ticks:
        # A label that would touch its neighbour goes under the line, or else is left out.
        above = place - last[True] >= _LABEL_GAP
        if place - last[above] >= _LABEL_GAP:
            last[above] = place
            y = row - 0.22 if above else row + 0.26
            axes.text(place, y, text, ha="center", va="center", fontsize=8)


@picture
def tree(model: ModelFile) -> Figure:
    """The tree from left to right, with a row for each leaf."""
    figure, axes = panel(1, width=1)
    rows, depths = count(), []

    def draw(node: Any, depth: int) -> float:
        depths.append(depth)
        if isinstance(node, int | float):
            row: float = next(rows)
            colour = POSITIVE if node >= (model.cutoff or 0.5) else NEGATIVE
            box = {"boxstyle": "round,pad=0.35", "facecolor": colour, "edgecolor": colour}
            axes.text(depth, row, f"p = {node:.2f}", color="white", va="center", bbox=box)
            return row
        yes, no = draw(node[3], depth + 1), draw(node[2], depth + 1)
        row, fork = (yes + no) / 2, depth + 0.8
        axes.plot([depth, fork], [row, row], color=GREY, linewidth=1)
        for answer, end in (("yes", yes), ("no", no)):
            axes.plot([fork, fork, depth + 1], [row, end, end], color=GREY, linewidth=1)
            axes.text(fork + 0.02, end - 0.08, answer, fontsize=8, color=GREY)
        text = fill(shortened(question(model.columns[node[0]], node[1])), 18)
        box = {"boxstyle": "round,pad=0.35", "facecolor": "white", "edgecolor": GREY}
        axes.text(depth, row, text, va="center", fontsize=8, bbox=box)
        return row

    draw(model.trees[0], 0)
    leaves, width = next(rows), max(depths) + 0.5
    figure.set_size_inches(1.75 * width, 0.5 * leaves)
    axes.set(xlim=(0, width), ylim=(leaves - 0.5, -0.5))
    axes.set_axis_off()
    return figure
