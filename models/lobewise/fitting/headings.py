"""What a column's heading says that it holds."""

import re

from lobewise.diagnosis.model_file import RADSCORE
from lobewise.fitting.sheet import Sheet
from lobewise.radiomics.names import CLASSES, ON_REQUEST
from lobewise.report.signs import canonical, letters

_KEY = "(u?id|identifier|no|nr|num|number|code|key)"
_PERSON = f"(patient|subject|participant|person){_KEY}?|(pat|pt|subj){_KEY}|pid|mrn"
# In order of preference, without punctuation.
PATIENT = (_PERSON, "id", f"case{_KEY}?", "(patient)?name")
SITE = (f"(hospital|cent(er|re)|institution)({_KEY}|name)?", f"site({_KEY}|name)?")
_IDENTIFIER = re.compile(
    r"(|x|n|no|nr|number|index|row|unnamed_\d+|patient|subject|case|study|scan|series|slice|image"
    r"|fold|split|version|accession|diagnostics_.*|(.*_)?(u?id|date))"
    r"|(patient|subject|case|study|scan|series|slice|image|row|accession)_?(u?id|no|nr|number)"
)
# pyradiomics' class and feature, of any image and with anything before or after; and Wu's.
_FEATURE = re.compile(
    "(^|_)(contourlet_.*|{})(_|$)".format(
        "|".join(
            canonical(f"{group}_{name}")
            for group, names in CLASSES.items()
            for name in names + ON_REQUEST.get(group, ())
        )
    )
)


def find_column(sheet: Sheet, forms: tuple[str, ...], taken: set[int]) -> int | None:
    free = [(letters(name), index) for index, name in enumerate(sheet.header) if index not in taken]
    return next((i for form in forms for name, i in free if re.fullmatch(form, name)), None)


def is_feature(name: str) -> bool:
    return bool(_FEATURE.search(canonical(name)))


def is_identifier(name: str) -> bool:
    # GLCM has a feature named Id, and `radscore` is what a fit makes.
    spelling = canonical(name)
    if any(re.fullmatch(form, letters(name)) for form in PATIENT):
        return True
    return name == RADSCORE or bool(_IDENTIFIER.fullmatch(spelling) and "glcm" not in spelling)
