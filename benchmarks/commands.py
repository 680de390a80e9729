"""Whole commands with their start-up. `radiomics` and `fit` have benchmarks of their own."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import update

from benchmarks.api import FIRST_ID, fill
from benchmarks.common import print_table, sample_series, watched
from lobewise.phantom.chest import make_phantom
from lobewise.segmentation.tasks import LESIONS
from lobewise.volume.nifti import write_nifti
from lobewise_services.store.tables import Study
from recipes.segmentation.folders import write_index, write_scan
from tests.support import stores


def labelled_folder(folder: Path, scans: int) -> Path:
    chest = make_phantom(seed=7, spacing_xyz_mm=(0.7, 0.7, 1.25))
    entry = write_scan(folder, "chest", chest.volume, (chest.lobes > 0) + chest.lesions)
    write_index(folder, LESIONS, [entry | {"patient": n} for n in range(scans)])
    return folder


def store_with_outcomes(folder: Path, patients: int) -> Path:
    with closing(stores.open_store(folder)) as store:
        fill(store, patients)
        with store.write() as session:
            shared = store.folder(session.get(Study, 1).folder).path
            session.execute(update(Study).where(Study.id >= FIRST_ID).values(outcome="COVID-19"))
        for number in range(FIRST_ID, FIRST_ID + patients):
            copy = store.folder(f"{number:032x}").path
            copy.parent.mkdir(exist_ok=True)
            copy.symlink_to(shared)
    return store.root


def cases(work: Path) -> list[tuple[str, str]]:
    (work / "signs.json").write_text('{"ground_glass": true, "fever": true}')
    thick = make_phantom(seed=7, spacing_xyz_mm=(0.7, 0.7, 8)).volume
    write_nifti(work / "thick.nii.gz", thick.hu, thick.grid)
    series = sample_series(work)
    found = [
        ("", "--help"),
        ("", "score signs.json"),
        ("", "token create reader --role reader"),
        (series.name, f"analyze {series} --out results"),
        (f"NIfTI, {len(thick.hu)} slices", "analyze thick.nii.gz --out results"),
    ]
    for patients in (200, 2000):
        store = store_with_outcomes(work / f"store-{patients}", patients)
        found.append((f"{patients:,} patients", f"cohort export --data-dir {store}"))
    for scans in (1, 10):
        folder = labelled_folder(work / f"scans-{scans}", scans)
        common = f"{folder} --network lesions --out {folder}/out"
        found.append((f"{scans} x 256 slices, 10 steps", f"train {common} --steps 10 --batch 1"))
        found.append((f"{scans} x 256 slices", f"evaluate {common}"))
    return found


def main() -> None:
    rows = []
    with TemporaryDirectory() as work:
        for given, words in cases(Path(work)):
            command = [sys.executable, "-m", "lobewise_cli", *words.split()]
            process = subprocess.Popen(command, cwd=work, stdout=subprocess.DEVNULL)
            with watched(process.pid, interval_s=0.05) as usage:
                if process.wait():
                    raise SystemExit(f"{words} failed")
            rows.append([f"`lobewise {words.split()[0]}`", given, usage.seconds, usage.peak_gb])
    print_table("Whole commands", ["Command", "Input", "Seconds", "Peak GB"], rows)


if __name__ == "__main__":
    main()
