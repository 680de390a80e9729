"""`lobewise fit` as a whole process, with all its folds and 1,000 bootstraps.

The cohorts are simulated, with Huang's 89 and 65 patients and 1,316 features, and Wu's 14.
"""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import print_table, timed, watched
from lobewise.diagnosis.loading import load_diagnosis_models
from lobewise.diagnosis.scoring import score
from lobewise.report.signs import confirm
from tests.support.cohorts import simulate, write_csv

TARGET_S = 300


def fit(folder: Path, title: str, columns: dict, *options: str) -> list[object]:
    table, out = write_csv(columns, folder / "cohort.csv"), folder / "models"
    command = [sys.executable, "-m", "lobewise_cli", "fit", table, "--label", "diagnosis"]
    with watched(interval_s=0.1) as usage:
        subprocess.run([*command, "--out", out, *options], check=True, capture_output=True)
    radscore = json.loads((out / "validation.json").read_text())["radiomics_only"]
    interval = "{:.2f} to {:.2f}".format(*radscore["auc_interval"])
    corrected = radscore["bootstrap"]["corrected_auc"]
    aucs = [radscore["apparent_auc"], corrected, radscore["auc"], interval]
    return [title, usage.seconds, usage.peak_gb, *aucs]


def main() -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        planted = simulate(features=1316)
        rows = [
            fit(folder, "154 patients, noise", simulate(features=1316, effect=0)),
            fit(folder, "154 patients, three real features", planted),
        ]
        models = load_diagnosis_models(folder / "models")
        load_s = timed(lambda: load_diagnosis_models(folder / "models"))
        features = {f: planted[f][0] for model in models.files.values() for f in model.features}
        signs = confirm({}, {"ground_glass": True})
        score_s = timed(lambda: score(signs, {}, features, models), repeats=21)
        tenfold = simulate(890, 650, features=1316)
        rows.append(fit(folder, "1,540 patients, 100 bootstraps", tenfold, "--bootstraps", "100"))
    print_table(
        f"lobewise fit (target for 154 patients: {TARGET_S} s); AUCs of the Radscore",
        ["Cohort", "Seconds", "Peak GB", "Apparent", "Corrected", "Headline", "95% interval"],
        rows,
    )
    print_table(
        "Applying a site's eight models",
        ["Step", "Milliseconds"],
        [["Load and check the files", 1000 * load_s], ["Score one study", 1000 * score_s]],
    )


if __name__ == "__main__":
    main()
