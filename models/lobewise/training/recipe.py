"""How long and on what patches each network trains."""

from dataclasses import dataclass

from lobewise.segmentation.dense_vnet import Triple


@dataclass(frozen=True)
class Recipe:
    """`fixed_norm_share` is the last part of the run, which keeps the normalisation of run time,
    since a few patches give noisy statistics. `steady` asks the lesion network for the same lesions
    whatever the kernel and slice thickness. `hard_cases` dwells on what a trained lung network
    still takes for dense lung: a winding aorta, and fluid that is nearly as dense as tissue.
    """

    steps: int
    batch: int
    patch_zyx: Triple
    learning_rate: float = 4e-3
    fixed_norm_share: float = 0.2
    steady: bool = False
    hard_cases: bool = False
    seed: int = 0


RECIPES = {
    "lungs": Recipe(6500, 1, (72, 80, 96), learning_rate=3e-3, fixed_norm_share=0.7),
    "lesions": Recipe(6000, 2, (20, 104, 104), fixed_norm_share=0.4),
    "lobes": Recipe(4400, 2, (184, 144, 200)),
}
# Going on from trained weights must not undo them.
FURTHER_RECIPES = {
    "lungs": Recipe(
        1900, 1, (72, 80, 96), hard_cases=True, learning_rate=1.4e-3, fixed_norm_share=1
    ),
    "lesions": Recipe(
        2000, 2, (20, 104, 104), learning_rate=1.2e-3, fixed_norm_share=1, steady=True
    ),
    "lobes": Recipe(4800, 1, (144, 112, 88), learning_rate=1.5e-3, fixed_norm_share=1),
}
