"""Run pyradiomics or flash-radiomics. This file runs in the reference environment.

Each line of standard input is a JSON request, {image, mask, params}, and is answered by a line
{features, seconds} or {error}. Reading the files is not timed.
"""

import importlib
import json
import logging
import os
import sys
import time
import warnings

import SimpleITK as sitk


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
            start = time.perf_counter()
            found = engine.execute(image, mask)
            seconds = time.perf_counter() - start
            features = {k: float(v) for k, v in found.items() if not k.startswith("diagnostics")}
            answer = {"features": features, "seconds": seconds}
        except (ValueError, IndexError) as error:
            answer = {"error": repr(error)}
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
