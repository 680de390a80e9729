"""Our walk over a file's elements finds what pydicom finds, in pydicom's own odd samples."""

from pathlib import Path

import pydicom
import pytest

from lobewise.errors import DeclinedError
from lobewise.volume.elements import walk
from lobewise.volume.header import HEADER_TAGS, IDENTITY_KEYWORDS, read_header
from lobewise.volume.values import Values
from tests.support.dicom import encode, scout

SAMPLES = Path(pydicom.__file__).with_name("data")
BROKEN = {"MR_truncated.dcm", "rtplan_truncated.dcm", "no_meta.dcm", "ExplVR_BigEndNoMeta.dcm"}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_same_identity_and_pixel_bytes_as_pydicom():
    paths = sorted(path for path in SAMPLES.glob("*_files/*.dcm") if path.name not in BROKEN)
    assert len(paths) > 60
    for path in paths:
        dataset, file = pydicom.dcmread(path, force=True), walk(path.read_bytes(), HEADER_TAGS)
        values = Values.from_file(file)
        for keyword in [*IDENTITY_KEYWORDS.values(), "SOPInstanceUID"]:
            expected = str(dataset.get(keyword) or "").strip()
            assert values.text(keyword).rstrip("=") == expected, (path.name, keyword)
        assert values.binary("Rows") == dataset.get("Rows"), path.name
        assert bytes(file.elements.get(0x7FE00010, b"")) == dataset.get("PixelData", b""), path.name


def test_a_walk_can_stop_before_the_damage():
    cut = encode(scout(StudyInstanceUID="1.2.3"))[:-100]
    with pytest.raises(DeclinedError, match="truncated"):
        read_header(cut)
    values = Values.from_file(walk(cut, HEADER_TAGS, last_tag=0x0020000E))
    assert values.text("StudyInstanceUID") == "1.2.3"
