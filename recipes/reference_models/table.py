"""From the published pictures to the table that `lobewise fit` reads."""

import numpy as np

from lobewise.findings.reading import read_findings
from lobewise.profiles.pictures import PIXEL_MM, SLAB_MM, segment_pictures, standardise
from lobewise.profiles.study import picture_rows
from lobewise.report.anatomy import Lobe
from lobewise.report.signs import Value
from lobewise.segmentation.networks import Networks
from lobewise.segmentation.result import Coverage, Segmentation
from lobewise.volume.grid import AIR_HU, Grid, Mask
from lobewise.volume.model import Volume
from lobewise.volume.resample import resample_mask
from recipes.reference_models.cohort import Scan

# A few slices show no lobes, no height, no volume and, at this resolution, no fine detail.
SLICE_SIGNS = ("ground_glass", "consolidation", "predominant_pattern", "distribution", "bilateral")


def describe_scan(scan: Scan, networks: Networks) -> list[dict[str, Value]]:
    """A row for each chosen slice, or none if the network finds no lesion."""
    planes = standardise(scan.pictures())
    lungs, lesions = segment_pictures(planes, networks)
    features = picture_rows(planes, lesions)
    if not features:
        return []
    clear = planes[(lungs != 0) & (lesions == 0)]
    patient = {
        "patient": scan.patient,
        "label": scan.label,
        # Children's lungs are denser. If none is clear, the lesion's own lowest values stand in.
        "clear_lung_hu": float(np.percentile(clear if clear.size else planes[lungs != 0], 25)),
    }
    signs = slice_signs(lungs, lesions)
    return [patient | signs | row for row in features]


def slice_signs(lungs: Mask, lesions: Mask) -> dict[str, Value]:
    """The product's own sign rules, on the slices as separate slabs of a 1 mm volume."""
    sides = np.array([0, Lobe.LEFT_LOWER, Lobe.RIGHT_LOWER], np.uint8)[lungs]
    slabs = Grid.from_spacing((2 * len(lungs), *lungs.shape[1:]), (PIXEL_MM, PIXEL_MM, SLAB_MM))
    grid = Grid.from_bounds(*slabs.bounds_mm(), 1.0)

    def spread(mask: Mask) -> Mask:
        parted = np.zeros(slabs.shape_zyx, np.uint8)
        parted[::2] = mask
        return resample_mask(parted, slabs, grid)

    # These signs come from the masks alone, so the image may be blank.
    image = Volume(np.full(grid.shape_zyx, AIR_HU, np.int16), grid)
    segmentation = Segmentation(image, spread(sides), spread(lesions), Coverage.WHOLE)
    signs = read_findings(segmentation, grid, SLAB_MM).signs
    return {name: signs[name].value for name in SLICE_SIGNS}
