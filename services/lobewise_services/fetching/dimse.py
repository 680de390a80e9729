"""An archive by C-FIND, with C-MOVE or C-GET, in the Study Root model."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from pydicom import Dataset
from pydicom.uid import UID
from pynetdicom import AE, build_role, evt
from pynetdicom.status import code_to_category

from lobewise.volume.header import CT_SOP_CLASSES, DECODABLE_TRANSFER_SYNTAXES
from lobewise_services.delivery.transports import disable_nagle, reserve_responses
from lobewise_services.fetching.archive import MOST_MATCHES, RETURNED, FetchError, Found
from lobewise_services.intake.refusals import RefusedError
from lobewise_services.intake.transfer import Transfer
from lobewise_services.settings import DicomSource
from lobewise_services.store.database import Store
from lobewise_services.studies.sites import Sender
from lobewise_services.tls import client_context

FIND, MOVE, GET = (UID(f"1.2.840.10008.5.1.4.1.2.2.{number}") for number in (1, 2, 3))
MOVE_DESTINATION_UNKNOWN = 0xA801

Answers = Iterable[tuple[Dataset, Dataset | None]]


class DimseArchive:
    def __init__(self, store: Store, source: DicomSource) -> None:
        self.store, self.source = store, source

    def find(self, keys: dict[str, str]) -> list[Found]:
        query = identifier("STUDY", dict.fromkeys(RETURNED, "") | keys)
        return [Found.from_dataset(match) for match in self._find(query)]

    def retrieve(self, uid: str) -> None:
        """Its CT series only. An archive gives up on a study at an object that it cannot send."""
        keys = {"StudyInstanceUID": uid, "SeriesInstanceUID": "", "Modality": ""}
        wanted = [
            identifier("SERIES", {"StudyInstanceUID": uid, "SeriesInstanceUID": series_uid})
            for match in self._find(identifier("SERIES", keys))
            if match.get("Modality") in ("CT", "", None)
            and (series_uid := match.get("SeriesInstanceUID"))
        ]
        if self.source.retrieve == "move":
            with self._associate(MOVE) as association:
                title = self.store.settings.ae_title
                ends = [last_of(association.send_c_move(each, title, MOVE)) for each in wanted]
        else:
            sender = Sender(self.source.ae_title, self.source.site, confined=True)
            with (
                Transfer(self.store, sender) as transfer,
                self._associate(GET, transfer) as association,
            ):
                ends = [last_of(association.send_c_get(each, GET)) for each in wanted]
            if problem := transfer.passing_refusal():
                raise FetchError(f"the study could not be stored: {problem}")
        self._check(ends)

    def _check(self, ends: list[int | None]) -> None:
        """C-GET proposes CT images only, so a series of screenshots may fail where others come."""
        if MOVE_DESTINATION_UNKNOWN in ends:
            raise FetchError(f"it knows no node with the AE title {self.store.settings.ae_title}")
        if None in ends:
            raise FetchError("it broke off, or gave no answer in time")
        failed = [status for status in ends if status]
        if failed and (self.source.retrieve == "move" or len(failed) == len(ends)):
            hint = "; is it listed in callers?" if self.source.retrieve == "move" else ""
            raise FetchError(f"it answered the retrieval with status {failed[0]:04X}{hint}")

    def _find(self, query: Dataset) -> list[Dataset]:
        matches, status = [], None
        with self._associate(FIND) as association:
            for answer, match in association.send_c_find(query, FIND):
                status = answer.get("Status")
                if match is not None:
                    matches.append(match)
                if len(matches) > MOST_MATCHES:
                    raise FetchError(f"it found more than {MOST_MATCHES:,} matches")
        if status is None:
            raise FetchError("it broke off, or gave no answer in time")
        if code_to_category(status) != "Success":
            raise FetchError(f"it answered the query with status {status:04X}")
        return matches

    @contextmanager
    def _associate(self, service: UID, transfer: Transfer | None = None) -> Iterator[Any]:
        source, entity = self.source, AE(self.store.settings.ae_title)
        entity.connection_timeout = entity.acse_timeout = source.timeout_s
        entity.dimse_timeout = entity.network_timeout = source.timeout_s
        entity.add_requested_context(service)
        handlers: list[Any] = [
            (evt.EVT_CONN_OPEN, lambda x: disable_nagle(x.assoc).settimeout(source.timeout_s))
        ]
        stored = CT_SOP_CLASSES if transfer else ()
        for sop_class in stored:  # A context for each syntax, so the archive need not convert.
            for syntax in DECODABLE_TRANSFER_SYNTAXES:
                entity.add_requested_context(sop_class, syntax)
        if transfer:
            handlers.append((evt.EVT_C_STORE, keep, [transfer]))
        association = entity.associate(
            source.host,
            source.port,
            ae_title=source.ae_title,
            max_pdu=2**20,
            ext_neg=[build_role(sop_class, scp_role=True) for sop_class in stored],
            tls_args=(client_context(source.tls), source.host) if source.tls else None,
            evt_handlers=handlers,
        )
        if not association.is_established:
            refused = association.is_rejected or association.rejected_contexts
            raise FetchError("the association was refused" if refused else "no connection")
        reserve_responses(association)
        try:
            if all(each.abstract_syntax != service for each in association.accepted_contexts):
                raise FetchError(f"it does not offer {service.name}")
            yield association
        except RuntimeError as error:  # pynetdicom's word for an association that has ended.
            raise FetchError("it broke off") from error
        except BaseException:
            association.abort()
            raise
        association.release()


def identifier(level: str, keys: dict[str, str]) -> Dataset:
    query = Dataset()
    if not "".join(keys.values()).isascii():
        query.SpecificCharacterSet = "ISO_IR 192"
    query.update({"QueryRetrieveLevel": level, **keys})  # type: ignore[dict-item]
    return query


def last_of(answers: Answers) -> int | None:
    statuses: list[int | None] = [answer.get("Status") for answer, _ in answers]
    return statuses[-1] if statuses else None


def keep(event: evt.Event, transfer: Transfer) -> int:
    try:
        with transfer.spool() as file:
            file.write(event.encoded_dataset())
            transfer.keep(file)
    except RefusedError as refused:
        return refused.status
    return 0
