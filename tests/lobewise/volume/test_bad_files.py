"""Broken and hostile files get a clear refusal, and cost little."""

import contextlib
import gzip
import struct
import tracemalloc

import imagecodecs
import numpy as np
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate, get_frame

from lobewise.errors import DeclinedError
from lobewise.phantom.series import make_datasets
from lobewise.volume.dicom import load_series
from lobewise.volume.header import read_header
from lobewise.volume.nifti import write_nifti
from lobewise.volume.reading import read_volume
from lobewise.volume.stack import build_stack
from tests.support.dicom import (
    block,
    deeply_nested,
    deflate_bomb,
    encode,
    enhanced,
    mutations,
    part10,
    read_series,
    save,
    transcode,
)

BLOCK = block((12, 14, 18))
COMPRESSED = [uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless]
CAP_BYTES = 64 << 20


@contextlib.contextmanager
def declined_cheaply(reason):
    tracemalloc.start()
    try:
        with pytest.raises(DeclinedError, match=reason):
            yield
        assert tracemalloc.get_traced_memory()[1] < CAP_BYTES
    finally:
        tracemalloc.stop()


def rewrite_frame(dataset, change):
    frame = get_frame(dataset.PixelData, 0, number_of_frames=1)
    dataset.PixelData = encapsulate([change(frame)])
    return dataset


def one_image(**attributes):
    return make_datasets(block((1, 14, 18)), **attributes)[0]


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (deflate_bomb, "expands past the limit"),
        (deeply_nested, "nests deeper"),
        (lambda: part10(b"\x09\0\x10\0OB\0\0\xf0\xff\xff\xff" + bytes(99)), "truncated"),
        (lambda: encode(one_image(Rows=65535, Columns=65535)), "65535 x 65535 pixels"),
        (lambda: encode(one_image(NumberOfFrames=2**31 - 1)), "slices; the limit"),
        (lambda: encode(one_image(Rows=4096, Columns=4096, NumberOfFrames=200)), "GiB"),
        (lambda: encode(one_image(Rows=4096, Columns=4096)), "shorter than"),
    ],
)
def test_a_hostile_header_is_refused_cheaply(tmp_path, make, reason):
    (tmp_path / "image.dcm").write_bytes(make())
    with declined_cheaply(reason):
        read_volume(tmp_path)


def test_millions_of_empty_items_are_refused():
    items = b"\x08\0\x40\x11SQ\0\0" + b"\xff" * 4 + b"\xfe\xff\0\xe0\0\0\0\0" * 3_000_000
    with pytest.raises(DeclinedError, match="more elements"):
        read_header(part10(items))


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGLosslessSV1])
def test_an_image_cut_anywhere_is_never_taken_for_a_slice(syntax):
    data = encode(transcode(one_image(), syntax))
    for length in range(len(data)):
        with contextlib.suppress(DeclinedError):
            assert not read_header(data[:length]).frames


def test_too_many_slices_are_refused_on_headers():
    header = read_header(encode(one_image()))
    [frame] = header.frames
    planes = (frame.plane.model_copy(update={"position_mm": (0, 0, k / 5)}) for k in range(5001))
    frames = [frame.model_copy(update={"plane": plane}) for plane in planes]
    with pytest.raises(DeclinedError, match="5001 slices; the limit is 5000"):
        build_stack([header.model_copy(update={"frames": (frame,)}) for frame in frames])


def test_a_series_of_tiny_files_that_decode_to_gigabytes_is_refused_cheaply(tmp_path):
    blank = imagecodecs.jpegls_encode(np.zeros((4096, 4096), np.uint16))
    datasets = [transcode(d, uid.JPEGLSLossless) for d in make_datasets(block((60, 14, 18)))]
    for dataset in datasets:
        rewrite_frame(dataset, lambda _: blank).Rows = dataset.Columns = 4096
    save(datasets, tmp_path)
    with declined_cheaply("times its size on disk"):
        read_volume(tmp_path)


@pytest.mark.parametrize(
    ("syntax", "size"),
    [
        (uid.JPEGLosslessSV1, ">HH"),
        (uid.JPEGLSLossless, ">HH"),
        (uid.JPEG2000Lossless, ">LL"),
    ],
)
def test_a_code_stream_that_claims_a_huge_image_is_refused_cheaply(tmp_path, syntax, size):
    def enlarge(frame):
        stated = struct.pack(size, *((14, 18) if size == ">HH" else (18, 14)))
        assert stated in frame
        return frame.replace(stated, struct.pack(size, 60000, 60000))

    save([rewrite_frame(transcode(d, syntax), enlarge) for d in make_datasets(BLOCK)], tmp_path)
    with declined_cheaply("corrupt"):
        read_volume(tmp_path)


def test_rle_that_runs_past_its_image_is_refused_cheaply(tmp_path):
    runs = b"\x81\0" * 600_000
    frame = struct.pack("<16L", 2, 64, 64 + len(runs), *[0] * 13) + runs * 2
    datasets = [transcode(dataset, uid.RLELossless) for dataset in make_datasets(BLOCK)]
    save([rewrite_frame(dataset, lambda _: frame) for dataset in datasets], tmp_path)
    with declined_cheaply("corrupt"):
        read_volume(tmp_path)


@pytest.mark.parametrize("syntax", COMPRESSED, ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"], ids=["cut", "cut and closed"])
def test_one_corrupt_image_counts_as_missing(tmp_path, syntax, ending):
    volume = block((12, 48, 40))
    datasets = [transcode(dataset, syntax) for dataset in make_datasets(volume)]
    rewrite_frame(datasets[5], lambda frame: frame[: len(frame) // 8] + ending)
    read = read_series(save(datasets, tmp_path))
    assert "corrupt pixel data were left out (1)" in read.warnings[0]
    assert np.abs(read.hu[5] - volume.hu[[4, 6]].mean(axis=0)).max() <= 0.5
    assert datasets[5].SOPInstanceUID not in [s.sop_instance_uid for s in read.source.slices]


def test_a_blank_frame_in_a_multi_frame_image_counts_as_missing(tmp_path):
    datasets = make_datasets(BLOCK)
    datasets[5].PixelData = bytes(len(datasets[5].PixelData))
    volume = read_series(save([enhanced(datasets)], tmp_path))
    assert [s.frame_number for s in volume.source.slices] == [1, 2, 3, 4, 5, *range(7, 13)]
    assert volume.hu[5].max() > 0


def test_one_truncated_file_is_left_out_and_mentioned(tmp_path):
    paths = save(make_datasets(BLOCK), tmp_path)
    paths[5].write_bytes(paths[5].read_bytes()[:-50])
    volume = read_volume(tmp_path)
    assert len(volume.hu) == 12
    assert "truncated" in volume.warnings[0]
    assert "bridged" in volume.warnings[1]


def test_a_nifti_bomb_is_refused_cheaply(tmp_path):
    write_nifti(path := tmp_path / "scan.nii", BLOCK.hu, BLOCK.grid)
    header = bytearray(path.read_bytes()[:352])
    header[42:48] = struct.pack("<3h", 1024, 1024, 1000)
    megabyte = gzip.compress(b"\1" * 2**20)
    (path := tmp_path / "bomb.nii.gz").write_bytes(gzip.compress(header) + megabyte * 2000)
    with declined_cheaply("times its size on disk"):
        read_volume(path)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "syntax",
    [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, *COMPRESSED],
    ids=lambda syntax: syntax.keyword,
)
def test_fuzzed_series_are_read_or_declined(tmp_path, syntax):
    data = encode(transcode(enhanced(make_datasets(BLOCK)), syntax))
    path, outcomes = tmp_path / "series.dcm", set()
    for mutant in mutations(data, 150):
        path.write_bytes(mutant)
        try:
            volume = load_series({path: read_header(path)})
            assert volume.hu.shape == volume.grid.shape_zyx
            assert volume.grid.voxel_ml > 0
            outcomes.add("read")
        except DeclinedError:
            outcomes.add("declined")
    assert outcomes == {"read", "declined"}
