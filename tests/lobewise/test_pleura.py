"""Fluid and free air, from hand-made masks to every form."""

import subprocess
from dataclasses import replace

import highdicom as hd
import numpy as np
import pytest

from lobewise.analysis import measure
from lobewise.findings.change import compare
from lobewise.findings.correction import apply_drawing, replace_lesions
from lobewise.findings.reading import read_findings
from lobewise.forms import figures
from lobewise.outputs import write_outputs
from lobewise.report.anatomy import Lobe, Pleura
from lobewise.report.model import Report
from lobewise.report.signs import SignSource
from lobewise.segmentation.result import Coverage
from lobewise.volume.masks import read_mask
from lobewise.volume.nifti import read_nifti
from lobewise_cli.summary import print_summary
from tests.support.chests import Chest
from tests.support.dicom import read_series, save
from tests.support.environment import program
from tests.support.gateway import models_from, series_of
from tests.support.sr import groups_of


def chest_with(left=False, right=False, air=False):
    """Fluid is a block of 20 ml at the back of a side, and air one of 10 ml at the right front."""
    chest = Chest().fill()
    levels = (chest.z >= 10) & (chest.z < 60)
    for sign, wet in ((1, left), (-1, right)):
        across = (sign * chest.x >= 20) & (sign * chest.x < 40)
        chest.fill(wet & levels & across & (chest.y >= 60) & (chest.y < 80))
    front = (chest.y >= -80) & (chest.y < -70)
    return chest.fill(air & levels & across & front, Pleura.AIR)


def findings_of(chest, coverage=Coverage.WHOLE):
    return read_findings(chest.segmentation(coverage), chest.grid, 1.0)


def analysed(chest, folder, coverage=Coverage.WHOLE):
    segmentation = chest.segmentation(coverage)
    volume = read_series(save(series_of(segmentation, step=2), folder / "images"))
    analysis = measure(volume, segmentation, models_from(None))
    write_outputs(analysis, folder)
    return analysis


def said(analysis, folder, capsys):
    """The text of the PDF, the SR and the terminal."""
    print_summary(analysis.report)
    texts = [
        subprocess.check_output(
            [program("pdftotext"), "-layout", folder / "report.pdf", "-"], text=True
        ),
        subprocess.check_output([program("dsrdump"), "+Pl", folder / "sr.dcm"], text=True),
        capsys.readouterr().out,
    ]
    return [" ".join(text.split()) for text in texts]


@pytest.mark.parametrize("coverage", [Coverage.WHOLE, Coverage.PARTIAL])
@pytest.mark.parametrize("right", [False, True])
@pytest.mark.parametrize("left", [False, True])
def test_fluid_gives_its_volumes_and_signs(left, right, coverage):
    findings = findings_of(chest_with(left, right), coverage)
    assert (findings.pleura.left.fluid_ml, findings.pleura.right.fluid_ml) == (
        20 * left,
        20 * right,
    )
    for name, seen in (
        ("pleural_effusion", left or right),
        ("bilateral_pleural_effusion", left and right),
    ):
        if seen or coverage is Coverage.WHOLE:
            sign = findings.signs[name]
            assert (sign.value, sign.source) == (seen, SignSource.MEASURED)
        else:
            assert name not in findings.signs
    assert "pneumothorax" not in findings.signs


def test_fluid_and_air_reach_every_form_and_the_seg_comes_back(tmp_path, capsys):
    chest = chest_with(left=True, air=True).ball((60, -30, 65), 13)
    analysis = analysed(chest, tmp_path)
    report = analysis.report
    assert (report.pleura.right.air_ml, report.pleura.left.air_ml) == (10, 0)
    sign = report.signs["pneumothorax"]
    assert (sign.value, sign.source) == (True, SignSource.SUGGESTED)
    assert chest.pleura[tuple(chest.grid.to_index(sign.point_mm)[::-1].astype(int))] == Pleura.AIR
    assert np.array_equal(read_nifti(tmp_path / "pleura.nii.gz")[0], chest.pleura[::2, ::2, ::2])

    pdf, sr, terminal = said(analysis, tmp_path, capsys)
    for text in (pdf, sr, terminal):
        assert "Check for pneumothorax" in text
        assert "10 ml on the right." in text
    assert "Left 20" in pdf
    assert "Left 20" in terminal
    content = hd.sr.srread(tmp_path / "sr.dcm").content
    fluid = content.get_volumetric_roi_measurement_groups()[5]
    assert fluid.referenced_segment.referenced_segment_numbers == [8]
    assert [each.value for each in fluid.get_measurements()] == [20]
    left = groups_of(tmp_path / "sr.dcm")["Left pleura"]
    assert [each.value for each in left.get_measurements()] == [20]
    for name in ("seg.dcm", "sr.dcm"):
        verdict = subprocess.run([program("dciodvfy"), tmp_path / name], capture_output=True)
        assert b"Error" not in verdict.stderr

    uids = [each.sop_instance_uid for each in analysis.volume.source.slices]
    segments = hd.seg.segread(tmp_path / "seg.dcm").get_pixels_by_source_instance(
        uids, segment_numbers=[6, 8], assert_missing_frames_are_empty=True
    )
    assert np.array_equal(segments[..., 0], chest.lesions[::2, ::2, ::2])
    assert np.array_equal(segments[..., 1], chest.pleura[::2, ::2, ::2] == Pleura.FLUID)
    drawn = apply_drawing(analysis.segmentation, read_mask(tmp_path / "seg.dcm"))
    again = measure(analysis.volume, drawn, models_from(None)).report
    assert again.pleura == report.pleura
    assert again.lungs.lesion_ml == pytest.approx(report.lungs.lesion_ml, rel=0.05)


def test_a_dry_chest_denies_effusion_but_not_air_and_an_unmeasured_one_neither(tmp_path, capsys):
    dry = analysed(chest_with(), tmp_path)
    for text in said(dry, tmp_path, capsys):
        caveats = text.count("Embolism, pneumothorax and nodules were not assessed")
        assert text.lower().count("pneumothorax") == caveats > 0
        assert "free air" not in text.lower()

    unmeasured = replace(dry.segmentation, pleura=None, pleura_left=None)
    analysis = measure(dry.volume, unmeasured, models_from(None))
    write_outputs(analysis, tmp_path)
    assert analysis.report.pleura is None
    assert analysis.report.signs["pleural_effusion"].value is None
    assert not (tmp_path / "pleura.nii.gz").exists(), "not even the last analysis' one"
    assert len(hd.seg.segread(tmp_path / "seg.dcm").SegmentSequence) == 7
    for text in said(analysis, tmp_path, capsys):
        assert "Pleural effusion, embolism, pneumothorax and nodules were not assessed" in text


def test_a_change_needs_both_studies_to_have_the_figure(tmp_path):
    now = analysed(chest_with(left=True), tmp_path / "now").report
    then = analysed(chest_with(right=True), tmp_path / "then").report
    rows = figures.tables(compare(now, then))["pleura"].rows
    assert [(row.label, row.changes["fluid_ml"]) for row in rows] == [
        ("Right", "-20"),
        ("Left", "+20"),
    ]

    old = Report(**then.model_dump(exclude={"pleura", "left_lung", "right_lung"}))
    for change in (compare(now, old).change, compare(old, now).change):
        assert (change.pleura, change.left_lung) == (None, None)


@pytest.mark.parametrize("aerated", [True, False])
def test_a_readers_mask_takes_fluid_over_however_far_from_the_lung(aerated):
    chest = Chest()
    chest.fill((chest.x > 0) & ((chest.y > -60) | (not aerated)))
    before = chest.segmentation()
    marked = (chest.pleura != 0) & (chest.y > 40) & (chest.z < 30)
    after = replace_lesions(before, 2 * marked.astype(np.uint8), chest.grid)
    assert np.array_equal(after.lesions != 0, marked)
    assert set(np.unique(after.lobes[marked])) == {Lobe.LEFT_LOWER}
    assert np.array_equal(after.pleura != 0, (chest.pleura != 0) & ~marked)
    assert (before.pleura[marked] == Pleura.FLUID).all(), "the networks' own mask is untouched"
