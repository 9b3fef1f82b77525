"""Real Chromium on a real server. A console error fails the test."""

import os
import shutil
from contextlib import contextmanager
from urllib.parse import quote

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.scratch import Scratch
from tests.serving import Server
from tracemill.demo import write_demo
from tracemill.server.access import cookie_name

HOSTILE = '<script>"&\\N'
# The first is Chromium without its windows and toolbars, and takes less processor time.
BROWSERS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")

expect.set_options(timeout=40_000)


@pytest.fixture(scope="package")
def browser():
    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Install Chromium: apt install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """`with visit(server, role) as page` opens the room's home page. `page.goto` takes addresses relative to that.

    The browser also logs each refused request, so name the statuses that the test provokes in `refusals`.
    """

    @contextmanager
    def visiting(server, role="admin", refusals=()):
        room, errors = server.scratches[0].open().name, []
        with browser.new_context(
            base_url=f"{server.url}/rooms/{quote(room)}/", viewport={"width": 1440, "height": 900}
        ) as context:
            if role:
                context.add_cookies([{"name": cookie_name(room), "value": server.token(role), "url": server.url}])
            page = context.new_page()
            page.set_default_timeout(40_000)
            page.on("console", lambda message: message.type == "error" and errors.append(message.text))
            page.on("pageerror", lambda error: errors.append(str(error)))
            page.on("dialog", lambda dialog: dialog.accept() if dialog.type != "alert" else errors.append("alert()"))
            page.goto("")
            yield page
        assert [error for error in errors if not any(f"status of {status}" in error for status in refusals)] == []

    return visiting


@pytest.fixture(scope="package")
def demo(tmp_path_factory):
    """The demo, served. Tests share it, so they only look. Their files are `DEMO_PAGES` of distribution.py."""
    scratch = Scratch(tmp_path_factory.mktemp("served") / "demo")
    write_demo(scratch.folder)
    scratch.run()
    with Server(scratch) as server:
        yield server
