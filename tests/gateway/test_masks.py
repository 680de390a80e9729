"""A reader's edits, uploads and restorations, from the request to the next version."""

from dataclasses import replace

import numpy as np
import pytest

from lobewise.forms.seg import write_seg
from lobewise.report.anatomy import Lobe
from lobewise_services.review.masks import current_view, source_of
from tests.support import stores
from tests.support.chests import DENSE, Chest
from tests.support.gateway import analysed, path, work

ANY = {"If-Match": "*"}
A, B = (60, 0, 60), (-60, 30, 20)


@pytest.fixture(scope="module")
def chest():
    return Chest().ball(A, 9, DENSE).ball(B, 8, DENSE).fill().add_noise(20).segmentation()


def masks_of(gateway, uid) -> np.ndarray:
    return np.stack(current_view(gateway.store, uid).masks())


def test_a_label_outlasts_a_drop_and_any_version_comes_back_exactly(gateway, chest):
    store, http = gateway.store, gateway.http
    uid = analysed(store, chest)

    def measured(answer):
        assert answer.status_code == 202, answer.text
        work(store, uid, chest)
        return stores.report_of(store, uid), masks_of(gateway, uid)

    automatic = stores.report_of(store, uid), masks_of(gateway, uid)
    brush = {"tool": "brush", "radius_mm": 12}
    edits = [
        {"tool": "lesion", "label": "ground_glass", "point_mm": A},
        brush | {"label": "fluid", "points_mm": [(60, 60, 20)]},
        brush | {"label": "right_middle", "points_mm": [(-60, -40, 30)]},
    ]
    painted = measured(http.post(path(uid, "masks/edits"), json={"edits": edits}))
    assert (painted[0].pleura.left.fluid_ml, painted[0].pleura.right.fluid_ml) == (7.15, 0)
    dropped, _ = measured(http.delete(path(uid, "lesions?x=-60&y=30&z=20")))
    assert (dropped.lungs.ground_glass_ml, dropped.lungs.consolidation_ml) == (3.07, 0)
    assert dropped.pleura == painted[0].pleura
    assert dropped.lobes.right_middle == painted[0].lobes.right_middle
    assert not http.get(path(uid)).json()["urgent"]

    assert http.post(path(uid, "masks/restore?version=1")).status_code == 428
    assert http.post(path(uid, "masks/restore?version=3"), headers=ANY).status_code == 409
    for version, (report, masks) in ((1, automatic), (2, painted)):
        again = measured(http.post(path(uid, f"masks/restore?version={version}"), headers=ANY))
        assert np.array_equal(again[1], masks)
        assert (again[0].lobes, again[0].pleura) == (report.lobes, report.pleura)
        assert again[0].provenance.mask_corrected == (version == 2)
    history = http.get(path(uid, "history")).json()["versions"]
    assert [each["restorable"] for each in history] == [True] * 4 + [False]
    assert (history[0]["changes"], history[2]["changes"][0]) == ([], "Consolidation: 2.1 ml → 0 ml")
    assert "restored the masks of version 2" in http.get(path(uid)).json()["versions"][-1]["cause"]


def test_a_seg_brings_its_changed_lobes_and_leaves_the_others_exact(gateway, chest, tmp_path):
    uid = analysed(gateway.store, chest)
    first, every = stores.report_of(gateway.store, uid), np.s_[::3, ::3, ::3]
    lobes = chest.lobes.copy()
    lobes[45:54][lobes[45:54] == Lobe.LEFT_UPPER] = Lobe.LEFT_LOWER
    glass = chest.lesions[every].clip(0, 1)
    write_seg(tmp_path / "seg.dcm", first, source_of(gateway.store, uid), lobes[every], glass)
    seg = (tmp_path / "seg.dcm").read_bytes()
    effects = gateway.http.post(path(uid, "lesions/check"), content=seg).json()["effects"]
    assert effects[2] == "Consolidation: 5.2 ml → 0 ml"
    assert "left upper lobe" in effects[3]
    assert effects[4] == "Kept as it is: pleural fluid."

    assert gateway.http.put(path(uid, "lesions"), content=seg).status_code == 202
    work(gateway.store, uid, chest)
    second = stores.report_of(gateway.store, uid)
    drawn_ml = np.count_nonzero(lobes == Lobe.LEFT_LOWER) / 1000
    assert second.lobes.left_lower.volume_ml == pytest.approx(drawn_ml, rel=0.03)
    assert second.right_lung.volume_ml == pytest.approx(first.right_lung.volume_ml, abs=0.01)
    assert second.lungs.consolidation_ml == 0
    assert second.provenance.lobes_corrected


def test_bad_edits_are_refused_at_once(gateway, chest):
    uid = analysed(gateway.store, replace(chest, pleura=None, pleura_left=None))
    stroke = {"tool": "brush", "label": "clear", "radius_mm": 5, "points_mm": [A]}
    for change, cause in [
        ({"label": "fluid"}, "not looked for"),
        ({"label": "liver"}, "label"),
        ({"points_mm": [(0, 0, 900)]}, "outside the images"),
        ({"hu": (0, -500)}, "lowest HU"),
        ({"radius_mm": 40, "points_mm": [A] * 5000}, "too many"),
    ]:
        answer = gateway.http.post(path(uid, "masks/edits"), json={"edits": [stroke | change]})
        assert (answer.status_code, cause in answer.json()["detail"]) == (422, True), cause
    body, stale = {"edits": [stroke]}, {"If-Match": '"0-0-0-reported"'}
    assert gateway.http.post(path(uid, "masks/edits"), json=body, headers=stale).status_code == 412
    assert gateway.as_role("operator").post(path(uid, "masks/edits"), json=body).status_code == 403
    assert stores.study(gateway.store, uid).status == "reported"
