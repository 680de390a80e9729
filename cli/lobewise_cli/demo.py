"""Play the PACS and the workstation against a service of the demo's own."""

import os
import shlex
import socket
import subprocess
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import httpx
from pydicom import dcmread
from pydicom.dataset import FileMetaDataset
from pydicom.uid import UID
from pynetdicom import AE

from lobewise.errors import DeclinedError
from lobewise.report.model import Report
from lobewise.volume.dicom import read_headers
from lobewise.volume.header import InstanceHeader
from lobewise_cli.roles import command
from lobewise_cli.summary import print_summary
from lobewise_services.access.bootstrap import new_secret
from lobewise_services.delivery.transports import disable_nagle, reserve_responses
from lobewise_services.store.database import make_private_folder

PHANTOM_SPACING_MM = (0.8, 0.8, 1.25)
FORMS = ("report.pdf", "report.txt", "features.csv", "sr.dcm", "seg.dcm")
# Any other setting could lead the demo to a real database or a real PACS.
INHERITED = (
    "LOBEWISE_DEVICE",
    "LOBEWISE_WEIGHTS_DIR",
    "LOBEWISE_MODELS_DIR",
    "LOBEWISE_PREVALENCE",
)
START_TIMEOUT_S = 300


def run_demo(series: Path | None, out: Path) -> None:
    if series and not series.exists():
        raise DeclinedError(f"{series} does not exist")
    headers = find_files(series) if series else {}
    if not out.is_dir():
        make_private_folder(out)
    folder = Path(mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=out))
    with ExitStack() as stack:
        print("Starting the service.", flush=True)
        service = stack.enter_context(started(folder))
        if series is None:
            print("Making a SYNTHETIC PHANTOM, which is not a patient.", flush=True)
            headers = write_phantom(Path(stack.enter_context(TemporaryDirectory())))
        service.wait_until_ready()
        print(f"Sending {len(headers)} files by C-STORE.", flush=True)
        uids = send(service.dicom_port, headers)
        print("Analysing. The first run after an install also compiles kernels.", flush=True)
        sent_at = time.monotonic()
        for uid in uids:
            body = service.wait_for_report(uid)
            print(f"\nReported {time.monotonic() - sent_at:.1f} s after the last slice.\n")
            print_summary(Report.model_validate_json(body))
            results = service.download(uid, body, folder / uid if len(uids) > 1 else folder)
            print(f"\nThe report is {results / 'report.pdf'}, with its other forms beside it.")
    if series is None:
        print("These are the figures of a synthetic phantom.")
    print(f"To see it in a browser: lobewise serve --data-dir {shlex.quote(str(folder / 'data'))}")


def find_files(path: Path) -> dict[Path, InstanceHeader]:
    files = [path] if path.is_file() else sorted(each for each in path.rglob("*") if each.is_file())
    headers, problems = read_headers(files)
    for problem in problems:
        print(problem)
    return {file: header for file, header in headers.items() if header.sop_class_uid}


def write_phantom(folder: Path) -> dict[Path, InstanceHeader]:
    from lobewise.phantom.chest import make_phantom
    from lobewise.phantom.series import write_series

    write_series(make_phantom(spacing_xyz_mm=PHANTOM_SPACING_MM).volume, folder)
    return find_files(folder)


def send(port: int, headers: dict[Path, InstanceHeader]) -> list[str]:
    """Store the files as they are, and return the studies that took any."""
    entity, studies, refusals = AE("DEMO"), [], []
    # pydicom quotes the values that it dislikes, and they may be a patient's.
    with warnings.catch_warnings(action="ignore"):
        for context in {(h.sop_class_uid, h.transfer_syntax_uid) for h in headers.values()}:
            entity.add_requested_context(*context)
        association = entity.associate("127.0.0.1", port)
        if not association.is_established:
            raise DeclinedError("the service accepts none of these kinds of file")
        disable_nagle(association)
        reserve_responses(association)
        for file, header in headers.items():
            try:
                dataset = dcmread(file, force=True)
                dataset.file_meta = FileMetaDataset()
                dataset.file_meta.TransferSyntaxUID = UID(header.transfer_syntax_uid)
                answer = association.send_c_store(dataset)
            except (ValueError, AttributeError):
                refusals.append("it lacks a UID, or its transfer syntax is not accepted")
                continue
            if answer.get("Status") == 0:
                studies.append(header.identity.study_instance_uid)
            else:
                refusals.append(answer.get("ErrorComment", "there was no answer"))
        association.release()
    if not studies:
        raise DeclinedError(f"no file was stored: {refusals[0]}")
    if refusals:
        print(f"{len(refusals)} files were refused, the first because {refusals[0]}.")
    return list(dict.fromkeys(studies))


class DemoService:
    def __init__(
        self, process: subprocess.Popen[bytes], http: httpx.Client, dicom_port: int, log: Path
    ) -> None:
        self.process, self.http, self.dicom_port, self.log = process, http, dicom_port, log

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT_S
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError, ConnectionError):
                if self.http.get("/readyz").is_success:
                    socket.create_connection(("127.0.0.1", self.dicom_port)).close()
                    return
            time.sleep(0.1)
        last_line = self.log.read_text().strip().rpartition("\n")[2]
        raise DeclinedError(f"the service did not start; {self.log} ends: {last_line}")

    def wait_for_report(self, uid: str) -> bytes:
        while True:
            answer = self.http.get(f"/api/v1/studies/{uid}/report", params={"wait": 30})
            if answer.status_code == httpx.codes.OK:
                return answer.content
            if answer.status_code != httpx.codes.ACCEPTED:
                raise DeclinedError(answer.json()["detail"])

    def download(self, uid: str, report: bytes, folder: Path) -> Path:
        folder.mkdir(exist_ok=True)
        (folder / "report.json").write_bytes(report)
        for name in FORMS:
            answer = self.http.get(f"/api/v1/studies/{uid}/{name}").raise_for_status()
            (folder / name).write_bytes(answer.content)
        return folder


@contextmanager
def started(folder: Path) -> Iterator[DemoService]:
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as other,
    ):
        dicom_port, http_port = one.getsockname()[1], other.getsockname()[1]
    token, log = new_secret(), folder / "service.log"
    environment = {
        name: value
        for name, value in os.environ.items()
        if name.upper() in INHERITED or not name.upper().startswith("LOBEWISE_")
    }
    environment |= {
        "LOBEWISE_DATA_DIR": str(folder / "data"),
        "LOBEWISE_DICOM_PORT": str(dicom_port),
        "LOBEWISE_HTTP_PORT": str(http_port),
        "LOBEWISE_API_TOKEN": token,
        "LOBEWISE_QUIET_S": "3",  # Here it is known that nothing more will come.
    }
    http = httpx.Client(
        base_url=f"http://127.0.0.1:{http_port}",
        headers={"Authorization": f"Bearer {token}"},
        timeout=120,
        trust_env=False,
    )
    # Leaving closes the service's standard input, which stops it, and waits for it to end.
    with (
        log.open("w") as output,
        subprocess.Popen(
            command("serve", "demo"),
            env=environment,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
        ) as process,
        http,
    ):
        yield DemoService(process, http, dicom_port, log)
