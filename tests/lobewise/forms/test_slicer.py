"""3D Slicer's QuantitativeReporting extension reads through dcmqi and highdicom, which run here.

What its plugins then do with their output, as of October 2025, is restated in `load`.
"""

import json
import subprocess
import sysconfig
from pathlib import Path

import highdicom as hd
import numpy as np
import pytest
import SimpleITK as sitk

from lobewise.findings.change import compare
from lobewise.forms.evidence import Evidence
from lobewise.forms.regions import regions
from lobewise.forms.seg import write_seg
from lobewise.forms.sr import render_sr
from lobewise.phantom.series import make_datasets
from lobewise.report.measurements import PleuralSpace, PleuralSpaces
from lobewise.report.segments import segments
from tests.support.dicom import block, read_series, save
from tests.support.reports import phantom_report
from tests.support.sr import groups_of, numbers

LABELS = [segment.label for segment in segments(with_pleura=True)]
PLEURA = PleuralSpaces(
    left=PleuralSpace(fluid_ml=30, air_ml=0), right=PleuralSpace(fluid_ml=12, air_ml=0)
)


def dcmqi(name, *arguments):
    command = [Path(sysconfig.get_path("scripts"), name), *arguments]
    subprocess.run(command, check=True, capture_output=True)


def load(folder):
    """The segments as (description, voxels), each with the row that Slicer pairs it with."""
    assert hd.sr.srread(folder / "sr.dcm").content.get_planar_roi_measurement_groups() == []
    seg = ["--inputDICOM", folder / "seg.dcm", "--outputDirectory", folder, "--mergeSegments"]
    dcmqi("segimage2itkimage", *seg)
    dcmqi(
        "tid1500reader", "--inputDICOM", folder / "sr.dcm", "--outputMetadata", folder / "sr.json"
    )
    loaded = []
    for n, merged in enumerate(json.loads((folder / "meta.json").read_text())["segmentAttributes"]):
        labels = sitk.GetArrayFromImage(sitk.ReadImage(folder / f"{n + 1}.nrrd"))
        counts = [(segment, np.sum(labels == segment["labelID"])) for segment in merged]
        loaded += [pair for pair in counts if pair[1]]  # It skips an empty segment.
    rows = json.loads((folder / "sr.json").read_text())["Measurements"]
    return list(zip(loaded, rows, strict=True))


def write(folder, missing=(), revise=lambda report: report):
    """Masks in which each segment has its own number of voxels, which is returned."""
    volume = read_series(save(make_datasets(block((12, 16, 24))), folder / "images"))
    lobes, lesions, pleura = np.zeros((3, *volume.hu.shape), np.uint8)
    for n in range(1, 6):
        lobes[2:9, n, : 10 + n] = n * (LABELS[n - 1] not in missing)
    lesions[3, 4:6, :1], lesions[4:6, 4:6, :2] = (
        n * (LABELS[n + 4] not in missing) for n in (1, 2)
    )
    pleura[1:4, 9, :3] = LABELS[7] not in missing
    report = phantom_report(volume).model_copy(update={"pleura": PLEURA})
    report = revise(compare(report, report))
    seg = write_seg(folder / "seg.dcm", report, volume.source, lobes, lesions, pleura)
    (folder / "sr.dcm").write_bytes(render_sr(report, Evidence(source=volume.source, seg=seg)))
    voxels = dict(zip(LABELS, [77, 84, 91, 98, 105, 2, 8, 9], strict=True))
    return report, {label: count for label, count in voxels.items() if label not in missing}


@pytest.mark.parametrize(
    "missing",
    [(), LABELS[5:], LABELS[5:6], LABELS[6:7], LABELS[:2], [LABELS[2], LABELS[5], LABELS[7]]],
    ids=["none", "clear lungs", "no ground glass", "no consolidation", "no left lung", "several"],
)
def test_each_segment_that_is_loaded_gets_its_own_row(tmp_path, dciodvfy, missing):
    _, voxels = write(tmp_path, missing)
    pairs = load(tmp_path)
    assert {segment["SegmentLabel"]: count for (segment, count), _ in pairs} == voxels
    for (segment, _), row in pairs:
        assert row["TrackingUniqueIdentifier"] == segment["TrackingUniqueIdentifier"]
        assert row["ReferencedSegment"] == segment["labelID"]
    assert set(LABELS) <= set(groups_of(tmp_path / "sr.dcm")), "an empty one still has its group"
    assert dciodvfy((tmp_path / "seg.dcm").read_bytes(), "Segmentation") == []


@pytest.mark.parametrize("lacking", [None, "left_upper", "right_middle"])
def test_every_number_of_a_follow_up_lands_under_its_own_heading(tmp_path, dciodvfy, lacking):
    def without_density(report):
        if lacking is None:
            return report
        lobe = getattr(report.lobes, lacking).model_copy(update={"mean_hu": None})
        return report.model_copy(update={"lobes": report.lobes.model_copy(update={lacking: lobe})})

    report, _ = write(tmp_path, revise=without_density)
    rows = {row["TrackingIdentifier"]: row["measurementItems"] for _, row in load(tmp_path)}
    headings = [item["quantity"]["CodeMeaning"] for item in rows[LABELS[0]]]
    assert {"Lesion share of volume, change", "Share under -950 HU"} <= set(headings)
    assert len({item["quantity"]["CodeValue"] for item in rows[LABELS[0]]}) == len(headings)
    expected = {
        region.label: {amount.concept.meaning: amount.value for amount in region.known}
        for region in regions(report).values()
    }
    for label in LABELS[:5]:
        cells = dict(zip(headings, (float(item["value"]) for item in rows[label]), strict=True))
        assert cells.items() <= expected[label].items()
    assert headings[0] == "Volume"
    volumes = [report.lungs.ground_glass_ml, report.lungs.consolidation_ml, 42]
    assert [[float(i["value"]) for i in rows[label]] for label in LABELS[5:]] == [
        [v] for v in volumes
    ]

    content = hd.sr.srread(tmp_path / "sr.dcm").content
    groups = content.get_volumetric_roi_measurement_groups()
    assert [g.referenced_segment.referenced_segment_numbers[0] for g in groups[:5]] == [
        1,
        2,
        3,
        4,
        5,
    ]
    assert ("Mean attenuation" in numbers(groups[1])) == (lacking is None)
    assert str(expected[LABELS[1]]["Mean attenuation"]) in str(groups[1][0]), "nothing is lost"
    assert dciodvfy((tmp_path / "sr.dcm").read_bytes(), "Comprehensive3DSR") == []
