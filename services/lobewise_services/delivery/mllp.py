"""One HL7 message over MLLP, and its acknowledgement."""

import re
import socket
import time
from contextlib import ExitStack

from hl7apy.exceptions import HL7apyException
from hl7apy.parser import get_message_info, parse_segment

from lobewise.forms.hl7 import VERSION
from lobewise_services.delivery.transports import DeliveryError, UnreachableError
from lobewise_services.settings import Hl7Destination
from lobewise_services.tls import client_context

START, END = b"\x0b", b"\x1c\r"
LONGEST_ANSWER = 1 << 20
ACCEPTED, REFUSED = ("AA", "CA"), ("AE", "AR", "CE", "CR")  # table 0008
NO_ACKNOWLEDGEMENT = "the answer is no HL7 acknowledgement"


def send_by_mllp(destination: Hl7Destination, message: bytes) -> None:
    control_id = parse_segment(message.split(b"\r")[0].decode(), version=VERSION).msh_10.value
    with ExitStack() as stack:
        address = (destination.host, destination.port)
        try:
            peer = stack.enter_context(socket.create_connection(address, destination.timeout_s))
            if destination.tls:
                context = client_context(destination.tls)
                peer = stack.enter_context(context.wrap_socket(peer, server_hostname=address[0]))
        except OSError as error:
            raise UnreachableError(f"no connection ({type(error).__name__})") from error
        try:
            peer.sendall(START + message + END)
            answer = read_frame(peer, time.monotonic() + destination.timeout_s)
        except OSError as error:
            raise DeliveryError(f"no acknowledgement ({type(error).__name__})") from error
    check_acknowledgement(answer, control_id)


def read_frame(peer: socket.socket, deadline: float) -> str:
    received = b""
    while END[:1] not in received:
        if (left_s := deadline - time.monotonic()) <= 0:
            raise TimeoutError
        peer.settimeout(left_s)
        if not (more := peer.recv(1 << 16)):
            raise DeliveryError("the connection was closed with no acknowledgement")
        received += more
        if len(received) > LONGEST_ANSWER or received.lstrip(b"\r\n")[:1] not in (START, b""):
            raise DeliveryError(NO_ACKNOWLEDGEMENT)
    # Only codes are read, and they are ASCII in any character set that MLLP can carry.
    return received.partition(START)[2].partition(END[:1])[0].decode("latin-1")


def check_acknowledgement(answer: str, control_id: str) -> None:
    """The receiver's own words may name the patient, so the error quotes only its codes."""
    lines = re.split("[\r\n]+", answer.strip())
    try:
        separators = get_message_info(lines[0])[0]
        found = {
            line[:3]: parse_segment(line, version=VERSION, encoding_chars=separators)
            for line in reversed(lines)
            if line[:3] in ("MSA", "ERR")
        }
        code, answered = found["MSA"].msa_1.value, found["MSA"].msa_2.value
        why = found["ERR"].err_3.cwe_1.value if "ERR" in found else ""
    except (HL7apyException, LookupError, ValueError) as error:
        raise DeliveryError(NO_ACKNOWLEDGEMENT) from error
    if code in REFUSED:  # One that could not be parsed is refused without its control ID.
        detail = f", error {why}" if re.fullmatch("[0-9]{1,3}", why) else ""
        raise DeliveryError(f"the message {control_id} was refused ({code}{detail})")
    if code not in ACCEPTED:
        raise DeliveryError(NO_ACKNOWLEDGEMENT)
    if answered != control_id:
        raise DeliveryError("the acknowledgement is for another message")
