"""Which pictures are worth showing: no two alike, and none against the reader's word."""

from collections.abc import Sequence

from lobewise.forms.evidence import Picture
from lobewise.forms.wording import caption_words
from lobewise.report.model import KeySlice, Report
from lobewise.report.signs import Sign, SignSource

AXIAL_PICTURES = 3
APART_MM = 30  # Levels that are closer than this show the same lesions.


def _by_importance(report: Report) -> list[KeySlice]:
    """Free air, confirmed signs, the largest lesion level, measured signs, the other levels.

    Any other sign that was only suggested is no finding, and is left out.
    """
    largest = next((key for key in report.key_slices if key.sign is None), None)

    def rank(key: KeySlice) -> int | None:
        if key.sign is None:
            return 2 if key is largest else 4
        source = report.signs.get(key.sign, Sign()).source
        ranks = {SignSource.CONFIRMED: 1, SignSource.MEASURED: 3}
        return 0 if key.sign == "pneumothorax" else ranks.get(source)

    ranked = [(rank(key), key) for key in report.key_slices if caption_words(report, key)]
    return [key for wanted in range(5) for place, key in ranked if place == wanted]


def distinct(keys: Sequence[KeySlice]) -> list[KeySlice]:
    chosen: list[KeySlice] = []
    for key in keys:
        if all(abs(key.point_mm[2] - other.point_mm[2]) >= APART_MM for other in chosen):
            chosen.append(key)
    return chosen[:AXIAL_PICTURES]


def worth_keeping(report: Report) -> list[KeySlice]:
    """What any later version may show, once the images are gone: a reader may confirm a sign."""
    levels = distinct([key for key in report.key_slices if key.sign is None])
    return [key for key in report.key_slices if key.sign or key in levels]


def shown_pictures(report: Report, pictures: Sequence[Picture]) -> list[Picture]:
    """The axial pictures of one version from the head down, then the coronal one."""
    stored = {(picture.caption, picture.point_mm): picture for picture in pictures}
    keys = [key for key in _by_importance(report) if (key.caption, key.point_mm) in stored]
    axial = [
        stored[key.caption, key.point_mm].model_copy(update={"caption": caption_words(report, key)})
        for key in sorted(distinct(keys), key=lambda key: -key.point_mm[2])
    ]
    return axial + [picture for picture in pictures if picture.point_mm is None]
