"""python -m recipes.segmentation.average FIRST SECOND OUT

Writes OUT/lobes, halfway between a lobe network and the same one after further training. The mean
keeps much of what either does better.
"""

import json
import sys
from pathlib import Path

from lobewise.segmentation.bundle import METADATA, read_bundle, write_bundle
from lobewise.segmentation.tasks import LOBES


def main(first: Path, second: Path, out: Path) -> None:
    bundles = [first / LOBES.name, second / LOBES.name]
    network, further = (read_bundle(bundle, LOBES) for bundle in bundles)
    for ours, theirs in zip(network.parameters(), further.parameters(), strict=True):
        ours.data.lerp_(theirs.data, 0.5)
    runs = [json.loads((bundle / METADATA).read_text())["training"] for bundle in bundles]
    write_bundle(out / LOBES.name, LOBES, network, {"training": {"mean_of": runs}})


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
