import numpy as np
import pytest

from lobewise.segmentation.result import Coverage, Segmentation
from lobewise.volume.grid import Grid
from lobewise.volume.model import Volume
from lobewise_services.store.files import remove_folder
from lobewise_services.store.view import save_view
from lobewise_services.studies.forms import view_folder
from tests.support.chests import Chest
from tests.support.gateway import analysed, path, reported

SHAPE_ZYX = (4, 5, 6)


@pytest.fixture
def viewed(gateway):
    rng = np.random.default_rng(0)
    hu = rng.uniform(-1200, 1500, SHAPE_ZYX).astype(np.float32)
    lobes, lesions = (rng.integers(0, n, SHAPE_ZYX, np.uint8) for n in (6, 3))
    image = Volume(hu, Grid.from_spacing(SHAPE_ZYX, 1.0, (-3, 8, 100)))
    uid = reported(gateway.store)
    save_view(view_folder(gateway.store, uid), Segmentation(image, lobes, lesions, Coverage.WHOLE))
    return uid, (hu.clip(-1024, 1023).round(), lobes, lesions)


@pytest.mark.parametrize(
    ("plane", "cut"),
    [("axial", np.s_[2]), ("coronal", np.s_[::-1, 2]), ("sagittal", np.s_[::-1, :, 2])],
)
def test_a_slice_holds_hu_lobes_and_lesions_with_the_head_up(gateway, viewed, plane, cut):
    uid, (hu, lobes, lesions) = viewed
    for encoding in ("gzip", "identity"):
        answer = gateway.http.get(
            path(uid, f"view/{plane}/2"), headers={"Accept-Encoding": encoding}
        )
        voxels = np.frombuffer(answer.content, "<u2").reshape(hu[cut].shape).astype(int)
        np.testing.assert_array_equal((voxels & 0x7FF) - 1024, hu[cut])
        np.testing.assert_array_equal((voxels >> 11) & 7, lobes[cut])
        np.testing.assert_array_equal(voxels >> 14, lesions[cut])


def test_the_view_has_a_place_and_an_end(gateway, viewed):
    uid, _ = viewed
    geometry = gateway.http.get(path(uid, "view")).json()
    assert (geometry["size_xyz"], geometry["origin_mm"]) == ([6, 5, 4], [-3, 8, 100])
    assert gateway.http.get(path(uid, "view/axial/4")).status_code == 422
    remove_folder(view_folder(gateway.store, uid))
    assert "retention" in gateway.http.get(path(uid, "view/axial/0")).json()["detail"]


def test_slices_in_a_row_are_the_single_ones(gateway, viewed):
    def get(rest):
        return gateway.http.get(path(viewed[0], f"view/coronal/{rest}"))

    assert get("1?count=3").content == b"".join(get(index).content for index in (1, 2, 3))
    assert get("3?count=3").status_code == 422


def test_the_source_slices_are_the_images_as_sent_and_each_lobe_has_a_place(gateway):
    chest = Chest().ball((60, -30, 64), 13).add_noise(20)
    uid = analysed(gateway.store, chest.segmentation())
    source = gateway.http.get(path(uid, "view/source")).json()
    assert (source["across_mm"], source["origins_mm"][21]) == ([3, 0, 0], [-120, -120, 63])
    pixels = np.frombuffer(gateway.http.get(path(uid, "view/source/slices/21")).content, "<u2")
    sent = chest.hu[63, ::3, ::3].astype(np.int16).clip(-1024)
    np.testing.assert_array_equal(pixels.astype(int) - 1024, sent.ravel())
    assert gateway.http.get(path(uid, "view/source/slices/31")).status_code == 422
    landmarks = gateway.http.get(path(uid, "view/landmarks")).json()
    assert landmarks["lungs_z_mm"] == [6, 84]
    assert landmarks["lobes"]["left_upper"] == pytest.approx([60, -30, 64], abs=2)  # Its step.
