"""Which studies are of one patient: by the rule in `details`, unless a reader has decided."""

from sqlalchemy import or_, select, union
from sqlalchemy.orm import Session

from lobewise_services.store.tables import Match, Study
from lobewise_services.studies.details import (
    Likeness,
    details_of,
    likeness,
    real_birth_date,
    real_id,
)


def relatives(session: Session, study: Study, lock: bool = False) -> list[tuple[Study, Likeness]]:
    """The site's other studies that are, or may be, of this patient."""
    details, decided = details_of(study), decisions(session, study)
    # Apart, so that each walks its own index.
    ways = [select(Study.id).where(Study.id.in_([study.id, *decided]))]
    if real_id(details):
        ways.append(select(Study.id).filter_by(site=study.site, patient_id=study.patient_id))
    if study.patient_name and real_birth_date(details):
        namesakes = {"patient_name": study.patient_name, "birth_date": study.birth_date}
        ways.append(select(Study.id).filter_by(**namesakes))
    query = select(Study).where(Study.id.in_(union(*ways))).order_by(Study.id)
    found = []
    for other in session.scalars(query.with_for_update() if lock else query):
        if other.id == study.id or other.site != study.site:
            continue
        if other.id in decided:
            found.append((other, Likeness.SAME if decided[other.id] else Likeness.OTHER))
        elif (alike := likeness(details, details_of(other))) is not Likeness.OTHER:
            found.append((other, alike))
    return found


def same_patient(session: Session, study: Study, lock: bool = False) -> list[Study]:
    return [other for other, alike in relatives(session, study, lock) if alike is Likeness.SAME]


def decisions(session: Session, study: Study) -> dict[int, bool]:
    """What readers have said of this study and others, by the other's id."""
    query = select(Match).where(or_(Match.study_id == study.id, Match.prior_id == study.id))
    return {
        match.prior_id if match.study_id == study.id else match.study_id: match.same
        for match in session.scalars(query)
    }
