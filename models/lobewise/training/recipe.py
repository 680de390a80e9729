"""How long and on what patches each network trains."""

from dataclasses import dataclass

from lobewise.segmentation.dense_vnet import Triple


@dataclass(frozen=True)
class Recipe:
    """`fixed_norm_share` is the last part of the run, which keeps the normalisation of run time,
    since a few patches give noisy statistics. `hard_cases` dwells on what a trained lesion network
    still gets wrong: haze on a fissure, the bowel under the lungs, and finding the same lesions
    whatever the kernel and slice thickness.
    """

    steps: int
    batch: int
    patch_zyx: Triple
    learning_rate: float = 4e-3
    fixed_norm_share: float = 0.2
    hard_cases: bool = False
    seed: int = 0


RECIPES = {
    "lungs": Recipe(1200, 4, (80, 96, 112)),
    "lesions": Recipe(3400, 3, (20, 104, 104)),
    "lobes": Recipe(4400, 2, (184, 144, 200)),
}
# Going on from trained weights must not undo them.
FURTHER_RECIPES = {
    "lungs": Recipe(600, 2, (80, 96, 112), learning_rate=6e-4, fixed_norm_share=1),
    "lesions": Recipe(
        2200, 3, (20, 104, 104), learning_rate=1.2e-3, fixed_norm_share=1, hard_cases=True
    ),
    "lobes": Recipe(4800, 1, (144, 112, 88), learning_rate=1.5e-3, fixed_norm_share=1),
}
