"""A reader's edits to the masks: brush strokes, whole lesions, and lobes that were resected.

The viewer's `strokes.js` previews a stroke by the same rules.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator
from scipy import ndimage

from lobewise.errors import DeclinedError
from lobewise.findings.hull import Hull, hull_of, within
from lobewise.findings.lesions import drop_lesions
from lobewise.findings.parts import LUNG, parts_of, with_parts
from lobewise.report.anatomy import FLUID, LEFT_LOBES, RIGHT_LOBES, Lesion, Lobe
from lobewise.segmentation.result import Segmentation
from lobewise.volume.grid import AIR_HU, Box, Grid, Mask, bounding_box

MAX_EDITS = 2000
MAX_RADIUS_MM = 40
MAX_BRUSHED_VOXELS = 2 * 10**9  # The cubes around all the dabs of one save.
DENSEST_HU = 1023  # The viewer shows nothing denser, so a range that ends here has no end.

LobeKey = Literal["left_upper", "left_lower", "right_upper", "right_middle", "right_lower"]
LesionKey = Literal["ground_glass", "consolidation", "clear"]
Millimetres = Annotated[float, Field(ge=-1e6, le=1e6, strict=True)]
Point = tuple[Millimetres, Millimetres, Millimetres]
Hu = Annotated[int, Field(ge=-32768, le=32767, strict=True)]


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Stroke(_Strict):
    """A ball at each point. `clear` erases lesions and fluid, and `outside` lung as well."""

    tool: Literal["brush"]
    label: LesionKey | LobeKey | Literal["fluid", "outside"]
    points_mm: list[Point] = Field(min_length=1, description="In DICOM's LPS millimetres.")
    radius_mm: float = Field(ge=0.5, le=MAX_RADIUS_MM, strict=True)
    hu: tuple[Hu, Hu] = Field(default=(AIR_HU, DENSEST_HU), description="Lowest and highest.")
    reach: Literal["findings", "outline", "chest"] = Field(
        default="outline",
        description="Lesions and fluid only; the lungs and fluid; or a little beyond them too.",
    )

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.hu[0] > self.hu[1]:
            raise ValueError("the lowest HU lies above the highest")
        return self

    def centres_zyx(self, grid: Grid) -> NDArray[np.intp]:
        return np.rint(grid.to_index(self.points_mm))[:, ::-1].astype(np.intp)

    def check(self, grid: Grid, has_pleura: bool) -> None:
        centres = self.centres_zyx(grid)
        if ((centres < 0) | (centres >= grid.shape_zyx)).any():
            raise DeclinedError("A stroke lies outside the images. Points are in LPS millimetres.")
        if self.label == "fluid" and not has_pleura:
            raise DeclinedError("Fluid was not looked for in this study. Run it again first.")


class WholeLesion(_Strict):
    """Relabel or clear the connected lesion that holds a point."""

    tool: Literal["lesion"]
    label: LesionKey
    point_mm: Point


class Resection(_Strict):
    """What was taken for this lobe goes to the others of its lung or, with none left, out."""

    tool: Literal["resect"]
    lobe: LobeKey


Edit = Annotated[Stroke | WholeLesion | Resection, Field(discriminator="tool")]


class Edits(_Strict):
    edits: list[Edit] = Field(min_length=1, max_length=MAX_EDITS, description="Made in this order.")

    @model_validator(mode="after")
    def _not_endless(self) -> Self:
        strokes = [each for each in self.edits if isinstance(each, Stroke)]
        if sum(len(s.points_mm) * (2 * s.radius_mm) ** 3 for s in strokes) > MAX_BRUSHED_VOXELS:
            raise ValueError("there are too many strokes for one save")
        return self


def apply_edits(segmentation: Segmentation, edits: Sequence[Edit]) -> Segmentation:
    grid = segmentation.image.grid
    parts, lesions = parts_of(segmentation), segmentation.lesions.copy()
    hull = hull_of((parts != 0) & (parts <= FLUID))
    resected = []
    for edit in edits:
        if isinstance(edit, Resection):
            resected.append(Lobe[edit.lobe.upper()])
            _resect(parts, resected[-1])
        elif isinstance(edit, WholeLesion):
            chosen = drop_lesions(lesions, grid, [edit.point_mm]) != lesions
            _paint(parts, lesions, chosen, edit.label)
        else:
            edit.check(grid, segmentation.pleura is not None)
            box, touched = _touched(edit, grid)
            hu = np.rint(segmentation.image.hu[box].clip(AIR_HU, DENSEST_HU))
            touched &= (hu >= edit.hu[0]) & (hu <= edit.hu[1])
            touched &= _in_reach(edit, parts[box], lesions[box], hull, box)
            _paint(parts[box], lesions[box], touched, edit.label)
    return note_resections(with_parts(segmentation, parts, lesions), resected)


def _touched(stroke: Stroke, grid: Grid) -> tuple[Box, NDArray[np.bool_]]:
    """The voxels under a stroke, within a box around it."""
    centres, spacing = stroke.centres_zyx(grid), grid.spacing_xyz_mm[::-1]
    reach = (stroke.radius_mm / spacing).astype(int)
    z, y, x = np.ix_(*(np.arange(-n, n + 1) * mm for n, mm in zip(reach, spacing, strict=True)))
    ball = z**2 + y**2 + x**2 <= stroke.radius_mm**2
    corner = centres.min(axis=0) - reach
    touched = np.zeros(centres.max(axis=0) + reach + 1 - corner, bool)
    for start in centres - reach - corner:
        touched[tuple(map(slice, start, start + ball.shape))] |= ball
    low, high = np.maximum(corner, 0), np.minimum(corner + touched.shape, grid.shape_zyx)
    return tuple(map(slice, low, high)), touched[tuple(map(slice, low - corner, high - corner))]


def _in_reach(
    stroke: Stroke, parts: Mask, lesions: Mask, hull: Hull, box: Box
) -> NDArray[np.bool_]:
    if stroke.reach == "chest":
        return within(hull, box)
    allowed = (parts != 0) & (parts <= LUNG)
    if stroke.reach == "findings":
        allowed = (lesions != 0) | (parts == FLUID)
    if lobe := Lobe.__members__.get(stroke.label.upper()):  # It takes from its own lung alone.
        allowed &= np.isin(parts, _side_of(lobe))
    return allowed


def _paint(parts: Mask, lesions: Mask, where: NDArray[np.bool_], label: str) -> None:
    if lobe := Lobe.__members__.get(label.upper()):
        parts[where] = lobe.value
    elif kind := Lesion.__members__.get(label.upper()):
        parts[where & ((parts == 0) | (parts >= FLUID))] = LUNG
        lesions[where] = kind.value
    else:
        lesions[where] = 0
        if label == "clear":
            where = where & ((parts == FLUID) | (parts == LUNG))
        parts[where] = FLUID if label == "fluid" else 0


def _side_of(lobe: Lobe) -> tuple[Lobe, ...]:
    return LEFT_LOBES if lobe in LEFT_LOBES else RIGHT_LOBES


def _resect(parts: Mask, lobe: Lobe) -> None:
    gone = parts == lobe.value
    if not gone.any():
        return
    lung = np.zeros(256, bool)
    lung[list(_side_of(lobe))] = True
    box = bounding_box(lung[parts])
    lung[lobe] = False
    coarse = parts[box][::2, ::2, ::2]
    heirs = np.zeros_like(coarse)
    if (others := lung[coarse]).any():
        heirs = coarse[tuple(ndimage.distance_transform_edt(~others, None, False, True))]
    parts[box][gone[box]] = heirs[tuple(axis // 2 for axis in np.nonzero(gone[box]))]


def _note(lobe: Lobe) -> str:
    return f"A reader marked the {lobe.key.replace('_', ' ')} lobe as resected."


def resected_lobes(warnings: Sequence[str]) -> list[Lobe]:
    return [lobe for lobe in Lobe if _note(lobe) in warnings]


def note_resections(segmentation: Segmentation, lobes: Sequence[Lobe] = ()) -> Segmentation:
    """Say which lobes are resected, in place of the networks' guess, while they are empty."""
    warnings = list(segmentation.warnings)
    for lobe in Lobe:
        name = f" {lobe.key.replace('_', ' ')} lobe "
        missing = f"No{name}was found."
        marked = lobe in lobes or _note(lobe) in warnings
        if marked or any(each.startswith(missing) for each in warnings):
            present = (segmentation.lobes == lobe.value).any()
            if marked or present:
                warnings = [each for each in warnings if name not in each]
            if not present and marked:
                warnings.append(_note(lobe))
    return replace(segmentation, warnings=tuple(warnings))
