"""Who the patient is: their site, whether an instance is theirs, and which studies are."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, and_, false

from lobewise_services.store.tables import Study


@dataclass(frozen=True)
class Sender:
    """Who is storing: an AE title or a token's name.

    `site` stands in for a missing issuer of the patient ID. A `confined` sender may store in no
    other site.
    """

    name: str
    site: str | None = None
    confined: bool = False


def site_of(sender: Sender, tags: dict[str, str]) -> str:
    return tags["IssuerOfPatientID"] or sender.site or sender.name


def mismatch(study: Study, sender: Sender, tags: dict[str, str]) -> str | None:
    """Why these tags cannot belong to the study that has their study UID, if they cannot."""
    if tags["PatientID"] != study.patient_id:
        return "this study UID already belongs to another patient ID"
    named_site = tags["IssuerOfPatientID"] or sender.site
    if site_of(sender, tags) == study.site:
        return None
    # A dose report often lacks the issuer that the images from the same caller have.
    if sender.name == study.caller and not tags["IssuerOfPatientID"] and not sender.confined:
        return None
    # A scanner and its PACS may both send one study. Nothing says that they are two sites.
    if named_site is None and study.site == study.caller:
        return None
    return "this study UID already belongs to another site"


def same_patient(study: Study) -> ColumnElement[bool]:
    """Site, patient ID and birth date must all agree.

    A missing one agrees with nothing: de-identified studies often share a made-up patient ID.
    """
    if not (study.patient_id and study.birth_date):
        return false()
    return and_(
        Study.site == study.site,
        Study.patient_id == study.patient_id,
        Study.birth_date == study.birth_date,
    )
