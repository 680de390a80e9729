"""One page of thumbnails, for checking a batch's masks."""

from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from urllib.parse import quote

from PIL import Image

from lobewise.analysis import Analysis
from lobewise.cohorts.results import Done
from lobewise.fitting.templates import environment
from lobewise.forms.figures import quantity
from lobewise.forms.pictures import draw_pictures
from lobewise.profiles.row import ScanStatus
from lobewise.report.segments import segments

PAGE_FILE, THUMBNAIL_FILE = "thumbnails.html", "thumbnail.jpg"
PICTURES = 4
SIDE = 280  # pixels, of each picture in the strip


def write_thumbnail(analysis: Analysis, folder: Path) -> None:
    """The report's own pictures in a strip, the coronal view first."""
    pictures = draw_pictures(analysis.report, analysis.segmentation)
    pictures = tuple(sorted(pictures, key=lambda one: one.point_mm is not None)[:PICTURES])
    strip = Image.new("RGB", (SIDE * len(pictures), SIDE))
    for place, picture in enumerate(pictures):
        image = Image.open(BytesIO(picture.jpeg))
        image.thumbnail((SIDE - 4, SIDE), Image.Resampling.LANCZOS)
        strip.paste(image, (place * SIDE + (SIDE - image.width) // 2, (SIDE - image.height) // 2))
    strip.save(folder / THUMBNAIL_FILE, quality=85, subsampling=0)


def is_doubtful(one: Done) -> bool:
    return bool(one.brief.doubts) or one.brief.status is ScanStatus.PARTIAL


def write_page(out: Path, done: Sequence[Done]) -> None:
    def doubt(one: Done) -> tuple[bool, int, int]:
        brief = one.brief
        return brief.status is ScanStatus.PARTIAL, len(brief.doubts), len(brief.warnings)

    drawn = sorted((one for one in done if one.brief.row), key=doubt, reverse=True)
    page = environment().get_template("cohorts/thumbnails.html.j2")
    page.stream(
        doubtful=[one for one in drawn if is_doubtful(one)],
        others=[one for one in drawn if not is_doubtful(one)],
        refused=[one for one in done if not one.brief.row],
        link=lambda one, file: quote((one.folder / file).relative_to(out).as_posix()),
        quantity=quantity,
        segments=segments(with_pleura=True),
        side=SIDE,
    ).dump(str(out / PAGE_FILE), encoding="utf-8", errors="backslashreplace")
