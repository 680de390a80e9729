"""Plain text in any script, for reportlab.

Its Paragraph reads markup, and has neither font fallback nor right-to-left text.
"""

import re
import unicodedata
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path

from reportlab.lib.abag import ABag
from reportlab.lib.colors import Color
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont, shapeFragWord
from reportlab.platypus import Flowable

from lobewise.forms.wording import printable

_FOLDER = Path(__file__).with_name("fonts")
_REGULAR, _BOLD = _FOLDER / "NotoSans-Regular.ttf", _FOLDER / "NotoSans-Bold.ttf"
_LINE_HEIGHT = 1.32


@dataclass(frozen=True)
class Style:
    size: float
    colour: Color
    bold: bool = False
    align: float = 0.0  # 0 is left and 1 is right


@dataclass(frozen=True)
class _Run:
    text: str
    font: Path
    right_to_left: bool

    @property
    def needs_shaping(self) -> bool:
        """Whether the script joins or reorders its letters."""
        return self.font.name.startswith("NotoSans") and self.font not in (_REGULAR, _BOLD)


class Text(Flowable):
    """A paragraph of one style, wrapped to its column."""

    def __init__(self, text: str, style: Style) -> None:
        super().__init__()
        self.text, self.style = unicodedata.normalize("NFC", printable(text)), style

    def wrap(self, width: float, _height: float) -> tuple[float, float]:
        self.lines, used = [""], 0.0
        for word in re.findall(r"\S+ *", self.text):
            whole = self._width(word.rstrip()) <= width
            for piece in [word] if whole else word:
                if self.lines[-1] and used + self._width(piece.rstrip()) > width:
                    self.lines.append("")
                    used = 0.0
                self.lines[-1] += piece
                used += self._width(piece)
        self.width, self.height = width, len(self.lines) * self.style.size * _LINE_HEIGHT
        return self.width, self.height

    def indent(self, number: int = 0) -> float:
        """Where a line starts, once wrapped."""
        return self.style.align * (self.width - self._width(self.lines[number].rstrip()))

    def draw(self) -> None:
        canvas, size = self.canv, self.style.size
        canvas.setFillColor(self.style.colour)
        for number, line in enumerate(map(str.rstrip, self.lines)):
            x = self.indent(number)
            y = self.height - size * (1.02 + number * _LINE_HEIGHT)
            for run in _left_to_right(_runs(line, self.style.bold)):
                x += self._draw_run(run, x, y)

    def _draw_run(self, run: _Run, x: float, y: float) -> float:
        glyphs, width = _shaped(run, self.style.size)
        text = self.canv.beginText(x, y)
        text.setFont(run.font.stem, self.style.size)
        text.textOut(glyphs)
        if run.needs_shaping and not run.right_to_left:
            # Reordered glyphs no longer spell the text, so it is given again for search.
            spelling = run.text.encode("utf-16-be").hex()
            self.canv.addLiteral(f"/Span <</ActualText <feff{spelling}>>> BDC {text.getCode()} EMC")
        else:
            self.canv.drawText(text)
        return width

    def _width(self, text: str) -> float:
        return sum(_shaped(run, self.style.size)[1] for run in _runs(text, self.style.bold))


def default_font() -> str:
    return _load(_REGULAR).fontName


def _shaped(run: _Run, size: float) -> tuple[str, float]:
    font = _load(run.font)
    glyphs = run.text
    if run.needs_shaping:
        # Not shapeStr, whose ornamental ligatures add vowel marks to some Arabic names.
        word = [0, (ABag(fontName=font.fontName, fontSize=size), run.text)]
        glyphs = shapeFragWord(word, features={}, force=True)[1][1]
        if shapes := getattr(glyphs, "__shapeData__", None):
            return glyphs, sum(shape.x_advance for shape in shapes) * size / 1000
    elif run.right_to_left:
        glyphs = glyphs[::-1]
    return glyphs, font.stringWidth(glyphs, size)


def _runs(text: str, bold: bool) -> list[_Run]:
    """Stretches of one font and direction. A character that no font has is shown by its number."""
    own = _BOLD if bold else _REGULAR
    if text.isascii():
        return [_Run(text, own, False)]
    letters: list[tuple[str, Path, bool]] = []
    for index, letter in enumerate(text):
        follows = unicodedata.category(letter) in ("Mn", "Mc", "Cf")
        if follows and letters and _has(letters[-1][1], letter):
            letters.append((letter, *letters[-1][1:]))
        elif font := _font_for(letter, own):
            letters.append((letter, font, _right_to_left(text, index)))
        else:
            letters.append((f"[U+{ord(letter):04X}]", own, False))
    return [
        _Run("".join(letter for letter, _, _ in group), *key)
        for key, group in groupby(letters, lambda letter: letter[1:])
    ]


def _right_to_left(text: str, index: int) -> bool:
    """A letter has its own direction; a space or comma takes it only from both its neighbours."""

    def first_strong(letters: str) -> bool:
        kinds = map(unicodedata.bidirectional, letters)
        return next((k for k in kinds if k in ("L", "R", "AL", "EN", "AN")), "L") in ("R", "AL")

    return first_strong(text[index:]) and first_strong(text[index::-1])


def _left_to_right(runs: list[_Run]) -> list[_Run]:
    groups = groupby(runs, lambda run: run.right_to_left)
    return [run for backwards, group in groups for run in list(group)[:: -1 if backwards else 1]]


@cache
def _font_for(letter: str, own: Path) -> Path | None:
    script = unicodedata.name(letter, "?").split()[0].capitalize()
    fonts = [_FOLDER / f"NotoSans{script}-Regular.ttf", own, _FOLDER / "DroidSansFallback.ttf"]
    if (matplotlib := find_spec("matplotlib")) and matplotlib.origin:
        # Armenian, Georgian, Lao, arrows and mathematics.
        fonts.append(Path(matplotlib.origin).with_name("mpl-data") / "fonts/ttf/DejaVuSans.ttf")
    return next((font for font in fonts if font.exists() and _has(font, letter)), None)


def _has(font: Path, letter: str) -> bool:
    return bool(_load(font).face.charToGlyph.get(ord(letter)))


@cache
def _load(path: Path) -> TTFont:
    font = TTFont(path.stem, str(path))
    pdfmetrics.registerFont(font)
    return font
