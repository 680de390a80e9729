"""The one vocabulary of CT signs, symptoms and laboratory values.

It covers every variable of Huang 2021, Schuster 2021 and Wu 2021. None means unknown, never absent.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from enum import StrEnum
from typing import Any
from unicodedata import normalize

from pydantic import BaseModel, ConfigDict, Field

from lobewise.errors import DeclinedError
from lobewise.report.anatomy import Lobe

Value = bool | int | float | str | None


class SignSource(StrEnum):
    MEASURED = "measured"
    SUGGESTED = "suggested"
    CONFIRMED = "confirmed"
    UNKNOWN = "unknown"


class Sign(BaseModel):
    """One sign of one study, and how it came to be known."""

    model_config = ConfigDict(frozen=True)

    value: Value = None
    source: SignSource = SignSource.UNKNOWN
    evidence: str | None = None
    key_slice: int | None = Field(default=None, description="The slice that shows it best.")
    point_mm: tuple[float, float, float] | None = Field(default=None, description="Where, in LPS.")


class Kind(StrEnum):
    FLAG = "flag"
    CHOICE = "choice"
    NUMBER = "number"


@dataclass(frozen=True)
class Term:
    """An entry of the vocabulary.

    `family` groups terms that describe one finding, among which Schuster prunes by correlation.
    `ordered` choices run from least to most. `cuts` are where Schuster dichotomises a number.
    """

    name: str
    label: str
    choices: tuple[str, ...] = ()
    ordered: bool = False
    limits: tuple[float, float] | None = None
    whole: bool = False
    unit: str = ""
    cuts: tuple[float, ...] = ()
    family: str = ""

    @property
    def kind(self) -> Kind:
        return Kind.CHOICE if self.choices else Kind.NUMBER if self.limits else Kind.FLAG

    def parse(self, raw: object) -> Value:
        """The value as typed in JSON or a table, in its one canonical form."""
        if raw is None or is_blank(str(raw)):
            return None
        if self.choices:
            word = canonical(str(raw))
            word = _CHOICE_SPELLINGS.get(word, word)
            if word in self.choices and isinstance(raw, str):
                return word
            expected = "one of " + ", ".join(self.choices)
        elif self.limits:
            low, high = self.limits
            number = float(str(raw)) if _NUMBER.fullmatch(str(raw).strip()) else None
            if number is not None and low <= number <= high:
                if not self.whole:
                    return number
                if number.is_integer():
                    return int(number)
            expected = f"a {'whole ' * self.whole}number from {low:g} to {high:g} {self.unit}"
        else:
            if (flag := parse_flag(str(raw))) is not None:
                return flag
            expected = "true or false"
        raise DeclinedError(f"{self.name} must be {expected.strip()}, not {str(raw)[:40]!r}.")


def _index(*terms: Term) -> dict[str, Term]:
    return {term.name: term for term in terms}


SIGNS = _index(
    Term("ground_glass", "Ground glass", family="ground_glass"),
    Term("consolidation", "Consolidation", family="consolidation"),
    Term("predominant_pattern", "Predominant pattern", ("none", "ground_glass", "consolidation")),
    Term("ground_glass_predominant", "Ground glass predominant", family="predominant_pattern"),
    Term("rounded_lesions", "Rounded lesions"),
    Term("rounded_ground_glass", "Rounded ground glass", family="ground_glass"),
    Term("non_rounded_ground_glass", "Non-rounded ground glass", family="ground_glass"),
    Term("rounded_consolidation", "Rounded consolidation", family="consolidation"),
    Term("non_rounded_consolidation", "Non-rounded consolidation", family="consolidation"),
    Term("distribution", "Distribution", ("none", "central", "peripheral", "mixed")),
    Term("peripheral_predominant", "Peripheral predominant", family="distribution"),
    Term("bilateral", "Bilateral"),
    Term("diffuse", "Diffuse (all five lobes)"),
    Term("basal_predominant", "Basal predominant"),
    Term("extent", "Extent", ("none", "low", "moderate", "high"), ordered=True),
    Term("severity_score", "Severity score", limits=(0, 25), whole=True, family="extent"),
    *(
        Term(f"{lobe.key}_involved", f"{lobe.key.replace('_', ' ').capitalize()} lobe involved")
        for lobe in Lobe
    ),
    Term("halo", "Halo sign"),
    Term("intralobular_reticulation", "Intralobular reticulation"),
    Term("fibrotic_band", "Fibrotic band", family="consolidation"),
    Term("subpleural_line", "Subpleural line"),
    Term("partial_consolidation", "Partial consolidation", family="consolidation"),
    Term("reversed_halo", "Reversed halo sign"),
    Term("septal_thickening", "Septal thickening"),
    Term("crazy_paving", "Crazy paving"),
    Term("air_bronchogram", "Air bronchogram"),
    Term("tree_in_bud", "Tree-in-bud micronodules"),
    Term("bronchial_wall_thickening", "Bronchial wall thickening"),
    Term(
        "diffuse_bronchial_wall_thickening",
        "Diffuse bronchial wall thickening",
        family="bronchial_wall_thickening",
    ),
    Term("airway_secretions", "Airway secretions"),
    Term("bronchiectasis", "Bronchiectasis"),
    Term("fibrosis", "Fibrosis"),
    Term("pleural_effusion", "Pleural effusion"),
    Term("bilateral_pleural_effusion", "Bilateral pleural effusion", family="pleural_effusion"),
    Term("pneumothorax", "Pneumothorax"),
    Term("lymphadenopathy", "Lymphadenopathy"),
    Term("pulmonary_embolism", "Pulmonary embolism"),
    Term("emphysema", "Emphysema"),
    Term("lung_cancer", "Lung cancer"),
    Term("interstitial_lung_disease", "Interstitial lung disease"),
    Term("pleural_lesions", "Pleural lesions"),
)

CLINICAL = _index(
    Term("fever", "Fever (38 °C or more)"),
    Term("myalgia", "Myalgia"),
    Term("cough", "Cough"),
    Term("dyspnoea", "Dyspnoea"),
    Term("asthenia", "Asthenia"),
    Term("headache", "Headache"),
    Term("ear_nose_throat_symptoms", "Ear, nose and throat symptoms"),
    Term("symptom_days", "Time since onset", limits=(0, 365), unit="days", cuts=(7, 14)),
    Term("oxygen_saturation", "Oxygen saturation", limits=(20, 100), unit="%", cuts=(90, 95)),
    Term("age", "Age", limits=(0, 130), unit="years"),
    Term("sex", "Sex", ("female", "male", "other")),
    Term("active_smoking", "Active smoking"),
    Term("anti_inflammatory_drugs", "Recent anti-inflammatory drugs"),
    Term("medical_history", "Significant medical history"),
    Term("white_blood_cells", "White blood cells", limits=(0, 1000), unit="10^9/L"),
    Term("neutrophil_percent", "Neutrophils", limits=(0, 100), unit="%"),
    Term("lymphocyte_percent", "Lymphocytes", limits=(0, 100), unit="%"),
    Term("procalcitonin", "Procalcitonin", limits=(0, 10_000), unit="ng/mL"),
    Term("c_reactive_protein", "C-reactive protein", limits=(0, 2000), unit="mg/L"),
)

# Schuster's five-level conclusion. Models are compared with it, so it is never their input.
CONCLUSION = Term("conclusion", "Reader's conclusion", limits=(1, 5), whole=True)
CONCLUSIONS = {
    1: "Normal",
    2: "Abnormal, not infection",
    3: "Infection other than COVID-19",
    4: "Indeterminate or compatible with COVID-19",
    5: "Strongly suspicious of COVID-19",
}

VOCABULARY = SIGNS | CLINICAL | _index(CONCLUSION)

# flag: (the choice that decides it, the value that makes it true)
DECIDED_BY = {
    "peripheral_predominant": ("distribution", "peripheral"),
    "ground_glass_predominant": ("predominant_pattern", "ground_glass"),
}
# flag: the broader flag that it cannot be true without
_REQUIRES = {
    "ground_glass_predominant": "ground_glass",
    "rounded_ground_glass": "ground_glass",
    "non_rounded_ground_glass": "ground_glass",
    "rounded_consolidation": "consolidation",
    "non_rounded_consolidation": "consolidation",
    "diffuse_bronchial_wall_thickening": "bronchial_wall_thickening",
    "bilateral_pleural_effusion": "pleural_effusion",
}

# The papers' own words for the same things.
_NAME_SPELLINGS = {
    "ggo": "ground_glass",
    "ggo_predominant": "ground_glass_predominant",
    "intralobular_interstitial_thickening": "intralobular_reticulation",
    "intralobular_reticulations": "intralobular_reticulation",
    "iit": "intralobular_reticulation",
    "subpleural_band": "fibrotic_band",
    "subpleural_fibrotic_band": "fibrotic_band",
    "ground_glass_opacity": "ground_glass",
    "ground_glass_opacities": "ground_glass",
    "crazy_paving_pattern": "crazy_paving",
    **{f"{lobe.key}_lobe": f"{lobe.key}_involved" for lobe in Lobe},
    "halo_sign": "halo",
    "reversed_halo_sign": "reversed_halo",
    "lesion_distribution": "distribution",
    "adenomegaly": "lymphadenopathy",
    "mediastinal_lymphadenectasis": "lymphadenopathy",
    "dyspnea": "dyspnoea",
    "gender": "sex",
    "spo2": "oxygen_saturation",
    "wbc": "white_blood_cells",
    "crp": "c_reactive_protein",
}
_CHOICE_SPELLINGS = {"mix": "mixed", "ggo": "ground_glass", "f": "female", "m": "male"}
_YES = {"true", "yes", "y", "t", "1", "1.0", "present", "positive", "pos", "+"}
_NO = {"false", "no", "n", "f", "0", "0.0", "absent", "negative", "neg"}
_BLANK = {"", "null", "unknown", "na", "n/a", "#n/a", "nan", "?", "-", "\N{EM DASH}", "."}
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")


def _folded(text: str) -> str:
    return normalize("NFKC", text).strip().casefold()


def canonical(text: str) -> str:
    """A name or word in lower case, with an underscore for any spacing or punctuation."""
    return re.sub(r"[\W_]+", "_", _folded(text)).strip("_")


def letters(text: str) -> str:
    """A name's letters and digits alone, which all its spellings share."""
    return canonical(text).replace("_", "")


def is_blank(text: str) -> bool:
    return _folded(text) in _BLANK


def parse_flag(text: str) -> bool | None:
    """What a yes or a no means, or None for any other text."""
    word = _folded(text)
    return True if word in _YES else False if word in _NO else None


_BY_LETTERS = {
    letters(spelling + unit): VOCABULARY[name]
    for spelling, name in (
        *((term.label, term.name) for term in VOCABULARY.values()),
        *((name, name) for name in VOCABULARY),
        *_NAME_SPELLINGS.items(),
    )
    for unit in ("", VOCABULARY[name].unit)
}


def inline_label(name: str) -> str:
    """A term's label as it stands inside a sentence."""
    return re.sub(r"^[A-Z](?=[a-z])", lambda first: first[0].lower(), VOCABULARY[name].label)


def find_term(name: str) -> Term | None:
    """The term that a column heading or a JSON key stands for.

    A remark in brackets is skipped, as in "Halo (yes/no)", but a number's must be its own unit.
    """
    if term := _BY_LETTERS.get(letters(name)):
        return term
    term = _BY_LETTERS.get(letters(name.partition("(")[0]))
    return term if term and not term.unit else None


def parse_answers(
    answers: Mapping[str, Any], vocabulary: Mapping[str, Term] = VOCABULARY
) -> dict[str, Value]:
    """Check a flat object such as {"halo": true}. A name outside the vocabulary is declined."""
    values: dict[str, Value] = {}
    for key, raw in answers.items():
        term = find_term(key)
        if term is None:
            near = get_close_matches(canonical(key[:60]), vocabulary, n=1)
            hint = f" Did you mean {near[0]}?" if near else ""
            raise DeclinedError(f"{key[:60]!r} is not a known sign or clinical value.{hint}")
        if term.name not in vocabulary:
            belongs = "a sign" if term.name in SIGNS else "not a sign"
            raise DeclinedError(f"{term.name} is {belongs}, and cannot be set here.")
        value = term.parse(raw)
        if values.setdefault(term.name, value) != value:
            raise DeclinedError(f"{term.name} is given twice, with different values.")
    return values


def settle(values: Mapping[str, Value]) -> dict[str, Value]:
    """The known values, with those that follow from them."""
    known: dict[str, Value] = {name: value for name, value in values.items() if value is not None}
    for flag, (choice, level) in DECIDED_BY.items():
        if choice in known:
            known[flag] = known[choice] == level
        elif known.get(flag):
            known[choice] = level
    for narrow, broad in _REQUIRES.items():
        if known.get(narrow):
            known.setdefault(broad, True)
    for narrow, broad in _REQUIRES.items():
        if known.get(broad) is False:
            known.setdefault(narrow, False)
    return known


def merge_answers(earlier: Mapping[str, Value], later: Mapping[str, Value]) -> dict[str, Value]:
    """Both sets of answers, less the earlier ones that the later ones contradict."""
    newest = settle(later)
    kept = {
        name: value
        for name, value in earlier.items()
        if all(newest.get(key, same) == same for key, same in settle({name: value}).items())
    }
    return kept | dict(later)


def confirm(signs: Mapping[str, Sign], answers: Mapping[str, Value]) -> dict[str, Sign]:
    """Every sign of the vocabulary, with a reader's answers over the automatic ones.

    An answer of None makes its sign unknown, and so does one that contradicts it.
    """
    standing = merge_answers({name: sign.value for name, sign in signs.items()}, answers)
    for flag, (choice, _) in DECIDED_BY.items():
        if any(answers.get(name, True) is None for name in (flag, choice)):
            standing[flag] = standing[choice] = None
    confirmed = settle(answers)
    merged = {}
    for name in SIGNS:
        sign = signs.get(name, Sign())
        if name in confirmed:
            agrees = sign.value == confirmed[name]
            update = {"value": confirmed[name], "source": SignSource.CONFIRMED}
            sign = (sign if agrees else Sign()).model_copy(update=update)
        elif standing.get(name) != sign.value:
            sign = Sign()
        merged[name] = sign
    return merged
