"""Every page passes axe-core and fits its window, on a small laptop and on a tablet."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.chests import DENSE, Chest
from tests.support.gateway import analysed, end_without_report, queued, reported
from tests.support.pages import answer

AXE = Path(__file__).parents[2] / "node_modules/axe-core/axe.min.js"
FAULTS = """async () => {
  const { violations } = await axe.run({ resultTypes: ["violations"] });
  const wide = document.documentElement.scrollWidth > innerWidth ? ["wider than the window"] : [];
  return [...wide, ...violations.map(({ id, nodes }) => `${id}: ${nodes.map((n) => n.target)}`)];
}"""


@pytest.mark.skipif(not AXE.exists(), reason="`make lint` installs axe-core")
def test_every_page_passes_axe_core_at_both_sizes(gateway, visit):
    queued(gateway.store)
    end_without_report(gateway.store)
    reported(gateway.store, PatientID="2", RequestedProcedurePriority="STAT")
    chest = Chest().ball((60, -30, 65), 13).ball((-60, 30, 20), 8, DENSE).segmentation()
    uid, faults = analysed(gateway.store, chest), {}

    def check(name: str, ready: str) -> None:
        expect(page.locator(ready).first).to_be_visible(timeout=30_000)
        page.evaluate(AXE.read_text())
        for width, height in ((1280, 720), (768, 1024)):
            page.set_viewport_size({"width": width, "height": height})
            if found := page.evaluate(FAULTS):
                faults[name, width] = found

    page = visit("/")
    check("worklist", "#studies a")
    for name, ready in {"queue": "#failures a", "models": ".model"}.items():
        page.goto(f"{gateway.url}/{name}")
        check(name, ready)
    page.goto(f"{gateway.url}/studies/{uid}")
    page.locator("#sign").click()
    check("signing", "dialog pre")
    page.keyboard.press("Escape")
    page.context.set_offline(True)
    answer(page, "halo", "Yes").click()
    page.locator("details").evaluate_all("(all) => all.forEach((part) => (part.open = true))")
    check("study", "#unsaved p")
    page.context.clear_cookies()
    page.context.set_offline(False)
    check("ended", "#session-ended")
    page.on("dialog", lambda leaving: leaving.accept())
    page.goto(f"{gateway.url}/sign-in")
    check("sign-in", "#token")
    assert faults == {}
