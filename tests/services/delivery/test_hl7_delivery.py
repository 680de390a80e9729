"""A RIS that accepts, refuses, is silent, is away or answers nonsense."""

import pytest

from lobewise.errors import DeclinedError
from lobewise_services.delivery.queue import replay
from lobewise_services.errors import ConflictError
from lobewise_services.settings import Settings, load_settings
from lobewise_services.tls import server_context
from tests.support import records
from tests.support.environment import free_port
from tests.support.peers import make_certificate
from tests.support.records import field, framed
from tests.support.stores import set_signs, sign_report

HEAD = "MSH|^~\\&|RIS||||20240101||ACK^R01|1|P|2.5"


@pytest.fixture
def ris():
    with records.ris() as server:
        yield server


def told(ris) -> list[str]:
    """The patient, then the result's and the first observation's status, of each message."""
    return [
        f"{field(m, 'PID', 3)} {field(m, 'OBR', 25)}{field(m, 'OBX', 11)}" for m in ris.messages
    ]


def test_a_result_goes_from_preliminary_to_final_to_corrected(sending, ris):
    names = {
        "receiving_application": "RIS",
        "receiving_facility": "NORTH",
        "sending_facility": "CT",
    }
    study = sending(ris.destination | names)
    first = study.deliver()
    for step in (sign_report, lambda *at: set_signs(*at, halo=True), sign_report):
        step(study.store, study.uid)
        last = study.deliver()
    assert [each[-2:] for each in told(ris)] == ["PP", "FF", "PP", "CC"]
    assert [field(ris.messages[0], "MSH", n) for n in (4, 5, 6)] == ["CT", "RIS", "NORTH"]
    assert str(ris.messages[0][-1][5]).startswith("LOBEWISE^AP^PDF^Base64^JVBER")
    with pytest.raises(ConflictError, match="later version"):
        replay(study.store, first.id, "operator")
    replay(study.store, last.id, "operator")
    study.deliver()
    assert str(ris.messages[-1]) == str(ris.messages[-2])


def test_a_result_under_the_wrong_patient_is_withdrawn_once(sending, ris):
    study = sending(ris.destination | {"pdf": False})
    sign_report(study.store, study.uid)
    study.deliver()
    for details in ({"PatientName": "Spelled^Anew"}, {"PatientID": "right"}):
        study.correct(**details)
        study.deliver()
    sign_report(study.store, study.uid)
    assert study.deliver().state == "delivered"
    assert told(ris) == ["1,2|3 FF", "1,2|3 PP", "1,2|3 CW", "right PP", "right FF"]
    fillers = [field(message, "OBR", 3) for message in ris.messages]
    assert fillers[0] == fillers[2] != fillers[3] == fillers[4]


@pytest.mark.parametrize("arrived", [True, False])
def test_a_refused_withdrawal_does_not_keep_the_right_patient_waiting(sending, ris, arrived):
    study = sending(ris.destination)
    if not arrived:
        ris.answer = lambda _: b""
    study.deliver()
    ris.answer = lambda m: framed(str(m.create_ack("AE" if field(m, "OBX", 11) == "W" else "AA")))
    study.correct(PatientID="right")
    delivery = study.deliver()
    assert told(ris)[1:] == ["1,2|3 CW", "right PP"]
    assert delivery.state == ("pending" if arrived else "delivered")
    assert not arrived or "version 1, under former details, still stands" in delivery.error


def test_only_an_acceptance_of_this_message_counts(sending, ris, caplog):
    study = sending(ris.destination | {"timeout_s": 1})
    refusal = "MSA|AE|{}|No SECRET here\rERR||PID^1^3|204^Unknown SECRET^HL70357|E"
    answers = {
        f"\x0b{HEAD}\r{refusal}\r\x1c\r": "was refused (AE, error 204)",
        f"\x0b{HEAD}\rMSA|AR\r\x1c\r": "was refused (AR)",
        f"\x0b{HEAD}\rMSA|CE|{{}}\rERR|PID^1^3^SECRET\r\x1c\r": "was refused (CE)",
        f"\x0b{HEAD}\rMSA|AA|another\r\x1c\r": "is for another message",
        f"\x0b{HEAD}\rMSA|SECRET|{{}}\r\x1c\r": "no HL7 acknowledgement",
        f"\x0b{HEAD}\r\x1c\r": "no HL7 acknowledgement",
        "\x0bMSH\x1c\r": "no HL7 acknowledgement",
        "\x0bMSH|^^^^|\rMSA|AA|{}\x1c\r": "no HL7 acknowledgement",
        "\x0b\x1c\r": "no HL7 acknowledgement",
        "\x0b" + "x" * 2**21: "no HL7 acknowledgement",
        "HTTP/1.1 400 Bad Request\r\n\r\n": "no HL7 acknowledgement",
        f"\x0b{HEAD}\rMSA|AA|{{}}": "closed with no acknowledgement",
        "": "closed with no acknowledgement",
        None: "no acknowledgement (TimeoutError)",
    }
    for answer, error in answers.items():
        ris.answer = lambda m, a=answer: a if a is None else a.format(field(m, "MSH", 10)).encode()
        delivery = study.deliver()
        assert (delivery.state, error in delivery.error) == ("pending", True), delivery.error
        assert "SECRET" not in delivery.error + caplog.text
    assert len({str(message) for message in ris.messages}) == 1, "a repeat is the same message"

    for answer in (
        f"\r\n\x0b{HEAD}\nMSA|CA|{{}}\n\x1c",
        "\x0bMSH#$~\\&#RIS####2024##ACK#1#P#2.3\r\nMSA#AA#{}#Gespeichert für später\x1c\r",
    ):
        ris.answer = lambda m, a=answer: a.format(field(m, "MSH", 10)).encode("latin-1")
        replay(study.store, delivery.id, "operator")
        assert study.deliver().state == "delivered"


def test_a_ris_that_is_away_is_tried_again(sending, ris):
    delivery = sending(ris.destination | {"port": free_port()}).deliver()
    assert (delivery.state, delivery.error) == ("pending", "no connection (ConnectionRefusedError)")


@pytest.mark.parametrize("trusted", [True, False])
def test_tls_checks_the_ris(sending, tmp_path, trusted):
    certificate, key = make_certificate(tmp_path, "ris")
    context = server_context(Settings(dicom_tls_cert_file=certificate, dicom_tls_key_file=key))
    with records.ris(context) as ris:
        delivery = sending(ris.destination | {"tls": {"ca_file": certificate} if trusted else {}})
        error = delivery.deliver().error
    assert error == (None if trusted else "no connection (SSLCertVerificationError)")
    assert len(ris.messages) == trusted


def test_a_name_that_would_break_the_header_is_refused_at_start(ris):
    with pytest.raises(DeclinedError, match="receiving_facility"):
        load_settings(destinations=[ris.destination | {"receiving_facility": "A|B"}])
