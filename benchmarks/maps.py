"""Feature maps beside pyradiomics, in CPU seconds on one thread. It takes about two minutes."""

import time

import numpy as np
import SimpleITK as sitk

from benchmarks.common import print_table
from benchmarks.radiomics import large_lesion, millilitres
from lobewise.radiomics import extract_maps
from tests.reference.cases import nearest_voxels
from tests.reference.peer import Peer

VOXELS = 2000
JOBS = {
    "Five of GLCM": {"glcm": ["Contrast", "Correlation", "JointEnergy", "JointEntropy", "Idm"]},
    "Two of first order, three of GLCM": {
        "firstorder": ["Mean", "Entropy"],
        "glcm": ["Contrast", "JointEntropy", "Idm"],
    },
    "One of each other class": {
        "firstorder": ["Median"],
        "glrlm": ["RunEntropy"],
        "glszm": ["ZoneEntropy"],
        "gldm": ["DependenceEntropy"],
        "ngtdm": ["Contrast"],
    },
}


def cpu_seconds(image: sitk.Image, mask: sitk.Image, params: dict) -> float:
    start = time.process_time()
    for _ in extract_maps(image, mask, params, threads=1):
        pass
    return time.process_time() - start


def main() -> None:
    name, image, large = large_lesion()
    small = nearest_voxels(large, VOXELS)
    # On the whole chest, most of our time for so few voxels would go on finding them.
    middle = np.argwhere(sitk.GetArrayViewFromImage(small)).mean(axis=0).astype(int)[::-1]
    box = tuple(slice(max(int(n) - 32, 0), int(n) + 32) for n in middle)
    given, rows = (image[box], small[box]), []
    with Peer() as peer:
        for job, classes in JOBS.items():
            params = {
                "setting": {"additionalInfo": False},
                "featureClass": classes,
                "voxelSetting": {"kernelRadius": 2},
            }
            theirs = peer.extract(*given, params, maps=True)
            equal = sum(
                np.allclose(*map(sitk.GetArrayFromImage, (ours, theirs[key])), 1e-6, 1e-9, True)
                for key, ours in extract_maps(*given, params)
            )
            seconds = float(np.median([cpu_seconds(*given, params) for _ in range(5)]))
            whole = cpu_seconds(image, large, params)
            rows.append([job, peer.cpu_seconds, seconds, peer.cpu_seconds / seconds, equal, whole])
    header = ["Five maps", "pyradiomics", "Lobewise", "Ratio", "Equal"]
    title = f"Maps at radius 2 of {VOXELS:,} voxels of {name}, in CPU seconds"
    print_table(title, [*header, f"Lobewise, {millilitres(large)} ml"], rows)


if __name__ == "__main__":
    main()
