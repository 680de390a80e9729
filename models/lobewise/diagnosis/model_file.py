"""The model file: a logistic model, a tree or a forest, as JSON that a person can read and type."""

from collections.abc import Iterator
from functools import cache, cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from lobewise.profiles.names import FEATURES
from lobewise.report.scores import Classes, Validation
from lobewise.report.signs import (
    CLINICAL,
    SIGNS,
    VOCABULARY,
    Kind,
    Value,
    canonical,
    find_term,
    letters,
)

FORMAT = 1
RADSCORE = "radscore"
MAX_TREE_DEPTH = 100
LARGEST = 1e30  # Keeps every product and quotient of two numbers finite.


@cache
def _features_by_spelling() -> dict[str, str]:
    return {letters(name): name for name in (*FEATURES, RADSCORE)}


def product_name(name: str) -> str:
    """Our name for a sign or feature, so that R's `wavelet.LLH_...` finds `wavelet-LLH_...`."""
    term = find_term(name)
    return term.name if term else _features_by_spelling().get(letters(name), name)


Name = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(product_name)]
Number = Annotated[float, Field(ge=-LARGEST, le=LARGEST)]
Count = Annotated[int, Field(ge=0, le=10**9)]
Fraction = Annotated[float, Field(ge=0, le=1)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Cohort(_Part):
    name: str = Field(min_length=1)
    positives: int = Field(ge=1, le=10**9)
    negatives: int = Field(ge=1, le=10**9)

    @property
    def prevalence(self) -> float:
        return self.positives / (self.positives + self.negatives)


class Input(_Part):
    """What the cohort showed of one input, and how the model scales it."""

    mean: Number | None = None
    deviation: Annotated[Number, Field(ge=1 / LARGEST)] | None = None
    median: Number | None = None
    range: tuple[Number, Number] | None = None
    frequencies: dict[str, Count | Annotated[Number, Field(ge=0)]] = Field(
        default={}, max_length=100
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.mean is None) != (self.deviation is None):
            raise ValueError("mean and deviation go together")
        if self.range and self.range[0] > self.range[1]:
            raise ValueError("range runs from low to high")
        if self.frequencies and not any(self.frequencies.values()):
            raise ValueError("frequencies are all zero")
        return self

    def standardise(self, value: float) -> float:
        return (value - (self.mean or 0)) / (self.deviation or 1)

    def is_far(self, value: float) -> bool:
        """Whether a value lies outside the fitted range by more than half that range's width."""
        if self.range is None:  # Typed from a paper: take three deviations as the range.
            return self.mean is not None and abs(self.standardise(value)) > 6
        low, high = self.range
        return not low - (high - low) / 2 <= value <= high + (high - low) / 2


class Column(_Part):
    """A number made from one input: the input itself, or 1 where it meets a condition."""

    input: Name
    among: tuple[Annotated[str, AfterValidator(canonical)], ...] = ()
    at_least: Number | None = None

    @property
    def label(self) -> str:
        label = input_label(self.input)
        if self.among:
            return f"{label}: {' or '.join(self.among).replace('_', ' ')}"
        if self.at_least is not None:
            unit = VOCABULARY[self.input].unit if self.input in VOCABULARY else ""
            return f"{label} at least {self.at_least:g} {unit}".strip()
        return label

    def encode(self, value: Value) -> float:
        assert value is not None
        if self.among:
            return float(value in self.among)
        return float(value) if self.at_least is None else float(float(value) >= self.at_least)


class Weighted(Column):
    coefficient: Number


class Linear(_Part):
    intercept: Number
    terms: tuple[Weighted, ...] = Field(min_length=1, max_length=2000)


class ModelFile(_Part):
    """One model. docs/fitting.md describes each field."""

    format: Literal[1]
    classes: Classes
    cohort: Cohort
    reference: bool = False
    accepts_suggested: bool = False
    triage: bool = False
    preprocessing: str
    validation: Validation
    cutoff: Fraction | None = None
    inputs: dict[Name, Input]
    radscore: Linear | None = None
    logistic: Linear | None = None
    columns: tuple[Column, ...] = ()
    # A node is a leaf's probability, or [column, threshold, node if at most, node if above].
    trees: tuple[Any, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.trees) == bool(self.radscore or self.logistic):
            raise ValueError("a model has either `trees`, or `radscore` and/or `logistic`")
        for tree in self.trees:
            _check_node(tree, len(self.columns), 0)
        if self.radscore and any(term.input in VOCABULARY for term in self.radscore.terms):
            raise ValueError("`radscore` takes features only; signs belong in `logistic`")
        used = set()
        for column in self._all_columns():
            _check_column(column)
            used.add(column.input)
        if self.logistic and self.radscore:
            if RADSCORE in {term.input for term in self.radscore.terms} or RADSCORE not in used:
                raise ValueError("`logistic`, and nothing else, must have a term for radscore")
            used.remove(RADSCORE)
        elif RADSCORE in used:
            raise ValueError("a term uses radscore, which `radscore` must then define")
        if missing := used - self.inputs.keys():
            raise ValueError(f"`inputs` does not list {min(missing)}")
        if unused := self.inputs.keys() - used:
            raise ValueError(f"`inputs` lists {min(unused)}, which no term uses")
        if not self.trees and (raw := [n for n in self.features if self.inputs[n].mean is None]):
            raise ValueError(f"{raw[0]} needs its mean and deviation; 0 and 1 leave it unscaled")
        if any(not options for options in self.options.values()):
            raise ValueError("a clinical number needs its `frequencies`, `median` or `mean`")
        return self

    def _all_columns(self) -> Iterator[Column]:
        yield from self.columns
        for linear in (self.radscore, self.logistic):
            yield from linear.terms if linear else ()

    @cached_property
    def features(self) -> tuple[str, ...]:
        return tuple(name for name in self.inputs if name not in VOCABULARY)

    @cached_property
    def options(self) -> dict[str, dict[Value, float]]:
        """For each sign and clinical input, the values it may take, with weights that sum to 1."""
        return {
            name: _options(name, spec) for name, spec in self.inputs.items() if name in VOCABULARY
        }


def input_label(name: str) -> str:
    return (
        VOCABULARY[name].label if name in VOCABULARY else "Radscore" if name == RADSCORE else name
    )


def _options(name: str, spec: Input) -> dict[Value, float]:
    term = VOCABULARY[name]
    seen: dict[Value, float] = {
        term.parse(value): count for value, count in spec.frequencies.items()
    }
    if None in seen:
        raise ValueError(f"the frequencies of {name} count known values only")
    possible: tuple[Value, ...]
    if term.kind is Kind.NUMBER:
        possible = spec.range or ()
        centre = spec.mean if spec.median is None else spec.median
        seen = seen or ({} if centre is None else {centre: 1.0})
    else:
        possible = term.choices or (False, True)
        seen = seen or dict.fromkeys(possible, 1.0)
    total = sum(seen.values())
    if not total:
        return {}
    return {value: seen.get(value, 0) / total for value in (*possible, *seen)}


def _check_column(column: Column) -> None:
    term = VOCABULARY.get(column.input)
    if term and term.name not in SIGNS | CLINICAL:
        raise ValueError(f"{term.name} cannot be a model's input")
    choices = term.choices if term else ()
    if choices and not (column.among and set(column.among) <= set(choices)):
        raise ValueError(f"a term of {column.input} needs `among`, from: {', '.join(choices)}")
    if column.among and (not choices or column.at_least is not None):
        raise ValueError(f"{column.input} cannot take this `among`")


def _check_node(node: object, columns: int, depth: int) -> None:
    match node:
        case int() | float() if 0 <= node <= 1:
            return
        case [int(column), int(threshold) | float(threshold), below, above] if (
            0 <= column < columns and abs(threshold) <= LARGEST and depth < MAX_TREE_DEPTH
        ):
            _check_node(below, columns, depth + 1)
            _check_node(above, columns, depth + 1)
        case _:
            raise ValueError(
                "a tree node is a probability or [column, threshold, node, node],"
                f" at most {MAX_TREE_DEPTH} deep"
            )
