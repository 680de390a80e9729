"""OHIF in Chromium, on Orthanc's DICOMweb plugin. Run setup.sh first. Screenshots go to .peers."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from lobewise.analysis import measure
from lobewise.diagnosis.revision import reworded
from lobewise.findings.change import compare
from lobewise.forms.overlay import render_overlay
from lobewise.forms.sr import render_sr
from lobewise.outputs import write_evidence
from tests.support.dicom import read_series, save
from tests.support.environment import ROOT, program
from tests.support.gateway import models_from, series_of
from tests.support.reports import segmented
from tests.support.servers import Orthanc

PEERS = ROOT / ".peers"
OHIF = PEERS / "node_modules/@ohif/app/dist"
PLUGIN = Path(os.environ.get("ORTHANC_PLUGINS", "/usr/share/orthanc/plugins"))
expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Orthanc with a follow-up study of the phantom and its results, and the report."""
    folder, (found, _) = tmp_path_factory.mktemp("study"), segmented()
    images = save(series_of(found, step=4), folder / "images")
    analysis = measure(read_series(images), found, models_from(None))
    report = reworded(compare(analysis.report, analysis.report))
    evidence = write_evidence(analysis, folder)
    arrays = (found.image.hu, found.lobes, found.lesions, np.zeros_like(found.lobes))
    files = [
        *(path.read_bytes() for path in [*(folder / "images").iterdir(), folder / "seg.dcm"]),
        render_sr(report, evidence),
        *render_overlay(report, evidence, found.image.grid, *arrays),
    ]
    with Orthanc(Plugins=[str(PLUGIN / "libOrthancDicomWeb.so")]) as orthanc:
        for file in files:
            orthanc.http.post("/instances", content=file).raise_for_status()
        yield orthanc, report


@pytest.fixture(scope="module")
def viewer(archive):
    """OHIF, as if Orthanc served it. It can reach nothing else, and script errors are noted."""
    orthanc, report = archive
    origin, faults = f"http://127.0.0.1:{orthanc.http_port}", []
    roots = dict.fromkeys(["wadoUriRoot", "qidoRoot", "wadoRoot"], f"{origin}/dicom-web")
    source = {
        "namespace": "@ohif/extension-default.dataSourcesModule.dicomweb",
        "sourceName": "orthanc",
        "configuration": roots | {"imageRendering": "wadors", "thumbnailRendering": "wadors"},
    }
    config = {
        "routerBasename": "/",
        "extensions": [],
        "modes": [],
        "showStudyList": False,
        "maxNumberOfWebWorkers": 1,
        "investigationalUseDialog": {"option": "never"},
        "defaultDataSourceName": "orthanc",
        "dataSources": [source],
    }

    def serve(route):
        url = route.request.url
        name = url.removeprefix(f"{origin}/").partition("?")[0]
        if not url.startswith(f"{origin}/"):
            route.abort()  # Its fonts, and its service worker's library.
        elif name.startswith("dicom-web/"):
            route.continue_()
        elif name == "app-config.js":
            route.fulfill(
                body=f"window.config = {json.dumps(config)}", content_type="text/javascript"
            )
        else:
            route.fulfill(path=OHIF / name if (OHIF / name).is_file() else OHIF / "index.html")

    with sync_playwright() as playwright:
        options = [
            "--enable-unsafe-swiftshader",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ]
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=options)
        context = browser.new_context(
            viewport={"width": 1400, "height": 900}, service_workers="block"
        )
        context.route("**/*", serve)
        context.add_init_script("localStorage.setItem('shownTours', '[\"basicViewerTour\"]')")
        context.on("weberror", lambda error: faults.append(error.error.stack))
        page = context.new_page()
        page.set_default_timeout(120_000)
        page.goto(f"{origin}/viewer?StudyInstanceUIDs={report.study_instance_uid}")
        yield page, faults


def show(viewer, description):
    page, faults = viewer
    faults.clear()
    page.get_by_text(description).first.dblclick()
    return page


def colourful(viewer, name):
    """Waits until the picture has colour, which the CT alone has not."""
    page, faults = viewer
    path = PEERS / f"ohif-{name}.png"
    for _ in range(60):
        page.screenshot(path=path)
        middle = np.asarray(Image.open(path).convert("RGB"), int)[200:700, 450:1000]
        if (middle[..., 0] - middle[..., 2] > 30).sum() > 200:  # Only lesions are red or yellow.
            return not faults
        page.wait_for_timeout(1000)
    return False


def test_the_sr_shows_its_words_and_figures(viewer, archive):
    page, report = show(viewer, "Lobewise report"), archive[1]
    findings = page.get_by_text(report.findings_text[:60])
    expect(findings).to_be_in_viewport()
    expect(page.get_by_text(f"{report.lungs.volume_ml} mL")).to_be_visible()
    page.screenshot(path=PEERS / "ohif-sr.png")
    assert viewer[1] == []


def test_the_overlay_series_shows_in_colour(viewer):
    page = show(viewer, "Lobewise overlay")
    page.locator("canvas.cornerstone-canvas").first.hover()
    for _ in range(40):
        page.keyboard.press("ArrowDown")
    assert colourful(viewer, "overlay")


def test_the_seg_loads_on_its_images(viewer):
    page = show(viewer, "Lobewise masks")
    page.locator("[data-cy=yes-hydrate-btn]").click()
    page.locator("[data-cy=panelSegmentation-btn]").click()
    page.get_by_text("Consolidation", exact=True).click()
    expect(page.get_by_text("Right middle lobe")).to_be_visible()
    assert colourful(viewer, "seg")
