"""Which studies are of one patient."""

from sqlalchemy import ColumnElement, and_, false

from lobewise_services.store.tables import Study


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
