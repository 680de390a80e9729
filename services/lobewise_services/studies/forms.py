"""The files of a report version. The SR and the PDF are drawn when first asked for, then kept."""

from pathlib import Path
from uuid import uuid4

from sqlalchemy import select

from lobewise.diagnosis.revision import up_to_date
from lobewise.forms.evidence import Evidence
from lobewise.forms.filing import filing_id
from lobewise.forms.registry import FORMS, SERVED
from lobewise.report.model import Report
from lobewise_services.errors import NotFoundError
from lobewise_services.store.database import Store
from lobewise_services.store.files import flush, make_folder
from lobewise_services.store.studies import find_study, find_version, read_report
from lobewise_services.store.tables import ReportVersion, Study

EVIDENCE = "evidence.json"


def form_path(store: Store, uid: str, name: str, version: int | None = None) -> Path:
    with store.read() as session:
        study = find_study(session, uid)
        row = find_version(session, study, version)
    folder = store.folder(study.folder)
    form = FORMS.get(name)
    if form is None or not (name in SERVED or form.sent_as):
        raise NotFoundError("a report has no such form")
    if form.draw is None:
        return folder.analysis(row.analysis) / name
    path = folder.version(row.version) / name
    # Release 0.1.0 drew scores that are now on trial. What has a signature or a UID must stay.
    if not (row.verified or form.needs_dicom or '"findings_text":' in row.body):
        path = path.with_stem("redrawn")
    if not path.exists():
        report = up_to_date(read_report(row))
        stored = (folder.analysis(row.analysis) / EVIDENCE).read_bytes()
        history = {"signed_before": signed_before(store, study, report)}
        content = form.draw(report, Evidence.model_validate_json(stored).model_copy(update=history))
        draft = store.spool / uuid4().hex
        try:
            draft.write_bytes(content)
            flush(draft)
            make_folder(path.parent)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        with store.read() as session:
            unchanged = find_version(session, study, row.version).body == row.body
        if not unchanged:  # The study that it was compared with was erased while it was drawn.
            path.unlink(missing_ok=True)
            return form_path(store, uid, name, row.version)
    return path


def signed_before(store: Store, study: Study, report: Report) -> bool:
    """Whether an earlier version was signed for the same patient and order."""
    signed = select(ReportVersion).filter_by(study_id=study.id, verified=True)
    with store.read() as session:
        earlier = session.scalars(signed.where(ReportVersion.version < report.version))
        return filing_id(report) in {filing_id(read_report(row)) for row in earlier}


def view_folder(store: Store, uid: str) -> Path:
    """What the browser's viewer reads, for the current version."""
    with store.read() as session:
        study = find_study(session, uid)
        view = store.folder(study.folder).view(find_version(session, study).analysis)
    if not view.is_dir():
        raise NotFoundError("the images have passed their retention time")
    return view
