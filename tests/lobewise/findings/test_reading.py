import numpy as np
import pytest

from lobewise.findings.burden import severity_score
from lobewise.findings.depth import measure_depths
from lobewise.findings.reading import read_findings
from lobewise.report.anatomy import LEFT_LOBES, Lobe
from lobewise.report.signs import SIGNS, SignSource
from lobewise.segmentation.result import Coverage
from lobewise.volume.grid import Grid
from tests.support.chests import DENSE, GLASS, RADIUS_MM, Chest

IN_EACH_LOBE = [(60, 0, 65), (60, 0, 25), (-60, 0, 73), (-60, 0, 47), (-60, 0, 20)]


def read(chest, coverage=Coverage.WHOLE, thickness_mm=1.0):
    return read_findings(chest.segmentation(coverage), chest.grid, thickness_mm)


def values(chest, **options):
    return {name: sign.value for name, sign in read(chest, **options).signs.items()}


@pytest.mark.parametrize(
    ("percent", "score"),
    [(0.01, 1), (4.99, 1), (5, 2), (25, 2), (25.1, 3), (50, 3), (50.1, 4), (75, 4), (75.1, 5)],
)
def test_severity_steps(percent, score):
    assert severity_score(percent) == score


def test_burden_is_counted_by_lobe_and_class():
    chest = Chest().ball((-60, 0, 20), 10, DENSE)
    chest.paint((chest.x > 0) & (chest.z >= 45) & (chest.z < 61))
    findings = read(chest)
    upper, lower = findings.lobes.left_upper, findings.lobes.right_lower
    assert (upper.lesion_percent, upper.severity_score, upper.consolidation_ml) == (40, 3, 0)
    assert lower.consolidation_ml == pytest.approx(4.19, abs=0.03)
    assert (lower.severity_score, lower.ground_glass_ml) == (1, 0)
    assert findings.lungs.severity_score == findings.signs["severity_score"].value == 4
    assert findings.lungs.volume_ml == pytest.approx(np.count_nonzero(chest.lobes) / 1000, abs=0.01)
    assert findings.lungs.lesion_ml == pytest.approx(upper.lesion_ml + lower.lesion_ml, abs=0.02)


@pytest.mark.parametrize("specks", [0, 5])
def test_clear_lungs_and_specks_make_no_sign(specks):
    chest = Chest()
    for centre in IN_EACH_LOBE[:specks]:
        chest.ball(centre, 3)
    findings = read(chest)
    assert findings.lesions == ()
    assert {sign.value for sign in findings.signs.values()} == {False, "none"}
    assert findings.lungs.severity_score == 0
    assert (findings.lungs.lesion_ml > 0) == bool(specks)
    assert [key.caption for key in findings.key_slices] == ["Mid-lung"]


def test_every_sign_is_in_the_vocabulary_and_only_three_are_suggested():
    signs = read(Chest().ball((60, 0, 60), 12)).signs
    assert all(SIGNS[name].parse(sign.value) == sign.value for name, sign in signs.items())
    suggested = {name for name, sign in signs.items() if sign.source is SignSource.SUGGESTED}
    assert suggested == {"halo", "intralobular_reticulation", "subpleural_line"}


@pytest.mark.parametrize(
    ("count", "bilateral", "diffuse"), [(2, False, False), (4, True, False), (5, True, True)]
)
def test_sides_and_lobes(count, bilateral, diffuse):
    chest = Chest()
    for centre in IN_EACH_LOBE[:count]:
        chest.ball(centre, 8)
    signs = values(chest)
    assert (signs["bilateral"], signs["diffuse"]) == (bilateral, diffuse)
    assert [signs[f"{lobe.key}_involved"] for lobe in Lobe] == [lobe <= count for lobe in Lobe]


@pytest.mark.parametrize("radius_mm", [4.5, 5.5, 6.5, 7.5])
def test_small_foci_involve_no_lobe_and_neither_prove_nor_rule_out_a_sign(radius_mm):
    chest = Chest()
    for centre in IN_EACH_LOBE[2:4]:
        chest.ball(centre, min(radius_mm, 6.5))
    findings = read(chest.ball(IN_EACH_LOBE[4], radius_mm))
    assert (len(findings.lesions), findings.lungs.severity_score) == (3, 0)
    assert not any(sign.value for sign in findings.signs.values())
    assert "ground_glass" not in findings.signs

    signs = values(chest.ball(IN_EACH_LOBE[0], 18))
    assert (signs["ground_glass"], signs["bilateral"]) == (True, False)
    assert [lobe for lobe in Lobe if signs[f"{lobe.key}_involved"]] == [Lobe.LEFT_UPPER]


def test_a_lesion_that_grazes_a_fissure_does_not_involve_the_next_lobe():
    signs = values(Chest().ball((60, 0, 53), 10))
    assert (signs["left_upper_involved"], signs["left_lower_involved"]) == (True, False)


def test_a_missing_lobe_has_no_percentage_and_leaves_diffuse_to_the_reader():
    chest = Chest()
    chest.lobes[chest.lobes == Lobe.RIGHT_MIDDLE] = 0
    findings = read(chest.paint(chest.y > 60))
    middle = findings.lobes.right_middle
    assert (middle.volume_ml, middle.lesion_percent, middle.severity_score) == (0, None, None)
    assert "diffuse" not in findings.signs


@pytest.mark.parametrize(
    ("inner_mm", "outer_mm", "expected"),
    [(75, 100, "peripheral"), (0, 60, "central"), (0, 100, "mixed")],
)
def test_distribution(inner_mm, outer_mm, expected):
    chest = Chest()
    signs = values(chest.paint((chest.radius >= inner_mm) & (chest.radius <= outer_mm)))
    assert signs["distribution"] == expected
    assert signs["peripheral_predominant"] is (expected == "peripheral")


@pytest.mark.parametrize("one_lung", [False, True])
def test_the_mediastinum_and_the_diaphragm_are_not_costal_pleura(one_lung):
    chest = Chest().ball((-16, 0, 8), 12)
    if one_lung:
        chest.lobes[np.isin(chest.lobes, LEFT_LOBES)] = 0
    assert values(chest)["distribution"] == "central"


def test_depth_is_the_distance_to_the_chest_wall():
    chest = Chest()
    depths = measure_depths(chest.lobes, chest.lobes != 0)
    true_mm = RADIUS_MM - chest.radius[0][tuple(depths.index_zyx[:, 1:].T)]
    assert np.abs(depths.depth_mm - true_mm).max() < 1.5


@pytest.mark.parametrize(
    ("low", "high", "basal"), [(5, 50, True), (25, 65, False), (50, 85, False)]
)
def test_basal_predominance(low, high, basal):
    chest = Chest()
    chest.paint((chest.y > 70) & (chest.z >= low) & (chest.z < high))
    assert values(chest)["basal_predominant"] is basal


@pytest.mark.parametrize(("slices", "extent"), [(7, "low"), (8, "moderate"), (21, "high")])
def test_extent(slices, extent):
    chest = Chest()
    assert values(chest.paint(chest.z < 5 + slices))["extent"] == extent


def test_the_blurred_rim_of_consolidation_is_not_ground_glass():
    signs = values(Chest().ball((60, 0, 60), 15).ball((60, 0, 60), 13, DENSE))
    assert (signs["ground_glass"], signs["consolidation"], signs["halo"]) == (False, True, False)
    assert (signs["predominant_pattern"], signs["rounded_consolidation"]) == ("consolidation", True)


def test_a_vessel_in_ground_glass_is_not_consolidation():
    chest = Chest().ball((60, 0, 45), 25)
    chest.paint((chest.lesions != 0) & (np.hypot(chest.x - 60, chest.y) <= 1.5), DENSE)
    signs = values(chest)
    assert (signs["consolidation"], signs["ground_glass_predominant"]) == (False, True)


def test_separate_lesions_come_largest_first_each_with_a_point_inside():
    chest = Chest().ball((-60, 0, 20), 8, DENSE)
    chest.paint((chest.radius > 90) & (chest.x > 0) & (chest.z > 50))
    crescent, ball = read(chest).lesions
    assert (crescent.id, crescent.lobe, crescent.rounded) == (1, "left_upper", False)
    assert (ball.id, ball.lobe, ball.rounded, ball.mean_hu) == (2, "right_lower", True, 0)
    for lesion, kind in ((crescent, GLASS), (ball, DENSE)):
        x, y, z = chest.grid.to_index(lesion.point_mm).round().astype(int)
        assert chest.lesions[z, y, x] == kind


def test_part_of_the_lungs_proves_presence_but_never_absence():
    findings = read(Chest().ball((60, 0, 60), 10), Coverage.PARTIAL)
    assert {name: sign.value for name, sign in findings.signs.items()} == dict.fromkeys(
        ["ground_glass", "rounded_ground_glass", "rounded_lesions"], True
    )
    for burden in (findings.lungs, findings.lobes.left_upper):
        assert (burden.lesion_percent, burden.severity_score) == (None, None)
        assert burden.lesion_ml > 4
    assert read(Chest(), Coverage.PARTIAL).signs == {}


def test_a_halo_is_suggested_with_its_slice_on_the_source_grid():
    chest = Chest().ball((-60, 10, 40), 15).ball((-60, 10, 40), 7, DENSE)
    head_first = Grid.from_spacing((19, 241, 241), (1, 1, -5), (-120, -120, 90))
    findings = read_findings(chest.segmentation(), head_first, 5)
    halo = findings.signs["halo"]
    assert (halo.value, halo.key_slice, halo.point_mm) == (True, 10, (-60, 10, 40))
    assert "core of 14 mm" in halo.evidence
    assert [key.sign for key in findings.key_slices] == [None, "halo"]


def test_a_dense_spot_in_widespread_ground_glass_is_no_halo():
    assert values(Chest().ball((-55, 0, 45), 28).ball((-55, 0, 45), 5, DENSE))["halo"] is False


def test_ground_glass_on_one_side_of_a_nodule_is_no_halo():
    assert values(Chest().ball((-60, 22, 40), 12).ball((-60, 10, 40), 7, DENSE))["halo"] is False


@pytest.mark.parametrize(
    ("mesh", "noise_hu", "thickness_mm", "expected"),
    [(True, 15, 1, True), (False, 15, 1, False), (False, 150, 1, False), (True, 15, 5, None)],
)
def test_reticulation_is_a_mesh_and_not_noise(mesh, noise_hu, thickness_mm, expected):
    chest = Chest().ball((55, 0, 45), 28)
    if mesh:
        chest.paint((chest.lesions != 0) & ((chest.x % 6 == 0) | (chest.y % 6 == 0)), hu=-300)
    signs = values(chest.add_noise(noise_hu), thickness_mm=thickness_mm)
    assert signs["intralobular_reticulation"] is expected


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (lambda c: (abs(c.radius - 90) <= 1.5) & (c.y > 80) & (abs(c.z - 40) < 16), True),
        (lambda c: (abs(c.radius - 90) <= 2) & (c.y > 80) & (abs(c.z - 40) < 2), False),
        (lambda c: (abs(c.y) <= 1) & (c.x > 40) & (abs(c.z - 40) < 10), False),
        (lambda c: (c.radius > 80) & (c.y > 60) & (abs(c.z - 40) < 10), False),
    ],
    ids=["band", "vessel along the wall", "radial sheet", "thick crescent"],
)
def test_a_band_is_a_thin_sheet_along_the_wall(shape, expected):
    chest = Chest()
    assert values(chest.paint(shape(chest), hu=-300).add_noise(20))["subpleural_line"] is expected
