"""The pages in headless Chromium, used as a reader and an operator would."""

import re
import subprocess

import numpy as np
import pytest
from playwright.sync_api import expect

from lobewise.report.anatomy import Lobe, Pleura
from lobewise.volume.nifti import write_nifti
from lobewise_cli.summary import print_summary
from lobewise_services.store import heartbeats
from lobewise_services.store.files import remove_folder
from lobewise_services.store.tables import Status
from lobewise_services.studies.forms import view_folder
from tests.support import stores
from tests.support.chests import DENSE, GLASS, Chest
from tests.support.environment import program, wait_until
from tests.support.gateway import analysed, end_without_report, path, queued, reported, work
from tests.support.pages import YELLOW, answer, centre_of, pane, refresh

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def chest():
    """Ground glass at the front of the left upper lobe, consolidation at the right base."""
    return (
        Chest().ball((60, -30, 65), 13).ball((-60, 30, 20), 8, DENSE).add_noise(20).segmentation()
    )


def test_signing_in_and_out(gateway, visit):
    page = visit("/sign-in?next=//127.0.0.1:1/", "wrong")
    expect(page.get_by_role("alert")).to_contain_text("unknown or revoked")
    page.get_by_label("Your access token").fill(gateway.token("reader", name=MARKUP[:8]))
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{gateway.url}/")
    expect(page.locator("#caller")).to_have_text(MARKUP[:8])
    expect(page.get_by_role("link", name="Queue")).to_have_count(0)
    assert page.evaluate("document.cookie") == ""
    page.get_by_role("button", name="Sign out").click()
    expect(page).to_have_url(f"{gateway.url}/sign-in")
    assert page.request.get(f"{gateway.url}/api/v1/studies").status == 401


def test_the_worklist_updates_itself_sorts_and_searches(gateway, visit):
    name = {"SpecificCharacterSet": "GB18030", "PatientName": "Wang^Xiaodong=王^小东"}
    reported(gateway.store, lesion_ml=2000, **name)
    page = visit("/")
    names = page.locator("#studies a")
    expect(names).to_have_text(["Wang, Xiaodong / 王, 小东"])
    marked = {"PatientID": MARKUP, "StudyDescription": MARKUP, "PatientName": "<b>Bold</b>"}
    uid = reported(gateway.store, MARKUP, **marked)
    expect(names).to_have_text(["<b>Bold</b>", re.compile("^Wang")])
    page.get_by_label("Order").select_option("Most severe first")
    expect(names).to_have_text([re.compile("^Wang"), "<b>Bold</b>"])
    page.get_by_label("Search").fill("bold")
    expect(names).to_have_count(1)
    expect(page.locator("#studies :is(img, b)")).to_have_count(0)
    page.locator("#studies .amount").click()
    expect(page).to_have_url(f"{gateway.url}/studies/{uid}")
    expect(page.locator("#banner")).to_contain_text(MARKUP)
    expect(page.locator("#banner :is(img, b)")).to_have_count(0)


def test_the_viewer_shows_each_lesion_on_its_side_and_follows_the_reader(gateway, visit, chest):
    analysed(gateway.store, Chest().segmentation(), StudyDate="20240101")
    uid = analysed(gateway.store, chest, StudyDate="20240111")
    page = visit(f"/studies/{uid}")
    axial = pane(page, "axial")
    expect(axial).to_have_attribute("data-depth", "65")
    expect(axial).to_contain_text("W 1600  L -600")
    expect(page.locator("#burden table").first.locator("tbody tr")).to_have_count(8)
    expect(page.locator("#change")).to_contain_text("10 days earlier")
    # The patient's left is on the picture's right; the front and the head are up or at the left.
    for plane, sides in {"axial": [1, 0], "coronal": [1, 0], "sagittal": [0, 0]}.items():
        centre = wait_until(lambda plane=plane: centre_of(page, plane, YELLOW))
        assert [fraction > 0.5 for fraction in centre] == sides, plane

    page.get_by_label("Lesions", exact=True).uncheck()
    wait_until(lambda: centre_of(page, "axial", YELLOW) is None)
    axial.hover()
    page.mouse.wheel(0, 100)
    expect(axial).to_have_attribute("data-depth", "64")
    page.keyboard.press("PageUp")
    expect(axial).to_have_attribute("data-depth", "74")
    pane(page, "coronal").click()
    expect(pane(page, "sagittal")).to_have_attribute("data-depth", "120")
    page.locator("#key-slices button").first.click()
    expect(axial).to_have_attribute("data-depth", "65")
    with page.expect_download() as download:
        page.locator("#banner").get_by_role("link", name="PDF").click()
    assert download.value.path().read_bytes().startswith(b"%PDF")

    remove_folder(view_folder(gateway.store, uid))
    page.reload()
    expect(page.locator("#no-images")).to_contain_text("retention")
    expect(page.locator("#burden")).to_be_visible()


def test_the_page_the_pdf_and_the_terminal_show_the_same_figures_and_name(gateway, visit, capsys):
    """The left lower lobe's share rounds to nothing, and the lungs' lies on a tie in rounding."""
    chest = Chest().ball((60, -30, 65), 13).ball((60, 30, 20), 3, DENSE)
    chest.lesions.ravel()[np.flatnonzero(chest.lobes == Lobe.RIGHT_UPPER)[:188_480]] = GLASS
    uid = analysed(gateway.store, chest.segmentation(), PatientName="Doe^Jane^Q")
    report = stores.report_of(gateway.store, uid)
    assert (report.lungs.lesion_percent, report.lobes.left_lower.lesion_percent) == (9.35, 0.02)
    pdf = gateway.http.get(path(uid, "report.pdf")).content
    pdf = subprocess.check_output([program("pdftotext"), "-layout", "-", "-"], input=pdf).decode()
    print_summary(report)
    pdf, terminal = (" ".join(text.split()) for text in (pdf, capsys.readouterr().out))

    page = visit("/")
    expect(page.locator("#studies .amount")).to_have_text("9.4%")
    page.get_by_role("link", name="Doe, Jane Q").click()
    expect(page.locator("#banner h1")).to_have_text("Doe, Jane Q")
    expect(page.locator("#burden .figures strong").first).to_have_text("9.4%")
    assert "Doe, Jane Q" in pdf
    assert "9.4%" in pdf
    page.locator("#burden summary").click()
    rows = [" ".join(row.split()) for row in page.locator("#burden tbody tr").all_inner_texts()]
    assert "Left lower 529 0 0.1 <0.1 0" in rows
    expect(page.locator("#dictation p").first).to_have_text(report.findings_text)
    assert all(text in terminal for text in rows)
    # Of the densities, which come last, the PDF gives each lung's and not each lobe's.
    for text in (*rows[:-8], *rows[-3:], report.findings_text):
        assert text in pdf


def test_fluid_is_shown_and_free_air_is_pointed_out_until_a_reader_rules_it_out(gateway, visit):
    chest = Chest()
    chest.fill((chest.x > 0) & (chest.y > 60)).fill((chest.x < 0) & (chest.y < -70), Pleura.AIR)
    uid = analysed(gateway.store, chest.segmentation())
    page = visit(f"/studies/{uid}")
    expect(page.locator("#alerts")).to_contain_text("Check for pneumothorax")
    expect(page.locator("#burden table").nth(1)).to_contain_text("Right0Left137")
    x, y = wait_until(lambda: centre_of(page, "axial", "b > 240 && r < 60 && g < 110"))
    assert min(x, y) > 0.5
    answer(page, "pneumothorax", "No").click()
    expect(page.locator("#alerts")).not_to_contain_text("pneumothorax")


def test_a_reader_answers_and_signs(gateway, visit):
    uid = reported(gateway.store)
    page = visit(f"/studies/{uid}", gateway.token("reader", name="Dr Page"))
    score = page.locator("[data-score=pcr_clinical]")
    expect(score).to_be_hidden()
    page.get_by_text("on trial: not for clinical use").click()
    score.locator("summary").click()
    page.get_by_text("Symptoms and laboratory").click()
    page.get_by_text("Five levels").click()
    expect(score.locator(".terms")).to_contain_text("Myalgia unknown")
    # In quick succession: each request must build on the one before.
    answer(page, "myalgia", "Yes").click()
    answer(page, "halo", "No").click()
    page.locator("#signs").get_by_label("Distribution", exact=True).select_option("Peripheral")
    page.get_by_role("button", name="Strongly suspicious").click()
    page.get_by_label("Impression").fill("Viral pneumonia.\nNo effusion.")
    page.get_by_label("Oxygen saturation", exact=True).fill("91")
    page.get_by_label("Outcome").fill("COVID-19")
    page.get_by_role("button", name="Sign report").click()
    expect(page.get_by_role("dialog")).to_contain_text("Strongly suspicious")
    page.get_by_role("dialog").get_by_role("button", name="Sign").click()
    expect(page.locator("#banner .state .pill")).to_have_text("Verified")

    report = stores.report_of(gateway.store, uid)
    assert report.verification.name == "Dr Page"
    assert report.impression == "Viral pneumonia.\nNo effusion."
    assert report.reader.signs == {"halo": False, "distribution": "peripheral"}
    assert report.reader.clinical == {"myalgia": True, "oxygen_saturation": 91}
    assert stores.study(gateway.store, uid).outcome == "COVID-19"
    expect(score.locator("strong")).to_have_text(f"{report.scores.pcr_clinical.estimate:.0%}")
    expect(score.get_by_text("Myalgia yes")).to_be_visible()


def test_the_page_asks_for_the_published_inputs_and_then_gives_the_ratio(gateway, visit, chest):
    uid = analysed(gateway.store, chest)
    page = visit(f"/studies/{uid}")
    expect(page.locator("#scores")).to_contain_text("none in the report")
    expect(page.locator("#scores strong:visible")).to_have_count(0)
    page.get_by_text("9 to confirm").click()
    asked = page.locator("[data-asked]")
    expect(asked).to_have_count(9)
    expect(page.locator("[data-asked=fibrotic_band]")).to_contain_text("thick, dense band")
    for name in ("predominant_pattern", "distribution"):
        page.locator(f"[data-asked={name}]").get_by_role("button", name="confirm").click()
    page.locator("[data-asked=ground_glass]").get_by_role("button", name="Yes").click()
    for name in (
        "fibrotic_band",
        "diffuse",
        "intralobular_reticulation",
        "bronchial_wall_thickening",
    ):
        page.locator(f"[data-asked={name}]").get_by_role("button", name="No").click()
    expect(page.locator("#conclusion")).to_contain_text("2 to confirm")
    score = page.locator("#scores > [data-score]")
    expect(score).to_have_attribute("data-score", "pcr_radiological")
    expect(score).to_contain_text(re.compile(r"likelihood ratio [\d.]+ · at 48% prevalence"))


def test_a_reader_cannot_sign_what_another_has_changed_meanwhile(gateway, visit):
    uid = reported(gateway.store)
    page = visit(f"/studies/{uid}")
    page.get_by_role("button", name="Sign report").click()
    expect(page.get_by_role("dialog")).to_be_visible()
    gateway.as_role("reader", name="Dr Other").put(path(uid, "signs"), json={"halo": True})
    refresh(page)
    expect(page.locator("#toasts")).to_contain_text("Dr Other")
    page.get_by_role("dialog").get_by_role("button", name="Sign").click()
    expect(page.locator("#unsaved")).to_contain_text("Not signed. The report changed")
    expect(answer(page, "halo", "Yes")).to_have_attribute("aria-pressed", "true")
    assert stores.report_of(gateway.store, uid).verification is None


def test_a_reader_drops_a_lesion_and_uploads_a_mask(gateway, visit, chest, tmp_path):
    uid = analysed(gateway.store, chest)
    page = visit(f"/studies/{uid}")
    x, y = wait_until(lambda: centre_of(page, "axial", YELLOW))
    box = pane(page, "axial").bounding_box()
    page.mouse.click(box["x"] + x * box["width"], box["y"] + y * box["height"])
    page.get_by_role("button", name="Drop this lesion").click()
    expect(page.get_by_role("dialog")).to_contain_text("All 9.2 ml")
    page.get_by_role("dialog").get_by_role("button", name="Drop").click()
    expect(page.locator("#alerts")).to_contain_text("looked at again")
    work(gateway.store, uid, chest)
    expect(page.locator("#burden")).to_contain_text("mask corrected")
    wait_until(lambda: centre_of(page, "axial", YELLOW) is None)
    assert stores.report_of(gateway.store, uid).lungs.ground_glass_ml == 0

    page.locator("#mask").set_input_files(__file__)
    expect(page.locator("#toasts")).to_contain_text("neither NIfTI")
    write_nifti(tmp_path / "mask.nii.gz", chest.lesions, chest.image.grid)
    page.locator("#mask").set_input_files(tmp_path / "mask.nii.gz")
    expect(page.get_by_role("dialog")).to_contain_text("Ground glass: 0 ml → 9.2 ml")
    page.get_by_role("dialog").get_by_role("button", name="Replace").click()
    expect(page.locator("#alerts")).to_contain_text("looked at again")
    work(gateway.store, uid, chest)
    wait_until(lambda: centre_of(page, "axial", YELLOW))


def test_an_operator_watches_the_queue_retries_and_erases(gateway, visit):
    store = gateway.store
    reported(store)
    failed = queued(store, AccessionNumber="<i>A9</i>")
    end_without_report(store, reason=MARKUP)
    heartbeats.beat(store, "worker-1@host", "worker", "cuda", consuming=True)
    page = visit("/queue", gateway.token("operator"))
    expect(page.locator("#processes")).to_contain_text("cuda")
    heartbeats.leave(store, "worker-1@host")
    expect(page.locator("#throughput rect")).to_have_count(2)
    expect(page.locator("#stages")).to_contain_text("Read0.5 s")
    expect(page.locator("#deliveries")).to_contain_text("archive")
    expect(page.locator("#failures")).to_contain_text(MARKUP)
    page.get_by_role("button", name="Retry").click()
    expect(page.locator("#failures")).to_have_text("No failures.")
    assert stores.study(store, failed).status is Status.RECEIVING

    page.get_by_role("link", name="<i>A9</i>").click()
    expect(page.locator("#no-report")).to_contain_text("Receiving images")
    page.get_by_role("button", name="Erase study").click()
    page.get_by_role("dialog").get_by_role("button", name="Erase").click()
    expect(page).to_have_url(f"{gateway.url}/")
    assert gateway.http.get(path(failed)).status_code == 404


def test_a_scientist_previews_a_table_records_it_and_says_what_it_means(gateway, visit, tmp_path):
    uid = reported(gateway.store, AccessionNumber="A1")
    (table := tmp_path / "lab.csv").write_text(f"Accession,Result\nA1,{MARKUP}\nA2,COVID-19\n")
    page = visit("/", gateway.token("scientist"))
    expect(page).to_have_url(f"{gateway.url}/models")
    expect(page.locator("#counts")).to_contain_text("None yet")  # The page's script has started.
    page.locator("#table").set_input_files(table)
    expect(page.locator("#preview tbody tr").first).to_contain_text("No reported study has this")
    assert stores.study(gateway.store, uid).outcome is None
    page.get_by_role("button", name="Record 1").click()
    expect(page.locator("#counts")).to_have_text(f"{MARKUP}: 1")

    published = page.locator(".model", has_text="Clinical-radiological")
    expect(published).to_contain_text("0 positive and 1 negative")
    expect(published).to_contain_text("Readers could see the score")
    page.locator("#models summary").last.click()
    page.locator("#models select").last.select_option("positive")
    expect(published).to_contain_text("1 positive and 0 negative")
    expect(page.get_by_role("button", name="Release").first).to_be_disabled()
    page.get_by_label("Predict").fill("COVID-19")
    page.get_by_role("button", name="Fit from our outcomes").click()
    expect(page.locator("#toasts")).to_contain_text("A fit needs 5 adults")
