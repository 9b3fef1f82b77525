"""Makes the manual's pictures from a fresh demo: `make screenshots`. It needs Chromium on the PATH."""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.scratch import Scratch
from tests.serving import Server
from tracemill.demo import write_demo
from tracemill.server.access import cookie_name

PICTURES = {
    "map": ("process/p2p", "light", 1040),
    "case": ("process/p2p/case", "light", 1200),
    "conformance": ("process/p2p/conformance", "light", 1500),
    "suggestions": ("desktop/desktop/suggestions", "light", 1040),
    "gantt": ("workload/batch", "dark", 860),
}

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    demo = Scratch(Path(folder, "demo"))
    write_demo(demo.folder)
    demo.run()
    with Server(demo) as server:
        context = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_context()
        context.add_cookies([{"name": cookie_name("demo"), "value": server.token("admin"), "url": server.url}])
        page = context.new_page()
        for name, (address, scheme, height) in PICTURES.items():
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": 1440, "height": height})
            page.goto(f"{server.url}/rooms/demo/{address}", wait_until="networkidle")
            page.screenshot(path=Path(__file__).with_name("pictures") / f"{name}.png")
