"""A cohort as the methods see it: one row of numbers for each patient."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lobewise.diagnosis.model_file import Column
from lobewise.errors import DeclinedError
from lobewise.report.scores import Classes
from lobewise.report.signs import CLINICAL, SIGNS, VOCABULARY, Value

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]

FOLDS = 5
SMALL_CLASS = 20  # With fewer patients, every figure is uncertain.


@dataclass(frozen=True)
class Images:
    """The texture features of single images, and the patient (a row of the cohort) of each."""

    values: Floats
    patient: Indices


@dataclass(frozen=True)
class Cohort:
    """`values` has a column for each of `columns`, and NaN for what is unknown.

    `answers` holds the signs and clinical values as they were given. Patients who share a number
    in `pairs` were matched, and those who share one in `strata` are alike in their `controls`.
    `own_signs` and `covariates` name the columns that the user declared as such.
    """

    classes: Classes
    patients: tuple[str, ...]
    positive: Flags
    columns: tuple[Column, ...]
    values: Floats
    answers: dict[str, list[Value]]
    controls: dict[str, Floats]
    images: Images | None = None
    pairs: Indices | None = None
    strata: Indices | None = None
    own_signs: frozenset[str] = frozenset()
    covariates: frozenset[str] = frozenset()
    sites: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.patients)

    @property
    def counts(self) -> tuple[int, int]:
        """The numbers of positive and negative patients."""
        return int(self.positive.sum()), int((~self.positive).sum())

    @cached_property
    def signs(self) -> Indices:
        return np.flatnonzero([c.input in SIGNS or c.input in self.own_signs for c in self.columns])

    @cached_property
    def clinical(self) -> Indices:
        names = CLINICAL.keys() | self.covariates
        return np.flatnonzero([column.input in names for column in self.columns])

    @cached_property
    def features(self) -> Indices:
        others = VOCABULARY.keys() | self.own_signs | self.covariates
        return np.flatnonzero([column.input not in others for column in self.columns])

    @cached_property
    def texture(self) -> Indices:
        return self.features[forest_features([self.columns[i].input for i in self.features])]

    @cached_property
    def radiomics(self) -> Indices:
        """The Radscore's features: all but Wu's, unless there are no others."""
        others = np.setdiff1d(self.features, self.texture)
        return others if others.size else self.features

    def subset(self, rows: Indices) -> Self:
        images = self.images
        if images:
            position = np.full(len(self), -1)
            position[rows] = np.arange(len(rows))
            kept = position[images.patient] >= 0
            images = Images(images.values[kept], position[images.patient[kept]])
        return replace(
            self,
            patients=tuple(self.patients[row] for row in rows),
            positive=self.positive[rows],
            values=self.values[rows],
            answers={name: [given[row] for row in rows] for name, given in self.answers.items()},
            controls={name: values[rows] for name, values in self.controls.items()},
            images=images,
            sites=tuple(self.sites[row] for row in rows) if self.sites else (),
        )

    def require_both_classes(self, who: str) -> None:
        require_both_classes(self.classes, *self.counts, who)


def require_both_classes(classes: Classes, positives: int, negatives: int, who: str) -> None:
    if min(positives, negatives) < FOLDS:
        raise DeclinedError(
            f"Too few {who}: {positives} {classes.positive} and {negatives}"
            f" {classes.negative}. Validation in {FOLDS} folds needs at least {FOLDS} of"
            " each, and a useful model several times as many."
        )


def forest_features(names: list[str]) -> Indices:
    """Which of the features the forest takes: Wu's where there are any, else all."""
    texture = np.flatnonzero(["contourlet" in name.casefold() for name in names])
    return texture if texture.size else np.arange(len(names))


def medians(values: Floats) -> Floats:
    """Each column's median over its known values; 0 where there is none."""
    ordered = np.sort(values, axis=0)  # NaN sorts last.
    known = np.maximum((~np.isnan(values)).sum(axis=0), 1)
    columns = np.arange(values.shape[1])
    return np.nan_to_num((ordered[(known - 1) // 2, columns] + ordered[known // 2, columns]) / 2)


def means(values: Floats) -> Floats:
    """Each column's mean over its known values; 0 where there is none."""
    return np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)


def filled(values: Floats, fill: Floats) -> Floats:
    return np.where(np.isnan(values), fill, values)


def assign_folds(cohort: Cohort, rows: Indices, rng: np.random.Generator) -> Indices:
    """A fold for each of `rows`, stratified by class, and fewer than five if a class is tiny.

    A patient drawn twice by a bootstrap stays in one fold, and so does a matched pair.
    """
    units = rows if cohort.pairs is None else cohort.pairs[rows]
    _, first, unit_of_row = np.unique(units, return_index=True, return_inverse=True)
    positive = cohort.positive[rows]
    kind = np.bincount(unit_of_row, positive) / np.bincount(unit_of_row)
    count = min(FOLDS, len(set(units[positive])), len(set(units[~positive])))
    fold_of_unit = np.empty(len(first), np.intp)
    fold_of_unit[np.lexsort((rng.random(len(first)), kind))] = np.arange(len(first)) % count
    return fold_of_unit[unit_of_row]
