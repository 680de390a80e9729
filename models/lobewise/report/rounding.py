"""How every form, and the findings, round a figure."""

from decimal import ROUND_HALF_UP, Decimal
from math import inf

from lobewise.report.measurements import Rounding

MISSING = "\N{EN DASH}"


def amount(value: float | None, rounding: Rounding) -> str:
    """Never a zero by rounding, nor for what was not measured."""
    if value is None:
        return MISSING
    rounded = _rounded(value, rounding)
    if any((value < step) != (float(rounded) < step) for step in rounding.steps):
        rounded = _rounded(value, Rounding(rounding.decimals + 1))
    if value > 0 and not rounded:
        return f"<{Decimal(1).scaleb(-rounding.decimals)}"
    return f"{rounded or abs(rounded):,}"


def signed(difference: float | None, rounding: Rounding) -> str:
    if difference is None:
        return MISSING
    rounded = _rounded(difference, rounding)
    return f"{rounded:+,}" if rounded else amount(0, rounding)


def _rounded(value: float, rounding: Rounding) -> Decimal:
    """As a person rounds the digits in the JSON: 9.35 is 9.4, though its float lies just below."""
    exact = Decimal(str(value))
    fine = exact.quantize(Decimal(1).scaleb(-rounding.decimals), ROUND_HALF_UP)
    whole = abs(fine) >= rounding.whole_from or (not value and rounding.whole_from < inf)
    return exact.quantize(Decimal(1), ROUND_HALF_UP) if whole else fine
