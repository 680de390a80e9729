"""Which columns become features, signs and covariates, and how their cells are read."""

import numpy as np
import openpyxl
import pytest

from lobewise.errors import DeclinedError
from lobewise.fitting.options import FitOptions
from lobewise.fitting.patients import build_cohort
from lobewise.fitting.table import read_table

MIXED = """\
diagnosis,original_glcm_Idm,Crazy-paving pattern,Length of stay,Vessel sign,Ward,deep_1,deep_2
1,0.1,1,14,yes,ICU,5,7
0,0.2,0,3,no,general,6,8
0,0.3,0,4,,General ,7,9
"""


def read(tmp_path, content, **options):
    if content is not None:
        (tmp_path / "cohort").write_text(content)
    notes = []
    table = read_table(tmp_path / "cohort", FitOptions("diagnosis", **options), notes)
    return build_cohort(table, notes), " ".join(notes)


def names(cohort, columns):
    return [cohort.columns[index].input for index in columns]


def test_beside_named_features_an_unknown_column_is_left_out_and_named(tmp_path):
    cohort, notes = read(tmp_path, MIXED)
    assert names(cohort, cohort.features) == ["original_glcm_Idm"]
    assert names(cohort, cohort.signs) == ["crazy_paving"]
    assert "unknown: 'Length of stay', 'Vessel sign', 'deep_1', 'deep_2'." in notes


@pytest.mark.parametrize(
    "heading",
    ["log.sigma.5.0.mm.3D_glszm_ZoneEntropy", "T2 square_firstorder_Mean", "contourlet_band_3"],
)
def test_a_feature_of_any_image_is_known_by_its_name(tmp_path, heading):
    cohort, _ = read(tmp_path, f"diagnosis,{heading},shape of lesion\n1,1,2\n0,2,3\n")
    assert names(cohort, cohort.features) == [heading]


def test_unknown_columns_alone_are_features_and_the_user_is_told(tmp_path):
    cohort, notes = read(tmp_path, MIXED.replace("original_glcm_Idm", "f0"))
    assert len(cohort.features) == 5
    assert "these count as features: 'f0', 'Length of stay'" in notes


def test_the_user_names_signs_covariates_and_features(tmp_path):
    options = {"signs": ("vessel sign",), "covariates": ("Length of stay", "ward")}
    cohort, notes = read(tmp_path, MIXED, features=("DEEP_*",), **options)
    assert names(cohort, cohort.signs) == ["crazy_paving", "Vessel sign"]
    assert names(cohort, cohort.clinical) == ["Length of stay", "Ward = general"]
    assert names(cohort, cohort.radiomics) == ["original_glcm_Idm", "deep_1", "deep_2"]
    np.testing.assert_array_equal(cohort.values[:, 1:4].T, [[1, 0, np.nan], [14, 3, 4], [0, 1, 1]])
    assert "left out" not in notes


def test_every_term_of_huangs_form_is_a_sign(tmp_path):
    terms = (
        "GGO,Partial consolidation,Consolidation,Septal thickening,Crazy-paving pattern,"
        "Intralobular interstitial thickening,Tree-in-bud,Bronchial wall thickening,Bronchiectasis,"
        "Air bronchogram,Halo sign,Reversed halo sign,Mediastinal lymphadenectasis,"
        "Pleural effusion,Left upper lobe,Left lower lobe,Right upper lobe,Right middle lobe,"
        "Right lower lobe"
    )
    cohort, _ = read(tmp_path, f"diagnosis,{terms}\n1{',1' * 19}\n0{',0' * 19}\n")
    assert (len(cohort.signs), len(cohort.features)) == (19, 0)


def test_huangs_codes_for_the_distribution_are_read(tmp_path):
    cohort, notes = read(tmp_path, "diagnosis,Lesion distribution\n1,0\n0,1.0\n1,2\n0,mixed\n")
    assert cohort.answers["distribution"] == ["central", "peripheral", "mixed", "mixed"]
    assert "0 central, 1 peripheral, 2 mixed" in notes
    with pytest.raises(DeclinedError, match="Row 4: distribution must be"):
        read(tmp_path, "diagnosis,distribution\n1,1\n0,2\n1,3\n")


def test_a_percent_cell_is_a_percentage(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.append(["diagnosis", "SpO2", "Neutrophils", "share"])
    for row, label in enumerate((1, 0), start=2):
        sheet.append([label, 0.95 if label else 88, 0.07 if label else 0.8, 0.5])
        sheet.cell(row, 2).number_format = "0%" if label else '0"%"'
        sheet.cell(row, 3).number_format = sheet.cell(row, 4).number_format = "0.0%"
    book.save(tmp_path / "cohort")
    for content in (None, "diagnosis,SpO2,Neutrophils,share\n1,95%,0.07,0.5\n0,88 %,0.8,0.5\n"):
        cohort, _ = read(tmp_path, content)
        assert cohort.answers == {"oxygen_saturation": [95, 88], "neutrophil_percent": [7, 80]}
        assert cohort.values[:, -1].tolist() == [0.5, 0.5]


def test_a_control_may_hold_names(tmp_path):
    table = "diagnosis,hospital,x1\n1,St Mary's,1\n0,st mary's,2\n1,North,3\n0,South,4\n"
    cohort, _ = read(tmp_path, table, controls=("hospital",))
    assert {name: values.tolist() for name, values in cohort.controls.items()} == {
        "hospital = North": [0, 0, 1, 0],
        "hospital = South": [0, 0, 0, 1],
        "hospital = St Mary's": [1, 1, 0, 0],
    }


def test_every_fault_of_a_table_is_named_at_once(tmp_path):
    table = (
        "diagnosis,halo,age,original_glcm_Id,hospital\n"
        "a,maybe,200,1,North\nb,no,40,high,\na,sort of,50,low,South\n"
    )
    with pytest.raises(DeclinedError) as refusal:
        read(tmp_path, table, controls=("hospital",), ignore=("nothing",))
    first, *lines = str(refusal.value).splitlines()
    assert first == "The table has 6 problems:"
    causes = (
        "--positive",
        "'nothing'",
        "Row 3 has no value",
        "See also row 4",
        "age must",
        "'high'",
    )
    assert [cause in line for cause, line in zip(causes, lines, strict=True)] == [True] * 6
