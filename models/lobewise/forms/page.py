"""The PDF's look: its type, colours, tables and small graphics."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from io import BytesIO
from itertools import accumulate, chain, pairwise, repeat
from typing import Any

from reportlab import rl_config
from reportlab.lib.colors import Color, HexColor, black, white
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Flowable, Table

from lobewise.forms.figures import TrendPoint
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
PROSE = Style(9.5, INK)
NUMBER = replace(BODY, align=1)
SMALL = Style(6.8, MUTED)


def draw_to_fit(
    canvas: Canvas, layouts: Sequence[Callable[[], list[Flowable]]], width: float, height: float
) -> None:
    """Draw downwards from the origin the first column that fits, or else the last, scaled down.

    It is built anew for each scale, since a Table keeps the first width that it is offered.
    """
    scale = 1.0
    for build in chain(layouts, repeat(layouts[-1])):
        column = build()
        heights = [flowable.wrapOn(canvas, width / scale, 1e6)[1] for flowable in column]
        if sum(heights) * scale <= height:
            break
        if build is layouts[-1]:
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
    """A scale from 0 to 1, with stacked bars."""

    def __init__(self, bars: Sequence[tuple[float, Rgb]]) -> None:
        super().__init__()
        self.bars = bars

    def wrap(self, width: float, _height: float) -> tuple[float, float]:
        self.width, self.height = width, 11
        return self.width, self.height

    def draw(self) -> None:
        self._fill(0, 1, TRACK)
        start = 0.0
        for length, rgb in self.bars:
            self._fill(start, min(start + length, 1), _colour(rgb))
            start += length

    def _x(self, share: float) -> float:
        return 4 + share * (self.width - 8)

    def _fill(self, start: float, end: float, colour: Color) -> None:
        if end > start:
            self.canv.setFillColor(colour)
            self.canv.rect(
                self._x(start), 2.6, self._x(end) - self._x(start), 5.4, stroke=0, fill=1
            )


class Trend(Flowable):
    """A line over the studies' dates. Where labels would collide, the later study's is kept."""

    _LABEL, _BELOW, _RISE = 50, 21, 32

    def __init__(self, points: Sequence[TrendPoint]) -> None:
        super().__init__()
        self.points = points

    def wrap(self, width: float, _height: float) -> tuple[float, float]:
        self.width, self.height = width, self._BELOW + self._RISE + 15
        return self.width, self.height

    def draw(self) -> None:
        canvas, first, last = self.canv, self.points[0].day, self.points[-1].day
        highest = max(point.lesion_percent for point in self.points) or 1
        places = []
        for number, point in enumerate(self.points):
            along = (
                (point.day - first) / (last - first)
                if last > first
                else number / (len(self.points) - 1)
            )
            x = self._LABEL / 2 + along * (self.width - self._LABEL)
            places.append((x, self._BELOW + self._RISE * point.lesion_percent / highest))
        canvas.setLineWidth(0.6)
        canvas.setStrokeColor(RULE)
        canvas.line(0, self._BELOW, self.width, self._BELOW)
        canvas.setLineWidth(1.4)
        canvas.setStrokeColor(SPAN)
        canvas.lines([(*start, *end) for start, end in pairwise(places)])
        free = self.width
        for point, (x, y) in reversed(list(zip(self.points, places, strict=True))):
            canvas.setFillColor(NAVY)
            canvas.circle(x, y, 2.2, stroke=0, fill=1)
            if x <= free:
                free = x - self._LABEL + 8
                self._label(point.words, STRONG, x, y + 2.5)
                self._label(str(point.day), SMALL, x, 9)
                self._label(point.severity, SMALL, x, 0)

    def _label(self, words: str, style: Style, x: float, y: float) -> None:
        text = Text(words, replace(style, align=0.5))
        text.wrap(self._LABEL, self.height)
        text.drawOn(self.canv, x - self._LABEL / 2, y)


class Pictures(Flowable):
    """A row of pictures at one height, each with its sides marked and its caption below."""

    _GAP = 3

    def __init__(self, jpegs: Sequence[bytes], captions: Sequence[str], tallest: float) -> None:
        super().__init__()
        self.tallest = tallest
        self.images = [ImageReader(BytesIO(jpeg)) for jpeg in jpegs]
        self.captions = [Text(caption, SMALL) for caption in captions]

    def wrap(self, width: float, height: float) -> tuple[float, float]:
        aspects = [w / h for w, h in (image.getSize() for image in self.images)]
        self.tall = min((width - self._GAP * (len(aspects) - 1)) / sum(aspects), self.tallest)
        self.widths = [aspect * self.tall for aspect in aspects]
        captions = zip(self.captions, self.widths, strict=True)
        self.below = 2 + max(caption.wrap(wide, height)[1] for caption, wide in captions)
        self.width, self.height = width, self.tall + self.below
        return self.width, self.height

    def draw(self) -> None:
        canvas = self.canv
        x = (self.width - sum(self.widths) - self._GAP * (len(self.widths) - 1)) / 2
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
