"""Each measurement, declared once. Every form, the page and the comparison read it from here.

To add one, give it a field below, name it in a table at the end, and measure it in `findings/`.
A new field needs a default of None, since stored reports lack it.
"""

from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, create_model


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


@dataclass(frozen=True)
class Concept:
    """A coded concept. Without a scheme it is one of ours, whose value is the field's name.

    A name of over 16 characters needs a shorter value, or highdicom cannot read its group.
    """

    meaning: str
    value: str | None = None
    scheme: str | None = None


@dataclass(frozen=True)
class Unit:
    """`suffix` follows an amount, and `change_suffix` a difference between two."""

    symbol: str
    suffix: str
    change_suffix: str
    code: Concept


@dataclass(frozen=True)
class Rounding:
    """Amounts from `whole_from` upwards are shown without decimals.

    One that rounding would carry over any of the `steps` of a score keeps a further decimal.
    """

    decimals: int = 0
    whole_from: float = float("inf")
    steps: tuple[float, ...] = ()


@dataclass(frozen=True)
class Measurement:
    """`label` stands alone, `heading` over a column, and `brief` over a narrow one.

    A measurement that is `compared` also has its change since the previous study.
    """

    label: str
    unit: Unit
    rounding: Rounding
    code: Concept
    heading: str = ""
    brief: str = ""
    compared: bool = True


ML = Unit("ml", " ml", " ml", Concept("milliliter", "mL", "UCUM"))
PERCENT = Unit("%", "%", " points", Concept("percent", "%", "UCUM"))
OF_25 = Unit("", " / 25", "", Concept("no units", "1", "UCUM"))
HU = Unit("HU", " HU", " HU", Concept("Hounsfield unit", "[hnsf'U]", "UCUM"))
WHOLE, TENTHS, VOLUME = Rounding(), Rounding(1), Rounding(1, whole_from=10)
# Shares are kept in hundredths, and the severity score rises at 5.00, 25.01, 50.01 and 75.01.
SCORED = Rounding(1, steps=(5, 25.01, 50.01, 75.01))


class Burden(Frozen):
    """How much of a lobe, a lung or both lungs is lesion, and how dense it is."""

    volume_ml: Annotated[
        float,
        Measurement("Volume", ML, VOLUME, Concept("Volume", "118565006", "SCT"), compared=False),
    ]
    lesion_ml: Annotated[float, Measurement("Lesion volume", ML, VOLUME, Concept("Lesion volume"))]
    lesion_percent: Annotated[
        float | None,
        Measurement(
            "Lung involved", PERCENT, SCORED, Concept("Lesion share of volume"), "Involved"
        ),
    ] = Field(description="Null if the scan misses much of the lungs.")
    ground_glass_ml: Annotated[
        float, Measurement("Ground glass", ML, VOLUME, Concept("Ground glass volume"), brief="GGO")
    ]
    consolidation_ml: Annotated[
        float,
        Measurement("Consolidation", ML, VOLUME, Concept("Consolidation volume"), brief="Cons."),
    ]
    severity_score: Annotated[
        int | None,
        Measurement("Severity score", OF_25, WHOLE, Concept("CT severity score"), "Severity"),
    ] = Field(description="0-5 for a lobe, and their sum for a lung or both.")
    mean_hu: Annotated[
        float | None,
        Measurement("Mean density", HU, WHOLE, Concept("Mean attenuation"), "Mean", compared=False),
    ] = Field(default=None, description="Densities are null if not measured, or withheld.")
    perc15_hu: Annotated[
        float | None,
        Measurement("Perc15", HU, WHOLE, Concept("15th percentile of attenuation"), compared=False),
    ] = Field(default=None, description="The 15th percentile, after a Gaussian filter of 1 mm.")
    low_attenuation_percent: Annotated[
        float | None,
        Measurement(
            "Under -950 HU",
            PERCENT,
            TENTHS,
            Concept("Share under -950 HU", "laa_950_percent"),
            compared=False,
        ),
    ] = Field(default=None, description="The share under -950 HU, after the same filter.")


class PleuralSpace(Frozen):
    """What lies between one lung and the chest wall, as far as the scan reaches."""

    fluid_ml: Annotated[float, Measurement("Fluid", ML, VOLUME, Concept("Pleural fluid volume"))]
    # Not declared, since no form may show its zero. It is worded only as a caution.
    air_ml: float = Field(description="A suggestion only: zero does not rule out pneumothorax.")


class PleuralSpaces(Frozen):
    left: PleuralSpace
    right: PleuralSpace


@cache
def declared(model: type[BaseModel]) -> dict[str, Measurement]:
    """A model's measurements, by field."""
    return {
        name: note
        for name, field in model.model_fields.items()
        for note in field.metadata
        if isinstance(note, Measurement)
    }


def _changes_of(model: type[BaseModel]) -> Any:
    """A model with the difference in each compared measurement."""
    fields: dict[str, Any] = {
        name: ((field.annotation or float) | None, field.default)
        for name, field in model.model_fields.items()
        if name in declared(model) and declared(model)[name].compared
    }
    return create_model(f"{model.__name__}Differences", __base__=Frozen, **fields)


class BurdenChange(_changes_of(Burden)):  # type: ignore[misc]
    """This study minus the previous one. Null where either lacks the figure."""


class PleuralChange(_changes_of(PleuralSpace)):  # type: ignore[misc]
    """This study minus the previous one. Null if either scan misses much of the lungs."""


@dataclass(frozen=True)
class Layout:
    """A table of measurements, with a column for each field. `trend` is the one to follow."""

    title: str
    fields: tuple[str, ...]
    note: str = ""
    trend: str | None = None


TOTALS = {"right_lung": "Right lung", "left_lung": "Left lung", "lungs": "Both lungs"}
HEADLINE = ("lesion_percent", "lesion_ml", "ground_glass_ml", "consolidation_ml", "severity_score")
LOBE_TABLES = {
    "burden": Layout(
        "Lobes",
        ("volume_ml", "ground_glass_ml", "consolidation_ml", "lesion_percent", "severity_score"),
        trend="lesion_percent",
    ),
    "density": Layout(
        "Density",
        ("mean_hu", "perc15_hu", "low_attenuation_percent"),
        "Lesions included. Smoothed by 1 mm against noise, so mild emphysema reads low.",
    ),
}
PLEURA_TABLE = Layout("Pleural fluid", ("fluid_ml",), trend="fluid_ml")
