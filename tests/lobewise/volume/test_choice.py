"""Which of a study's series is analysed, and why."""

import pytest

from lobewise.errors import DeclinedError
from lobewise.phantom.series import make_datasets
from lobewise.volume.choice import rank_series
from lobewise.volume.header import InstanceHeader, read_header
from lobewise.volume.reading import read_volume, read_volumes
from tests.support.dicom import block, dose_report, encode, save, scout, screenshot

STUDY = {"StudyInstanceUID": "1.2"}


def series(number, thickness_mm=5.0, length_mm=60, **attributes):
    volume = block((round(length_mm / thickness_mm), 14, 18), (0.8, 0.9, thickness_mm))
    return make_datasets(volume, **STUDY, SeriesInstanceUID=f"1.2.{number}", **attributes)


def rank(datasets):
    """Through JSON, as the service keeps its records."""
    records = (read_header(encode(dataset)).model_dump_json() for dataset in datasets)
    return rank_series(map(InstanceHeader.model_validate_json, records))


def coronal(datasets):
    for k, dataset in enumerate(datasets):
        dataset.ImageOrientationPatient = [1, 0, 0, 0, 0, -1]
        dataset.ImagePositionPatient = [0, k * dataset.SliceThickness, 0]
    return datasets


@pytest.mark.parametrize(
    ("better", "worse", "why"),
    [
        (series(2), coronal(series(1, 1.5)), "not axial"),
        (series(2, ContrastBolusAgent="Iohexol"), series(1, 1.5, 30), "shorter"),
        (series(2, ContrastBolusAgent="NONE"), series(1, 1.5, ContrastBolusAgent="70"), "contrast"),
        (series(2, 1.25, 20), series(1, 0.625, 20), "further from 1-1.5 mm"),
        (series(2, 0.75, 24), series(1, 3, 24), "further from 1-1.5 mm"),
        (series(2), series(1, ImageType=["DERIVED", "SECONDARY", "AXIAL"]), "derived"),
        (series(2), series(1, PixelSpacing=[0.2, 0.2]), "smaller field of view"),
        (series(2), series(1)[:5] + series(1)[6:], "slices missing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_preferences(better, worse, why):
    first, second = rank(worse + better)
    assert (first.series_instance_uid, first.usable, first.gap_free) == ("1.2.2", True, True)
    assert second.usable
    assert f"({why})" in second.reason


@pytest.mark.parametrize(
    ("datasets", "reason"),
    [
        ([scout()], "scout"),
        ([dose_report()], "dose report"),
        ([screenshot()], "screenshots"),
        (series(1, ImageType=["DERIVED", "SECONDARY", "AXIAL", "MIP"]), "MIP"),
        (series(1, Modality="MR", SOPClassUID="1.2.840.10008.5.1.4.1.1.4"), "not CT"),
        (series(1, ManufacturerModelName="Lobewise"), "Lobewise itself"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_scan_comes_last_with_its_reason(datasets, reason):
    _, last = rank(datasets + series(2))
    assert not last.usable
    assert reason in last.reason


def test_descriptions_decide_nothing():
    misnamed = series(2, 1.5, BodyPartExamined="HEAD", SeriesDescription="Topogramm Schädel")
    assert rank(series(1, SeriesDescription="CHEST") + misnamed)[0].series_instance_uid == "1.2.2"


def test_a_folder_yields_its_series_best_first(tmp_path):
    not_hu = series(3, 1.5, RescaleIntercept=0)
    save([*series(1), scout(**STUDY), *series(2, 3), dose_report(**STUDY), *not_hu], tmp_path)
    volumes = list(read_volumes(tmp_path))
    assert [volume.source.series_instance_uid for volume in volumes] == ["1.2.2", "1.2.1"]
    assert "Hounsfield" in volumes[0].warnings[0]


def test_a_folder_of_two_patients_is_declined(tmp_path):
    save(series(1) + series(2, PatientID="other"), tmp_path)
    with pytest.raises(DeclinedError, match="2 studies or patients"):
        read_volume(tmp_path)


def test_nothing_to_read(tmp_path):
    with pytest.raises(DeclinedError, match="No DICOM file"):
        read_volume(tmp_path)
    with pytest.raises(DeclinedError, match="does not exist"):
        read_volume(tmp_path / "absent")
