"""The viewer in headless Chromium: the brush, history, the ruler, the source and the prior."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from lobewise.findings.edits import Edits, apply_edits
from lobewise_services.review.masks import current_view
from lobewise_services.settings import Settings
from lobewise_services.store.view import Plane, View, save_view
from tests.support import stores
from tests.support.chests import DENSE, Chest
from tests.support.environment import wait_until
from tests.support.gateway import analysed, path, work
from tests.support.pages import YELLOW, centre_of, pane, refresh

# One slice with strokes on it, as the page would show it.
PREVIEW = """async ([address, strokes, plane, depth]) => {
  const { Stack } = await import("/static/slices.js");
  const { withStrokes } = await import("/static/strokes.js");
  const get = async (path) => (await fetch(path)).json();
  const stack = new Stack(address, await get(address));
  const [slice, chest] = [await stack.planes[plane].get(depth), await get(`${address}/chest`)];
  return withStrokes(slice, stack, plane, depth, strokes, chest).voxels.join();
}"""


@pytest.fixture(scope="module")
def chest():
    """Ground glass across the left fissure, consolidation at the right base, fluid at the back."""
    chest = Chest().ball((60, -30, 50), 13).ball((-60, 30, 20), 8, DENSE)
    return chest.fill((chest.x > 0) & (chest.y > 80)).add_noise(20).segmentation()


def at(page, plane: str, across_mm: float, down_mm: float) -> tuple[float, float]:
    """Where on the screen a point lies, counted from the middle of an unzoomed picture."""
    box = pane(page, plane).bounding_box()
    scale = 0.98 * min(
        (box["width"] - 2) / 241, (box["height"] - 2) / (241 if plane == "axial" else 91)
    )
    return (
        box["x"] + box["width"] / 2 + across_mm * scale,
        box["y"] + box["height"] / 2 + down_mm * scale,
    )


def drag(page, start, end) -> None:
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=3)
    page.mouse.up()


def button(page, name: str):
    return page.get_by_role("button", name=name, exact=True)


def test_strokes_show_at_once_are_saved_as_one_version_and_can_be_taken_back(gateway, visit, chest):
    uid = analysed(gateway.store, chest)
    page = visit(f"/studies/{uid}")
    axial = pane(page, "axial")
    expect(axial).to_have_attribute("data-depth", "50")
    button(page, "Brush").click()
    page.get_by_label("Paint").select_option("Erase")
    page.get_by_label("Size, mm").fill("30")
    drag(page, at(page, "axial", 55, -30), at(page, "axial", 65, -30))
    expect(axial).to_contain_text(re.compile("HU · Left upper lobe$"))
    page.keyboard.press("Control+z")
    expect(axial).to_contain_text("Ground glass")
    button(page, "Redo").click()
    page.get_by_label("Paint").select_option("Consolidation")
    page.get_by_label("Size, mm").fill("10")
    axial.focus()
    page.keyboard.press("Space")  # At the crosshair, in the middle of what was erased.
    expect(axial).to_contain_text("Left upper lobe · Consolidation")
    button(page, "Sign report").click()
    expect(page.locator("#unsaved")).to_contain_text("Not signed. Save or undo")

    page.context.set_offline(True)
    button(page, "Save strokes").click()
    expect(page.locator("#toasts")).to_contain_text("cannot be reached")
    expect(page.locator("#stroke-count")).to_have_text("2 unsaved")
    page.context.set_offline(False)
    button(page, "Save strokes").click()
    expect(page.locator("#stroke-count")).to_have_text("Measuring…")
    expect(page.locator("#new-figures")).to_have_text(
        "Ground glass: 9.2 ml → 0 ml · Consolidation: 2.1 ml → 2.6 ml"
    )
    work(gateway.store, uid, chest)
    expect(page.locator("#stroke-count")).to_have_text("")
    saved = stores.report_of(gateway.store, uid)
    assert (saved.version, saved.lungs.ground_glass_ml, saved.lungs.consolidation_ml) == (
        2,
        0,
        2.62,
    )

    page.get_by_text("Versions (2)").click()
    expect(page.locator("#history")).to_contain_text("Ground glass: 9.2 ml → 0 ml")
    button(page, "Restore masks").click()
    button(page, "Restore").click()
    expect(page.locator("#alerts")).to_contain_text("looked at again")
    work(gateway.store, uid, chest)
    refresh(page)
    expect(page.locator("#burden")).not_to_contain_text("corrected")
    assert np.array_equal(current_view(gateway.store, uid).lesions(), chest.lesions)


def test_the_preview_of_any_strokes_is_what_gets_measured(gateway, visit, chest, tmp_path):
    uid, rng = analysed(gateway.store, chest), np.random.default_rng(0)
    labels = [
        "ground_glass",
        "consolidation",
        "fluid",
        "clear",
        "left_lower",
        "right_upper",
        "outside",
    ]
    strokes = [
        {
            "tool": "brush",
            "label": label,
            "reach": reach,
            "radius_mm": rng.integers(8, 50) / 2,
            "hu": [[-1024, 1023], [-860, 20]][rng.integers(2)],
            "points_mm": rng.integers((20, -50, 35), (115, 115, 65), (3, 3)).tolist(),
        }
        for reach in ("chest", "outline", "findings")
        for label in labels
    ]
    strokes = [strokes[n] for n in rng.permutation(len(strokes))]
    save_view(tmp_path, apply_edits(chest, Edits(edits=strokes).edits))
    measured, before = View.from_folder(tmp_path), current_view(gateway.store, uid)
    page = visit(f"/studies/{uid}")
    expect(pane(page, "axial")).to_have_attribute("data-depth", "50")
    for plane, depth in zip(Plane, (50, 190, 200), strict=True):
        shown = page.evaluate(PREVIEW, [path(uid, "view"), strokes, plane.value, depth])
        shown, expected = np.array(shown.split(","), int), measured.slice(plane, depth).ravel()
        assert np.count_nonzero(expected != before.slice(plane, depth).ravel()) > 500
        lobe_bits = np.where(
            (shown >> 11) & 7 == 7, 7 << 11, 0
        )  # The worker picks new lung's lobe.
        np.testing.assert_array_equal(shown, expected | lobe_bits)


def test_a_reader_finds_a_lesion_measures_it_and_compares_it(gateway, visit, chest):
    earlier = Chest().ball((60, -30, 50), 8)
    earlier.lobes[:25] = 0  # A shallower breath.
    analysed(gateway.store, earlier.segmentation(), StudyDate="20240101")
    uid = analysed(gateway.store, chest, StudyDate="20240111")
    page = visit(f"/studies/{uid}")
    page.set_viewport_size({"width": 1366, "height": 768})
    axial, prior = pane(page, "axial"), pane(page, "prior")
    expect(page.locator(".trend circle")).to_have_count(2)
    button(page, "Right lower").click()
    expect(axial).to_have_attribute("data-depth", "20")
    assert min(axial.bounding_box()["width"], axial.bounding_box()["height"]) > 500
    page.get_by_text("2 separate").click()
    expect(page.locator("#lesions")).to_contain_text(
        re.compile(r"upper 7.\d ml, left lower 1.\d ml")
    )
    button(page, "1. Left upper").click()
    expect(axial).to_have_attribute("data-depth", "50")

    button(page, "Ruler").click()
    drag(page, at(page, "axial", -30, 0), at(page, "axial", 0, 40))
    expect(axial).to_contain_text(re.compile(r"(49\.[5-9]|50\.[0-5]) mm · "))
    page.get_by_label("Source").check()
    expect(axial).to_contain_text("3 mm source")
    page.mouse.move(*at(page, "axial", 60, -30))
    expect(axial).to_contain_text(f"{int(chest.image.hu[51, 90, 180])} HU")
    page.mouse.wheel(0, 100)
    expect(axial).to_have_attribute("data-depth", "48")
    page.get_by_label("Source").uncheck()

    button(page, "Zoom in").click()
    button(page, "Pan").click()
    x, _ = wait_until(lambda: centre_of(page, "axial", YELLOW))
    drag(page, at(page, "axial", 0, 0), at(page, "axial", -60, 0))
    wait_until(lambda: centre_of(page, "axial", YELLOW)[0] < x - 0.15)

    page.get_by_label("Prior", exact=True).check()
    expect(prior).to_have_attribute("data-depth", "57")  # As far from base to apex.
    prior.focus()
    page.keyboard.press("PageUp")
    expect(axial).to_have_attribute("data-depth", "58")
    expect(prior).to_have_attribute("data-depth", "65")
    page.get_by_label("Impression").press_sequentially("lo0")  # None of these is a shortcut here.
    expect(page.get_by_label("Impression")).to_have_value("lo0")


def test_scrolling_needs_no_request_once_a_study_is_open(gateway, visit, chest):
    page, fetched = visit(f"/studies/{analysed(gateway.store, chest)}"), set()

    def note(request):
        if run := re.search(r"axial/(\d+)\?count=(\d+)", request.url):
            fetched.update(range(int(run[1]), int(run[1]) + int(run[2])))

    page.on("requestfinished", note)
    expect(pane(page, "axial")).to_have_attribute("data-depth", "50")
    wait_until(lambda: page.evaluate("1") and len(fetched) == 91)
    page.context.set_offline(True)
    for depth in (40, 30, 20, 10, 0):
        page.keyboard.press("PageDown")
        expect(pane(page, "axial")).to_have_attribute("data-depth", str(depth))


def test_a_study_links_to_the_sites_viewer(gateway, visit, monkeypatch):
    url = "https://pacs.example/open?study={study_uid}&order={accession_number}"
    settings = gateway.context.store.settings.model_copy(update={"viewer_url": url})
    monkeypatch.setattr(gateway.context.store, "settings", settings)
    uid = stores.reported(gateway.store, stores.new_series(AccessionNumber="A&1 $&"))
    link = visit(f"/studies/{uid}").get_by_role("link", name="Site viewer")
    expect(link).to_have_attribute(
        "href", f"https://pacs.example/open?study={uid}&order=A%261%20%24%26"
    )
    assert Settings(viewer_url=url).viewer_url == url
    for wrong in (
        "https://pacs.example/",
        "https://pacs.example/{uid}",
        "javascript://{study_uid}",
    ):
        with pytest.raises(ValueError, match="must be a URL"):
            Settings(viewer_url=wrong)
