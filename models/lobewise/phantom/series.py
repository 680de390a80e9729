"""Write a volume as the CT series that a scanner would send."""

from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid

from lobewise.volume.model import Volume

_ATTRIBUTES = {
    "SpecificCharacterSet": "ISO_IR 192",
    "SOPClassUID": CTImageStorage,
    "Modality": "CT",
    "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
    "Manufacturer": "Synthetic",
    "PatientName": "Phantom^Synthetic",
    "PatientID": "PHANTOM",
    "PatientBirthDate": "19700101",
    "PatientSex": "O",
    "StudyDate": "20240115",
    "StudyTime": "093000",
    "StudyID": "1",
    "StudyDescription": "Synthetic phantom, not a patient",
    "AccessionNumber": "PHANTOM-1",
    "ReferringPhysicianName": "",
    "SeriesNumber": 2,
    "SeriesDescription": "Synthetic chest",
    "BodyPartExamined": "CHEST",
    "PatientPosition": "HFS",
    "PositionReferenceIndicator": "",
    "AcquisitionNumber": 1,
    "KVP": "",
    "SamplesPerPixel": 1,
    "PhotometricInterpretation": "MONOCHROME2",
    "BitsAllocated": 16,
    "BitsStored": 16,
    "HighBit": 15,
    "PixelRepresentation": 1,
    "RescaleIntercept": -1024,
    "RescaleSlope": 1,
    "WindowCenter": -600,
    "WindowWidth": 1600,
}


def write_series(volume: Volume, folder: Path, **attributes: Any) -> list[Path]:
    """One file a slice, as `make_datasets` gives them."""
    folder.mkdir(parents=True, exist_ok=True)
    paths: list[Path] = []
    for dataset in _datasets(volume, attributes):
        paths.append(folder / f"{len(paths) + 1:04}.dcm")
        dataset.save_as(paths[-1], enforce_file_format=True)
    return paths


def make_datasets(volume: Volume, **attributes: Any) -> list[Dataset]:
    """One image a slice. DICOM keywords set attributes, and None leaves one out.

    UIDs that are not given follow from the voxels and the attributes, so that the same call gives
    the same series and any other call a new study.
    """
    return list(_datasets(volume, attributes))


def _datasets(volume: Volume, attributes: dict[str, Any]) -> Iterator[Dataset]:
    grid = volume.grid
    spacing = grid.spacing_xyz_mm
    axes = (grid.affine[:3, :2] / spacing[:2]).T
    content = sha256(np.ascontiguousarray(volume.hu).data).hexdigest()
    seed = f"{content} {grid.affine.tolist()} {sorted(attributes.items())}"
    shared = _ATTRIBUTES | {
        "StudyInstanceUID": generate_uid(entropy_srcs=[seed, "study"]),
        "SeriesInstanceUID": generate_uid(entropy_srcs=[seed, "series"]),
        "FrameOfReferenceUID": generate_uid(entropy_srcs=[seed, "frame of reference"]),
        "Rows": grid.shape_zyx[1],
        "Columns": grid.shape_zyx[2],
        "PixelSpacing": _decimals(spacing[1::-1]),
        "ImageOrientationPatient": _decimals(axes),
        "SliceThickness": _decimals(abs(np.cross(*axes) @ grid.affine[:3, 2]))[0],
    }
    for k, plane in enumerate(volume.hu):
        own = {
            "SOPInstanceUID": generate_uid(entropy_srcs=[seed, f"slice {k}"]),
            "InstanceNumber": k + 1,
            "ImagePositionPatient": _decimals(grid.to_patient([0, 0, k])),
        }
        dataset = Dataset()
        for keyword, value in (shared | own | attributes).items():
            if value is not None:
                setattr(dataset, keyword, value)
        dataset.add_new("PixelData", "OW", np.rint(plane + 1024.0).astype("<i2").tobytes())
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        dataset.file_meta.MediaStorageSOPClassUID = dataset.get("SOPClassUID")
        dataset.file_meta.MediaStorageSOPInstanceUID = dataset.get("SOPInstanceUID")
        yield dataset


def _decimals(values: Any) -> list[str]:
    return [f"{value:.8g}" for value in np.round(np.ravel(values), 8) + 0.0]
