"""Read the CC-CCII slices: one scan a patient, in approximate HU."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from lobewise.profiles.pictures import MUSCLE_HU, SIDE, WINDOW_HU, Picture

POSITIVE, NEGATIVE = "COVID-19", "other pneumonia"
LABELS = {"covid19": POSITIVE, "other_pneumonia": NEGATIVE}
AIR_HU, FAT_HU = -1000, -90
WHITE = 253  # Shrinking leaves a saturated area a level or two below 255.
MIN_BOX_PX = 200

Grey = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Scan:
    """`grey` holds the published pictures, and `boxes` their sizes in the original's pixels."""

    patient: str
    label: str
    grey: Grey
    boxes: NDArray[np.float64]

    def pictures(self) -> list[Picture]:
        air, hu_per_level = estimate_window(self.grey)
        hu = (AIR_HU + (self.grey - air) * hu_per_level).astype(np.float32)
        return [Picture(plane, *box) for plane, box in zip(hu, self.boxes, strict=True)]


def read_scans(folder: Path) -> list[Scan]:
    """Each patient's scan with the most slices; of equals, the first."""
    index = pd.read_csv(folder / "index.csv")
    index = index.assign(width=index.xmax - index.xmin, height=index.ymax - index.ymin)
    # A smaller box has missed the body.
    index = index[index.label.isin(LABELS) & (index.width >= MIN_BOX_PX)]
    scans = []
    for patient, rows in index.groupby("patient"):
        rows = rows[rows.scan == rows.groupby("scan").size().idxmax()].sort_values("slice")
        grey = [Image.open(folder / name).convert("L").resize((SIDE, SIDE)) for name in rows.file]
        boxes = rows[["width", "height"]].to_numpy(float)
        scans.append(Scan(patient, LABELS[rows.label.iloc[0]], np.stack(grey), boxes))
    return scans


def estimate_window(grey: Grey) -> tuple[float, float]:
    """The grey level of air and the HU per level, from the air around the body and its wall."""
    tissue = grey > 0.75 * np.percentile(grey, 90)
    body = np.stack([ndimage.binary_fill_holes(plane) for plane in tissue])
    # Close to the skin, because the corners may lie outside the field of view.
    near, touching = (ndimage.maximum_filter(body, (1, size, size)) for size in (13, 5))
    air = float(np.percentile(grey[near & ~touching], 40))

    wall = grey[ndimage.minimum_filter(tissue, (1, 5, 5))]
    fat, muscle = np.percentile(wall, [15, 70])
    if muscle < WHITE:
        level, hu = muscle, MUSCLE_HU
    elif fat < WHITE:
        level, hu = fat, FAT_HU
    else:  # No tissue is left to go by, so assume the usual window of 1000 around -700.
        level, hu = 255, WINDOW_HU[1]
    return air, (hu - AIR_HU) / (level - air)
