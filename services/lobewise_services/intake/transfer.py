"""Store what one association or one STOW-RS request brings.

The file is the record of an instance. It gets its final name only once flushed, and a name is
never taken twice, so the file system alone finds duplicates. The database hears twice a second
that a study is growing, and the scheduler reads the headers later. That keeps the database off
the path to each success.
"""

import logging
import os
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from uuid import uuid4

from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from lobewise.errors import DeclinedError
from lobewise.volume.elements import Buffer
from lobewise.volume.header import PatientStudy
from lobewise_services.intake.admission import Admitted, admit, note_arrival
from lobewise_services.intake.negotiation import transfer_syntaxes_for
from lobewise_services.intake.refusals import TRY_AGAIN, Refusal, RefusedError
from lobewise_services.intake.spool import SpooledFile, new_buffer
from lobewise_services.store.database import MEGABYTE, Store
from lobewise_services.store.files import (
    StudyFolder,
    digest_of,
    flush,
    link_new,
    make_folder,
    name_for,
)
from lobewise_services.store.journal import count, record
from lobewise_services.store.studies import lock_study
from lobewise_services.store.tables import Arrival, Series, Status, now
from lobewise_services.studies.details import details_of
from lobewise_services.studies.identity import Copy, Fate, judge
from lobewise_services.studies.instances import (
    InstanceTags,
    is_broken,
    read_tags,
    same_bytes,
    same_image,
)
from lobewise_services.studies.sites import Sender

__all__ = ["Receipt", "Sender", "Transfer"]

log = logging.getLogger("lobewise.intake")

NOTE_EVERY_S = 0.5  # Well under the shortest quiet period.
MEMORY_S = 2.0  # Some senders keep an association for hours, and studies move on meanwhile.


@dataclass(frozen=True)
class Receipt:
    study_uid: str
    series_uid: str
    sop_class_uid: str
    sop_instance_uid: str


@dataclass
class OpenStudy:
    """What a transfer remembers of a study between instances."""

    id: int
    folder: StudyFolder
    images: Path
    failed: bool
    replaceable: bool
    slices: Counter[str]
    other_details: PatientStudy | None
    judged: set[bool] = field(default_factory=set)  # Whether known images, or new ones, were.
    noted_at: float | None = None
    used_at: float = 0.0


class ErasedError(Exception):
    """The study was erased while this transfer had it open."""


def tags_or_refusal(content: Buffer) -> InstanceTags:
    try:
        return read_tags(content)
    except DeclinedError as error:
        raise RefusedError(Refusal.UNREADABLE, str(error)) from error


class Transfer:
    """One sender's visit. Leaving it without an error says that the sender has finished."""

    def __init__(self, store: Store, sender: Sender) -> None:
        self.store = store
        self.sender = sender
        self._id = uuid4().hex
        self._studies: dict[tuple[object, ...], OpenStudy] = {}
        self._refusals: Counter[Refusal] = Counter()
        self._journalled: set[tuple[int, str]] = set()
        self._noted: set[int] = set()
        self._urgent = False
        self._buffer, self._files = new_buffer(), 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self.close(finished=error is None)

    def spool(self) -> SpooledFile:
        """Room for the next file. The one before it must have been kept or discarded."""
        self._files += 1
        path = self.store.spool / f"{self._id}-{self._files}"
        return SpooledFile(self.store, path, self._buffer, self._count_refusal)

    def keep(
        self, file: SpooledFile, study_uid: str | None = None, urgent: bool = False
    ) -> Receipt:
        """Put a whole Part 10 file in its study. When this returns, the file is on disk."""
        tags = None
        self._urgent = urgent
        content = file.finish()
        try:
            tags = tags_or_refusal(content)
            if study_uid not in (None, tags.study_uid):
                raise RefusedError(Refusal.MISMATCH, "the instance belongs to another study")
            self._check_format(tags)
            self._place(file, tags)
        except RefusedError as refused:
            if tags:
                refused.sop_class_uid = tags.sop_class_uid
                refused.sop_instance_uid = tags.sop_instance_uid
            self._count_refusal(refused)
            raise
        return Receipt(
            tags.study_uid,
            tags.series_uid,
            tags.sop_class_uid,
            tags.sop_instance_uid,
        )

    def passing_refusal(self) -> str | None:
        """Why some instance was refused that would be taken at another try, if one was."""
        passing = (each for each in TRY_AGAIN if self._refusals[each])
        return next((each.name.lower().replace("_", " ") for each in passing), None)

    def _count_refusal(self, refused: RefusedError) -> None:
        if not self._refusals[refused.refusal]:
            log.warning("instance refused", extra={"sender": self.sender.name, "why": str(refused)})
        self._refusals[refused.refusal] += 1

    def close(self, finished: bool = True) -> None:
        """A sender that broke off has not `finished`: its studies wait out the quiet period."""
        if not self._noted and not self._refusals:
            return
        try:
            with self.store.write() as session:
                for study_id in sorted(self._noted) if finished else ():
                    study = lock_study(session, study_id)
                    if study and (arrival := session.get(Arrival, (study_id, self._id))):
                        arrival.closed = True
                        arrival.at = study.last_received_at = now()
                for refusal in Refusal:
                    if times := self._refusals[refusal]:
                        count(session, f"instances_refused:{refusal.name.lower()}", times)
        except SQLAlchemyError:
            log.exception("the end of a transfer was not noted; the quiet period applies")

    def _check_format(self, tags: InstanceTags) -> None:
        limit_mb = self.store.settings.max_decoded_mb
        if tags.transfer_syntax not in transfer_syntaxes_for(tags.sop_class_uid):
            raise RefusedError(Refusal.TRANSFER_SYNTAX, "this transfer syntax cannot be decoded")
        if tags.decoded_bytes > limit_mb * MEGABYTE:
            raise RefusedError(Refusal.TOO_LARGE, f"the image decodes to over {limit_mb} MB")

    def _place(self, file: SpooledFile, tags: InstanceTags) -> None:
        key = tags.batch()
        try:
            study = self._studies.get(key)
            if not study or time.monotonic() - study.used_at > MEMORY_S:
                study = self._studies[key] = self._open(tags)
            self._link(file, tags, study)
            study.used_at = time.monotonic()
        except (ErasedError, OSError, SQLAlchemyError) as error:
            self._studies.pop(key, None)
            log.exception("an instance could not be stored")
            raise RefusedError(
                Refusal.UNAVAILABLE, "the store is unavailable; try again"
            ) from error

    def _open(self, tags: InstanceTags) -> OpenStudy:
        details = tags.details()
        with self.store.write() as session:
            study, admitted = admit(session, self.store.settings, self.sender, tags, details)
            if admitted is Admitted.CREATED:
                note_arrival(session, study, self._id, self._urgent)
            sizes = select(Series.uid, Series.instances).where(
                Series.study_id == study.id, Series.fingerprint != ""
            )
            slices = Counter(dict(session.execute(sizes).all()))
        if admitted is Admitted.ANOTHER_SITE:
            problem = "this study UID already belongs to another site"
            raise self._refuse(study.id, Refusal.MISMATCH, problem)
        folder, created = self.store.folder(study.folder), admitted is Admitted.CREATED
        if created:
            self._noted.add(study.id)
            make_folder(folder.images)
        return OpenStudy(
            study.id,
            folder,
            folder.images,
            failed=study.status is Status.FAILED,
            replaceable=study.replaceable,
            slices=slices,
            # Our own results come back under whatever details they were made with.
            other_details=None if tags.is_own_result or details == details_of(study) else details,
            noted_at=time.monotonic() if created else None,
        )

    def _link(self, file: SpooledFile, tags: InstanceTags, study: OpenStudy) -> None:
        target = study.images / f"{name_for(tags.sop_instance_uid)}.dcm"
        if not target.exists():
            limit = self.store.settings.max_series_slices
            if study.slices[tags.series_uid] + tags.frames > limit:
                problem = f"the series has more than {limit} slices"
                raise self._refuse(study.id, Refusal.TOO_LARGE, problem)
            if not self._belongs(file.path, tags, study, known=False):
                return
            self._note(study)
            with suppress(FileExistsError):  # Another association was a moment quicker.
                os.link(file.path, target)
                flush(study.images)
                study.slices[tags.series_uid] += tags.frames
                self._note(study)  # In case the disk stalled for a whole quiet period.
                return
        if not same_bytes(file.path, target):
            self._reconcile(file.path, target, tags, study)
        elif self._belongs(file.path, tags, study, known=True) and study.failed:
            self._note(study)
        flush(study.images)

    def _reconcile(self, new: Path, target: Path, tags: InstanceTags, study: OpenStudy) -> None:
        """Other bytes under a known UID. None is refused, since senders give up at a refusal."""
        same = same_image(new, target)
        mends = not same and is_broken(target)
        if not self._belongs(new, tags, study, known=same or mends):
            return
        if mends or (study.replaceable and not is_broken(new)):
            self._note(study)
            self._journal(
                study.id, "replaced", "Instances came again with other content, now used."
            )
            link_new(target, study.folder.replaced / f"{uuid4().hex}.dcm")
            new.replace(target)
            self._note(study)
        elif not same:
            link_new(new, study.folder.aside / f"{digest_of(new)}.dcm")
            detail = f"Other content came from {self.sender.name} under a known SOP Instance UID."
            self._journal(study.id, "set_aside", f"{detail} It is kept, and the first is used.")

    def _belongs(self, file: Path, tags: InstanceTags, opened: OpenStudy, known: bool) -> bool:
        """Act on details that are not the study's. False once the file has been held apart."""
        if opened.other_details is None or known in opened.judged:
            return True
        with self.store.write() as session:
            if (study := lock_study(session, opened.id)) is None:
                raise ErasedError
            copy = Copy(file, tags, opened.other_details, self.sender.name)
            fate = judge(session, opened.folder, study, copy, known)
            if fate is Fate.CORRECTS:
                note_arrival(session, study, self._id, self._urgent)
                self._noted.add(opened.id)
        if fate in (Fate.JOINS, Fate.CORRECTS):
            opened.judged.add(known)
        return fate is not Fate.HELD

    def _note(self, opened: OpenStudy) -> None:
        if opened.noted_at is not None and time.monotonic() - opened.noted_at < NOTE_EVERY_S:
            return
        with self.store.write() as session:
            study = lock_study(session, opened.id)
            if study is None:
                raise ErasedError
            note_arrival(session, study, self._id, self._urgent)
        self._noted.add(opened.id)
        make_folder(opened.images)
        opened.noted_at = time.monotonic()

    def _refuse(self, study_id: int, refusal: Refusal, problem: str) -> RefusedError:
        self._journal(study_id, "refused", f"Refused from {self.sender.name}: {problem}.")
        return RefusedError(refusal, problem)

    def _journal(self, study_id: int, kind: str, detail: str) -> None:
        """Once a transfer, not once a slice."""
        if (study_id, detail) not in self._journalled:
            with self.store.write() as session:
                if study := lock_study(session, study_id):
                    record(session, study, kind, detail)
            self._journalled.add((study_id, detail))
