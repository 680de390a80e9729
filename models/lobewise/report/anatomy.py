"""The labels of the lobe, lesion and pleura masks. Zero is background in each."""

from enum import IntEnum


class Lobe(IntEnum):
    LEFT_UPPER = 1
    LEFT_LOWER = 2
    RIGHT_UPPER = 3
    RIGHT_MIDDLE = 4
    RIGHT_LOWER = 5

    @property
    def key(self) -> str:
        """The lobe's name in the report."""
        return self.name.lower()


class Lesion(IntEnum):
    GROUND_GLASS = 1
    CONSOLIDATION = 2


class Pleura(IntEnum):
    FLUID = 1
    AIR = 2


FLUID = 6  # Pleural fluid, where it shares one label map with the lobes.
LEFT_LOBES = (Lobe.LEFT_UPPER, Lobe.LEFT_LOWER)
RIGHT_LOBES = (Lobe.RIGHT_UPPER, Lobe.RIGHT_MIDDLE, Lobe.RIGHT_LOWER)
