"""A column of dates, as laboratories and spreadsheets write them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, timedelta
from enum import StrEnum
from time import strptime

from lobewise.errors import DeclinedError

_TIME = re.compile(r"(?:,?\s+|T)\d{1,2}:\d\d.*$")
_PARTS = re.compile(r"[^\W_]+")
_SERIAL = re.compile(r"[1-7]\d{4}(\.\d+)?")  # A spreadsheet's count of days.
_SERIAL_ZERO = date(1899, 12, 30)


class DateOrder(StrEnum):
    DAY_FIRST = "day_first"
    MONTH_FIRST = "month_first"


def read_dates(
    cells: Sequence[str], numbers: Sequence[int], order: DateOrder | None
) -> list[date | None]:
    """None for what is no date. One date such as 13/02/2026 settles the order of all."""
    readings = {each: [_read(cell, each) for cell in cells] for each in DateOrder}
    if order:
        return readings[order]
    days, months = readings.values()
    differing = [at for at, pair in enumerate(zip(days, months, strict=True)) if pair[0] != pair[1]]
    possible = [dates for dates in (days, months) if all(dates[at] for at in differing)]
    if differing and len(possible) != 1:
        at = differing[0]
        raise DeclinedError(
            f"Row {numbers[at]} has the date {cells[at][:40]!r}, and the table does not settle "
            "whether days or months come first. Choose with `dates`: day_first or month_first."
        )
    return possible[0]


def _read(cell: str, order: DateOrder) -> date | None:
    if _SERIAL.fullmatch(cell):
        return _SERIAL_ZERO + timedelta(days=int(float(cell)))
    day = _TIME.sub("", cell)
    if re.fullmatch(r"\d{8}(\d{4}|\d{6})?", day):
        day = f"{day[:4]} {day[4:6]} {day[6:8]}"
    # With dots, the day comes first wherever they are used.
    numeric = "%d %m" if order is DateOrder.DAY_FIRST or "." in day else "%m %d"
    starts = (numeric, "%d %b", "%d %B", "%b %d", "%B %d")
    for layout in ("%Y %m %d", *(f"{start} {year}" for year in ("%Y", "%y") for start in starts)):
        with suppress(ValueError):
            return date(*strptime(" ".join(_PARTS.findall(day)), layout)[:3])
    return None
