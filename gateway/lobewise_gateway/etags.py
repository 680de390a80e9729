"""A report's ETag, and what a request's If-Match says that its sender has seen.

A tag is STUDY-VERSION-OUTCOME-STATE. Any difference makes a poll return. A change to the report
needs only the first two to match, so a PCR result that arrives meanwhile does not undo a reader's
work. A change to the outcome needs the third as well.
"""

from zlib import crc32

from lobewise_services.errors import StaleVersionError, VersionRequiredError
from lobewise_services.store.tables import PENDING, Study


def etag(study: Study, version: int | None) -> str:
    state = "pending" if study.status in PENDING else "failed" if study.reason else study.status
    state += "-held" if study.held else ""
    return f'"{study.id}-{version}-{_outcome_part(study)}-{state}"'


def matches(header: str | None, tag: str) -> bool:
    return not {"*", tag.strip('"')}.isdisjoint(_tags(header))


def seen_version(study: Study, if_match: str | None) -> int | None:
    """The current version if the sender has seen it, and None if it does not say."""
    if if_match is not None and not _seen(if_match, f"{study.id}-{study.version}-"):
        raise StaleVersionError(f"the report has changed: it is now at version {study.version}")
    return None if if_match is None else study.version


def require_seen_outcome(study: Study, if_match: str | None) -> None:
    if if_match is None:
        if study.outcome is not None:
            raise VersionRequiredError("this would replace the recorded outcome")
    elif not _seen(if_match, f"{study.id}-{study.version}-{_outcome_part(study)}-"):
        raise StaleVersionError("the report or its outcome has changed")


def _outcome_part(study: Study) -> str:
    return f"{crc32((study.outcome or '').encode()):x}"


def _seen(header: str, start: str) -> bool:
    return any(tag == "*" or tag.startswith(start) for tag in _tags(header))


def _tags(header: str | None) -> list[str]:
    # A proxy that compresses marks a tag as weak, and a shell eats the quotes.
    return [tag.strip().removeprefix("W/").strip('"') for tag in (header or "").split(",")]
