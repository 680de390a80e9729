"""The PDF's look: its type, colours, tables and small graphics."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from io import BytesIO
from itertools import accumulate
from typing import Any

from reportlab import rl_config
from reportlab.lib.colors import Color, HexColor, black, white
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Flowable, Table

from lobewise.forms.typeset import Style, Text, default_font
from lobewise.report.segments import Rgb

rl_config.useA85 = 0  # Spelling pictures in ASCII would take longer than drawing the page.

INK, MUTED, NAVY = HexColor("#1c2430"), HexColor("#5a6675"), HexColor("#17405f")
RULE, WASH, TRACK = HexColor("#c3ccd6"), HexColor("#eff4f8"), HexColor("#e4eaf0")
SPAN, ALERT, GOOD = HexColor("#9dc0dc"), HexColor("#a8500a"), HexColor("#1b7545")

TITLE = Style(16, NAVY, bold=True)
FIGURE = Style(15, NAVY, bold=True)
HEADING = Style(9.5, NAVY, bold=True)
STRONG = Style(8.3, INK, bold=True)
BODY = Style(8.3, INK)
NUMBER = replace(BODY, align=1)
SMALL = Style(6.8, MUTED)


def draw_to_fit(
    canvas: Canvas, build: Callable[[], list[Flowable]], width: float, height: float
) -> None:
    """Draw a column downwards from the origin, scaled down if it is too long.

    It is built anew for each scale, since a Table keeps the first width that it is offered.
    """
    scale = 1.0
    while True:
        column = build()
        heights = [flowable.wrapOn(canvas, width / scale, 1e6)[1] for flowable in column]
        if sum(heights) * scale <= height:
            break
        scale *= 0.99 * (height / (sum(heights) * scale)) ** 0.5
    canvas.scale(scale, scale)
    for flowable, bottom in zip(column, accumulate(heights), strict=True):
        flowable.drawOn(canvas, 0, -bottom)


def table(
    rows: list[list[Any]],
    shares: Sequence[float],
    *commands: Any,
    padding: Sequence[float] = (0.8, 0.8),
) -> Table:
    """A table as wide as the page, with columns in the given proportions."""
    everywhere = ((0, 0), (-1, -1))
    style = [
        ("FONTNAME", *everywhere, default_font()),
        ("VALIGN", *everywhere, "TOP"),
        ("LEFTPADDING", *everywhere, 0),
        ("RIGHTPADDING", *everywhere, 0),
        ("RIGHTPADDING", (0, 0), (-2, -1), 4 if len(shares) > 1 else 0),
        ("TOPPADDING", *everywhere, padding[0]),
        ("BOTTOMPADDING", *everywhere, padding[1]),
    ]
    widths = [f"{100 * share / sum(shares)}%" for share in shares]
    return Table(rows, widths, style=[*style, *commands], hAlign="LEFT")


def _colour(rgb: Rgb) -> Color:
    return Color(*(channel / 255 for channel in rgb))


class Swatch(Flowable):
    """A label beside the colour that stands for it in the pictures."""

    def __init__(self, rgb: Rgb, text: Text) -> None:
        super().__init__()
        self.rgb, self.text = rgb, text

    def wrap(self, width: float, height: float) -> tuple[float, float]:
        self.width, self.height = width, self.text.wrap(width - 10, height)[1]
        return self.width, self.height

    def draw(self) -> None:
        self.text.drawOn(self.canv, 10, 0)
        self.canv.setFillColor(_colour(self.rgb))
        self.canv.roundRect(self.text.indent(), self.height / 2 - 3.2, 6, 6, 1.2, stroke=0, fill=1)


class Gauge(Flowable):
    """A scale from 0 to 1, with stacked bars, or with a span and a mark."""

    def __init__(
        self,
        bars: Sequence[tuple[float, Rgb]] = (),
        span: tuple[float, float] = (0, 0),
        mark: float | None = None,
    ) -> None:
        super().__init__()
        self.bars, self.span, self.mark = bars, span, mark

    def wrap(self, width: float, _height: float) -> tuple[float, float]:
        self.width, self.height = width, 11
        return self.width, self.height

    def draw(self) -> None:
        self._fill(0, 1, TRACK)
        self._fill(*self.span, SPAN)
        start = 0.0
        for length, rgb in self.bars:
            self._fill(start, min(start + length, 1), _colour(rgb))
            start += length
        if self.mark is not None:
            self.canv.setFillColor(NAVY)
            self.canv.rect(self._x(self.mark) - 1, 0.8, 2, 9, stroke=0, fill=1)

    def _x(self, share: float) -> float:
        return 4 + share * (self.width - 8)

    def _fill(self, start: float, end: float, colour: Color) -> None:
        if end > start:
            self.canv.setFillColor(colour)
            self.canv.rect(
                self._x(start), 2.6, self._x(end) - self._x(start), 5.4, stroke=0, fill=1
            )


class Pictures(Flowable):
    """A row of pictures at one height, each with its sides marked and its caption below."""

    _GAP, _TALLEST = 3, 150

    def __init__(self, jpegs: Sequence[bytes], captions: Sequence[str]) -> None:
        super().__init__()
        self.images = [ImageReader(BytesIO(jpeg)) for jpeg in jpegs]
        self.captions = [Text(caption, SMALL) for caption in captions]

    def wrap(self, width: float, height: float) -> tuple[float, float]:
        aspects = [w / h for w, h in (image.getSize() for image in self.images)]
        self.tall = min((width - self._GAP * (len(aspects) - 1)) / sum(aspects), self._TALLEST)
        self.widths = [aspect * self.tall for aspect in aspects]
        captions = zip(self.captions, self.widths, strict=True)
        self.below = 2 + max(caption.wrap(wide, height)[1] for caption, wide in captions)
        self.width, self.height = width, self.tall + self.below
        return self.width, self.height

    def draw(self) -> None:
        canvas, x = self.canv, 0.0
        for image, caption, wide in zip(self.images, self.captions, self.widths, strict=True):
            canvas.drawImage(image, x, self.below, wide, self.tall)
            caption.drawOn(canvas, x, self.below - 2 - caption.height)
            for letter, left in (("R", x), ("L", x + wide - 9)):
                canvas.setFillColor(black)
                canvas.rect(left, self.height - 9.5, 9, 9.5, stroke=0, fill=1)
                side = Text(letter, Style(7, white, bold=True, align=0.5))
                side.wrap(9, 9)
                side.drawOn(canvas, left, self.height - 9.5)
            x += wide + self._GAP
