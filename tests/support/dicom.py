"""DICOM as a PACS really sends it, built from synthetic volumes."""

import random
import struct
import zlib
from copy import deepcopy
from functools import cache
from io import BytesIO
from pathlib import Path

import imagecodecs
import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from lobewise.phantom.series import make_datasets
from lobewise.volume.dicom import load_series, read_headers
from lobewise.volume.grid import Grid
from lobewise.volume.model import Volume

COARSE_MM = (2.8, 2.6, 4.0)


@cache
def phantom(spacing_xyz_mm=COARSE_MM, seed=0, burden=1.0):
    """The phantom, made once a process. Do not change its arrays."""
    from lobewise.phantom.chest import make_phantom

    return make_phantom(seed, spacing_xyz_mm, burden)


def block(shape_zyx=(24, 14, 18), spacing_xyz_mm=(0.8, 0.9, 2.5), seed=0) -> Volume:
    """A tiny volume of noisy tissue in air, with no lungs, where no two slices are alike."""
    hu = np.random.default_rng(seed).integers(-20, 20, shape_zyx) - 1000
    hu[:, 2:-3, 4:-2] += 1040
    return Volume(hu.astype(np.int16), Grid.from_spacing(shape_zyx, spacing_xyz_mm, (-7, 3, -40)))


def head() -> Volume:
    """A skull with a brain and an air-filled sinus."""
    grid = Grid.from_bounds((-110, -120, -80), (110, 120, 80), (2.0, 2.0, 5.0))
    x, y, z = grid.to_patient(np.indices(grid.shape_zyx)[::-1].T).T
    radius = np.sqrt((x / 75) ** 2 + (y / 95) ** 2 + (z / 85) ** 2)
    hu = np.select([radius < 0.86, radius < 0.94, radius < 1], [35, 1100, 20], -1000)
    hu[(x / 20) ** 2 + ((y + 55) / 15) ** 2 + ((z + 25) / 15) ** 2 < 1] = -1000
    noise = np.random.default_rng(0).integers(-8, 9, hu.shape)
    return Volume((hu + noise).astype(np.int16), grid)


def scout(**attributes) -> Dataset:
    """A frontal localizer. Pass StudyInstanceUID and the like to put it in a study."""
    defaults = {
        "ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"],
        "ImageOrientationPatient": [1, 0, 0, 0, 0, -1],
        "SeriesNumber": 1,
        "SeriesDescription": "Topogram",
    }
    return make_datasets(block((1, 40, 32)), **defaults | attributes)[0]


def screenshot(**attributes) -> Dataset:
    """An 8-bit secondary capture, such as a dose screen."""
    defaults = {
        "SOPClassUID": uid.SecondaryCaptureImageStorage,
        "ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"],
        "ImagePositionPatient": None,
        "SeriesNumber": 999,
        "SeriesDescription": "Screen save",
        "BitsAllocated": 8,
        "BitsStored": 8,
        "HighBit": 7,
        "PixelRepresentation": 0,
    }
    dataset = scout(**defaults | attributes)
    dataset.add_new("PixelData", "OB", bytes(dataset.Rows * dataset.Columns))
    return dataset


def dose_report(**attributes) -> Dataset:
    defaults = {
        "SOPClassUID": uid.XRayRadiationDoseSRStorage,
        "Modality": "SR",
        "SeriesNumber": 501,
        "SeriesDescription": "Dose report",
        "ValueType": "CONTAINER",
    }
    dataset = scout(**defaults | attributes)
    del dataset[0x00280000:0x00290000], dataset.PixelData, dataset.ImageType
    return dataset


def enhanced(datasets: list[Dataset]) -> Dataset:
    """Classic slices as one Enhanced CT instance."""

    def item(source, *keywords, **values):
        dataset = Dataset()
        dataset.update({keyword: source[keyword].value for keyword in keywords} | values)
        return [dataset]

    first, joined = datasets[0], deepcopy(datasets[0])
    joined.SOPClassUID = joined.file_meta.MediaStorageSOPClassUID = uid.EnhancedCTImageStorage
    joined.NumberOfFrames = len(datasets)
    joined.PixelData = b"".join(dataset.PixelData for dataset in datasets)
    joined.SharedFunctionalGroupsSequence = item(
        first,
        PlaneOrientationSequence=item(first, "ImageOrientationPatient"),
        PixelMeasuresSequence=item(first, "PixelSpacing", "SliceThickness"),
    )
    joined.PerFrameFunctionalGroupsSequence = [
        item(
            frame,
            PlanePositionSequence=item(frame, "ImagePositionPatient"),
            PixelValueTransformationSequence=item(frame, "RescaleSlope", "RescaleIntercept"),
        )[0]
        for frame in datasets
    ]
    del joined.ImagePositionPatient, joined.ImageOrientationPatient, joined.PixelSpacing
    del joined.SliceThickness, joined.RescaleSlope, joined.RescaleIntercept
    return joined


def transcode(dataset: Dataset, syntax: str) -> Dataset:
    """An uncompressed image in another transfer syntax, changed in place."""
    if syntax in (uid.RLELossless, uid.JPEGLSLossless):
        plugin = "pydicom" if syntax == uid.RLELossless else "pyjpegls"
        dataset.compress(syntax, encoding_plugin=plugin, generate_instance_uid=False)
        return dataset
    if uid.UID(syntax).is_compressed:
        frames = dataset.pixel_array.reshape(-1, dataset.Rows, dataset.Columns)
        if syntax == uid.JPEG2000Lossless:
            encoded = [imagecodecs.jpeg2k_encode(frame, codecformat="j2k") for frame in frames]
        else:
            options = {"lossless": True, "predictor": 1, "bitspersample": 16}
            encoded = [imagecodecs.jpeg8_encode(frame.view("u2"), **options) for frame in frames]
        dataset.add_new("PixelData", "OB", encapsulate(encoded))
        dataset["PixelData"].is_undefined_length = True
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def encode(dataset: Dataset) -> bytes:
    """A Part 10 file's bytes, even if the data set's UIDs are missing."""
    dataset.preamble = bytes(128)
    dataset.file_meta.FileMetaInformationGroupLength = 0
    dataset.file_meta.FileMetaInformationVersion = b"\0\1"
    dataset.save_as(file := BytesIO())
    return file.getvalue()


def save(datasets, folder: Path) -> list[Path]:
    """Add files to a folder."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for number, dataset in enumerate(datasets, len(list(folder.iterdir()))):
        paths.append(folder / f"{number:05}.dcm")
        paths[-1].write_bytes(encode(dataset))
    return paths


def part10(data_set: bytes, syntax: str = uid.ExplicitVRLittleEndian) -> bytes:
    """A file around hand-made data set bytes."""
    value = syntax.encode() + b"\0" * (len(syntax) % 2)
    return bytes(128) + b"DICM\2\0\x10\0UI" + struct.pack("<H", len(value)) + value + data_set


def deflate_bomb(megabytes: int = 4096) -> bytes:
    """A file of a few megabytes whose data set inflates to gigabytes."""
    deflater = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    megabyte = deflater.compress(bytes(1 << 20)) + deflater.flush(zlib.Z_FULL_FLUSH)
    return part10(megabyte * megabytes + deflater.flush(), uid.DeflatedExplicitVRLittleEndian)


def deeply_nested(depth: int = 100_000) -> bytes:
    opening = b"\x08\0\x40\x11SQ\0\0" + b"\xff" * 4 + b"\xfe\xff\0\xe0" + b"\xff" * 4
    closing = b"\xfe\xff\x0d\xe0" + bytes(4) + b"\xfe\xff\xdd\xe0" + bytes(4)
    return part10(opening * depth + closing * depth)


def mutations(data: bytes, count: int, seed: int = 0):
    """Copies of a file with a few bytes changed, inserted or cut off."""
    rng = random.Random(seed)
    odd = [b"\0" * 4, b"\xff" * 4, b"\xff\x7f", b"nan ", b"1e99", b"-", b"\\", b"0", b"SQ", b"\x1b"]
    for _ in range(count):
        mutant = bytearray(data)
        for _ in range(rng.randint(1, 3)):
            at = int(rng.random() ** 2 * len(mutant))  # mostly in the header
            new = rng.choice([rng.randbytes(1), rng.choice(odd)])
            mutant[at : at + rng.choices([len(new), 0, len(data)], [18, 1, 1])[0]] = new
        yield bytes(mutant)


def read_series(files) -> Volume:
    return load_series(*read_headers(files))
