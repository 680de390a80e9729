"""How 0.1.0.tar.xz was made. It runs on release 0.1.0 (a4e7f2c) and imports that release's modules.

Copy it into a checkout of the release, and run `python -m tests.release.freeze` there. The archive
is never made again: a later release adds one of its own.

    sqlite/, postgresql/   `data/`, what the API answered, and for PostgreSQL a dump
    models/                from `lobewise fit` on a simulated cohort, with `scores.json` beside it
    weights/               the lesion network
    blank-weights/         the other two bundles, with zeros for weights, which compress to nothing
"""

import json
import shutil
import subprocess
import sys
import tarfile
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from safetensors.torch import load_file, save_file

from lobewise.phantom.chest import Phantom
from lobewise.segmentation.bundle import WEIGHTS
from lobewise.segmentation.networks import SHIPPED
from lobewise.volume.grid import Grid
from lobewise.volume.model import Volume
from lobewise_services.access.tokens import revoke_token
from lobewise_services.store import tables
from lobewise_services.store.forms import form_path
from tests.support.chests import true_segmentation
from tests.support.cohorts import simulate, write_csv
from tests.support.dicom import COARSE_MM, phantom
from tests.support.environment import program
from tests.support.gateway import Gateway, analysed, path, work
from tests.support.servers import Postgres

SCALE = 0.3  # The viewer's volume is on a 1 mm grid, so only a small chest makes a small file.
PACS = {"name": "pacs", "kind": "dicom", "site": "*", "ae_title": "PACS"}
PATIENT = {"PatientID": "P1", "IssuerOfPatientID": "north", "PatientBirthDate": "19600102"}
SIGNED_FORMS = ("report.pdf", "sr.dcm", "seg.dcm", "features.csv", "pdf.dcm")
BACKDATED_BY = datetime.now(UTC) - datetime(2025, 1, 6, tzinfo=UTC)


class Backdated(datetime):
    """So that what is due in the archive is due by any machine's clock."""

    @classmethod
    def now(cls, tz=None):
        return datetime.now(tz) - BACKDATED_BY


def small_chest(burden: float):
    """The phantom's own masks stand in for the networks, which know no chest this small."""
    chest = phantom(burden=burden)
    grid = Grid.from_spacing(chest.lobes.shape, tuple(SCALE * mm for mm in COARSE_MM), (0, 0, 0))
    return true_segmentation(Phantom(Volume(chest.volume.hu, grid), chest.lobes, chest.lesions))


def freeze_service(folder: Path, database_url: str | None) -> None:
    destinations = [PACS | {"host": "127.0.0.1", "port": 104}]  # Nothing delivers here.
    with Gateway(folder, database_url=database_url, destinations=destinations) as gateway:
        store = gateway.store
        tokens = {
            "reader": gateway.token("reader", site="north", name="Reader One"),
            "other_site": gateway.token("reader", site="south", name="Reader Two"),
            "revoked": gateway.token("operator", name="Former"),
        }
        revoke_token(store, "Former")
        reader, chest = gateway.client(tokens["reader"]), small_chest(2.0)
        prior = analysed(store, small_chest(1.0), StudyDate="20241201", **PATIENT)
        uid = analysed(store, chest, StudyDate="20241215", **PATIENT)
        point = reader.get(path(uid, "report")).json()["lesions"][-1]["point_mm"]
        at = dict(zip("xyz", point, strict=True))
        reader.delete(path(uid, "lesions"), params=at).raise_for_status()
        work(store, uid, chest)
        reader.put(path(uid, "signs"), json={"halo": True, "conclusion": 5}).raise_for_status()
        reader.put(path(uid, "clinical"), json={"fever": True}).raise_for_status()
        signed = reader.post(path(uid, "verify")).json()["version"]
        reader.put(path(uid, "outcome"), json={"outcome": "COVID-19"}).raise_for_status()

        routes = [path(prior), path(prior, "report"), path(uid), path(uid, "view")]
        routes += [path(uid, f"report?version={number}") for number in range(1, signed + 1)]
        slices = [path(uid, f"view/{plane}/30") for plane in ("axial", "coronal", "sagittal")]
        stored = {
            "uid": uid,
            "prior": prior,
            "signed_version": signed,
            "tokens": tokens,
            "answers": {each: reader.get(each).json() for each in [*routes, "/api/v1/changes"]},
            "slices": {each: sha256(reader.get(each).content).hexdigest() for each in slices},
            "signed_files": {
                name: sha256(form_path(store, uid, name).read_bytes()).hexdigest()
                for name in SIGNED_FORMS
            },
        }
    (folder / "stored.json").write_text(json.dumps(stored, indent=1))


def freeze_postgresql(folder: Path) -> None:
    with Postgres() as server:
        freeze_service(folder, server.url())
        command = [program("pg_dump"), "--inserts", "--no-owner", server.url()]
        lines = subprocess.check_output(command, text=True).splitlines(keepends=True)
    (folder / "dump.sql").write_text("".join(x for x in lines if not x.startswith(("\\", "--"))))


def freeze_models(root: Path) -> None:
    def lobewise(arguments: str) -> bytes:
        command = [sys.executable, "-m", "lobewise_cli", *arguments.split()]
        return subprocess.check_output(command, cwd=root)

    write_csv(simulate(features=5), root / "cohort.csv")
    lobewise("fit cohort.csv --label diagnosis --out fit --bootstraps 2 --repeats 1")
    (root / "models").mkdir()
    for file in (root / "fit").glob("*.json"):
        shutil.copy(file, root / "models")
    shutil.rmtree(root / "fit")
    (root / "cohort.csv").unlink()
    case = {"ground_glass": True, "halo": True, "distribution": "peripheral", "fever": True}
    case |= {"intralobular_reticulation": False, "bronchial_wall_thickening": False}
    (root / "case.json").write_text(json.dumps(case))
    (root / "scores.json").write_bytes(lobewise("score case.json --models-dir models"))


def freeze_weights(root: Path) -> None:
    shutil.copytree(SHIPPED / "lesions", root / "weights" / "lesions")
    for name in ("lungs", "lobes"):
        file = shutil.copytree(SHIPPED / name, root / "blank-weights" / name) / WEIGHTS
        save_file({key: each.clone().zero_() for key, each in load_file(file).items()}, file)


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    tables.datetime = Backdated
    with TemporaryDirectory() as temporary:
        root = Path(temporary)
        freeze_service(root / "sqlite", None)
        freeze_postgresql(root / "postgresql")
        freeze_models(root)
        freeze_weights(root)
        with tarfile.open(Path(__file__).with_name("0.1.0.tar.xz"), "w:xz", preset=8) as archive:
            archive.add(root, ".", filter=anonymous)
