"""A labelled folder in the layout of the Medical Segmentation Decathlon."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from lobewise.errors import DeclinedError
from lobewise.segmentation.tasks import Task
from lobewise.training.cases import Case, make_case
from lobewise.volume.grid import Mask
from lobewise.volume.model import Volume
from lobewise.volume.nifti import read_nifti

FOLDS = 5


class Entry(BaseModel):
    """One scan. Without `patient` it is a patient of its own; without `fold` it is dealt one.

    Training draws it in proportion to `weight`, so at 0 it is only scored.
    """

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    image: Path
    label: Path
    patient: str | None = None
    fold: int | None = None
    weight: float = Field(default=1.0, ge=0, allow_inf_nan=False)

    @property
    def name(self) -> str:
        return re.sub(r"\.nii(\.gz)?$", "", self.image.name, flags=re.IGNORECASE)


class _Index(BaseModel):
    # The Decathlon maps values to names; nnU-Net maps names to values.
    labels: dict[int, str] | dict[str, int]
    training: list[Entry] = Field(min_length=1)


@dataclass(frozen=True)
class LabelledFolder:
    path: Path
    task: Task
    entries: tuple[Entry, ...]
    bits_of_value: dict[int, int]

    def read(self, entry: Entry) -> tuple[Volume, Mask]:
        """The scan, and its labels as bit sets of the task's classes."""
        try:
            hu, grid = read_nifti(self.path / entry.image, _to_hu)
            labels, label_grid = read_nifti(self.path / entry.label)
        except DeclinedError as error:
            raise DeclinedError(f"{entry.name}: {error}") from error
        if labels.shape != hu.shape or not np.allclose(grid.affine, label_grid.affine, atol=0.05):
            raise DeclinedError(f"{entry.name}: the label is not on the image's grid")
        bits = np.zeros(labels.shape, np.uint8)
        for value, allowed in self.bits_of_value.items():
            bits[labels == value] = allowed
        if not bits.all():
            raise DeclinedError(
                f"{entry.name}: the label value {labels[bits == 0][0]} is not in dataset.json"
            )
        return Volume(hu, grid), bits

    def case(self, entry: Entry) -> Case:
        return make_case(*self.read(entry), self.task, entry.weight)

    def split(self, fold: int | None) -> tuple[list[Entry], list[Entry]]:
        """The entries to train on and those to score. Without a fold, each is all of them."""
        trained = [entry for entry in self.entries if entry.weight and entry.fold != fold]
        scored = [entry for entry in self.entries if fold in (None, entry.fold)]
        if not scored:
            raise DeclinedError(f"fold {fold} holds no scan")
        return trained, scored


def open_folder(path: Path, task: Task) -> LabelledFolder:
    file = path / "dataset.json"
    try:
        index = _Index.model_validate_json(file.read_text("utf-8-sig"))
    except ValidationError as error:
        first = error.errors()[0]
        raise DeclinedError(f"{file}: {'.'.join(map(str, first['loc']))} {first['msg']}") from error
    except (OSError, UnicodeError) as error:
        raise DeclinedError(f"{file} cannot be read: {error}") from error

    known, bits_of_value = task.label_bits, {}
    for pair in index.labels.items():
        value, name = pair if isinstance(pair[0], int) else pair[::-1]
        spelling = " ".join(re.split(r"[\s_-]+", str(name).strip().lower()))
        if spelling not in known:
            raise DeclinedError(
                f"{file}: the {task.name} network has no label {name!r}; it has {', '.join(known)}"
            )
        bits_of_value[int(value)] = known[spelling]
    return LabelledFolder(path, task, _deal_folds(index.training), bits_of_value)


def _deal_folds(entries: list[Entry]) -> tuple[Entry, ...]:
    """Give every entry its patient and that patient's one fold."""
    patients = [entry.patient or entry.name for entry in entries]
    folds: dict[str, int] = {}
    for patient, entry in zip(patients, entries, strict=True):
        if entry.fold is not None and folds.setdefault(patient, entry.fold) != entry.fold:
            raise DeclinedError(f"{entry.name}: its patient is in two folds")
    folds = {patient: n % FOLDS for n, patient in enumerate(sorted(set(patients)))} | folds
    return tuple(
        entry.model_copy(update={"patient": patient, "fold": folds[patient]})
        for patient, entry in zip(patients, entries, strict=True)
    )


def _to_hu(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(values.astype(np.float32)).clip(-1024, 3071).round().astype(np.int16)
