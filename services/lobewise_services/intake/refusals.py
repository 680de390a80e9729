"""Every reason to refuse an instance, with its DICOM status (PS3.4 B.2.3 and PS3.7 C)."""

from enum import Enum

from lobewise.errors import DeclinedError


class Refusal(Enum):
    # Out of resources: senders try these again.
    DISK_FULL = 0xA700
    UNAVAILABLE = 0xA701
    # The sender has to change something.
    NOT_AUTHORIZED = 0x0124
    MISMATCH = 0xA900
    UNREADABLE = 0xC000
    TOO_LARGE = 0xC001
    TRANSFER_SYNTAX = 0xC122


TRY_AGAIN = (Refusal.DISK_FULL, Refusal.UNAVAILABLE)


class RefusedError(DeclinedError):
    """An instance was not stored. The UIDs are empty unless they could be read and are valid."""

    def __init__(self, refusal: Refusal, message: str) -> None:
        super().__init__(message)
        self.refusal = refusal
        self.status: int = refusal.value
        self.sop_class_uid = ""
        self.sop_instance_uid = ""
