"""The same image and mask, in every form, give the same features."""

import shutil
from itertools import permutations, product

import highdicom as hd
import numpy as np
import pytest
import SimpleITK as sitk
from matplotlib.path import Path as Polygon
from pydicom import Dataset, uid
from pydicom.sr.coding import Code

from lobewise.errors import DeclinedError
from lobewise.phantom.series import make_datasets
from lobewise.radiomics import extract, extract_labels
from lobewise.volume.contours import fill_polygons
from lobewise.volume.grid import Grid, bounding_box
from lobewise.volume.images import to_itk
from lobewise.volume.masks import read_mask
from lobewise.volume.model import Volume
from lobewise.volume.nifti import write_nifti
from tests.support import dicom

BLOCK = dicom.block()
BLOCK.hu[5, 4, 6] = -1500  # Other tools keep what lies below air.
PARAMS = {"imageType": {"Original": {}, "LoG": {"sigma": [1.0]}}}
FRAME = "1.2.3"
RING, CORE = np.zeros((2, *BLOCK.hu.shape), np.uint8)
RING[4:9, 3:11, 5:14] = 1
RING[4:7, 5:8, 7:10] = 0
CORE[6:12, 4:9, 6:11] = 1
IMAGE, MASK = to_itk(BLOCK.hu, BLOCK.grid), to_itk(RING, BLOCK.grid)


def features(image=IMAGE, mask=MASK, **options):
    return pytest.approx(extract(image, mask, PARAMS, **options), rel=1e-6)


def test_a_mask_of_any_crop_and_order_of_axes_lands_on_the_same_voxels(tmp_path):
    expected, cropped = features().expected, MASK[bounding_box(RING, 1)[::-1]]
    for order, flips in product(permutations(range(3)), product((False, True), repeat=3)):
        assert (
            extract(IMAGE, sitk.Flip(sitk.PermuteAxes(cropped, order), flips), PARAMS) == expected
        )
    larger = sitk.DICOMOrient(sitk.ConstantPad(MASK, (3, 0, 2), (1, 4, 0)), "LAS")
    sitk.WriteImage(larger, tmp_path / "mask.nii.gz")
    assert extract(IMAGE, tmp_path / "mask.nii.gz", PARAMS) == expected


@pytest.mark.parametrize("voxels", [0.05, 0.3, 0.5, 0.95, 7.5])
def test_a_mask_between_the_voxels_is_declined_unless_it_is_to_be_resampled(voxels):
    shifted = sitk.Image(MASK)
    shifted.SetOrigin(MASK.TransformContinuousIndexToPhysicalPoint((0, 0, voxels)))
    with pytest.raises(DeclinedError, match="correctMask"):
        extract(IMAGE, shifted, PARAMS)
    moved = extract(IMAGE, shifted, PARAMS, settings={"correctMask": True})
    assert moved["original_shape_VoxelVolume"] == pytest.approx(RING.sum() * 1.8)


def slicer_file(path, *segments):
    """Each segment is (name, voxels, layer, label value)."""
    layers = np.zeros((*RING.shape, 2), np.uint8)
    for _, voxels, layer, value in segments:
        layers[voxels != 0, layer] = value
    image = sitk.GetImageFromArray(layers, isVector=True)
    image.CopyInformation(MASK)
    for index, (name, _, layer, value) in enumerate(segments):
        for key, text in (("Name", name), ("Layer", layer), ("LabelValue", value)):
            image.SetMetaData(f"Segment{index}_{key}", str(text))
    sitk.WriteImage(image, path, True)
    return path


def test_a_layered_slicer_file_is_read_by_label_layer_or_name(tmp_path):
    file = slicer_file(tmp_path / "a.seg.nrrd", ("GGO", RING, 0, 1), ("Consolidation", CORE, 1, 1))
    core = features(mask=to_itk(CORE, BLOCK.grid))
    assert extract(IMAGE, file, PARAMS, label=1) == features()
    assert extract(IMAGE, file, PARAMS, label=1, settings={"label_channel": 1}) == core
    assert extract(IMAGE, file, PARAMS, label="consolidation") == core
    assert extract(IMAGE, file, PARAMS) == features(mask=to_itk(RING | CORE, BLOCK.grid))
    assert [row["name"] for row in extract_labels(IMAGE, file, PARAMS)] == ["GGO", "Consolidation"]
    np.testing.assert_array_equal(read_mask(file)[0], np.maximum(RING, 2 * CORE))


def test_every_label_gets_a_row_and_one_that_is_too_small_says_so():
    labels = RING.astype(np.uint16) * 300
    labels[0, 0, 0] = 2
    speck, ring = extract_labels(IMAGE, to_itk(labels, BLOCK.grid), PARAMS)
    assert (speck["label"], len(speck), "too small" in speck["declined"]) == (2, 4, True)
    assert ring == {"label": 300, "name": "", "layer": 0, "declined": ""} | features().expected


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The block beside a better-ranked series, with a SEG and an RTSTRUCT of the block."""
    folder = tmp_path_factory.mktemp("study")
    shared = {"FrameOfReferenceUID": FRAME, "StudyInstanceUID": "2.25.1"}
    images = make_datasets(BLOCK, **shared)
    (folder / "ct").mkdir()
    thin = dicom.block((48, 14, 18), (0.8, 0.9, 1.25), seed=1)
    dicom.save([*images, *make_datasets(thin, **shared)], folder / "ct")
    tissue = Code("85756007", "SCT", "Tissue")
    segments = [
        hd.seg.SegmentDescription(number, label, tissue, tissue, "MANUAL")
        for number, label in enumerate(("Consolidation", "Ground glass"), 1)
    ]
    both = np.stack([CORE, RING], axis=-1)
    seg = hd.seg.Segmentation(
        images, both, "BINARY", segments, "1.2.4", 1, "1.2.5", 1, "maker", "model", "1", "1"
    )
    (folder / "seg.dcm").write_bytes(dicom.encode(seg))
    (folder / "rtstruct.dcm").write_bytes(dicom.encode(structure_set(images[0])))
    return folder


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def structure_set(image, lift=0.0):
    def box(z, top, bottom, left, right):
        corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)]) - 0.5
        points = BLOCK.grid.to_patient(np.c_[corners, [z + lift] * 4]).round(2)
        return item(ContourGeometricType="CLOSED_PLANAR", ContourData=points.ravel().tolist())

    rois = {
        1: ("Consolidation", [box(z, 4, 9, 6, 11) for z in range(6, 12)]),
        2: (
            "Ground glass",
            [box(z, 3, 11, 5, 14) for z in range(4, 9)] + [box(z, 5, 8, 7, 10) for z in (4, 5, 6)],
        ),
        9: ("Isocentre", [item(ContourGeometricType="POINT", ContourData=[0, 0, 0])]),
    }
    series = item(RTReferencedSeriesSequence=[item(SeriesInstanceUID=image.SeriesInstanceUID)])
    structures = item(
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID="1.2.6",
        ReferencedFrameOfReferenceSequence=[item(RTReferencedStudySequence=[series])],
        StructureSetROISequence=[
            item(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=FRAME)
            for number, (name, _) in rois.items()
        ],
        ROIContourSequence=[
            item(ReferencedROINumber=number, ContourSequence=contours)
            for number, (_, contours) in rois.items()
        ],
    )
    structures.ensure_file_meta()
    structures.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    return structures


@pytest.mark.parametrize("file", ["seg.dcm", "rtstruct.dcm"])
def test_a_dicom_mask_is_measured_on_the_series_that_it_was_drawn_on(study, file):
    ct, mask = study / "ct", study / file
    zipped = shutil.make_archive(study / "ct", "zip", ct)
    for image, label in ((ct, 2), (zipped, "2"), (IMAGE, "ground GLASS")):
        assert extract(image, mask, PARAMS, label=label) == features()
    assert extract(ct, mask, PARAMS, label=[1, 2]) == features(mask=to_itk(RING | CORE, BLOCK.grid))
    for label in (None, 3):
        with pytest.raises(DeclinedError, match=r"1 'Consolidation', 2 'Ground glass'$"):
            extract(ct, mask, PARAMS, label=label)
    lesions = read_mask(mask, FRAME, scan_grid=BLOCK.grid)[0]
    assert np.bincount(lesions.ravel())[1:].tolist() == [(RING > CORE).sum(), CORE.sum()]
    with pytest.raises(DeclinedError, match="another scan"):
        read_mask(mask, "1.2.999", scan_grid=BLOCK.grid)


@pytest.mark.parametrize("lift", [0.4, 30])
def test_contours_beside_the_slices_are_declined(tmp_path, lift):
    structures = structure_set(make_datasets(BLOCK)[0], lift)
    (tmp_path / "rt.dcm").write_bytes(dicom.encode(structures))
    with pytest.raises(DeclinedError, match="do not lie on the scan's slices"):
        extract(IMAGE, tmp_path / "rt.dcm", label=1)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_damaged_structure_set_is_read_or_declined(study, tmp_path):
    outcomes = set()
    for mutant in dicom.mutations((study / "rtstruct.dcm").read_bytes(), 200):
        (tmp_path / "rt.dcm").write_bytes(mutant)
        try:
            outcomes.add(read_mask(tmp_path / "rt.dcm", scan_grid=BLOCK.grid)[0].shape)
        except DeclinedError:
            outcomes.add("declined")
    assert outcomes == {RING.shape, "declined"}


@pytest.mark.parametrize("seed", range(20))
def test_any_polygon_is_filled_as_matplotlib_fills_it(seed):
    rng = np.random.default_rng(seed)
    polygon = rng.uniform(-5, 25, (rng.integers(3, 12), 2))
    centres = np.indices((17, 21))[::-1].reshape(2, -1).T
    expected = Polygon(polygon).contains_points(centres).reshape(17, 21)
    np.testing.assert_array_equal(fill_polygons([polygon], (17, 21)), expected)


def test_a_tilted_scan_has_its_true_volume_from_dicom_and_from_nifti(tmp_path):
    affine = BLOCK.grid.affine.copy()
    affine[1, 2] = 1.0
    tilted = Grid(RING.shape, affine)
    (tmp_path / "ct").mkdir()
    dicom.save(make_datasets(Volume(BLOCK.hu, tilted)), tmp_path / "ct")
    for name, values in (("ct.nii", BLOCK.hu), ("mask.nii", RING)):
        write_nifti(tmp_path / name, values, tilted)
    for image in ("ct", "ct.nii"):
        assert extract(tmp_path / image, tmp_path / "mask.nii", PARAMS) == features()
