"""The PDF, as poppler reads and draws it."""

import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from io import BytesIO
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pytest
from PIL import Image

from lobewise.diagnosis.revision import answer, revise, with_impression
from lobewise.diagnosis.scoring import withhold
from lobewise.findings.change import compare
from lobewise.forms import wording
from lobewise.forms.evidence import Evidence, Picture
from lobewise.forms.key_pictures import APART_MM, shown_pictures
from lobewise.forms.pdf import render_pdf
from lobewise.forms.pictures import draw_pictures
from lobewise.report.model import Earlier, KeySlice, Patient, Report, Study
from lobewise.report.scores import Standing, Validation
from lobewise.report.segments import LESION_SEGMENTS, LOBE_SEGMENTS
from lobewise.report.signs import Sign
from tests.support.dicom import COARSE_MM, block
from tests.support.environment import program
from tests.support.reports import diagnosis_models, phantom_report, reviewed, segmented


@pytest.fixture(scope="module")
def report():
    return phantom_report(block())


@pytest.fixture(scope="module")
def evidence(report):
    pictures = draw_pictures(report, segmented(COARSE_MM, 1.0)[0])
    return Evidence.model_validate_json(Evidence(pictures=pictures).model_dump_json())


def poppler(name, pdf, *arguments):
    done = subprocess.run([program(name), *arguments], input=pdf, capture_output=True, check=True)
    assert done.stderr == b""
    return done.stdout


def text_of(pdf):
    text = poppler("pdftotext", pdf, "-layout", "-", "-").decode()
    assert text.count("\f") == 1, "one page"
    return " ".join(re.sub("[\u202a-\u202e]", "", text).split())


def named(report, name):
    return report.model_copy(update={"patient": Patient(name=name)})


def test_the_page_holds_the_report(report, evidence):
    pdf = render_pdf(report, evidence)
    text, lower = text_of(pdf), report.lobes.right_lower
    row = f"{lower.volume_ml:,.0f} {lower.ground_glass_ml:.0f} {lower.consolidation_ml:.0f}"
    for expected in (
        "PRELIMINARY",
        f"Right lower {row} {lower.lesion_percent:.1f} {lower.severity_score}",
        "5 above that",
        "Largest lesions",
        "COVID-19 versus influenza",
        "a made-up cohort for tests",
        "Radscore 1.27",
        report.findings_text,
        report.not_assessed,
    ):
        assert expected in text
    assert text.count(report.notice) == 1
    assert (
        poppler("pdfimages", pdf, "-list", "-").count(b"jpeg")
        == len(shown_pictures(report, evidence.pictures))
        > 2
    )
    assert b" no " not in poppler("pdffonts", pdf, "-"), "every font is embedded"


def test_a_weak_or_stretched_score_says_so_beside_its_number(report):
    weak = Validation(method="Folds.", auc=0.58, auc_interval=(0.44, 0.73))
    score = report.scores.combined.model_copy(update={"validation": weak, "outside_range": ("x",)})
    details = wording.score_details(score)
    assert "unreliable: far outside the fitted range" in details
    assert "AUC 0.58 (0.44-0.73), not clearly above chance" in details


def said(report, impression=None, **signs):
    reader = with_impression(answer(report.reader, signs), impression)
    return revise(report, {}, reader, diagnosis_models())


def test_words_come_first_and_no_score_on_trial_or_suggested_sign_is_shown(report, evidence):
    report = said(report, "Viral pneumonia.", co_rads=4).model_copy(update={"site_name": "St Anne"})
    assert report.scores.pcr_clinical.trial
    text = text_of(render_pdf(report, evidence))
    order = ["St Anne", "Viral pneumonia. CO-RADS 4", report.findings_text, "Lung involved"]
    assert sorted(order, key=text.index) == order
    assert not re.search("Scores|AUC|PCR|robability|uggested|[Hh]alo", text)


@pytest.mark.parametrize(
    ("signs", "captions"),
    [
        ({}, ["Third", "Largest"]),
        ({"halo": False}, ["Third", "Largest"]),
        ({"halo": None}, ["Third", "Largest"]),
        ({"halo": True}, ["Third", "Halo sign"]),
    ],
)
def test_pictures_follow_the_reader_and_no_two_are_alike(report, signs, captions):
    levels = [("Largest", 0, None), ("Second", APART_MM - 5, None), ("Third", 2 * APART_MM, None)]
    keys = [
        KeySlice(caption=caption, point_mm=(0, 0, z), slice_index=z, sign=sign)
        for caption, z, sign in [*levels, ("Halo sign, suggested", 3, "halo")]
    ]
    automatic = report.automatic_signs | {"halo": Sign(value=True, source="suggested")}
    report = report.model_copy(update={"key_slices": keys, "automatic_signs": automatic})
    stored = [Picture(caption=key.caption, point_mm=key.point_mm, jpeg=b"") for key in keys]
    assert [each.caption for each in shown_pictures(said(report, **signs), stored)] == captions


def test_the_trend_holds_every_prior_and_a_change_says_of_what(report):
    def on(report, month):
        return report.model_copy(update={"study": Study(performed_on=date(2026, month, 1))})

    clear = phantom_report(block(), burden=0)
    now = compare(on(report, 4), on(clear, 3))
    earlier = [
        Earlier(study_instance_uid=None, performed_on=date(2026, month, 1), lungs=report.lungs)
        for month in (1, 2)
    ]
    now = now.model_copy(update={"change": now.change.model_copy(update={"earlier": earlier})})
    text = text_of(render_pdf(now, Evidence()))
    assert "2026-01-01 2026-02-01 2026-03-01 2026-04-01" in text
    assert "Involved, % Involved, change in points" in text


def test_times_are_local(report, monkeypatch):
    noon = report.model_copy(update={"created_at": datetime(2026, 7, 1, 12, tzinfo=UTC)})
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        pdf = render_pdf(noon, Evidence())
    time.tzset()
    assert "2026-07-01 21:00 JST" in text_of(pdf)


def test_a_key_slice_is_cited_by_its_image_number(report, evidence, make_case):
    source = make_case().volume.source
    level = {"point_mm": (0, 0, -40 + 6.9 * 2.5), "caption": "Lesion"}
    picture = evidence.pictures[0].model_copy(update=level)
    report = report.model_copy(update={"key_slices": [KeySlice(slice_index=7, **level)]})
    assert "Image 8: " in text_of(render_pdf(report, Evidence(source=source, pictures=[picture])))


def test_a_signed_version_shows_its_history_and_the_change(report, evidence):
    earlier = phantom_report(block(), burden=0)
    text = text_of(render_pdf(reviewed(report, earlier)[-1], evidence))
    change = f"+{report.lungs.lesion_percent:.1f} points since previous"
    for expected in ("VERIFIED", "Reader One", "replaces v1-v2", "Strongly suspicious", change):
        assert expected in text


def test_what_is_withheld_is_not_shown_as_zero(report):
    lungs = report.lungs.model_copy(update={"lesion_percent": None, "severity_score": None})
    scores = withhold(diagnosis_models(), "Too little was scanned.")
    own = scores.combined.model_copy(update={"standing": Standing.INSTALLED})
    scores = scores.model_copy(update={"combined": own})
    text = text_of(
        render_pdf(report.model_copy(update={"lungs": lungs, "scores": scores}), Evidence())
    )
    assert text.count("Withheld") == 2
    assert "Too little was scanned." in text


def test_what_the_first_release_did_not_measure_is_not_shown_as_zero():
    stored = Path(__file__).parents[1] / "diagnosis" / "report-schema-1.json"
    text = text_of(render_pdf(Report.model_validate_json(stored.read_text()), Evidence()))
    assert "Density: not measured. Pleural fluid: not measured." in text
    assert "Left lung, not measured" + f" {wording.MISSING}" * 5 in text


def test_a_small_lesion_in_part_of_the_lungs_is_not_shown_as_none(report):
    lungs = report.lungs.model_copy(update={"ground_glass_ml": 0.3, "consolidation_ml": 0.03})
    partial = report.model_copy(update={"lungs": lungs, "coverage": "partial"})
    text = text_of(render_pdf(partial, Evidence()))
    for expected in ("Ground glass, scanned part", "0.3 ml <0.1 ml", "0.3 <0.1"):
        assert expected in text


@pytest.mark.parametrize(
    "name",
    [
        "Müller^Zoë",
        "Nguyễn^Łukasz",
        "Διονύσιος^Иванов",
        "王^小东",
        "山田^やまだ^ﾀﾛｳ",
        "홍^길동",
        "שרון^דבורה^לאה",
        "نزار^محمد^قباني",
        "สมชาย^น้ำดี",
        "श्रीनिवास^किशोर",
        "ნინო^Արամ",
        "<b>x</b>^<img/>^(&amp;\\",
    ],
)
def test_names_survive_in_any_script_and_markup_stays_text(report, name):
    text = text_of(render_pdf(named(report, name), Evidence()))
    # Arabic comes back in its joined forms. poppler ends a right-to-left stretch at the comma.
    for part in name.split("^", 1):
        assert normalize("NFKC", part.replace("^", " ")) in normalize("NFKC", text)


def test_a_character_that_no_font_has_is_shown_by_its_number(report):
    assert "[U+20BB7]田" in text_of(render_pdf(named(report, "\U00020bb7田"), Evidence()))


def test_too_much_text_still_fits_the_page(report, evidence):
    warnings = tuple(f"Number {n}. {'A long warning. ' * 12}" for n in range(25))
    full = named(report, "W" * 600).model_copy(update={"warnings": warnings})
    pdf = render_pdf(full, evidence)
    assert "Number 24." in text_of(pdf)
    assert "Radscore 1.27" in text_of(pdf)
    page = np.asarray(Image.open(BytesIO(poppler("pdftoppm", pdf, "-gray", "-r", "72", "-"))))
    assert all(
        margin.min() == 255 for margin in (page[:20], page[-20:], page[:, :30], page[:, -30:])
    )


def test_threads_draw_the_same_bytes(report, evidence):
    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(render_pdf, [named(report, "王")] * 3, [evidence] * 3))) == 1


def test_pictures_have_the_right_lung_on_the_left_and_the_head_up(report, evidence):
    def centre(picture, segment):
        rgb = np.asarray(Image.open(BytesIO(picture.jpeg)), int)
        where = np.argwhere(np.abs(rgb - segment.rgb).max(axis=2) < 20)
        return np.median(where, axis=0) / rgb.shape[:2]

    coronal = evidence.pictures[-1]
    (axial,) = (
        each for each in evidence.pictures if each.point_mm == report.key_slices[0].point_mm
    )
    # The phantom's consolidation lies at the back of its right lower lobe.
    down, across = centre(axial, LESION_SEGMENTS[1])
    assert across < 0.35 < 0.65 < down
    assert (centre(coronal, LOBE_SEGMENTS[2]) < 0.5).all()
    assert (centre(coronal, LOBE_SEGMENTS[1]) > 0.5).all()
