"""A form that is a series of images. It is drawn from the viewer's volume, and goes with it."""

from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import select

from lobewise.forms.evidence import Evidence
from lobewise.forms.registry import DrawSeries
from lobewise_services.errors import NotFoundError
from lobewise_services.store.database import Store
from lobewise_services.store.files import flush, remove_folder
from lobewise_services.store.studies import find_version, read_report
from lobewise_services.store.tables import ReportVersion, Study
from lobewise_services.store.view import View
from lobewise_services.studies.forms import EVIDENCE


def series_paths(store: Store, study: Study, analysis: str, draw: DrawSeries) -> list[Path]:
    """Empty if later masks have replaced these: their version brings its own images."""
    with store.read() as session:
        sharing = select(ReportVersion).filter_by(study_id=study.id, analysis=analysis)
        first = session.scalars(sharing.order_by(ReportVersion.version).limit(1)).one()
        if find_version(session, session.get_one(Study, study.id)).analysis != analysis:
            return []
    folder = store.folder(study.folder)
    # Named after the analysis, since a view is handed on when the patient's details are corrected.
    kept = folder.view(analysis) / f"overlay-{analysis}"
    if not kept.is_dir():
        try:
            view = View.from_folder(kept.parent, check=True)
        except (OSError, ValueError) as error:
            raise NotFoundError("the overlay's images are gone or damaged") from error
        evidence = Evidence.model_validate_json((folder.analysis(analysis) / EVIDENCE).read_bytes())
        images = draw(read_report(first), evidence, view.grid, view.hu(), *view.masks())
        with TemporaryDirectory(dir=store.spool) as spooled:
            (draft := Path(spooled, "overlay")).mkdir()
            for number, image in enumerate(images, 1):
                (path := draft / f"{number:03}.dcm").write_bytes(image)
                flush(path)
            flush(draft)
            with suppress(OSError):  # Another destination's thread may have been quicker.
                draft.rename(kept)
        for inherited in set(kept.parent.glob("overlay-*")) - {kept}:
            remove_folder(inherited)
    return sorted(kept.iterdir())
