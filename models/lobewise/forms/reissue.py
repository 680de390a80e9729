"""An analysis' evidence under corrected details, with no images needed."""

from pathlib import Path

from pydicom import dcmread

from lobewise.forms.evidence import Evidence
from lobewise.forms.instance import common_arguments, finish, with_usable_uids
from lobewise.report.model import Report
from lobewise.volume.header import PatientStudy


def reissue_evidence(old: Path, new: Path, report: Report, identity: PatientStudy) -> None:
    """Write to `new` those files of `old` that name the patient. The SEG gets `report`'s UIDs."""
    evidence = Evidence.model_validate_json((old / "evidence.json").read_bytes())
    assert evidence.source is not None
    assert evidence.seg is not None
    source = evidence.source.model_copy(update={"identity": identity})
    usable = with_usable_uids(source)
    own = common_arguments("SEG", report, usable)
    seg = dcmread(old / "seg.dcm")
    seg.SOPInstanceUID = seg.file_meta.MediaStorageSOPInstanceUID = own["sop_instance_uid"]
    seg.SeriesInstanceUID = own["series_instance_uid"]
    seg.SeriesNumber, seg.InstanceNumber = own["series_number"], own["instance_number"]
    seg.SeriesDescription = own["series_description"]
    seg.ContentDate = seg.SeriesDate = own["content_date"]
    seg.ContentTime = seg.SeriesTime = own["content_time"]
    finish(seg, usable).save_as(new / "seg.dcm", enforce_file_format=True)
    uids = {"series_instance_uid": seg.SeriesInstanceUID, "sop_instance_uid": seg.SOPInstanceUID}
    changed = {"source": source, "seg": evidence.seg.model_copy(update=uids)}
    (new / "evidence.json").write_text(
        evidence.model_copy(update=changed).model_dump_json(), encoding="utf-8"
    )
