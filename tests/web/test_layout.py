"""The demo's pages on a laptop and on a phone. layout_faults.js says what counts as a fault."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

FIND_FAULTS = Path(__file__).with_name("layout_faults.js").read_text(encoding="utf-8")
TWO_FRAMES = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
# Each address may have a link that leads to one more page.
ONE_OF_EACH_KIND = {
    "dashboards/steering": None,
    "process/p2p": None,
    "process/p2p/times": None,
    "process/p2p/definitions?new=measure": None,
    "workload/batch/runtimes": "tbody a[href*='task=']",
    "desktop/desktop": None,
    "desktop/desktop/tasks": "a[href*='/tasks/']",
    "runs": "a[href$='/runs/erp']",
}
THE_REST = {
    **dict.fromkeys(f"process/p2p/{view}" for view in ("variants", "attributes", "open", "checks", "why", "compare")),
    "process/p2p/between?from=Create+order&to=Release+order": None,
    "process/p2p/conformance": "a[href$='/conformance/model']",
    "process/p2p/conformance/discover": None,
    "process/p2p/cases": "a[href*='/case?']",
    "desktop/desktop/rules": ".rules a",
    **dict.fromkeys(["desktop/desktop/switches", "desktop/desktop/pastes", "workload/batch/deadlines"]),
    **dict.fromkeys(["", "tables?table=erp.EKKO", "model", "sources", "builder", "builder/new", "accounts"]),
    **dict.fromkeys(["workload/batch", "accounts/clients", "accounts/sso"]),
}


def resize(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.evaluate(TWO_FRAMES)


def faults_of(page):
    found = []
    # The width that the page has comes first, which saves laying it out once more.
    for width in (390, 1280) if page.viewport_size["width"] == 390 else (1280, 390):
        resize(page, width)
        found += [f"{page.url} at {width} px: {fault}" for fault in page.evaluate(FIND_FAULTS)]
    return found


@pytest.mark.parametrize(
    "pages", [ONE_OF_EACH_KIND, pytest.param(THE_REST, marks=pytest.mark.slow)], ids=["one of each kind", "the rest"]
)
def test_no_page_overflows_or_breaks_words_and_charts_and_maps_are_legible(visit, demo, pages):
    faults = []
    with visit(demo) as page:
        for address, link in pages.items():
            assert page.goto(address).ok, address
            faults += faults_of(page)
            if link:
                page.goto(page.locator(link).first.evaluate("link => link.href"))
                if "task=" in link:
                    expect(page.locator("aside .columns")).to_be_visible()
                faults += faults_of(page)
    assert faults == []


def test_a_phone_has_a_menu_button_and_a_moved_map_stays_until_it_is_fitted(visit, demo):
    with visit(demo) as page:
        resize(page, 390)
        menu = page.get_by_role("navigation", name="Room")
        expect(menu.get_by_role("link", name="p2p")).to_be_hidden()
        menu.get_by_text("Menu").click()
        menu.get_by_role("link", name="p2p").click()
        page.wait_for_load_state()

        page.locator("summary", has_text="Download").click()
        expect(page.locator(".dropdown[open] > div")).to_be_in_viewport(ratio=1)
        page.mouse.click(200, 20)
        expect(page.locator(".dropdown[open]")).to_have_count(0)

        drawing = page.locator("pan-zoom > svg")
        page.get_by_role("button", name="Zoom in").click()
        zoomed = drawing.bounding_box()["width"]
        resize(page, 380)
        assert drawing.bounding_box()["width"] == pytest.approx(zoomed)
        assert page.evaluate(FIND_FAULTS) == ["A drawing does not fit its frame."]
        page.get_by_role("button", name="Fit").click()
        assert page.evaluate(FIND_FAULTS) == []
