"""What the self-contained pages share: their templates' environment, and its filters."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from lobewise import __version__
from lobewise.fitting.record import Record
from lobewise.fitting.roc import Auc, Proportion
from lobewise.report.scores import SCORE_TITLES

_TITLES = SCORE_TITLES | {
    "naive_bayes": "Naive Bayes",
    "nearest_neighbours": "5 nearest neighbours",
    "decision_tree": "Decision tree",
}


def title(name: str) -> str:
    """A model's title. The name of one in Huang's fixed form begins with its folder."""
    folder, _, score = name.rpartition("/")
    return _TITLES[score] + ", fixed form" * bool(folder)


def estimate(figure: Auc | Proportion | Record | None) -> str:
    value, interval = None, None
    if isinstance(figure, Record):
        value, interval = figure.auc, figure.auc_interval
    elif figure is not None:
        value, interval = figure.auc if isinstance(figure, Auc) else figure.value, figure.interval
    return f"{value:.2f} ({interval[0]:.2f}\N{EN DASH}{interval[1]:.2f})" if interval else "none"


def _p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def environment() -> Environment:
    """Templates go by their paths in the package."""
    pages = Environment(
        loader=PackageLoader("lobewise", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"title": title, "estimate": estimate, "p": _p_value}
    pages.globals["version"] = __version__
    return pages


def render(template: str, **values: Any) -> str:
    return environment().get_template(template).render(values)
