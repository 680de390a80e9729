"""The API requests on one study, through `lobewise serve`, for a small and a large series."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import print_table
from lobewise.phantom.chest import make_phantom
from lobewise.phantom.series import write_series
from lobewise.volume.nifti import write_nifti
from lobewise_services.delivery.transports import multipart
from tests.support.service import Service

SLICES_MM = (8, 0.32)


def visit(service: Service, uid: str, files: list[Path], mask: Path) -> dict[str, float]:
    """The seconds of each request, the first time that it is made of this study."""
    study, seconds = f"/api/v1/studies/{uid}", {}

    def ask(name: str, method: str, address: str, **options):
        start = time.perf_counter()
        answer = service.http.request(method, address, **options).raise_for_status()
        seconds[name] = time.perf_counter() - start
        return answer

    def next_version(after: str, version: int):
        address = f"{study}/report?version={version}&wait=100"
        return ask(f"{after}, then until its report", "GET", address)

    headers, body = multipart(files)
    ask("STOW-RS", "POST", "/dicomweb/studies", content=body, headers=headers)
    lesions = next_version("STOW-RS", 1).json()["lesions"]
    forms = {
        name: ask(f"`GET {name}`", "GET", f"{study}/{name}").content
        for name in ("report.pdf", "sr.dcm", "seg.dcm", "features.csv")
    }
    for plane in ("axial", "sagittal"):
        ask(f"One {plane} slice", "GET", f"{study}/view/{plane}/100")
    point = dict(zip("xyz", lesions[-1]["point_mm"], strict=True))
    ask("A lesion's size", "GET", f"{study}/view/lesion", params=point)
    ask("Dropping a lesion", "DELETE", f"{study}/lesions", params=point)
    answer = next_version("Dropping a lesion", 2)
    for version, (kind, body) in enumerate(
        {"SEG": forms["seg.dcm"], "NIfTI": mask.read_bytes()}.items(), 3
    ):
        seen = {"If-Match": answer.headers["etag"]}
        ask(f"A {kind} mask", "PUT", f"{study}/lesions", content=body, headers=seen)
        answer = next_version(f"A {kind} mask", version)
    ask("`PUT signs`", "PUT", f"{study}/signs", json={"halo": True})
    ask("`PUT clinical`", "PUT", f"{study}/clinical", json={"fever": True})
    ask("Signing", "POST", f"{study}/verify")
    ask("`PUT outcome`", "PUT", f"{study}/outcome", json={"outcome": "COVID-19"})
    ask("Retrying", "POST", f"{study}/retry")
    ask("Expediting", "POST", f"{study}/expedite")
    ask("The audit trail", "GET", "/api/v1/audit")
    service.wait_for(uid, "reported")
    ask("Erasing", "DELETE", study)
    return seconds


def main() -> None:
    columns = {}
    with TemporaryDirectory() as name, Service(Path(name, "service")) as service:
        for number, slice_mm in enumerate(SLICES_MM):
            chest = make_phantom(seed=7, spacing_xyz_mm=(0.7, 0.7, slice_mm))
            uid, folder = f"2.25.{number + 1}", Path(name, str(number))
            files = write_series(chest.volume, folder, StudyInstanceUID=uid)
            write_nifti(folder / "mask.nii.gz", chest.lesions, chest.volume.grid)
            columns[f"{len(files)} slices"] = visit(service, uid, files, folder / "mask.nii.gz")
    steps = next(iter(columns.values()))
    rows = [[step, *(seconds[step] for seconds in columns.values())] for step in steps]
    print_table("Seconds for each request", ["Request", *columns], rows)


if __name__ == "__main__":
    main()
