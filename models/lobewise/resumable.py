"""Measure one scan of many, and keep the result, so that an interrupted run goes on from there."""

import glob
import json
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from lobewise import __version__
from lobewise.analysis import Analysis, Models, analyze
from lobewise.diagnosis.revision import clinical_values
from lobewise.diagnosis.scoring import ADULT_YEARS
from lobewise.errors import DeclinedError
from lobewise.profiles.row import ScanStatus, report_row
from lobewise.report.model import ReaderInput
from lobewise.report.signs import Sign, SignSource, Value, confirm
from lobewise.volume.reading import files_under

MAX_CRASHES = 2
# An adult's lungs on CT, from breathing out to emphysema, and the smaller lung's usual share.
LUNGS_ML, SMALLER_LUNG_SHARE = (1500, 9000), 0.3


class Measured(BaseModel):
    """What a cohort needs of one scan. `doubts` are about its masks, and `warnings` the rest."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    key: str = ""
    crashes: int = 0
    status: ScanStatus
    reason: str = ""
    doubts: list[str] = []
    warnings: list[str] = []
    row: dict[str, Value] = {}
    # A suggested sign is unknown to a site's model when it is applied, so it stands apart here too.
    signs: dict[str, Value] = {}
    suggested: dict[str, Value] = {}
    clinical: dict[str, Value] = {}
    features: dict[str, float] = {}
    texture_slices: list[dict[str, float]] = []

    def answers(self, given: dict[str, Value]) -> dict[str, Value]:
        """The known signs and clinical values. A reader's, in `given`, overrule the scan's."""
        given = {name: value for name, value in given.items() if value is not None}
        automatic = {n: Sign(value=v, source=SignSource.MEASURED) for n, v in self.signs.items()}
        signs = {name: sign.value for name, sign in confirm(automatic, given).items()}
        return {
            n: value for n, value in (self.clinical | given | signs).items() if value is not None
        }


def scan_key(
    scan: Path | tuple[Path, ...], mask: Path | None, models: Models, *settings: object
) -> str:
    """A digest that changes with any of the scan's files, the models or the settings."""
    files = [*(scan if isinstance(scan, tuple) else files_under(scan)), *([mask] if mask else [])]
    for header in [file for file in files if file.suffix.lower() in (".mhd", ".nhdr")]:
        files += sorted(header.parent.glob(f"{glob.escape(header.stem)}.*raw*"))  # its voxels
    versions = [__version__, models.networks.versions, models.diagnosis.versions, models.prevalence]
    identity = json.dumps([versions, list(map(_stamp, files)), settings], default=str)
    return sha256(identity.encode()).hexdigest()[:32]


def _stamp(file: Path) -> object:
    try:
        return file.resolve(), (status := file.stat()).st_size, status.st_mtime_ns
    except OSError:
        return None


def read_measured(record: Path) -> Measured | None:
    try:
        return Measured.model_validate_json(record.read_bytes())
    except (FileNotFoundError, ValidationError):  # Not yet measured, or cut off while writing.
        return None


def measure_once(
    scan: Path | tuple[Path, ...],
    mask: Path | None,
    models: Models,
    record: Path,
    key: str,
    keep: Callable[[Analysis, Measured], None] | None = None,
) -> Measured:
    """The result in `record` if it has this key, or else a new one, which `keep` may add to.

    A refusal is not kept, since the user may mend its cause. What `keep` cannot write is raised.
    """
    earlier, crashes = read_measured(record), 0
    if earlier and earlier.key == key:
        crashes = earlier.crashes
        if not 0 < crashes < MAX_CRASHES:
            return earlier
    # This stays only if the process dies, so that one scan cannot stop every run.
    reason = f"The process died on it, perhaps for lack of memory. To try again, delete {record}."
    _write(Measured(key=key, crashes=crashes + 1, status=ScanStatus.FAILED, reason=reason), record)
    analysis = None
    try:
        analysis = analyze(scan, models, mask)
        measured = _describe(analysis, key)
        if keep:
            keep(analysis, measured)
    except BaseException as error:
        record.unlink(missing_ok=True)
        if isinstance(error, DeclinedError):
            return Measured(status=ScanStatus.DECLINED, reason=str(error))
        if not isinstance(error, Exception) or (analysis and isinstance(error, OSError)):
            raise
        reason = f"{type(error).__name__}. `lobewise analyze` on this scan shows more."
        return Measured(status=ScanStatus.FAILED, reason=f"The analysis failed with {reason}")
    _write(measured, record)
    return measured


def _write(measured: Measured, record: Path) -> None:
    record.write_text(measured.model_dump_json(), encoding="utf-8")


def _describe(analysis: Analysis, key: str) -> Measured:
    report, status, reason = analysis.report, ScanStatus.ANALYSED, ""
    if report.coverage == "partial":
        status, reason = ScanStatus.PARTIAL, "The scan misses too much of the lungs."
    elif report.patient.age_years is not None and report.patient.age_years < ADULT_YEARS:
        status, reason = ScanStatus.CHILD, f"The patient is under {ADULT_YEARS}."
    by_source = {
        source: {name: sign.value for name, sign in report.signs.items() if sign.source is source}
        for source in SignSource
    }
    doubts = [*analysis.segmentation.warnings, *_unusual(analysis)]
    return Measured(
        key=key,
        status=status,
        reason=reason,
        doubts=doubts,
        warnings=[warning for warning in report.warnings if warning not in doubts],
        row=report_row(report),
        signs=by_source[SignSource.MEASURED],
        suggested=by_source[SignSource.SUGGESTED],
        clinical=clinical_values(report.patient, ReaderInput()),
        features=analysis.features,
        texture_slices=analysis.texture_slices,
    )


def _unusual(analysis: Analysis) -> list[str]:
    """What a faulty mask often looks like, though a sound one can too."""
    report, found = analysis.report, []
    total, lungs = report.lungs.volume_ml, (report.left_lung, report.right_lung)
    if report.coverage == "partial":
        return []
    if not LUNGS_ML[0] <= total <= LUNGS_ML[1]:
        found.append(f"The lungs hold {total:,.0f} ml, which is unusual.")
    if any(lung and lung.volume_ml < SMALLER_LUNG_SHARE * total for lung in lungs):
        found.append("One lung is much smaller than the other.")
    if (report.lungs.lesion_percent or 0) > 50:
        found.append("Over half of the lungs is lesion, so their outline is less certain.")
    return found
