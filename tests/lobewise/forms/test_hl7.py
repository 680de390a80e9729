"""hl7apy writes the message, so python-hl7 reads it."""

import re
from base64 import b64decode

import hl7
import pytest
from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.parser import parse_message
from hypothesis import example, given, settings
from hypothesis import strategies as st

from lobewise.forms.evidence import Evidence
from lobewise.forms.hl7 import addressed, render_hl7, render_withdrawal
from lobewise.forms.text import render_text
from lobewise.report.measurements import Burden, declared
from lobewise.report.model import Patient
from tests.support.records import PATIENT, awkward, field, versions

PDF = b"%PDF\x0b\x1c\r|^~\\&"


def read(report, **evidence):
    return hl7.parse(render_hl7(report, Evidence(**evidence), PDF).decode())


def observations(message, kind):
    numbers = [n for n, each in enumerate(message.segments("OBX"), 1) if str(each[2]) == kind]
    return [(field(message, "OBX", 3, number=n), message.segments("OBX")[n - 1]) for n in numbers]


def text_of(message):
    return [message.unescape(str(each[5])) for _, each in observations(message, "TX")]


def test_it_holds_the_patient_the_order_the_text_the_figures_and_the_pdf():
    report = versions()[2]
    message = read(report)
    assert [str(message.segment("MSH")[n]) for n in (9, 12)] == ["ORU^R01^ORU_R01", "2.5"]
    assert [str(message.segment("PID")[n]) for n in (3, 5, 7, 8)] == [
        "12345^^^North^MR",
        "Yamada^Tarou^J^Jr^Dr^^^A~山田^太郎^^^^^^I",
        "19500304",
        "M",
    ]
    assert [field(message, "OBR", n) for n in (2, 7, 18)] == ["A77", "20240115093005", "A77"]
    assert field(message, "OBR", 32, 1, 1, 2) == "Zoë 王"
    assert text_of(message) == render_text(report).splitlines()
    figures = dict(observations(message, "NM"))
    for name in declared(Burden):
        assert float(str(figures[f"lungs.{name}"][5])) == getattr(report.lungs, name)
        assert float(str(figures[f"left_lower.{name}"][5])) == getattr(
            report.lobes.left_lower, name
        )
    assert str(figures["right_lung.change.lesion_ml"][6]) == "mL^milliliter^UCUM"
    assert not [code for code in figures if "pleura" in code], "it was not measured"
    [(_, pdf)] = observations(message, "ED")
    assert b64decode(str(pdf[5][0][4])) == PDF


def test_a_score_on_trial_is_not_in_it():
    report = versions()[0]
    assert report.scores.pcr_clinical.trial
    message = str(read(report))
    assert "Signs and Radscore" in message
    assert "Clinical-radiological" not in message


def test_each_version_has_its_status_its_own_control_id_and_one_filler_number():
    messages = [*map(read, versions()), read(versions()[2], signed_before=True)]
    messages += [read(versions()[1], signed_before=True)]
    messages += [hl7.parse(render_withdrawal(versions()[2], versions()[2].created_at).decode())]
    statuses = [(field(m, "OBR", 25), *{str(x[11]) for x in m.segments("OBX")}) for m in messages]
    assert ["".join(each) for each in statuses] == ["PP", "PP", "FF", "CC", "PP", "CW"]
    assert len({field(message, "OBR", 3) for message in messages}) == 1
    assert len({field(messages[n], "MSH", 10) for n in (0, 1, 2, 5)}) == 4
    assert len(messages[5].segments("OBX")) == 1


@pytest.mark.parametrize("patient", [PATIENT, Patient()], ids=["named", "anonymous"])
def test_it_meets_the_structure_and_data_types_of_version_2_5(patient):
    report = versions()[2].model_copy(update={"patient": patient})
    whole = addressed(render_hl7(report, Evidence(), PDF), "CT^1.2^ISO", ("RIS", "N"), False)
    for message in (whole, render_withdrawal(report, report.created_at)):
        # hl7apy allows OBX-5 only 199 characters, though a TX may have 65,536.
        text = re.sub(r"([^|]{199})[^|]+", r"\1", message.decode())
        assert parse_message(text, VALIDATION_LEVEL.STRICT).validate()
    assert whole.startswith(b"MSH|^~\\&|LOBEWISE|CT^1.2^ISO|RIS|N|")
    assert b"|ED|" not in whole


PIECES = [*'|^~\\&HFEX."é王 ', "\\.br\\", "\\H\\", "\\X0D\\", "OBX|1|"]


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map(lambda x: f"a{''.join(x)}z"))
@example("".join(PIECES))
@example("\\E\\H\\E\\")
def test_users_text_stays_text(text):
    report = awkward(text)
    data = render_hl7(report, Evidence(), PDF)
    assert min(data.replace(b"\r", b"")) >= 0x20
    message = hl7.parse(addressed(data, "", ("", ""), True).decode())
    assert [str(each[0]) for each in message if str(each[0]) != "OBX"] == ["MSH", "PID", "OBR"]
    places = [("PID", 3), ("PID", 3, 1, 4), ("OBR", 2), ("OBR", 32, 1, 1, 2)]
    assert {field(message, *place) for place in places} == {text}
    assert field(message, "PID", 5) == text.replace("^", "")
    assert text in text_of(message)
    assert {str(each[11]) for each in message.segments("OBX")} == {"F"}
