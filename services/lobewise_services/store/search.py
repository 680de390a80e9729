"""Text as a search compares it: without case, accents, apostrophes or hyphens."""

import unicodedata

# Unicode does not take these letters apart.
_PLAIN = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "\u0131": "i", "æ": "ae", "œ": "oe"}
    | dict.fromkeys("'`\u00b4\u2018\u2019\u02bc-", "")
)
SEARCHED = ("patient_name", "patient_id", "accession_number")


def fold(text: str) -> str:
    apart = unicodedata.normalize("NFKD", text.casefold().translate(_PLAIN))
    return "".join(each for each in apart if not unicodedata.combining(each))


def search_text(*parts: str | None) -> str:
    return fold(" ".join(filter(None, parts)))
