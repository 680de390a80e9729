"""How long and on what patches each network trains."""

from dataclasses import dataclass

from lobewise.segmentation.dense_vnet import Triple


@dataclass(frozen=True)
class Recipe:
    steps: int
    batch: int
    patch_zyx: Triple
    learning_rate: float = 4e-3
    seed: int = 0


RECIPES = {
    "lungs": Recipe(steps=1200, batch=4, patch_zyx=(80, 96, 112)),
    "lesions": Recipe(steps=3400, batch=3, patch_zyx=(20, 104, 104)),
    "lobes": Recipe(steps=4400, batch=2, patch_zyx=(184, 144, 200)),
}
