"""Cut a multipart/related stream into DICOM files, and store each as soon as it is whole."""

from dataclasses import dataclass, field

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser

from lobewise_services.intake.refusals import Refusal, RefusedError
from lobewise_services.intake.spool import SpooledFile
from lobewise_services.intake.transfer import Receipt, Transfer

MAX_PARTS = 100_000  # The answer lists every part, so it must stay bounded.


@dataclass
class Results:
    stored: list[Receipt] = field(default_factory=list)
    refused: list[RefusedError] = field(default_factory=list)


class Unpacker:
    """One refused instance does not stop those after it. With no boundary, the body is one file."""

    def __init__(self, transfer: Transfer, boundary: bytes | None, study_uid: str | None) -> None:
        self.results = Results()
        self.whole = False
        self._transfer = transfer
        self._study_uid = study_uid
        self._file: SpooledFile | None = None
        self._parser: MultipartParser | None = None
        if boundary is None:
            self._begin()
        else:
            self._parser = MultipartParser(
                boundary,
                {
                    "on_part_begin": self._begin,
                    "on_part_data": self._data,
                    "on_part_end": self._end,
                    "on_end": self._finish,
                },
            )

    def feed(self, chunk: bytes) -> None:
        """Raises FormParserError when the stream is not well-formed multipart."""
        if self._parser is None:
            self._data(chunk, 0, len(chunk))
        else:
            self._parser.write(chunk)

    def end_of_body(self) -> None:
        if self._parser is None:
            self._end()
            self._finish()

    def close(self) -> None:
        """A sender that did not reach the closing boundary has not finished its studies."""
        self.discard()
        if not self.whole and self.results.stored:
            self.results.refused.append(RefusedError(Refusal.UNREADABLE, "the body is cut off"))
        self._transfer.close(finished=self.whole)

    def _begin(self) -> None:
        if len(self.results.stored) + len(self.results.refused) >= MAX_PARTS:
            raise FormParserError(f"more than {MAX_PARTS} parts")
        self._file = self._transfer.spool()

    def _data(self, data: bytes, start: int, end: int) -> None:
        if self._file is None:
            return
        try:
            self._file.write(data[start:end])
        except RefusedError as refused:
            self._refuse(refused)

    def _end(self) -> None:
        if self._file is None:
            return
        try:
            self.results.stored.append(self._transfer.keep(self._file, self._study_uid))
        except RefusedError as refused:
            self._refuse(refused)
        self.discard()

    def _finish(self) -> None:
        self.whole = True

    def _refuse(self, refused: RefusedError) -> None:
        # The traceback's frames hold the instance's bytes.
        refused.__traceback__ = refused.__cause__ = refused.__context__ = None
        self.results.refused.append(refused)
        self.discard()

    def discard(self) -> None:
        if self._file is not None:
            self._file.discard()
            self._file = None
