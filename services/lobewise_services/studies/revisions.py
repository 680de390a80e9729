"""A reader's versions, which share the masks and features of the one that they replace."""

from sqlalchemy import delete

from lobewise.report.model import Report
from lobewise_services.errors import ConflictError, NotFoundError, StaleVersionError
from lobewise_services.store.database import Store
from lobewise_services.store.journal import record
from lobewise_services.store.studies import find_study, find_version
from lobewise_services.store.tables import PENDING, Match, Study
from lobewise_services.studies.priors import (
    OUTDATED,
    compared,
    earlier_studies,
    quotes,
    refresh_comparison,
)
from lobewise_services.studies.versions import add_version, require_version, revision_of


def publish_revision(
    store: Store, uid: str, expected_version: int, report: Report, cause: str, actor: str
) -> None:
    with store.write() as session:
        study = find_study(session, uid, lock=True)
        require_version(study, expected_version)
        fresh = compared(session, study, report)
        if report.verification:
            require_signable(study)
            if fresh.change != report.change:
                raise StaleVersionError("the earlier study has changed meanwhile")
        version = revision_of(find_version(session, study), cause, actor)
        add_version(session, store.settings, study, fresh, version)


def require_signable(study: Study) -> None:
    if study.held:
        raise ConflictError(
            "another patient's images have come under this study's UID; "
            "an operator must settle that on the queue page first"
        )
    if study.status in PENDING or study.amendment:
        raise ConflictError("a new version of the report is on its way; sign that one")


def decide_prior(
    store: Store, uid: str, seen_version: int | None, prior_uid: str, same: bool, actor: str
) -> None:
    """A reader's word on whether an earlier study is this patient's. It holds for exports too."""
    with store.write() as session:
        study = find_study(session, uid, lock=True)
        if seen_version is not None:
            require_version(study, seen_version)
        if study.amendment:
            raise ConflictError("the version under the corrected details is on its way")
        prior = next((x for x, _ in earlier_studies(session, study) if x.uid == prior_uid), None)
        if prior is None:
            raise NotFoundError("no such earlier study may be this patient's")
        session.execute(delete(Match).filter_by(study_id=prior.id, prior_id=study.id))
        session.merge(Match(study_id=study.id, prior_id=prior.id, same=same))
        cause = f"a reader {'accepted' if same else 'rejected'} an earlier study"
        record(session, study, "prior", f"{cause.capitalize()} as this patient's.", actor)
        # A signed report is not reopened by turning down a study that it does not quote.
        reopen = same or (study.version and quotes(find_version(session, study), prior_uid))
        refresh_comparison(session, store.settings, study, cause, bool(reopen), actor)


def update_comparison(store: Store, uid: str, seen_version: int | None, actor: str) -> None:
    with store.write() as session:
        study = find_study(session, uid, lock=True)
        if seen_version is not None:
            require_version(study, seen_version)
        refresh_comparison(session, store.settings, study, OUTDATED, True, actor)
