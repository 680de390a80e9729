"""A cohort's table, as users save it."""

import zipfile

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lobewise.errors import DeclinedError
from lobewise.fitting.options import FitOptions
from lobewise.fitting.patients import build_cohort
from lobewise.fitting.table import read_table

CLEAN = """\
patient,diagnosis,halo,distribution,age,wavelet-HLL_firstorder_Mean,original_firstorder_Range
Ærø 1,COVID-19,true,peripheral,61,-0.125,1234.5
Ærø 2,influenza,false,central,45,2.5,980
Ærø 3,COVID-19,,mixed,,1.250,12345.75
"""
NAN = np.nan
VALUES = [
    [0, 1, 0, 1, 61, -0.125, 1234.5],
    [1, 0, 0, 0, 45, 2.5, 980],
    [0, 0, 1, NAN, NAN, 1.25, 12345.75],
]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def read(tmp_path, content, notes=None, label="diagnosis", **options):
    path = tmp_path / "cohort"
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    notes = [] if notes is None else notes
    return build_cohort(read_table(path, FitOptions(label, **options), notes), notes)


def assert_clean(cohort):
    assert cohort.patients == ("Ærø 1", "Ærø 2", "Ærø 3")
    assert cohort.positive.tolist() == [True, False, True]
    assert cohort.columns[5].input == "wavelet-HLL_firstorder_Mean"
    np.testing.assert_array_equal(cohort.values, VALUES)


SAVED = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "decimal commas": EUROPEAN,
    "grouped digits": EUROPEAN.replace("1234,5", "1.234,5").replace("12345,", "12 345,"),
    "quoted thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "title and gaps": "Diagnosis,,\nSpring 2020\n\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "separator line": "sep=;\n" + EUROPEAN,
    "typeset minus": CLEAN.replace("-0.125", "\N{EN DASH}0.125"),
    "accountant's minus": CLEAN.replace("-0.125", "(0.125)"),
    "trailing minus": CLEAN.replace("-0.125", "0.125-"),
    "spaces": CLEAN.replace(",", " , "),
    "other words": CLEAN.replace("true", "Yes").replace("false", "0").replace(",,", ",n/a,"),
    "other headings": CLEAN.replace("halo,", "Halo sign,").replace("age", "Age (years)"),
    "names from R": CLEAN.replace("wavelet-", "wavelet."),
    "label spellings": CLEAN.replace("3,COVID-19", "3,covid 19"),
    "repeated header": CLEAN.replace("Ærø 3", CLEAN.splitlines()[0] + "\nÆrø 3"),
    "footer": CLEAN + "Total,,,,106,3.6,14560\n,Exported in May\n",
    "index column": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_ordinary_form_gives_the_same_cohort(tmp_path, form):
    assert_clean(read(tmp_path, SAVED[form]))


def test_valid_utf8_is_never_taken_for_another_encoding(tmp_path):
    rows = "".join(f"P{n},{n % 2},\N{MINUS SIGN}{478 + n}.3,0.6\n" for n in range(30))
    cohort = read(tmp_path, "patient,diagnosis,mean,x1\n" + rows)
    assert cohort.values[0].tolist() == [-478.3, 0.6]


def workbook(path, sheets):
    book = openpyxl.Workbook()
    book.active.append(["About this file"])
    for name in sheets:
        sheet = book.create_sheet(name)
        sheet.append(["Pneumonia, spring 2020"])
        sheet.append([None, *CLEAN.splitlines()[0].split(",")])
        sheet.append([None, "Ærø 1", "COVID-19", True, "peripheral", 61, -0.125, 1234.5])
        sheet.append([None, "Ærø 2", "influenza", 0, "central", "45", 2.5, 980])
        sheet.append([None, "Ærø 3", "COVID-19", None, "mixed", "#N/A", 1.25, "12345,75"])
    book.save(path)


def test_a_workbook_is_searched_for_its_table(tmp_path):
    workbook(tmp_path / "cohort", ["Data"])
    assert_clean(read(tmp_path, None))


def test_two_sheets_that_fit_need_a_choice(tmp_path):
    workbook(tmp_path / "cohort", ["2020", "2021"])
    with pytest.raises(DeclinedError, match="--sheet"):
        read(tmp_path, None)
    assert_clean(read(tmp_path, None, sheet="2021"))


def labelled(*labels, heading="diagnosis"):
    return f"{heading},x1\n" + "".join(f"{label},{n}\n" for n, label in enumerate(labels))


@pytest.mark.parametrize(
    ("positive", "negative"),
    [
        ("COVID-19", "Influenza A"),
        ("covid", "non-COVID"),
        ("SARS-CoV-2", "not covid"),
        ("yes", "no"),
        ("1", "0"),
        ("TRUE", "FALSE"),
        ("Positive", "Negative"),
        ("PCR+", "PCR-"),
        ("COVID positive", "COVID negative"),
        ("+", "-"),
    ],
)
def test_the_positive_class_is_recognised(tmp_path, positive, negative):
    assert read(tmp_path, labelled(negative, positive)).positive.tolist() == [False, True]


def test_a_yes_or_no_label_takes_its_class_names_from_the_heading(tmp_path):
    classes = read(tmp_path, labelled(1, 0, heading="COVID-19"), label="covid19").classes
    assert (classes.positive, classes.negative) == ("COVID-19 positive", "COVID-19 negative")


def test_a_third_class_is_pooled_or_left_out_as_asked(tmp_path):
    table, notes = labelled("COVID-19", "influenza", "bacterial", "pending"), []
    pooled = read(tmp_path, table, positive="covid-19")
    assert (pooled.counts, pooled.classes.negative) == ((1, 2), "bacterial or influenza")
    assert read(tmp_path, table, notes, positive="COVID-19", negative="Influenza").counts == (1, 1)
    assert [note.split("because ")[1] for note in notes[:2]] == [
        "they have no label: 1.",
        "they belong to another class: 1.",
    ]


def test_identifiers_text_and_sparse_columns_are_left_out_and_named(tmp_path):
    table = (
        "diagnosis,No.,study_id,Scan date,remark,original_glcm_Id,smoker,sparse,slice_x\n"
        "1,1,701,20200301,well,0.5,yes,3,1\n0,2,702,20200302,ill,0.6,no,,2\n"
        "0,3,703,20200303,ill,0.7,no,,3\n"
    )
    notes = []
    cohort = read(tmp_path, table, notes, features=("smoker", "sparse"))
    assert [column.input for column in cohort.columns] == ["original_glcm_Id", "smoker"]
    assert all(name in " ".join(notes) for name in ("No.", "study_id", "date", "remark", "sparse"))


def test_a_patients_rows_become_one_patient_and_stay_as_images(tmp_path):
    table = "patient,diagnosis,halo,contourlet_energy,x1\nA,1,no,1,5\nB,0,no,2,6\na,1,yes,4,\n"
    cohort = read(tmp_path, table, features=("x1",))
    assert cohort.values.tolist() == [[1, 2.5, 5], [0, 2, 6]]
    assert cohort.images.values.tolist() == [[1], [2], [4]]
    assert cohort.images.patient.tolist() == [0, 1, 0]


def two_images_each(heading):
    rows = (f"{row},{row // 2 % 2},{700 + row // 2},{row % 7}\n" for row in range(24))
    return f"id,diagnosis,{heading},x1\n" + "".join(rows)


@pytest.mark.parametrize("heading", ["PatID", "Patient code", "participant", "Pt. no.", "MRN"])
def test_the_patient_column_is_found_under_its_usual_names(tmp_path, heading):
    cohort = read(tmp_path, two_images_each(heading))
    assert (len(cohort), [column.input for column in cohort.columns]) == (12, ["x1"])


def test_rows_that_seem_to_share_patients_are_not_split_between_folds_unasked(tmp_path):
    table = two_images_each("record_id")
    with pytest.raises(DeclinedError, match=r"'record_id' seems to group.*--patient"):
        read(tmp_path, table)
    assert len(read(tmp_path, table, patient="record_id")) == 12
    assert len(read(tmp_path, table, ignore=("record_id",))) == 24
    assert len(read(tmp_path, two_images_each("scan_date"))) == 24


def test_a_row_pasted_twice_cannot_be_on_both_sides_of_a_fold(tmp_path):
    rows = [f"{n % 2}," + ",".join(str(n + i / 7) for i in range(12)) for n in (0, 1, 2, 1)]
    header = "diagnosis," + ",".join(f"f{i}" for i in range(12))
    assert len(read(tmp_path, "\n".join([header, *rows]))) == 3
    numbered = [f"{number},{row}" for number, row in enumerate(rows)]
    assert len(read(tmp_path, "\n".join([f"id,{header}", *numbered]))) == 3


def bomb(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(40 * 2**20))
    return path.read_bytes()


REFUSED = {
    "Did you mean 'diagnoses'": CLEAN.replace("diagnosis", "diagnoses"),
    "no header": "",
    "two classes, but has 'COVID-19'": CLEAN.replace("influenza", "COVID-19"),
    "holds 3 classes": labelled("COVID-19", "influenza", "bacterial"),
    "Say with --positive": labelled("viral", "bacterial"),
    "which class to predict": labelled(1, 2),
    "Row 3, column 'original_firstorder_Range': '<980' is not a number": CLEAN.replace(
        "980", "<980"
    ),
    "'2 HU' is not a number": "diagnosis,original_firstorder_Mean,x1\n1,2 HU,1\n0,3 HU,2\n",
    "Row 2: halo must be true or false": CLEAN.replace("true", "maybe"),
    "Row 3 has more cells": CLEAN.replace("2.5", "2,5"),
    "decimal mark or a thousands": 'diagnosis,x1\n1,"1,234"\n0,980\n',
    "too large": CLEAN.replace("980", "1e99"),
    "Check its quotes": CLEAN.replace("Ærø 2", '"Ærø 2'),
    "Columns 3 and 7 are both 'halo'": CLEAN.replace("original_firstorder_Range", "Halo"),
    "Rows 2 and 3 are one patient with two labels": CLEAN.replace("Ærø 2", "Ærø 1"),
    "holds no features": "patient,diagnosis\nA,1\nB,0\n",
    "None of the scans in column 'path'": "path,diagnosis\nscans/a,1\nscans/b,0\n",
    "Row 3: .*absent does not exist": "path,diagnosis\ncohort,1\nabsent,0\n",
    "past the limit of 200,000 rows": "diagnosis,x1\n" + "1,1\n" * 200_002,
    "16,384 columns": "diagnosis" + ",x" * 20_000,
}


@pytest.mark.parametrize("cause", REFUSED)
def test_an_ambiguous_or_broken_table_is_refused_with_its_cause(tmp_path, cause):
    with pytest.raises(DeclinedError, match=cause):
        read(tmp_path, REFUSED[cause])


def test_a_compression_bomb_is_refused_unopened(tmp_path):
    with pytest.raises(DeclinedError, match="unpacks to 40 MB"):
        read(tmp_path, bomb(tmp_path / "bomb"))


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    workbook(folder / "book", ["Data"])
    return folder, [CLEAN.encode(), EUROPEAN.encode(), (folder / "book").read_bytes()]


SPLICES = st.sampled_from([b"", b",", b";", b"\n", b'"', b"\0", b"-", b"e9", b"nan"]) | st.binary(
    max_size=3
)


@settings(max_examples=250, derandomize=True, deadline=None)
@given(
    st.integers(0, 2), st.lists(st.tuples(st.floats(0, 1), st.integers(0, 9), SPLICES), max_size=4)
)
def test_a_damaged_table_is_refused_or_read_whole(samples, which, edits):
    folder, content = samples[0], samples[1][which]
    for place, length, splice in edits:
        at = int(place * len(content))
        content = content[:at] + splice + content[at + length :]
    try:
        cohort = read(folder, content)
    except DeclinedError:
        return
    assert cohort.values.shape == (len(cohort), len(cohort.columns))
    assert not np.isinf(cohort.values).any()
