"""What a recorded outcome, which is free text, means for a model's two classes."""

import re
from collections.abc import Mapping

from sqlalchemy import select
from sqlalchemy.orm import Session

from lobewise.report.scores import Classes
from lobewise.report.signs import canonical, letters, parse_flag
from lobewise_services.store.tables import Meaning

OTHER_DIAGNOSES = "other diagnoses"
_COVID = re.compile(r"covid|sars_?cov|ncov|coronavirus_2")
_NEGATED = re.compile(r"(^|_)(no|not|non|neg|negative|undetected|without|excluded|ruled)(_|$)")
_UNSURE = re.compile(
    r"pending|inconclusive|invalid|indeterminate|equivocal|unknown|suspect|possible|probable"
    r"|cancel|insufficient|not_(done|tested|performed)|rule_out|(^|_)(post|previous|history)(_|$)"
)
_NO_DISEASE = re.compile(r"no_pneumonia|normal|healthy|none")
_ANY_OTHER = re.compile(r"(^|_)(other|non|not?|neg|negative)(_|$)")
_BARE = {"detected": True, "not_detected": False, "undetected": False}


def outcome_key(outcome: str) -> str:
    """What all spellings of one outcome share. A closing sign, as in "PCR-", is part of it."""
    return letters(outcome) + outcome[-1:] * outcome.endswith(("+", "-", "?"))


def chosen_meanings(session: Session, site: str, classes: Classes) -> dict[str, bool | None]:
    query = select(Meaning).filter_by(site=site, **classes.model_dump())
    return {each.outcome: each.is_positive for each in session.scalars(query)}


def classify(outcome: str, classes: Classes, chosen: Mapping[str, bool | None]) -> bool | None:
    """True for the positive class, False for the negative, and None for neither.

    Unless a person has chosen, whatever could mean something else is neither.
    """
    key, words = outcome_key(outcome), canonical(outcome)
    if key in chosen:
        return chosen[key]
    if key == outcome_key(classes.positive):
        return True
    if key in map(outcome_key, [classes.negative, *classes.negative.split(" or ")]):
        return False
    if _UNSURE.search(words) or key.endswith("?"):
        return None
    negated = bool(_NEGATED.search(words)) or key.endswith("-")
    bare = False if outcome == "-" else _BARE.get(words, parse_flag(outcome))
    about_covid = _COVID.search(canonical(classes.positive))
    says: bool | None
    if bare is not None:  # A result that names no test is taken for the usual one.
        says = bare if about_covid else None
    elif about_covid and _COVID.search(words):
        says = not negated
    elif letters(classes.positive) in key:  # Such as "influenza A" beside "influenza".
        says = False if negated else None
    elif _NO_DISEASE.fullmatch(words):
        says = None if "pneumonia" in classes.negative.casefold() else False
    else:  # "Influenza negative" and "PCR positive" do not say what the patient had.
        says = None if negated or "pcr" in words.split("_") else False
    return None if says is False and not _ANY_OTHER.search(canonical(classes.negative)) else says
