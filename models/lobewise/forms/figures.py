"""A report's measurements, rounded and named. A form lays them out, and formats none itself."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date

from pydantic import BaseModel

from lobewise.forms.wording import amount, signed
from lobewise.report.measurements import (
    HEADLINE,
    LOBE_TABLES,
    PLEURA_TABLE,
    TOTALS,
    VOLUME,
    WHOLE,
    Burden,
    Layout,
    Measurement,
    PleuralSpace,
    declared,
)
from lobewise.report.model import Report, SeparateLesion
from lobewise.report.segments import FLUID_SEGMENT, LOBES_AS_READ, Rgb


@dataclass(frozen=True)
class Quantity:
    number: str
    suffix: str = ""

    def __str__(self) -> str:
        return self.number + self.suffix


@dataclass(frozen=True)
class Figure:
    """One figure of the headline. `change` and `previous` need a comparison that gives them."""

    label: str
    value: Quantity
    change: Quantity | None
    previous: Quantity | None


@dataclass(frozen=True)
class Column:
    field: str
    heading: str
    brief: str
    unit: str
    change_unit: str

    def __str__(self) -> str:
        return f"{self.heading}, {self.unit}" if self.unit else self.heading


@dataclass(frozen=True)
class Region:
    """A part of the chest, with its measurements and their change. A `total` sums other rows."""

    label: str
    values: BaseModel | None
    change: BaseModel | None
    rgb: Rgb | None = None
    total: bool = False


@dataclass(frozen=True)
class Row:
    """Cells and changes are by field. `shares` are those of ground glass and consolidation."""

    label: str
    rgb: Rgb | None
    total: bool
    cells: dict[str, str]
    changes: dict[str, str]
    shares: tuple[float, ...]


@dataclass(frozen=True)
class Table:
    title: str
    columns: tuple[Column, ...]
    rows: tuple[Row, ...]
    note: str
    trend: str | None = None


@dataclass(frozen=True)
class LesionRow:
    """`lobe` holds most of it, and `kind` is what most of it is."""

    lobe: str
    side: str
    kind: str
    volume_ml: str
    mean_hu: str


@dataclass(frozen=True)
class TrendPoint:
    day: date
    lesion_percent: float
    words: str
    severity: str


def lesion_row(lesion: SeparateLesion) -> LesionRow:
    lobe = next(each.label for each in LOBES_AS_READ if each.key == lesion.lobe)
    solid = lesion.consolidation_ml > lesion.ground_glass_ml
    return LesionRow(
        lobe.removesuffix(" lobe"),
        f"{lobe.split()[0]} lung",
        "Consolidation" if solid else "Ground glass",
        amount(lesion.volume_ml, VOLUME),
        amount(lesion.mean_hu, WHOLE),
    )


def trend(report: Report) -> list[TrendPoint]:
    """Each dated study with whole lungs, from the oldest to this one. None if this one is cut."""
    if (change := report.change) is None or report.lungs.lesion_percent is None:
        return []
    studies = [
        *((each.performed_on, each.lungs) for each in change.earlier),
        (change.performed_on, change.previous),
        (report.study.performed_on, report.lungs),
    ]
    return [
        TrendPoint(
            day,
            lungs.lesion_percent,
            str(quantity("lesion_percent", lungs.lesion_percent)),
            f"severity {lungs.severity_score}",
        )
        for day, lungs in studies
        if day and lungs.lesion_percent is not None
    ]


def quantity(field: str, value: float) -> Quantity:
    """One measurement of the lungs."""
    measurement = declared(Burden)[field]
    return Quantity(amount(value, measurement.rounding), measurement.unit.suffix)


def headline(report: Report) -> dict[str, Figure]:
    figures = {}
    for field in HEADLINE:
        measurement, value = declared(Burden)[field], getattr(report.lungs, field)
        in_part = value is not None and report.coverage == "partial"
        change = previous = None
        if report.change and (by := getattr(report.change.lungs, field, None)) is not None:
            change = Quantity(signed(by, measurement.rounding), measurement.unit.change_suffix)
            previous = quantity(field, getattr(report.change.previous, field))
        figures[field] = Figure(
            measurement.label + ", scanned part" * in_part,
            Quantity("Withheld") if value is None else quantity(field, value),
            change,
            previous,
        )
    return figures


def tables(report: Report) -> dict[str, Table]:
    regions = list(_lung_regions(report))
    why = "withheld" if report.coverage == "partial" else "not measured"
    by_lobe = {key: _table(layout, Burden, regions, why) for key, layout in LOBE_TABLES.items()}
    return by_lobe | {"pleura": _pleura_table(report)}


def _pleura_table(report: Report) -> Table:
    changes = (report.change.pleura if report.change else None) or {}
    regions = [
        Region(
            side.capitalize(),
            getattr(report.pleura, side, None),
            changes.get(side),
            FLUID_SEGMENT.rgb,
        )
        for side in ("right", "left")
    ]
    layout = PLEURA_TABLE
    if report.coverage == "partial":
        layout = replace(layout, note="In the scanned part only.")
    return _table(layout, PleuralSpace, regions, "not measured")


def _lung_regions(report: Report) -> Iterator[Region]:
    """The lobes in the order in which they are read, then the totals."""

    def named(label: str, burden: Burden | None) -> str:
        if burden is None:
            return f"{label}, not measured"
        return label if burden.volume_ml else f"{label}, not found"

    for segment in LOBES_AS_READ:
        burden = getattr(report.lobes, segment.key)
        change = report.change.lobes.get(segment.key) if report.change else None
        yield Region(
            named(segment.label.removesuffix(" lobe"), burden), burden, change, segment.rgb
        )
    for key, label in TOTALS.items():
        burden, change = getattr(report, key), getattr(report.change, key, None)
        yield Region(named(label, burden), burden, change, total=True)


def _table(layout: Layout, model: type[BaseModel], regions: list[Region], why: str) -> Table:
    """A table without any figure has no rows, and its note says `why`."""
    if all(
        getattr(each.values, field, None) is None for each in regions for field in layout.fields
    ):
        return Table(layout.title, (), (), f"{layout.title}: {why}.")
    shown = {field: declared(model)[field] for field in layout.fields}
    columns = tuple(_column(*pair) for pair in shown.items())
    rows = tuple(
        Row(
            region.label,
            region.rgb,
            region.total,
            {f: amount(getattr(region.values, f, None), m.rounding) for f, m in shown.items()},
            {f: signed(getattr(region.change, f, None), m.rounding) for f, m in shown.items()},
            _shares(region.values),
        )
        for region in regions
    )
    return Table(layout.title, columns, rows, layout.note, layout.trend)


def _column(field: str, measurement: Measurement) -> Column:
    heading, unit = measurement.heading or measurement.label, measurement.unit
    brief = measurement.brief or heading
    return Column(field, heading, brief, unit.symbol, unit.change_suffix.strip())


def _shares(values: BaseModel | None) -> tuple[float, ...]:
    if not isinstance(values, Burden) or values.lesion_percent is None or not values.volume_ml:
        return ()
    return values.ground_glass_ml / values.volume_ml, values.consolidation_ml / values.volume_ml
