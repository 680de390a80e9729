from io import BytesIO

import numpy as np
import pytest
from pydicom import dcmread

from lobewise.forms.overlay import render_overlay
from lobewise.report.segments import FLUID_SEGMENT, LESION_SEGMENTS
from lobewise.volume.choice import rank_series
from lobewise.volume.header import read_header
from tests.support.chests import DENSE, Chest

CENTRE_MM = (-50, 30, 42)  # In the right lung, towards the back.


@pytest.fixture
def draw(make_case):
    case = make_case(PatientName="Müller^Zoë", SliceThickness=1)
    chest = Chest().ball(CENTRE_MM, 10, DENSE)
    chest.fill((chest.x > 30) & (chest.y > 70))
    arrays = (chest.hu, chest.lobes, chest.lesions, chest.pleura)
    return case, lambda: list(render_overlay(case.report, case.evidence, chest.grid, *arrays))


def points_mm(files, rgb):
    """Where the pixels of one colour lie in the patient, going by each image's own header."""
    points = []
    for image in (dcmread(BytesIO(file)) for file in files):
        rows, columns = np.nonzero((image.pixel_array[:-68] == rgb).all(axis=2))
        steps = np.stack([columns * image.PixelSpacing[1], rows * image.PixelSpacing[0], 0 * rows])
        assert image.ImageOrientationPatient == [1, 0, 0, 0, 1, 0]
        points.append(np.array(image.ImagePositionPatient, float) + steps.T)
    return np.concatenate(points)


def test_outlines_lie_where_the_findings_are_and_the_lungs_are_covered(draw):
    files = draw[1]()
    outline = points_mm(files, LESION_SEGMENTS[1].rgb)
    assert outline.mean(axis=0) == pytest.approx(CENTRE_MM, abs=0.1)
    assert np.linalg.norm(outline - CENTRE_MM, axis=1).max() == pytest.approx(10, abs=0.7)
    assert (points_mm(files, FLUID_SEGMENT.rgb)[:, :2].min(axis=0) > (30, 70)).all()
    levels = [dcmread(BytesIO(file)).ImagePositionPatient[2] for file in files]
    assert levels == list(range(84, 4, -3))


def test_it_is_one_valid_series_of_the_study_that_is_never_analysed(draw, dciodvfy):
    case, again = draw
    files = again()
    assert files == again()
    headers = [read_header(file) for file in files]
    assert len({header.sop_instance_uid for header in headers}) == len(files)
    assert {header.identity for header in headers} == {case.volume.source.identity}
    assert [(s.usable, "Lobewise itself" in s.reason) for s in rank_series(headers)] == [
        (False, True)
    ]
    assert dciodvfy(files[0], "SCImage") == []
