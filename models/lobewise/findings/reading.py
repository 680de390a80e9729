"""Read one segmented chest, as a radiologist would: burden, lesions, signs and key slices."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lobewise.findings import signs as rules
from lobewise.findings.burden import measure_burden
from lobewise.findings.depth import measure_depths
from lobewise.findings.lesions import (
    central_point,
    count_voxels,
    describe_lesion,
    split_lesions,
)
from lobewise.findings.levels import areas, largest_levels
from lobewise.findings.pleura import (
    effusion_signs,
    fullest_level,
    measure_pleura,
    suggest_pneumothorax,
)
from lobewise.findings.suggested import (
    Suggestion,
    suggest_band,
    suggest_halo,
    suggest_reticulation,
)
from lobewise.report.anatomy import Lesion, Lobe, Pleura
from lobewise.report.measurements import Burden, PleuralSpaces
from lobewise.report.model import KeySlice, Lobes, SeparateLesion
from lobewise.report.signs import SIGNS, Sign, SignSource, Value, settle
from lobewise.segmentation.result import Coverage, Segmentation
from lobewise.volume.grid import Grid

KEY_SLICES = 3
KEY_SLICES_APART_MM = 30
# These weigh one part of the lungs against another, so a part of the lungs cannot give them.
_COMPARATIVE = {"predominant_pattern", "distribution", "basal_predominant"}
# Shown only the top of a lung, the lobe network can take it for a lower lobe.
_LOBAR = {"diffuse", *(f"{lobe.key}_involved" for lobe in Lobe)}


@dataclass(frozen=True)
class Findings:
    lungs: Burden
    left_lung: Burden
    right_lung: Burden
    lobes: Lobes
    pleura: PleuralSpaces | None
    lesions: tuple[SeparateLesion, ...]
    signs: dict[str, Sign]
    key_slices: tuple[KeySlice, ...]


def read_findings(segmentation: Segmentation, source: Grid, slice_thickness_mm: float) -> Findings:
    """Everything that the masks and the image show. Slice indices refer to the `source` grid."""
    grid = segmentation.image.grid
    pieces = split_lesions(segmentation.lesions, grid)
    visible = np.zeros(grid.shape_zyx, bool)
    lesions, lobes_ml = [], np.zeros((len(pieces), len(Lobe)))
    for number, piece in enumerate(pieces, 1):
        visible[piece.box] |= piece.inside
        counts = count_voxels(piece, segmentation)
        lesions.append(describe_lesion(number, piece, counts, segmentation))
        lobes_ml[number - 1] = counts.sum(axis=1)[1:] * grid.voxel_ml
    involved = rules.involved_lobes(lobes_ml, segmentation)
    lungs, lobes, left_lung, right_lung = measure_burden(segmentation, involved)

    inner = {kind: rules.inner_voxels(segmentation.lesions == kind.value) for kind in Lesion}
    depths = measure_depths(segmentation.lobes, visible)
    values = rules.pattern_signs(pieces, lesions, inner) | rules.location_signs(involved, lobes)
    evidence: dict[str, str | None] = {}
    values["distribution"], evidence["distribution"] = rules.distribution(depths)
    values["basal_predominant"], evidence["basal_predominant"] = rules.basal_predominance(
        segmentation.lobes, depths
    )
    values["extent"] = rules.extent(lungs, any_visible=bool(lesions))
    only_foci = bool(lesions) and not involved
    if only_foci:  # They are too small to prove a sign, and too plain to rule it out.
        values = {name: value for name, value in values.items() if value is False}
    values["severity_score"] = lungs.severity_score
    if pleura := measure_pleura(segmentation):
        values |= effusion_signs(pleura)
    partial = segmentation.coverage is Coverage.PARTIAL
    signs = {
        name: Sign(value=value, source=SignSource.MEASURED, evidence=evidence.get(name))
        for name, value in settle(_seen_only(values) if partial else values).items()
    }

    key_slices = _largest_lesion_slices(segmentation, visible if lesions else None, source)
    if (fluid_zyx := fullest_level(segmentation, Pleura.FLUID)) is not None:
        point_mm = central_point(grid.to_patient(fluid_zyx[:, ::-1]))
        key_slices.append(_key_slice("Pleural fluid", point_mm, source, "pleural_effusion"))
    suggestions = {
        "pneumothorax": suggest_pneumothorax(segmentation),
        "halo": suggest_halo(segmentation, pieces),
        "intralobular_reticulation": suggest_reticulation(
            segmentation, inner[Lesion.GROUND_GLASS], slice_thickness_mm
        ),
        "subpleural_line": suggest_band(segmentation, depths),
    }
    for name, suggestion in suggestions.items():
        if suggestion is None or (partial and not suggestion.present):
            continue
        if only_foci and suggestion.present and name != "pneumothorax":
            continue
        signs[name], key_slice = _suggested(name, suggestion, grid, source)
        if key_slice and suggestion.present:
            key_slices.append(key_slice)
    return Findings(
        lungs, left_lung, right_lung, lobes, pleura, tuple(lesions), signs, tuple(key_slices)
    )


def _seen_only(values: dict[str, Value]) -> dict[str, Value]:
    """What a part of the lungs proves: a sign that was seen is present, but none is absent."""
    return {name: True for name in values.keys() - _COMPARATIVE - _LOBAR if values[name] is True}


def _suggested(
    name: str, suggestion: Suggestion, grid: Grid, source: Grid
) -> tuple[Sign, KeySlice | None]:
    key_slice = None
    if suggestion.index_zyx is not None:
        point_mm = central_point(grid.to_patient(suggestion.index_zyx[:, ::-1]))
        key_slice = _key_slice(f"{SIGNS[name].label}, suggested", point_mm, source, name)
    sign = Sign(
        value=suggestion.present,
        source=SignSource.UNKNOWN if suggestion.present is None else SignSource.SUGGESTED,
        evidence=suggestion.evidence,
        key_slice=key_slice.slice_index if key_slice else None,
        point_mm=key_slice.point_mm if key_slice else None,
    )
    return sign, key_slice


def _largest_lesion_slices(
    segmentation: Segmentation, visible: NDArray[np.bool_] | None, source: Grid
) -> list[KeySlice]:
    """The levels with the most lesion or, in clear lungs, the one with the most lung."""
    shown = segmentation.lobes if visible is None else visible
    area_mm2 = areas(shown)
    levels = largest_levels(area_mm2, 1 if visible is None else KEY_SLICES, KEY_SLICES_APART_MM, 1)
    key_slices = []
    for z in levels:
        index_xyz = np.insert(np.argwhere(shown[z])[:, ::-1], 2, z, axis=1)
        point_mm = central_point(segmentation.image.grid.to_patient(index_xyz))
        caption = "Mid-lung" if visible is None else f"{area_mm2[z] / 100:.1f} cm² of lesion"
        key_slices.append(_key_slice(caption, point_mm, source))
    return key_slices


def _key_slice(
    caption: str, point_mm: tuple[float, float, float], source: Grid, sign: str | None = None
) -> KeySlice:
    index = np.rint(source.to_index(point_mm)[2]).clip(0, source.shape_zyx[0] - 1)
    return KeySlice(caption=caption, point_mm=point_mm, slice_index=int(index), sign=sign)
