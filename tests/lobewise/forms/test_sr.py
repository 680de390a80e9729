"""The SR, and what all three DICOM results share."""

import logging
import subprocess
from io import BytesIO

import highdicom as hd
import pydicom
import pytest
from pydicom.sr.codedict import codes as standard
from pydicom.sr.coding import Code

from lobewise.forms import codes
from lobewise.forms.encapsulated import wrap_pdf
from lobewise.forms.sr import render_sr
from lobewise.report.measurements import Burden, declared
from lobewise.volume.choice import rank_series
from lobewise.volume.header import IDENTITY_KEYWORDS, read_header
from tests.support.environment import program
from tests.support.reports import reviewed
from tests.support.sr import groups_of, numbers

PDF = b"%PDF-1.4 an odd length"[:-1]


def results(case, report=None):
    report = report or case.report
    return {
        "Segmentation": case.seg.read_bytes(),
        "Comprehensive3DSR": render_sr(report, case.evidence),
        "EncapsulatedPDF": wrap_pdf(PDF, report, case.evidence),
    }


def read(data):
    return pydicom.dcmread(BytesIO(data))


def test_highdicom_reads_a_group_for_each_segment(make_case):
    case = make_case()
    document = hd.sr.srread(BytesIO(render_sr(case.report, case.evidence)))
    assert document.ContentTemplateSequence[0].TemplateIdentifier == "1500"
    [observer] = document.content.get_observer_contexts()
    assert observer.observer_type == standard.DCM.Device
    groups = document.content.get_volumetric_roi_measurement_groups()
    segments = pydicom.dcmread(case.seg).SegmentSequence
    for group, segment in zip(groups, segments, strict=True):
        assert group.referenced_segment.referenced_segment_numbers == [segment.SegmentNumber]
        assert (
            group.referenced_segment.referenced_sop_instance_uid
            == case.evidence.seg.sop_instance_uid
        )
        assert group.tracking_uid == segment.TrackingUID
    lungs = case.report.lungs
    volumes = [burden.volume_ml for _, burden in case.report.lobes.items()]
    volumes += [lungs.ground_glass_ml, lungs.consolidation_ml]
    assert [numbers(group)["Volume"] for group in groups] == pytest.approx(volumes)
    assert groups[1].finding_sites[0].laterality == standard.SCT.Left
    assert len(document.get_evidence()) == 12 + 1

    others = groups_of(BytesIO(render_sr(case.report, case.evidence)))
    assert numbers(others["Both lungs"])["Lesion share of volume"] == lungs.lesion_percent
    assert numbers(others["Both lungs"])["15th percentile of attenuation"] == lungs.perc15_hu
    assert numbers(others["Left lung"])["Lesion volume"] == case.report.left_lung.lesion_ml
    assert others["Left lung"].finding_sites[0].laterality == standard.SCT.Left
    assert numbers(others["Score: Signs and Radscore"])["Radscore"] == 1.27
    signs = {
        e.name.meaning: e.value.meaning for e in others["CT signs"].get_qualitative_evaluations()
    }
    assert signs["Ground glass opacity"] == "Present"
    assert "Pleural effusion" not in signs, "unknown is not absent"
    suggested = others["CT signs"][0].ContentSequence[2].TextValue
    assert "Halo sign" in suggested
    assert "Bilateral" not in suggested
    containers = [i.name.meaning for i in document.ContentSequence if i.ValueType == "CONTAINER"]
    assert containers[:2] == ["Summary", "Imaging Measurements"]


@pytest.mark.parametrize("burden", [0, 1.0])
def test_every_version_is_valid_and_dsrdump_reads_it(make_case, dciodvfy, tmp_path, burden):
    case = make_case(burden=burden)
    for report in (case.report, reviewed(case.report, case.report)[-1]):
        for iod, data in results(case, report).items():
            assert dciodvfy(data, iod) == []
        (path := tmp_path / "sr.dcm").write_bytes(render_sr(report, case.evidence))
        dump = subprocess.run([program("dsrdump"), "+Pl", path], capture_output=True, text=True)
        assert dump.returncode == 0
        assert [line for line in dump.stderr.splitlines() if "VR checker" not in line] == []
        assert dump.stdout.count(report.notice) == 1
        for text in (report.not_assessed, report.findings_text, "lobes-version"):
            assert text in dump.stdout
    assert "Strongly suspicious" in dump.stdout
    assert "Lesion volume, change" in dump.stdout


def test_a_later_version_names_every_earlier_one_and_signing_verifies_it(make_case):
    case = make_case()
    reports = [case.report, *reviewed(case.report, case.report, "Zoë 王")]
    for iod in ("EncapsulatedPDF", "Comprehensive3DSR"):
        first, second, third = (read(results(case, report)[iod]) for report in reports)
        assert "PredecessorDocumentsSequence" not in first
        named = [
            (series.SeriesInstanceUID, series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID)
            for series in third.PredecessorDocumentsSequence[0].ReferencedSeriesSequence
        ]
        assert named == [(d.SeriesInstanceUID, d.SOPInstanceUID) for d in (first, second)]
        assert [d.VerificationFlag for d in (second, third)] == ["UNVERIFIED", "VERIFIED"]
        assert "replaces v1-v2" in third.SeriesDescription
    assert (second.PreliminaryFlag, third.PreliminaryFlag) == ("PRELIMINARY", "FINAL")
    assert third.VerifyingObserverSequence[0].VerifyingObserverName.family_name == "Zoë 王"


def test_one_version_always_gives_the_same_bytes_and_another_analysis_other_uids(make_case):
    case, again = make_case(), make_case()
    assert results(case) == results(case)
    uids = [read(data).SOPInstanceUID for c in (case, again) for data in results(c).values()]
    assert len(set(uids)) == 6


def test_the_wrapper_holds_the_pdf(make_case):
    wrapper = read(results(make_case())["EncapsulatedPDF"])
    assert wrapper.EncapsulatedDocument[: wrapper.EncapsulatedDocumentLength] == PDF


@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        ("ISO_IR 100", "Müller^Zoë"),
        ("ISO_IR 144", "Иванов^Пётр"),
        ("GB18030", "Wang^XiaoDong=王^小东"),
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎=やまだ^たろう"),
        (["", "ISO 2022 IR 149"], "Hong^Gildong=洪^吉洞=홍^길동"),
    ],
)
def test_names_survive(make_case, character_set, name):
    case = make_case(SpecificCharacterSet=character_set, PatientName=name, IssuerOfPatientID="Site")
    assert case.report.patient.name == name
    for data in results(case).values():
        assert read(data).PatientName == name
        assert read_header(data).identity == case.volume.source.identity


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "attributes",
    [
        dict.fromkeys([*IDENTITY_KEYWORDS.values(), "Manufacturer", "SliceThickness"]),
        dict.fromkeys(
            ["SOPInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID", "SOPClassUID"]
        ),
        {"StudyInstanceUID": "../x", "SeriesInstanceUID": "1." * 40, "SOPInstanceUID": "a"},
        {
            "PatientSex": "U",
            "PatientAge": "45Y",
            "StudyTime": "9:30",
            "PatientBirthDate": "00000000",
        },
        {"LossyImageCompression": "01"},
    ],
    ids=["stripped", "no UIDs", "malformed UIDs", "malformed values", "lossy"],
)
def test_results_are_valid_whatever_the_source_lacks(make_case, dciodvfy, attributes):
    written = results(make_case(**attributes))
    assert len({read(data).StudyInstanceUID for data in written.values()}) == 1
    for iod, data in written.items():
        assert dciodvfy(data, iod) == []


def test_odd_patient_details_reach_no_log_or_warning(make_case, caplog, recwarn):
    case = make_case()
    secrets = {"patient_name": "SECRET", "patient_id": "SECRET" * 20, "patient_sex": "SECRET"}
    identity = case.volume.source.identity.model_copy(update=secrets)
    source = case.volume.source.model_copy(update={"identity": identity})
    case.evidence = case.evidence.model_copy(update={"source": source})
    caplog.set_level(logging.DEBUG)
    written = results(case, reviewed(case.report, case.report, "SECRET")[-1])
    assert b"SECRET" * 20 in written["Comprehensive3DSR"]
    assert "SECRET" not in caplog.text + " ".join(str(warning.message) for warning in recwarn)


def test_results_that_come_back_are_never_analysed(make_case):
    ranking = rank_series(map(read_header, results(make_case()).values()))
    assert [(s.usable, "Lobewise itself" in s.reason) for s in ranking] == [(False, True)] * 3


def test_standard_codes_are_in_pydicoms_dictionary():
    tables = [vars(codes).values(), codes._SIGNS.values(), *codes._LOBES.values()]
    ours = {code for table in tables for code in table if isinstance(code, Code)}
    for measurement in declared(Burden).values():
        ours |= {codes.coded(c) for c in (measurement.code, measurement.unit.code) if c.scheme}
    known = {
        (code.scheme_designator, code.value)
        for scheme in (standard.DCM, standard.SCT, standard.LN, standard.UCUM, standard.UMLS)
        for code in scheme.concepts.values()
    }
    unknown = {code.value for code in ours if (code.scheme_designator, code.value) not in known}
    assert unknown <= {"95436008", "C0034375", "mL"}
