import subprocess
import sys

import pytest

from lobewise.findings.burden import severity_score
from lobewise.forms.figures import quantity
from lobewise.forms.wording import MISSING, amount, person_name, signed
from lobewise.report.measurements import TENTHS, VOLUME, WHOLE, Burden, declared


@pytest.mark.parametrize(
    ("value", "rounding", "alone", "as_change"),
    [
        (None, TENTHS, MISSING, MISSING),
        (0.0, TENTHS, "0.0", "0.0"),
        (0.0, VOLUME, "0", "0"),
        (0.04, VOLUME, "<0.1", "0"),
        (-0.04, TENTHS, "0.0", "0.0"),
        (0.3, WHOLE, "<1", "0"),
        (9.35, TENTHS, "9.4", "+9.4"),
        (9.94, VOLUME, "9.9", "+9.9"),
        (9.95, VOLUME, "10", "+10"),
        (3016.5, VOLUME, "3,017", "+3,017"),
        (-850.4, WHOLE, "-850", "-850"),
    ],
)
def test_an_amount_is_rounded_as_by_hand_and_never_to_nothing(value, rounding, alone, as_change):
    assert (amount(value, rounding), signed(value, rounding)) == (alone, as_change)


def test_every_stored_percentage_rounds_half_up():
    for hundredths in range(5, 10_001):
        tenths = (hundredths + 5) // 10
        assert amount(hundredths / 100, TENTHS) == f"{tenths // 10}.{tenths % 10}"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        (None, "No name"),
        ("^^=", "No name"),
        ("^Jane", "Jane"),
        ("Doe^Jane^^Dr", "Doe, Jane Dr"),
        ("Wang^Xiaodong==王^小东", "Wang, Xiaodong / 王, 小东"),
    ],
)
def test_a_name_has_its_family_name_first(name, words):
    assert person_name(name) == words


def test_every_field_of_a_burden_is_declared():
    assert list(declared(Burden)) == list(Burden.model_fields)


def test_the_registry_and_the_wording_load_no_drawing_or_compiling_library():
    program = (
        "import sys, lobewise.forms.registry, lobewise.forms.figures;"
        "print(*{'reportlab', 'highdicom', 'numba', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b""


def test_a_shown_share_never_contradicts_the_key_of_its_score():
    shown = {n / 100: quantity("lesion_percent", n / 100).number for n in range(5, 10_001)}
    for share, words in shown.items():
        assert severity_score(float(words)) == severity_score(share), words
    assert [shown[each] for each in (4.94, 4.96, 5.04)] == ["4.9", "4.96", "5.0"]
    assert [shown[each] for each in (24.96, 25.04, 25.05)] == ["25.0", "25.04", "25.1"]
