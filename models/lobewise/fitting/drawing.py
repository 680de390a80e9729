"""The style of every chart, and its form: the address of an SVG picture."""

import io
import warnings
from base64 import b64encode
from collections.abc import Callable
from functools import wraps
from threading import Lock
from typing import Any, ParamSpec

from matplotlib import rc_context
from matplotlib.figure import Figure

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
_ONE_AT_A_TIME = Lock()  # matplotlib's style is global, and a server draws in several threads.


def picture(draw: Callable[P, Figure]) -> Callable[P, str]:
    @wraps(draw)
    def address(*args: P.args, **kwargs: P.kwargs) -> str:
        svg = io.BytesIO()
        with _ONE_AT_A_TIME, rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            draw(*args, **kwargs).savefig(
                svg, format="svg", bbox_inches="tight", metadata={"Date": None, "Creator": None}
            )
        return "data:image/svg+xml;base64," + b64encode(svg.getvalue()).decode()

    return address


def shortened(label: str) -> str:
    printable = "".join(filter(str.isprintable, label))
    return printable if len(printable) <= 60 else printable[:59] + "…"
