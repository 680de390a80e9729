"""From a series' headers to one ordered stack of slices and its grid. No pixel is read."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from lobewise.errors import DeclinedError
from lobewise.volume.grid import Grid
from lobewise.volume.header import DECODABLE_TRANSFER_SYNTAXES, Frame, InstanceHeader, Plane
from lobewise.volume.limits import MIN_SLICES, check_size

MAX_BRIDGED_MM = 10.0
MAX_BRIDGED_SHARE = 0.2
MAX_STEP_MM = 12.0
SAME_POSITION_MM = 0.02
_MAX_PHASES = 64
_PROJECTIONS = {"MIP", "MINIP", "MAX_IP", "MIN_IP", "MAXIMUM", "MINIMUM", "VRT", "VOLREN"}
# PS3.3 C.11.1.1.2. "US", unspecified, is often written for HU, so there the pixels decide.
_OTHER_UNITS = {"OD", "MGML", "Z_EFF", "ED", "EDW", "HU_MOD", "PCT"}


@dataclass(frozen=True)
class Slice:
    instance: int  # index into the headers given
    frame_index: int
    header: InstanceHeader
    frame: Frame
    plane: Plane


@dataclass(frozen=True, eq=False)
class Stack:
    """Slices in order along their normal. `z` is where each lies on the grid, in voxels."""

    slices: tuple[Slice, ...]
    grid: Grid
    z: NDArray[np.float64]
    step_mm: float
    gap_free: bool
    warnings: tuple[str, ...]

    @property
    def length_mm(self) -> float:
        return self.step_mm * self.grid.shape_zyx[0]

    @property
    def thickness_mm(self) -> float:
        return float(np.median([s.frame.thickness_mm or self.step_mm for s in self.slices]))

    @property
    def contrast(self) -> bool:
        return any(s.frame.contrast for s in self.slices)

    @property
    def axial(self) -> bool:
        return abs(self.slices[0].plane.normal[2]) > 0.8  # Gantries tilt by up to 30 degrees.


def build_stack(headers: Sequence[InstanceHeader]) -> Stack:
    """Choose and order the slices of one series, or decline it with the reason."""
    if len({header.identity.patient_id for header in headers}) > 1:
        raise DeclinedError("The series holds images with different patient IDs.")
    slices, dropped = _usable_slices(headers)
    if not slices:
        cause = dropped.most_common(1)[0][0] if dropped else "nothing"
        raise DeclinedError(f"The series holds {cause}.")
    alike = _largest_alike(slices)
    dropped["images of another size or orientation"] = len(slices) - len(alike)
    phases = _split_phases(alike)
    chosen = _best_phase(phases)
    other = "other phases or repeats" if len(phases) > 1 else "repeats of a position"
    dropped[other] = len(alike) - len(chosen)
    if len(chosen) < MIN_SLICES:
        raise DeclinedError(
            f"The series has too few slices for a volume: {len(chosen)}, and needs {MIN_SLICES}."
        )
    left_out = [f"Left out of the series: {cause} ({n})." for cause, n in dropped.items() if n]
    return _lay_out(chosen, left_out)


def _usable_slices(headers: Sequence[InstanceHeader]) -> tuple[list[Slice], Counter[str]]:
    slices, dropped = [], Counter[str]()
    for instance, header in enumerate(headers):
        if cause := _unusable_instance(header):
            dropped[cause] += 1
            continue
        for index, frame in enumerate(header.frames):
            if cause := _unusable_frame(frame):
                dropped[cause] += 1
            elif frame.plane is None:
                dropped["images without a valid position, orientation or pixel size"] += 1
            else:
                slices.append(Slice(instance, index, header, frame, frame.plane))
    return slices, dropped


def _unusable_instance(header: InstanceHeader) -> str | None:
    if header.own_result:
        return "results of Lobewise itself"
    if header.modality == "SR":
        return "a structured report, such as a dose report, and no images"
    if header.pixels is None:
        return "objects that are not images"
    if not header.is_ct:
        return "images that are not CT"
    if header.pixels.samples != 1 or header.pixels.bits_allocated not in (16, 32):
        return "screenshots or other pictures whose values are not Hounsfield units"
    if header.transfer_syntax_uid not in DECODABLE_TRANSFER_SYNTAXES:
        return "images in a transfer syntax that cannot be decoded"
    return None if header.frames else "multi-frame images without a position for each frame"


def _unusable_frame(frame: Frame) -> str | None:
    if "LOCALIZER" in frame.image_type:
        return "scout (localizer) images"
    if any(_PROJECTIONS.intersection(term.split()) for term in frame.image_type):
        return "projections or renderings, such as MIP"
    if frame.rescale_type in _OTHER_UNITS:
        return f"values that are not Hounsfield units (rescale type {frame.rescale_type})"
    return None


def _largest_alike(slices: list[Slice]) -> list[Slice]:
    """The slices that share the commonest matrix, pixel size and orientation."""
    shapes = np.array(
        [
            (pixels.rows, pixels.columns, *s.plane.pixel_spacing_mm, *s.plane.orientation)
            for s in slices
            if (pixels := s.header.pixels)
        ]
    )
    _, first, counts = np.unique(shapes.round(3), axis=0, return_index=True, return_counts=True)
    alike = np.abs(shapes - shapes[first[counts.argmax()]]).max(axis=1) < 2e-3
    return [s for s, keep in zip(slices, alike, strict=True) if keep]


def _depths_mm(slices: Sequence[Slice]) -> NDArray[np.float64]:
    return np.array([s.plane.position_mm for s in slices]) @ slices[0].plane.normal


def _acquisition(s: Slice) -> tuple[object, ...]:
    frame = s.frame
    return (
        s.header.frame_of_reference_uid,
        frame.temporal_position,
        frame.acquisition_number,
        frame.kernel,
    )


# Slices by their depth along the normal.
Phase = dict[float, Slice]


def _split_phases(slices: list[Slice]) -> list[Phase]:
    """Split where positions repeat. A pass that only touches another one continues it."""
    slices = sorted(
        slices,
        key=lambda s: (
            _acquisition(s),
            s.header.instance_number or 0,
            s.header.sop_instance_uid,
            s.frame_index,
        ),
    )
    depths = _depths_mm(slices)
    steps = np.diff(np.unique(depths.round(2)))
    # Two passes that start a fraction of a slice apart repeat no position exactly.
    interleaved = steps.size and np.mean(abs(np.diff(steps, append=steps[-1])) > 0.3 * steps) > 0.2
    phases: list[Phase] = []
    taken: list[list[float]] = []
    for run in _runs(slices, depths.tolist()):
        reach = SAME_POSITION_MM
        if interleaved and len(run) > 2:
            reach += float(np.median(np.diff(sorted(run)))) / 2
        for phase, known in zip(phases, taken, strict=True):
            fresh = {depth: s for depth, s in run.items() if not _near(known, depth, reach)}
            if len(run) - len(fresh) <= max(2, min(len(run), len(phase)) // 4):
                phase.update(fresh)
                for depth in fresh:
                    insort(known, depth)
                break
        else:
            if len(phases) < _MAX_PHASES:
                phases.append(run)
                taken.append(sorted(run))
    return phases


def _runs(slices: list[Slice], depths: list[float]) -> list[Phase]:
    """Cut the acquisition order wherever the acquisition changes or a position comes again."""
    runs: list[Phase] = []
    for _, members in groupby(zip(slices, depths, strict=True), lambda pair: _acquisition(pair[0])):
        known: list[float] = []
        for s, depth in members:
            if not known or _near(known, depth, SAME_POSITION_MM):
                runs.append({})
                known = []
            runs[-1][depth] = s
            insort(known, depth)
    return runs


def _near(ordered: list[float], depth: float, reach: float) -> bool:
    index = bisect_left(ordered, depth - reach)
    return index < len(ordered) and ordered[index] <= depth + reach


def _best_phase(phases: list[Phase]) -> list[Slice]:
    """Among the phases that are about as long and full as any, the first unenhanced one."""

    def covered_mm(phase: Phase) -> float:
        return len(phase) * float(np.median(np.diff(sorted(phase)))) if len(phase) > 1 else 0.0

    most = max(map(len, phases))
    full = [phase for phase in phases if len(phase) >= min(most, max(MIN_SLICES, most / 8))]
    longest = max(map(covered_mm, full))
    best = min(
        full,
        key=lambda phase: (
            covered_mm(phase) < 0.8 * longest,
            any(s.frame.contrast for s in phase.values()),
            -round(covered_mm(phase)),
        ),
    )
    return [best[depth] for depth in sorted(best)]


def _lay_out(slices: list[Slice], warnings: list[str]) -> Stack:
    depths = _depths_mm(slices)
    depths -= depths[0]
    step = float(np.quantile(np.diff(depths), 0.5, method="lower"))
    if step > MAX_STEP_MM:
        raise DeclinedError(f"The slices are {step:.0f} mm apart; the limit is {MAX_STEP_MM:.0f}.")
    count = len(slices)
    z = depths / depths[-1] * (count - 1)
    even = np.abs(z - np.arange(count)).max() < 0.2
    missing_mm = 0.0 if even else _missing_mm(slices, depths, step)
    if missing_mm:
        warnings.append(
            f"Slices are missing: gaps of {missing_mm:.1f} mm in all were bridged by interpolation."
        )
    elif not even:
        warnings.append(f"The slice spacing is uneven and was interpolated to {step:.2f} mm.")
    count = count if even else max(round(depths[-1] / step) + 1, count)
    z = depths / depths[-1] * (count - 1)
    z = np.where(np.abs(z - z.round()) < 0.2, z.round(), z)
    grid = _grid(slices, depths, count)
    step = depths[-1] / (count - 1)

    thickness = slices[0].frame.thickness_mm
    if thickness and step > 1.6 * thickness:
        warnings.append(
            f"Slices of {thickness:g} mm lie {step:.1f} mm apart; what is between was not seen."
        )
    if any(s.header.pixels and s.header.pixels.lossy for s in slices):
        warnings.append("The images went through lossy compression, which alters their texture.")
    return Stack(tuple(slices), grid, z, float(step), not missing_mm, tuple(warnings))


def _missing_mm(slices: list[Slice], depths: NDArray[np.float64], step: float) -> float:
    """The length that no slice accounts for. Declines what is too much to bridge."""
    thickness = np.array([s.frame.thickness_mm or step for s in slices])
    # Where a scan changes to thicker slices, their wider steps are not gaps.
    widest = np.maximum(thickness[:-1], thickness[1:])
    expected = step * np.maximum(widest / np.median(thickness), 1)
    excess = np.diff(depths) - expected
    missing = excess[excess > 0.5 * expected]
    if missing.size and missing.max() > MAX_BRIDGED_MM + 0.1:
        raise DeclinedError(
            f"Slices are missing: the series has a gap of {missing.max():.0f} mm, "
            f"and at most {MAX_BRIDGED_MM:.0f} mm can be bridged."
        )
    if missing.sum() > MAX_BRIDGED_SHARE * depths[-1]:
        share = missing.sum() / depths[-1]
        raise DeclinedError(f"Slices are missing: gaps make up {share:.0%} of the series.")
    return float(missing.sum())


def _grid(slices: list[Slice], depths: NDArray[np.float64], count: int) -> Grid:
    """The third axis runs through the slices' own positions, so gantry tilt becomes shear."""
    plane, pixels = slices[0].plane, slices[0].header.pixels
    assert pixels is not None
    check_size(count, pixels.rows, pixels.columns)
    positions = np.array([s.plane.position_mm for s in slices])
    travel = positions[-1] - positions[0]
    astray = positions - positions[0] - np.outer(depths / depths[-1], travel)
    if np.linalg.norm(astray, axis=1).max() > max(plane.pixel_spacing_mm):
        raise DeclinedError("The slices are shifted against each other and form no regular stack.")
    if np.linalg.norm(travel) > 2 * depths[-1]:
        raise DeclinedError("The slice positions imply a tilt of more than 60 degrees.")
    return plane_grid(plane, (count, pixels.rows, pixels.columns), travel / (count - 1))


def plane_grid(plane: Plane, shape_zyx: tuple[int, ...], step_mm: NDArray[np.float64]) -> Grid:
    """The grid that starts at a plane and moves by `step_mm` a slice."""
    affine = np.eye(4)
    affine[:3, 0] = np.multiply(plane.orientation[:3], plane.pixel_spacing_mm[1])
    affine[:3, 1] = np.multiply(plane.orientation[3:], plane.pixel_spacing_mm[0])
    affine[:3, 2] = step_mm
    affine[:3, 3] = plane.position_mm
    return Grid(shape_zyx, affine)
