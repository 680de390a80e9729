"""The name of every feature that a study yields."""

from lobewise.radiomics.names import FEATURE_NAMES, IMAGE_CLASSES, TEXTURE_NAMES

SLICE_PREFIX = "slice_"

# For a site's own models: Huang's 1,316 features and Wu's 14, at full resolution.
VOLUME_FEATURES = (*FEATURE_NAMES, *TEXTURE_NAMES)

# For the shipped reference models, on coarse pictures. There are no shape features, since the
# pictures have no scale, and no filtered images, which mostly tell one scanner from another.
SLICE_FEATURES = tuple(
    SLICE_PREFIX + name
    for name in (
        *(f"original_{group}_{name}" for group, names in IMAGE_CLASSES.items() for name in names),
        *TEXTURE_NAMES,
    )
)

FEATURES = (*VOLUME_FEATURES, *SLICE_FEATURES)
