"""The report's curves and bar charts, each as the address of an SVG picture."""

import io
import warnings
from base64 import b64encode
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, ParamSpec

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from lobewise.fitting.results import Validated
from lobewise.fitting.roc import net_benefit
from lobewise.fitting.selection import Lasso

P = ParamSpec("P")

POSITIVE, NEGATIVE, GREY = "#d55e00", "#0072b2", "#7a828a"
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # The browser sets the text, in whatever script it is.
    "svg.hashsalt": "lobewise",
    "text.parse_math": False,  # A dollar sign in a column's name is no formula.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def picture(draw: Callable[P, Figure]) -> Callable[P, str]:
    @wraps(draw)
    def address(*args: P.args, **kwargs: P.kwargs) -> str:
        svg = io.BytesIO()
        with rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            draw(*args, **kwargs).savefig(
                svg, format="svg", bbox_inches="tight", metadata={"Date": None, "Creator": None}
            )
        return "data:image/svg+xml;base64," + b64encode(svg.getvalue()).decode()

    return address


def shortened(label: str) -> str:
    printable = "".join(filter(str.isprintable, label))
    return printable if len(printable) <= 60 else printable[:59] + "…"


@picture
def curves(models: Mapping[str, Validated]) -> Figure:
    """ROC, calibration and decision curves of held-out probabilities, for models of one cohort."""
    figure = Figure(figsize=(12, 3.4))
    roc, calibration, decision = figure.subplots(1, 3, gridspec_kw={"wspace": 0.28})
    thresholds = np.linspace(0.01, 0.95, 95)
    for label, model in models.items():
        probability = model.held_out.probability
        positive = model.cohort.positive
        pooled = np.tile(positive, len(probability)), probability.ravel()
        roc.plot(*roc_curve(*pooled)[:2], label=label)
        groups = int(np.clip(len(positive) // 20, 3, 10))
        edges = np.quantile(pooled[1], np.linspace(0, 1, groups + 1)[1:-1])
        group = np.unique(edges.searchsorted(pooled[1]), return_inverse=True)[1]
        observed, predicted = (np.bincount(group, part) / np.bincount(group) for part in pooled)
        calibration.plot(predicted, observed, marker="o", markersize=4)
        decision.plot(thresholds, net_benefit(positive, probability, thresholds))
    everyone = net_benefit(positive, np.ones(len(positive)), thresholds)
    decision.plot(thresholds, everyone, color=GREY, linestyle="--", label="Treat all")
    decision.axhline(0, color=GREY, linestyle=":", label="Treat none")
    decision.set(title="Decision curve", xlabel="Risk threshold", ylabel="Net benefit")
    decision.set(xlim=(0, 1), ylim=(-0.1, positive.mean() + 0.05))
    decision.legend(loc="upper right")
    roc.set(title="ROC", xlabel="1 - specificity", ylabel="Sensitivity")
    calibration.set(title="Calibration", xlabel="Predicted", ylabel="Observed")
    for axes in (roc, calibration):
        axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", zorder=0)
    roc.legend(loc="lower right")
    return figure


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
