"""Run pyradiomics or flash-radiomics. This file runs in the reference environment.

Each line of standard input is a JSON request, {image, mask, params, maps}, and is answered by a
line {features, diagnostics, seconds, cpu_seconds} or {error}. With `maps`, each feature is the name
of a file. Reading and writing the files is not timed.
"""

import importlib
import json
import logging
import os
import sys
import time
import warnings

import SimpleITK as sitk


def saved(name: str, feature) -> float | str:
    if not isinstance(feature, sitk.Image):
        return float(feature)
    sitk.WriteImage(feature, f"{name}.mha")
    return f"{name}.mha"


def main(package: str) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever the peer prints must not mix with the answers.
    warnings.simplefilter("ignore")
    extractor = importlib.import_module(f"{package}.featureextractor").RadiomicsFeatureExtractor
    logging.disable(logging.WARNING)
    for line in sys.stdin:
        request = json.loads(line)
        image, mask = sitk.ReadImage(request["image"]), sitk.ReadImage(request["mask"])
        try:
            engine = extractor(request["params"])
            start, cpu_start = time.perf_counter(), time.process_time()
            found = engine.execute(image, mask, **({"voxelBased": True} if request["maps"] else {}))
            answer = {
                "seconds": time.perf_counter() - start,
                "cpu_seconds": time.process_time() - cpu_start,
                "diagnostics": {k: found.pop(k) for k in list(found) if "diagnostics" in k},
                "features": {k: saved(k, v) for k, v in found.items()},
            }
        except (ValueError, IndexError) as error:
            answer = {"error": repr(error)}
        print(json.dumps(answer, default=float), file=answers, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
