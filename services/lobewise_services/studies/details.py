"""Who a study is of: its details, and what two sets of them say about each other."""

import re
import unicodedata
from contextlib import suppress
from datetime import date
from enum import Enum, auto

from lobewise.volume.header import PatientStudy
from lobewise_services.store.tables import Study

# Each field, and the column of `studies` that holds it.
COLUMNS = {
    "patient_id": "patient_id",
    "issuer_of_patient_id": "issuer",
    "patient_name": "patient_name",
    "patient_birth_date": "birth_date",
    "patient_sex": "sex",
    "patient_age": "patient_age",
    "accession_number": "accession_number",
    "study_description": "description",
    "study_date": "study_date",
    "study_time": "study_time",
    "study_id": "study_number",
    "referring_physician_name": "referring_physician",
}
# A change to one of these is a correction. Archives rewrite the others as a matter of course.
IDENTIFYING = {
    "patient_id": "patient ID",
    "issuer_of_patient_id": "issuer of the patient ID",
    "patient_name": "name",
    "patient_birth_date": "birth date",
    "patient_sex": "sex",
    "accession_number": "accession number",
    "study_date": "study date",
}
_STAND_IN = (
    r"anon\w*|unk|unknown|unbekannt|inconnu|none|null|na|nn|no(id|name)|deidentified|removed"
    r"|patient|test|temp|dummy|emergency|trauma|x+"
)
_STAND_IN_ID = re.compile(rf"(?:(?=\D*$)(?:{_STAND_IN}))?|0+|9+|(\d)\1{{3,}}")
_STAND_IN_NAME = re.compile(_STAND_IN)
_EARLIEST_BIRTH = "19010102"  # Forms that demand a date get 1900-01-01, 1901-01-01 or earlier.


class Likeness(Enum):
    SAME = auto()
    LIKELY = auto()  # For a reader to decide.
    OTHER = auto()


def tidy(details: PatientStudy) -> PatientStudy:
    """With one spelling of dates and times, so that they sort. An impossible date is empty."""
    return details.model_copy(
        update={
            "patient_birth_date": _as_date(details.patient_birth_date),
            "study_date": _as_date(details.study_date),
            "study_time": details.study_time.replace(":", ""),
        }
    )


def details_of(study: Study) -> PatientStudy:
    values = {field: getattr(study, column) for field, column in COLUMNS.items()}
    return PatientStudy(study_instance_uid=study.uid, **values)


def as_columns(details: PatientStudy) -> dict[str, str]:
    return {column: getattr(details, field) for field, column in COLUMNS.items()}


def set_details(study: Study, details: PatientStudy) -> None:
    for column, value in as_columns(details).items():
        setattr(study, column, value)


def overlay(new: PatientStudy, old: PatientStudy) -> PatientStudy:
    """`new`, with `old` where it says nothing."""
    return old.model_copy(update={field: value for field, value in new if value})


def news(new: PatientStudy, old: PatientStudy) -> list[str]:
    """What `new` says that `old` does not, in words. An empty value says nothing.

    Nor does an issuer where there was none: a PACS adds its own to what the scanner sent.
    """
    found = {
        field
        for field in IDENTIFYING
        if getattr(new, field) and getattr(new, field) != getattr(old, field)
    }
    if not old.issuer_of_patient_id:
        found.discard("issuer_of_patient_id")
    if _spelled_alike(new.patient_name, old.patient_name):
        found.discard("patient_name")
    return [words for field, words in IDENTIFYING.items() if field in found]


def real_id(details: PatientStudy) -> str:
    """The patient ID, or nothing for a placeholder such as ANON or 0."""
    plain = re.sub(r"[\W_]", "", details.patient_id.casefold())
    return "" if _STAND_IN_ID.fullmatch(plain) else details.patient_id


def real_birth_date(details: PatientStudy) -> str:
    return details.patient_birth_date if details.patient_birth_date >= _EARLIEST_BIRTH else ""


def likeness(one: PatientStudy, other: PatientStudy) -> Likeness:
    """The one rule for whether two studies of one site are of the same patient.

    It takes a real ID and a real date of birth, and nothing that speaks against them.
    """
    if not doubts(one, other):
        return Likeness.SAME
    same_id = bool(real_id(one)) and one.patient_id == other.patient_id
    same_id = same_id and not _differ(one.issuer_of_patient_id, other.issuer_of_patient_id)
    born = (real_birth_date(one), real_birth_date(other))
    same_birth = bool(born[0]) and born[0] == born[1]
    names = _names_agree(one, other)
    if same_id and names:
        return Likeness.LIKELY
    if _sexes_differ(one, other) or _differ(*born):
        return Likeness.OTHER
    likely = (same_id and (same_birth or names is None)) or (same_birth and names)
    return Likeness.LIKELY if likely else Likeness.OTHER


def doubts(one: PatientStudy, other: PatientStudy) -> list[str]:
    """What keeps two studies from being taken as one patient's, in words for a reader."""
    born = (real_birth_date(one), real_birth_date(other))
    found = {
        "the patient ID is missing or a placeholder": not (real_id(one) and real_id(other)),
        "the patient IDs differ": _differ(real_id(one), real_id(other)),
        "the IDs' issuers differ": _differ(one.issuer_of_patient_id, other.issuer_of_patient_id),
        "a birth date is missing or a placeholder": not all(born),
        "the birth dates differ": _differ(*born),
        "the names differ": _names_agree(one, other) is False,
        "the sexes differ": _sexes_differ(one, other),
    }
    return [doubt for doubt, holds in found.items() if holds]


def may_be_one_patient(one: PatientStudy, other: PatientStudy) -> bool:
    """Under one study UID, which vouches for them unless something speaks against it."""
    ids, names = (real_id(one), real_id(other)), _names_agree(one, other)
    if likeness(one, other) is Likeness.SAME:
        return True
    if not all(ids) and not names:  # Nothing real to go by, so the placeholders must agree.
        placeholders = [(each.patient_id, _fold(each.patient_name)) for each in (one, other)]
        if placeholders[0] != placeholders[1]:
            return False
    if all(ids) and names is False:  # With the ID, part of the name or the birth date will do.
        shared = set(_fold(one.patient_name)) & set(_fold(other.patient_name))
        names = bool(shared or (real_birth_date(one) and real_birth_date(other)))
    return not (
        _differ(*ids)
        or _differ(one.issuer_of_patient_id, other.issuer_of_patient_id)
        or _differ(real_birth_date(one), real_birth_date(other))
        or _sexes_differ(one, other)
        or names is False
    )


def is_another_record(new: PatientStudy, old: PatientStudy) -> bool:
    """Whether a correction moves a study to another patient, and not only mends a detail."""
    if new.patient_id and new.patient_id != old.patient_id:
        return True
    if _differ(new.issuer_of_patient_id, old.issuer_of_patient_id):
        return True
    return not real_id(old) and not may_be_one_patient(overlay(new, old), old)


def _differ(one: str, other: str) -> bool:
    return bool(one and other) and one != other


def _sexes_differ(one: PatientStudy, other: PatientStudy) -> bool:
    return {one.patient_sex.upper(), other.patient_sex.upper()} == {"M", "F"}


def _names_agree(one: PatientStudy, other: PatientStudy) -> bool | None:
    """None if either has no real name. Order, case, accents and a middle name do not matter."""
    a, b = (
        {word for word in _fold(each.patient_name) if not _STAND_IN_NAME.fullmatch(word)}
        for each in (one, other)
    )
    return (a <= b or b <= a) if a and b else None


def _fold(name: str) -> list[str]:
    letters = unicodedata.normalize("NFKD", name.casefold().replace("'", ""))
    return re.findall(r"\w+", "".join(x for x in letters if not unicodedata.combining(x)))


def _spelled_alike(new: str, old: str) -> bool:
    """But for case, empty components, and what a poorer character set has lost of `old`."""
    new, old = (
        unicodedata.normalize("NFC", name).lower().strip("=").split("=")[0].rstrip("^ ")
        for name in (new, old)
    )
    lost = (a == b or (a in "?\ufffd" and not b.isascii()) for a, b in zip(new, old, strict=False))
    return not new or (len(new) == len(old) and all(lost))


def _as_date(text: str) -> str:
    with suppress(ValueError):
        return date.fromisoformat(re.sub(r"[./-]", "", text)).isoformat().replace("-", "")
    return ""
