"""What separates the two diagnoses in this cohort without looking at a lung."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from recipes.reference_models.cohort import POSITIVE, Scan

CORNER_PX = 12


def measure_controls(scans: Sequence[Scan]) -> pd.DataFrame:
    """By patient: a cross-validated score from the corners alone, the body box and the window."""
    positive = [scan.label == POSITIVE for scan in scans]
    image_corners = cross_val_predict(
        make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
        [_corner_statistics(scan) for scan in scans],
        positive,
        cv=StratifiedKFold(10, shuffle=True, random_state=0),
        method="decision_function",
    )
    width, height = np.transpose([np.median(scan.boxes, axis=0) for scan in scans])
    return pd.DataFrame(
        {
            "image_corners": image_corners,
            "body_width": width,
            "body_height": height,
            "narrow_window": [has_narrow_window(scan) for scan in scans],
        },
        index=[scan.patient for scan in scans],
    )


def _corner_statistics(scan: Scan) -> list[float]:
    ends = (slice(None, CORNER_PX), slice(-CORNER_PX, None))
    statistics = []
    for rows in ends:  # The top shows air and the window, and the bottom shows the table.
        pixels = np.concatenate([scan.grey[:, rows, columns] for columns in ends])
        statistics += [pixels.mean(), pixels.std(), *np.percentile(pixels, [10, 50, 90])]
    return statistics


def has_narrow_window(scan: Scan) -> bool:
    """Whether even fat is white, which here marks one source of COVID-19 scans."""
    return bool(np.mean(scan.grey[scan.grey > 160] == 255) > 0.7)
