"""One fit, in a process of its own: its arguments are a folder, which holds cohort.csv and
options.json, and its niceness.

It tells its progress and its end as lines of JSON, and stops once no one reads them.
"""

import json
import os
import sys
from pathlib import Path


def tell(**message: object) -> None:
    print(json.dumps(message), flush=True)


def main(folder: Path, niceness: int) -> None:
    os.nice(niceness)  # Before the slow imports.
    from lobewise.errors import DeclinedError
    from lobewise.fitting.options import FitOptions, Method, reporting
    from lobewise.fitting.run import fit

    given = json.loads((folder / "options.json").read_text(encoding="utf-8"))
    given["class_names"] = tuple(given["class_names"])
    options = FitOptions(label="outcome", methods=(Method.HUANG, Method.WU), **given)
    track = reporting(lambda stage, done, total: tell(stage=stage, done=done, total=total))
    try:
        result = fit(folder / "cohort.csv", folder / "out", options, track)
    except DeclinedError as refusal:
        tell(error=str(refusal))
    else:
        tell(notes=result.notes, models=list(result.models))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
