"""An archive by QIDO-RS and WADO-RS (PS3.18 10.6 and 10.4)."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from urllib.parse import quote, urlencode

import httpx
from pydicom import Dataset
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from lobewise_services.fetching.archive import MOST_MATCHES, RETURNED, FetchError, Found
from lobewise_services.intake.multipart import Unpacker
from lobewise_services.intake.refusals import Refusal
from lobewise_services.intake.transfer import Transfer
from lobewise_services.settings import Trust, WebSource
from lobewise_services.store.database import Store
from lobewise_services.studies.instances import UID
from lobewise_services.studies.sites import Sender
from lobewise_services.tls import client_context

PAGE = 500
AS_STORED = 'multipart/related; type="application/dicom"; transfer-syntax=*'
UNCOMPRESSED = 'multipart/related; type="application/dicom"'


class WebArchive:
    def __init__(self, store: Store, source: WebSource) -> None:
        self.store, self.source = store, source

    def find(self, keys: dict[str, str]) -> list[Found]:
        """Some servers, such as Orthanc 1.10, decode no escape. They are asked with wildcards."""
        loose = {name: re.sub(r"[^\w.~-]", "?", text, flags=re.A) for name, text in keys.items()}
        return self._find(keys) or (self._find(loose) if loose != keys else [])

    def _find(self, keys: dict[str, str]) -> list[Found]:
        """Page by page until nothing new comes, since an archive may give fewer than asked."""
        found: dict[str, Found] = {}
        query = {**keys, "includefield": RETURNED, "limit": str(PAGE)}
        with self._client() as client:
            while len(found) <= MOST_MATCHES:
                matches = search(client, "studies", query | {"offset": str(len(found))})
                page = {each.uid: each for each in map(Found.from_dataset, matches)}
                if page.keys() <= found.keys():
                    return list(found.values())
                found |= page
        raise FetchError(f"it found more than {MOST_MATCHES:,} matches")

    def retrieve(self, uid: str) -> None:
        sender = Sender(self.source.name, self.source.site, confined=True)
        with self._client() as client, Transfer(self.store, sender) as transfer:
            for match in search(client, f"studies/{uid}/series", {}):
                series_uid = str(match.get("SeriesInstanceUID"))
                if match.get("Modality") in ("CT", "", None) and UID.fullmatch(series_uid.encode()):
                    route = f"studies/{uid}/series/{series_uid}"
                    if not download(client, route, AS_STORED, transfer, uid):
                        download(client, route, UNCOMPRESSED, transfer, uid)

    @contextmanager
    def _client(self) -> Iterator[httpx.Client]:
        """Redirects and the environment's proxies are not followed."""
        source = self.source
        secret = source.authorization
        try:
            with httpx.Client(
                base_url=str(source.url).rstrip("/").removesuffix("/studies"),
                headers={"Authorization": secret.get_secret_value()} if secret else {},
                timeout=source.timeout_s,
                verify=client_context(source.tls or Trust()),
                trust_env=False,
            ) as client:
                yield client
        # Not `from error`: httpx quotes the URL, which holds a patient ID.
        except httpx.HTTPStatusError as error:
            raise FetchError(f"HTTP status {error.response.status_code}") from None
        except httpx.HTTPError as error:
            raise FetchError(f"no answer ({type(error).__name__})") from None


def search(client: httpx.Client, route: str, query: Mapping[str, Sequence[str]]) -> list[Dataset]:
    headers = {"Accept": "application/dicom+json"}
    encoded = urlencode(query, doseq=True, safe="?", quote_via=quote)
    answer = client.get(
        f"{route}?{encoded}" if query else route, headers=headers
    ).raise_for_status()
    try:
        return [Dataset.from_json(each) for each in (answer.json() if answer.content else ())]
    except (ValueError, TypeError, KeyError, AttributeError):
        raise FetchError("its answer is not DICOM JSON; is the url DICOMweb's root?") from None


def download(client: httpx.Client, route: str, accept: str, transfer: Transfer, uid: str) -> bool:
    """False if it is worth asking again for uncompressed images."""
    with client.stream("GET", route, headers={"Accept": accept}) as answer:
        if answer.status_code == httpx.codes.NOT_ACCEPTABLE and accept == AS_STORED:
            return False
        _, options = parse_options_header(answer.raise_for_status().headers.get("content-type"))
        if not (boundary := options.get(b"boundary")):
            raise FetchError("its answer is not multipart")
        try:
            unpacker = Unpacker(transfer, boundary, uid)
            try:
                for chunk in answer.iter_bytes():
                    unpacker.feed(chunk)
            finally:
                unpacker.discard()
        except FormParserError:
            raise FetchError("its answer is not well-formed multipart") from None
    if problem := transfer.passing_refusal():
        raise FetchError(f"the study could not be stored: {problem}")
    if not unpacker.whole:
        raise FetchError("its answer was cut off")
    return all(each.refusal is not Refusal.TRANSFER_SYNTAX for each in unpacker.results.refused)
