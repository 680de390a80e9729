"""Label maps: NIfTI, NRRD, MetaImage and 3D Slicer's .seg.nrrd, which has names and layers."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import count

import numpy as np

from lobewise.errors import DeclinedError
from lobewise.volume.grid import Mask, bounding_box
from lobewise.volume.images import ImageSource, grid_of, open_image
from lobewise.volume.outlines import Outlines, Segment

_FEW = 8  # Up to this many labels, comparing with each is quicker than one search for all.


def read_label_map(source: ImageSource) -> Outlines:
    import SimpleITK as sitk

    image = open_image(source, "mask")
    if image.GetDimension() > 3:
        raise DeclinedError("The mask must be 2D or 3D.")
    grid = grid_of(image)
    names = {}
    for index in count():
        if not image.HasMetaDataKey(f"Segment{index}_Name"):
            break
        fields = {"Name": "", "Layer": str(index), "LabelValue": "1"}  # as before Slicer 4.11
        for field in fields:
            with suppress(RuntimeError):
                fields[field] = image.GetMetaData(f"Segment{index}_{field}")
        names[fields["Layer"], fields["LabelValue"]] = fields["Name"]

    drawn = sitk.GetArrayViewFromImage(image).reshape(*grid.shape_zyx, -1) != 0
    drawn = drawn.any(axis=-1) if drawn.shape[-1] > 1 else drawn[..., 0]
    box = bounding_box(drawn) if drawn.any() else (slice(0),) * 3
    del drawn

    def layers() -> list[Mask]:
        # A view dies with its image, so it is never kept.
        values = sitk.GetArrayViewFromImage(image).reshape(*grid.shape_zyx, -1)
        return list(np.moveaxis(values[box], -1, 0))

    segments = []
    for layer, values in enumerate(layers()):
        numbers = np.unique(values[values != 0])
        if numbers.dtype.kind == "c" or np.isnan(numbers).any():
            raise DeclinedError("The mask holds NaN or complex numbers.")
        for number in numbers.tolist():
            number = int(number) if float(number).is_integer() else number
            segments.append(Segment(number, names.get((str(layer), str(number)), ""), "", layer))

    def paint(wanted: Mapping[Segment, int]) -> Mask:
        mask = np.zeros(grid.shape_zyx, np.uint8)
        for value in sorted(set(wanted.values())):
            for layer, values in enumerate(layers()):
                numbers = [s.number for s, v in wanted.items() if (s.layer, v) == (layer, value)]
                if len(numbers) > _FEW:
                    mask[box][np.isin(values, numbers)] = value
                else:
                    for number in numbers:
                        mask[box][values == number] = value
        return mask

    return Outlines(tuple(segments), grid, paint, dimensions=image.GetDimension())
