"""Dense lung, fluid and free air, in chests that the networks never saw."""

import numpy as np
import pytest
from scipy import ndimage

from lobewise.findings.reading import read_findings
from lobewise.phantom.chest import make_phantom
from lobewise.report.anatomy import LEFT_LOBES, RIGHT_LOBES, Lobe
from lobewise.segmentation.pipeline import segment
from lobewise.volume.grid import Grid
from lobewise.volume.model import Volume
from lobewise.volume.reading import read_volume
from lobewise.volume.resample import resample_averaged, resample_mask
from recipes.segmentation.dense_lobes import diseased, fill
from tests.support.environment import DATA, needs_data

GROWING = [(Lobe.RIGHT_UPPER,), (Lobe.RIGHT_UPPER, Lobe.RIGHT_MIDDLE), RIGHT_LOBES]


@pytest.fixture(scope="module")
def clear():
    return make_phantom(burden=0)


@pytest.fixture(scope="module", params=["phantom", pytest.param("real", marks=needs_data)])
def chest(request, phantom, networks):
    """A scan with pneumonia, its lobes and its lesions."""
    if request.param == "phantom":
        return phantom.volume, phantom.lobes, phantom.lesions > 0
    thin = read_volume(DATA / "dicom" / "covid-chest")
    grid = Grid.from_bounds(*thin.grid.bounds_mm(), (1.25, 1.25, 2.5))
    scan = Volume(resample_averaged(thin.hu, thin.grid, grid), grid)
    found = segment(scan, networks)
    lobes, lesions = (
        resample_mask(m, found.image.grid, grid) for m in (found.lobes, found.lesions)
    )
    return scan, lobes, lesions > 0


def read(scan, networks):
    found = segment(scan, networks)
    return found, read_findings(found, scan.grid, 2)


def ml(mask, grid):
    return np.count_nonzero(mask) * grid.voxel_ml


def check_filled(chest, region, networks, bronchi=False):
    scan, _, lesions = chest
    found, findings = read(fill(scan, region, bronchi=bronchi), networks)
    error_ml = ml(diseased(found), found.image.grid) - ml(region | lesions, scan.grid)
    assert abs(error_ml) < 0.15 * ml(region, scan.grid)
    assert "resected" not in " ".join(found.warnings)
    assert all(burden.volume_ml for _, burden in findings.lobes.items())
    return findings.lungs


def test_each_lobe_that_fills_is_counted_and_raises_the_severity(chest, networks):
    steps = [read(chest[0], networks)[1].lungs]
    steps += [check_filled(chest, np.isin(chest[1], lobes), networks) for lobes in GROWING]
    for name in ("lesion_percent", "severity_score"):
        assert (np.diff([getattr(lungs, name) for lungs in steps]) > 0).all()


@pytest.mark.parametrize(("lobes", "bronchi"), [((Lobe.LEFT_UPPER,), True), (LEFT_LOBES, False)])
def test_the_left_lung_is_found_beside_the_heart(chest, networks, lobes, bronchi):
    check_filled(chest, np.isin(chest[1], lobes), networks, bronchi)


def test_free_air_is_not_lung_and_is_pointed_out(chest, networks):
    scan, lobes, _ = chest
    right = np.isin(lobes, RIGHT_LOBES)
    depth_mm = ndimage.distance_transform_edt(right, scan.grid.spacing_xyz_mm[::-1])
    front = np.arange(right.shape[1])[:, None] < np.quantile(np.nonzero(right)[1], 0.3)
    air = right & front & (depth_mm < 20)
    found, findings = read(Volume(np.where(air, -1000, scan.hu).astype("f"), scan.grid), networks)
    as_lung = air & (resample_mask(found.lobes, found.image.grid, scan.grid) > 0)
    assert as_lung.sum() < 0.1 * air.sum()
    assert findings.pleura.right.air_ml == pytest.approx(ml(air, scan.grid), rel=0.2)
    assert (findings.pleura.left.air_ml, findings.signs["pneumothorax"].value) == (0, True)


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_crescent_of_fluid_is_measured_on_its_side_and_is_no_lesion(clear, networks, side):
    lung = np.isin(clear.lobes, LEFT_LOBES if side == "left" else RIGHT_LOBES)
    rows = np.arange(lung.shape[1])[:, None]
    fluid = lung & ~np.roll(lung, -18, axis=1) & (rows > np.quantile(np.nonzero(lung)[1], 0.65))
    _, findings = read(fill(clear.volume, fluid, level_hu=5), networks)
    fluid_ml = ml(fluid, clear.volume.grid)
    assert getattr(findings.pleura, side).fluid_ml == pytest.approx(fluid_ml, rel=0.25)
    assert findings.signs["pleural_effusion"].value is True
    assert findings.signs["bilateral_pleural_effusion"].value is False
    assert findings.lungs.lesion_ml < 0.1 * fluid_ml


def test_a_dry_chest_has_neither_fluid_nor_air(chest, networks):
    found, findings = read(chest[0], networks)
    assert not found.pleura.any()
    assert findings.signs["pleural_effusion"].value is False
    assert "pneumothorax" not in findings.signs


def test_clear_lungs_have_no_sign(clear, networks):
    _, findings = read(clear.volume, networks)
    assert findings.lungs.lesion_percent < 0.1
    assert {sign.value for sign in findings.signs.values()} <= {False, "none"}
