"""What the viewer needs besides slices: places to go to, the brush's limit, the source images."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lobewise.errors import DeclinedError
from lobewise.findings.hull import Hull, hull_of
from lobewise.findings.lesions import central_point
from lobewise.findings.levels import areas
from lobewise.forms.evidence import Evidence
from lobewise.report.anatomy import Lobe
from lobewise.report.model import PointMm
from lobewise.volume.dicom import load_frame
from lobewise.volume.header import InstanceHeader
from lobewise.volume.source import SourceSeries
from lobewise_services.errors import NotFoundError
from lobewise_services.store.database import Store
from lobewise_services.store.files import name_for
from lobewise_services.store.studies import find_study
from lobewise_services.store.tables import Instance
from lobewise_services.store.view import LESION_SHIFT, LOBE_SHIFT, View
from lobewise_services.studies.forms import EVIDENCE, view_folder

_COARSE = (slice(None, None, 2),) * 3
MOST_TILT = 0.005  # The sine of an angle that moves a picture's edge by about a millimetre.


@dataclass(frozen=True)
class Landmarks:
    """`lungs_z_mm` are the lungs' base and apex. A lobe's point lies in its lesions, if any."""

    lungs_z_mm: tuple[float, float]
    lobes: dict[Lobe, PointMm]


def find_landmarks(view: View) -> Landmarks:
    coarse = View(
        view.name, np.array(view.voxels[_COARSE]), view.grid.crop(_COARSE), view.coverage, ()
    )
    lobes, diseased, points = coarse.lobes(), coarse.lesions() != 0, {}
    for lobe in Lobe:
        whole = lobes == lobe.value
        region = whole & diseased if (whole & diseased).any() else whole
        if (sizes := areas(region)).any():
            z = int(sizes.argmax())
            indices = np.insert(np.argwhere(region[z])[:, ::-1], 2, z, axis=1)
            points[lobe] = central_point(coarse.grid.to_patient(indices))
    levels = np.flatnonzero(areas(lobes))
    base, apex = (coarse.grid.to_patient((0, 0, z))[2] for z in levels[[0, -1]])
    return Landmarks((base, apex), points)


def brush_limit(view: View) -> Hull:
    outlined = [plane % 2**LESION_SHIFT >= 2**LOBE_SHIFT for plane in view.voxels]
    return hull_of(np.array(outlined))


def axial_source(store: Store, uid: str) -> SourceSeries:
    source = _source(view_folder(store, uid).with_name(EVIDENCE))
    if source is None or max(abs(source.orientation[2]), abs(source.orientation[5])) > MOST_TILT:
        raise NotFoundError("the source slices are not axial, so only the reformat is shown")
    return source


@lru_cache(maxsize=16)  # An analysis' files never change, and each slice asks.
def _source(evidence: Path) -> SourceSeries | None:
    return Evidence.model_validate_json(evidence.read_bytes()).source


def source_slice(store: Store, uid: str, index: int) -> NDArray[np.int16]:
    """One image in HU, as it was sent."""
    slices = axial_source(store, uid).slices
    if index >= len(slices):
        raise DeclinedError(f"there are only {len(slices)} source slices")
    name = f"{name_for(slices[index].sop_instance_uid)}.dcm"
    with store.read() as session:
        study = find_study(session, uid)
        instance = session.get(Instance, (study.id, name))
    if instance is None or instance.header is None:
        raise NotFoundError("that image is no longer stored")
    header = InstanceHeader.model_validate_json(instance.header)
    frame = (slices[index].frame_number or 1) - 1
    return load_frame(store.folder(study.folder).images / name, header, frame)
