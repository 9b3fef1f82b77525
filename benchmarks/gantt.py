"""The Gantt in Chromium, with 10,000 tasks in its window beside 1,000."""

import shutil
import statistics
from importlib.resources import files

from playwright.sync_api import Page, sync_playwright

from benchmarks.harness import WORK, agree, empty, target
from tests.scratch import Scratch
from tests.serving import Server
from tracemill.server.access import cookie_name

TASKS_A_RUN, REPEATS = 20, 5
WINDOW = "from=2024-01-01T00:00:00Z&to=2024-01-02T00:00:00Z"

# Each step ends once its frame is painted, which is when a timer set in that frame fires.
_PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
_WATCH_FOR_BARS = f"""
    window.firstBars = customElements.whenDefined("gantt-chart").then(() => {_PAINTED}).then(() => performance.now())"""
_EXPAND = f"""async () => {{
    const began = performance.now();
    document.querySelector("[name=expand][value=all]").click();
    await {_PAINTED};
    return performance.now() - began;
}}"""
_SCROLL = f"""async () => {{
    const [rows, frames, began] = [document.querySelector(".rows"), 30, performance.now()];
    for (let frame = 1; frame <= frames; frame++) {{
        rows.scrollTop = ((rows.scrollHeight - rows.clientHeight) * frame) / frames;
        await {_PAINTED};
    }}
    return (performance.now() - began) / frames;
}}"""
_AT_MOST = {"first paint": 3, "expand all": 3, "a frame of scrolling": 1.5}


def run(scale: float) -> None:
    few = max(round(1_000 * scale / TASKS_A_RUN), 3) * TASKS_A_RUN
    folder = empty(WORK / "gantt")
    rooms = {tasks: _room(Scratch(folder / f"tasks-{tasks}"), tasks) for tasks in (few, 10 * few)}
    timings: dict[int, list[tuple[float, ...]]] = {tasks: [] for tasks in rooms}
    with Server(*rooms.values()) as server, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.add_init_script(_WATCH_FOR_BARS)
        for room in rooms.values():
            cookie = {"name": cookie_name(room.folder.name), "value": server.token("viewer", room), "url": server.url}
            page.context.add_cookies([cookie])
        for _ in range(1 + REPEATS):
            for tasks, room in rooms.items():
                timings[tasks].append(_use(page, f"{server.url}/rooms/{room.folder.name}", tasks))
    # The first round only warms up.
    small, large = ([statistics.median(step) for step in zip(*own[1:], strict=True)] for own in timings.values())
    for (step, limit), less, more in zip(_AT_MOST.items(), small, large, strict=True):
        print(f"  {step:<24}{less:6.0f} ms with {few:,} tasks,{more:6.0f} ms with {10 * few:,}")
        target(f"{step} with ten times the tasks", more / less, at_most=limit)


def _use(page: Page, room: str, tasks: int) -> tuple[float, ...]:
    """Milliseconds for each step. The first counts from the request."""
    page.goto(f"{room}/workload/batch?{WINDOW}&expand=none")
    paint = page.evaluate("window.firstBars")
    agree("the first row", page.locator(".task .label span").first.inner_text(), "FLOW_0")
    expand, scroll = page.evaluate(_EXPAND), page.evaluate(_SCROLL)
    last = page.locator(".task").last
    found = last.get_attribute("id"), last.locator(".label span").inner_text()
    agree("the last row", found, (f"row-{tasks - 1}", f"FLOW_{tasks // TASKS_A_RUN - 1}.STEP_{TASKS_A_RUN - 1}"))
    agree("arrows", page.locator("path.critical").get_attribute("d") != "", True)
    return paint, expand, scroll


def _room(scratch: Scratch, tasks: int) -> Scratch:
    """One day of Automic workflows, each a chain of jobs."""
    scratch.execute(f"""
        {files("tracemill.demo").joinpath("automic.sql").read_text()}
        create temp table places as
        with recursive numbers(n) as (select 0 union all select n + 1 from numbers where n + 1 < {tasks})
        select n + 1 as id, n / {TASKS_A_RUN} as flow, n % {TASKS_A_RUN} as step, n - n % {TASKS_A_RUN} + 1 as run,
            datetime('2024-01-01', (n / {TASKS_A_RUN} * {72_000 * TASKS_A_RUN} / {tasks} + n % {TASKS_A_RUN} * 600)
                || ' seconds') as began
        from numbers;

        insert into ah
        select id, 100, id, 'FLOW_' || flow || iif(step, '.STEP_' || step, ''), iif(step, 'JOBS', 'JOBP'), 1900,
            iif(step, run, 0), step, 0, began, began, datetime(began, '500 seconds')
        from places;

        insert into ajppa select run, step, 1, step - 1, 'ANY_OK' from places where step > 1
    """)
    scratch.configure("""
        sources: {engine: {type: sql, url: "sqlite:///source.db"}}
        pipelines: {batch: {type: workload, source: engine, system: automic}}
    """)
    scratch.run()
    return scratch
