"""Write Decathlon-style folders."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from lobewise.segmentation.tasks import Task
from lobewise.volume.grid import Mask
from lobewise.volume.model import Volume
from lobewise.volume.nifti import write_nifti


def codes(task: Task) -> dict[str, np.uint8]:
    """The value that stands for each label name in the folders written here."""
    return {name: np.uint8(value) for value, name in enumerate(task.label_bits)}


def write_scan(
    folder: Path, name: str, volume: Volume, labels: Mask, **about: Any
) -> dict[str, Any]:
    """Write one scan, and return its entry for `write_index`."""
    entry = {"image": f"imagesTr/{name}.nii", "label": f"labelsTr/{name}.nii.gz", **about}
    for key, values in (("image", volume.hu.round().astype(np.int16)), ("label", labels)):
        (folder / entry[key]).parent.mkdir(parents=True, exist_ok=True)
        write_nifti(folder / entry[key], values, volume.grid)
    return entry


def write_index(folder: Path, task: Task, entries: list[dict[str, Any]]) -> None:
    index = {"labels": dict(enumerate(task.label_bits)), "training": entries}
    (folder / "dataset.json").write_text(json.dumps(index, indent=1))
