"""The bar charts of a fit's report, each as the address of an SVG picture."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lobewise.fitting.drawing import GREY, NEGATIVE, POSITIVE, picture, shortened
from lobewise.fitting.results import Validated
from lobewise.fitting.selection import Lasso


@picture
def risk_bars(models: Mapping[str, Validated]) -> Figure:
    """Each patient's held-out probability, in order, as a bar from the cut-off."""
    figure = Figure(figsize=(4 * len(models), 2.4))
    panels = figure.subplots(1, len(models), sharey=True, squeeze=False)[0]
    for axes, (label, model) in zip(panels, models.items(), strict=True):
        risk, cutoff = model.held_out.probability.mean(axis=0), model.fitted.cutoff
        order, classes = np.argsort(risk, kind="stable"), model.cohort.classes
        for wanted, colour, name in (
            (True, POSITIVE, classes.positive),
            (False, NEGATIVE, classes.negative),
        ):
            tops = np.where(model.cohort.positive[order] == wanted, risk[order], cutoff)
            axes.stairs(tops, baseline=cutoff, fill=True, color=colour, label=shortened(name))
        axes.axhline(cutoff, color=GREY, linewidth=0.6)
        axes.set(title=label, xlabel="Patients", xticks=[], ylim=(0, 1))
    panels[0].set_ylabel("Probability")
    panels[0].legend(loc="upper left")
    return figure


@picture
def lasso_path(lasso: Lasso) -> Figure:
    figure = Figure(figsize=(9, 3))
    tuning, path = figure.subplots(1, 2, gridspec_kw={"wspace": 0.25})
    x, aucs = np.log(lasso.lambdas), lasso.fold_aucs
    error = aucs.std(axis=0) / np.sqrt(max(len(aucs) - 1, 1))
    tuning.errorbar(x, aucs.mean(axis=0), error, fmt="o", markersize=3, color=POSITIVE, ecolor=GREY)
    tuning.set(title="Choice of lambda", ylabel="AUC in the LASSO's own folds")
    path.plot(x, lasso.path, linewidth=1)
    path.set(title="LASSO path", ylabel="Coefficient")
    for axes in (tuning, path):
        axes.axvline(x[lasso.best], color=GREY, linestyle="--")
        axes.set_xlabel("ln(lambda)")
    return figure


@picture
def bars(rows: list[tuple[str, float, bool]], title: str, xlabel: str) -> Figure:
    """A bar for each (label, value, whether to highlight it)."""
    figure, axes = panel(len(rows), width=4)
    labels, values, marked = zip(*rows, strict=True)
    axes.barh(range(len(rows)), values, color=[POSITIVE if mark else NEGATIVE for mark in marked])
    axes.set_yticks(range(len(rows)), map(shortened, labels))
    axes.set(title=title, xlabel=xlabel, ylim=(len(rows) - 0.4, -0.6))
    return figure


def panel(rows: float, width: float) -> tuple[Figure, Axes]:
    """Axes of a height that suits a number of text rows, with their labels outside."""
    figure = Figure(figsize=(width, 0.21 * rows + 0.1))
    return figure, figure.add_axes((0, 0, 1, 1))
