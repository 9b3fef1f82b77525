"""Dashboards: their settings, figures, pages, file, mail and alerts."""

import email
import email.policy
import json
import socket
from datetime import timedelta
from itertools import pairwise
from urllib.parse import parse_qs, urlsplit

import lxml.html
import pytest
from aiosmtpd.controller import Controller

from tests.scratch import Scratch
from tests.serving import Server
from tracemill.analysis.dashboards.axes import label_sizes, value_axis
from tracemill.analysis.dashboards.documents import as_html, as_text
from tracemill.analysis.dashboards.results import Content, Point, Report, TileResult
from tracemill.analysis.dashboards.settings import Dashboard, Tile
from tracemill.errors import SettingsError
from tracemill.project import dashboard_messages
from tracemill.project.dashboards import report, visibility_for
from tracemill.store import sql_sandbox
from tracemill.store.catalog.database import now

# The third order is of April in Berlin, and of March in UTC.
EVENTS = """
create table events (id text, step text, at text, plant text, amount integer);
insert into events values
    ('1', 'Order', '2024-01-10 08:00', 'North', 100), ('1', 'Pay', '2024-01-12 08:00', 'North', 100),
    ('2', 'Order', '2024-01-20 08:00', '<b>South', 50), ('2', 'Pay', '2024-01-24 08:00', '<b>South', 50),
    ('3', 'Order', '2024-04-01 00:30', 'North', 30), ('4', 'Order', '2024-04-05 08:00', null, 7);
"""
SETTINGS = """
timezone: Europe/Berlin
sources:
  erp: {type: sql, url: "sqlite:///source.db"}
pipelines:
  raw: {type: extract, source: erp, tables: {events: {}}}
  desk: {type: taskmining}
  orders:
    type: eventlog
    events:
      - {table: raw.events, case: id, activity: step, time: at}
    case_attributes: [{table: raw.events, case: id, columns: [plant, amount]}]
    closed_by: [Pay]
    measures:
      share: {sql: 'if(is_open, null, 1)', format: percent}
    checks:
      paid: {always: Pay}
"""
WEEKLY = """
dashboards:
  weekly:
    log: orders
    tiles:
      # The committee asked for this one.
      - {title: Orders, number: count(*)}
      - {title: By plant, chart: sum(amount), by: plant, unit: EUR}
      - {title: Trend, chart: count(*), by: month}
      - {sql: select max(ActiveWindow) from desk.TM_Labeled_Data}
      - {title: Applications, desktop: desk}
"""


def configure(scratch, dashboards):
    scratch.configure(SETTINGS + dashboards)


def build(scratch):
    scratch.execute(EVENTS)
    configure(scratch, WEEKLY)
    with scratch.open() as project:
        at = now() - timedelta(hours=1)
        event = {"SystemUser": "ann", "EventType": "Left click", "ProcessName": "Ledger", "ActiveWindow": "Salary"}
        project.append_events("desk", [event | {"TimestampUTC": at + timedelta(seconds=n)} for n in (0, 30)])
        project.run()
    return scratch


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build(Scratch(tmp_path_factory.mktemp("dashboards") / "shop"))


@pytest.fixture
def shop(built):
    configure(built, WEEKLY)
    return built


@pytest.fixture(scope="module")
def server(built):
    with Server(built) as server:
        yield server


@pytest.fixture
def processes(monkeypatch):
    started, send = [], sql_sandbox._send
    monkeypatch.setattr(sql_sandbox, "_send", lambda process, *rest: started.append(process) or send(process, *rest))
    return started


def results(scratch, *tiles, **dashboard):
    with scratch.open() as project:
        visibility = visibility_for(project.settings, project.store, "admin", audited_as=None)
        settings = Dashboard.model_validate({"log": "orders", "tiles": tiles, **dashboard})
        return report(project.settings, visibility, "tried", settings).tiles


def values(result):
    return [(point.label, point.value) for point in result.content.drawn]


def opened(caller, address):
    reply = caller.get(caller.base_url.join(address), follow_redirects=True)
    assert reply.status_code == 200, reply.text
    return lxml.html.fromstring(reply.text)


@pytest.mark.parametrize(
    ("dashboards", "problem"),
    [
        ("Orders: {}", "a pipeline has this name"),
        ("a: {log: order}", "'orders'"),
        ("a: {tiles: [{number: count(*)}]}", "needs an event log"),
        ("a: {log: orders, tiles: [{chart: count(*)}]}", "needs `by`"),
        ("a: {log: orders, tiles: [{map: true, target: {below: 1}}]}", "does not go with `map`"),
        ("a: {log: orders, filters: [{hass: Pay}]}", "no filter 'hass'"),
        ("a: {tiles: [{sql: select 1, filters: [{has: Pay}]}]}", "does not go with `sql`"),
        ("a: {tiles: [{sql: select 1, target: {below: 1, above: 2}}]}", "no value could meet"),
        ("a: {mail: '0 7 * * mon'}", "notify.email"),
    ],
)
def test_a_mistake_is_reported_with_its_line(scratch, dashboards, problem):
    configure(scratch, f"dashboards:\n  {dashboards}\n")
    last_line = len((scratch.folder / "tracemill.yaml").read_text().rstrip().splitlines())
    with pytest.raises(SettingsError, match=f"line {last_line}") as raised:
        scratch.open()
    assert problem in str(raised.value)


def test_tiles_share_one_process_once_and_each_figure_selects_its_cases(shop, processes):
    tiles = [
        {"number": "median(duration_seconds)", "filters": {"has": "Pay"}, "target": {"below": "3d"}},
        {"chart": "sum(amount)", "by": "plant", "top": 2, "target": {"below": 100}},
        {"chart": "count(*)", "by": "month", "target": {"at_least": 2}},
        {"chart": "count(*)", "by": "activity"},
        {"checks": True},
        {"number": "sum(amont)"},
        {"number": "count(*)", "filters": {"column": "plnt", "values": ["North"]}},
        {"number": "count(*)", "filters": {"has": "Paid", "negate": True}},
        {"sql": "select * from read_text('tracemill.yaml')"},
        {"sql": "values (date '2024-01-01', 1), (date '2024-03-01', 2)", "show": "chart"},
    ]
    results(shop, *tiles)
    time, plants, months, steps, checks, figure, column, activity, file, dated = results(shop, *tiles)
    assert len(processes) == 1
    assert (time.written(time.content.points[0].value), len(time.missed)) == ("3 d", 1)
    assert values(plants) == [("North", 130), ("<b>South", 50)]
    assert plants.content.notes == ("The 2 highest of 3 are shown.", "Not shown, with no plant: 1 case.")
    assert len(plants.missed) == 1
    assert values(months) == [("Jan 2024", 2), ("Feb 2024", 0), ("Mar 2024", 0), ("Apr 2024", 2)]
    assert [point.label for point in months.missed] == ["Mar 2024"]
    assert values(steps) == [("Order", 4), ("Pay", 2)]
    assert values(checks) == [("Pay always happens", 0)]
    assert values(dated) == [("Jan 2024", 1), ("Feb 2024", None), ("Mar 2024", 2)]
    assert "amont" in figure.problem
    assert "'plant'" in column.problem
    assert "no activity 'Paid'" in activity.warnings[0]
    assert "Permission" in file.problem
    log = shop.open().log("orders")
    for point in (
        *plants.content.points,
        *months.content.points,
        *steps.content.points,
        *checks.content.points,
    ):
        if point.filters:
            assert len(log.filter(point.filters).cases()) == int(point.detail.split()[0])


def test_periods_counts_and_formats(shop):
    def months(figure, *filters, by="month"):
        return {"chart": figure, "by": by, "filters": filters, "target": {"at_least": 1}}

    cut, opened, closed, plain, stopped, until, median, filtered, ratio, total, bare, early = results(
        shop,
        months("count(*)", {"column": "started_at", "high": "2024-03-03"}),
        months("max(duration_seconds)", by="day"),
        months("count(*)", {"column": "is_open", "values": [False]}, by="day"),
        months("count(*)", by="day"),
        months("count(*) filter (lower(plant) = 'north')", {"has": "Pay"}),
        months("count(*)", {"column": "started_at", "high": "2024-03-01"}),
        {"number": "quantile_cont(age_seconds, 0.5)"},
        {"number": "avg(distinct amount) filter (plant = 'North') -- note"},
        {"number": "sum(amount) / count(*)"},
        {"number": "sum(share)"},
        {"number": "avg(share)", "target": {"below": 5}},
        {"explain": {"has": "Pay"}, "ignore": ["plnt"], "known_at_start": True},
    )
    assert [point.is_incomplete for point in cut.content.points] == [True, False, True]
    assert [one.judged[0].label for one in (cut, until, stopped)] == ["Feb 2024", "Feb 2024", "Mar 2024"]
    assert stopped.missed[0].value == 0
    for result in (opened, closed, plain):
        (first_of_april,) = (point for point in result.content.points if point.label == "1 Apr 2024")
        assert first_of_april.is_incomplete == (result is not plain)
    assert "still open" in opened.content.notes[-1]
    assert "not judged" in opened.warnings[-1]
    assert [one.content.points[0].detail for one in (median, filtered, ratio)] == ["2 cases", "2 cases", ""]
    assert len(shop.open().log("orders").filter(median.content.points[0].filters).cases()) == 2
    assert total.written(total.content.points[0].value) == "2"
    assert "means 500%" in bare.warnings[0]
    assert "plnt" in early.problem


@pytest.mark.parametrize(
    ("format", "limit", "value", "words"),
    [
        ("percent", "30%", 0.30003, "at most 30%: 30.003%"),
        ("percent", "30.04%", 0.5, "at most 30.04%: 50%"),
        ("duration", "30d", 30.01 * 86400, "at most 30 d: 30.01 d"),
        ("number", 20_000, 20_000.25, "at most 20,000: 20,000.25"),
    ],
)
def test_a_value_has_the_digits_that_tell_it_from_its_limit(format, limit, value, words):
    result = TileResult(Tile(number="1", target={"at_most": limit}), content=Content("number", format=format))
    assert f"{result.target_in_words}: {result.written(value)}" == words


def test_mail_and_file_show_no_more_than_they_should():
    bars = Content("bars", [Point("a", 1, "1 case"), Point("b", 0)], shown=1)
    hidden = TileResult(Tile(number="count(*) filter (clerk = 'ann')"), problem="No.", is_hidden=True)
    found = Report("r", Dashboard(), [TileResult(Tile(sql="1"), content=bars), hidden], [], [], {}, "UTC")
    assert as_text(found) == "r\n\nQuery:\n  a: 1\n  and 1 more\n\nHidden tile: No.\n"
    assert not any(words in as_html(found) for words in ("clerk", "1 case"))


def test_a_query_past_the_limit_spares_those_after_it(shop):
    queries = ["select 1", "select repeat('x', 2_000_000_000)", "select 3"]
    with shop.open() as project:
        limits = sql_sandbox.Limits(time=timedelta(seconds=60), memory_bytes=300_000_000, rows=1)
        first, second, third = sql_sandbox.query_each(
            [sql_sandbox.Query(project.store.snapshot(), sql) for sql in queries], limits
        )
    assert (first[0][0].as_py(), third[0][0].as_py()) == (1, 3)
    assert "memory" in str(second).lower()


@pytest.mark.parametrize(
    ("format", "found", "ticks"),
    [
        ("number", [1, 2], "0 1 2"),
        ("number", [0], "0 1"),
        ("number", [-30_000, 41_000], "-40k -20k 0 20k 40k 60k"),
        ("percent", [0.071], "0 2% 4% 6% 8%"),
        ("duration", [3000], "0 20 min 40 min 60 min"),
    ],
)
def test_ticks_are_round(format, found, ticks):
    content = Content("bars", [Point("", value) for value in found], format=format)
    assert " ".join(value_axis(TileResult(Tile(number="1"), content=content)).ticks.values()) == ticks


def test_labels_have_room_at_every_width():
    for count in range(1, 200):
        sizes = label_sizes(["28 May 2024"] * count)
        for size, width in {"narrow": 100, "medium": 260, "roomy": 420, "wide": 760}.items():
            centres = [(n + 0.5) * width / count for n, shown in enumerate(sizes) if size in shown]
            assert centres
            assert all(right - left >= 75 for left, right in pairwise(centres))


def test_what_the_log_lacks_is_a_warning_in_check_and_run(shop):
    tiles = "[{number: sum(amont)}, {chart: count(*), by: plnt}, {sql: select nope from raw.events}, {sql: from rw.a}]"
    tiles = tiles[:-1] + ", {number: max(duration_seconds), target: {below: 30}}, {checks: true, target: {below: 5}}]"
    configure(shop, f"dashboards:\n  a: {{log: orders, filters: [{{has: Paid}}], tiles: {tiles}}}\n")
    for command in (["check"], ["run", "orders"]):
        printed = shop.cli(*command).stderr
        assert [printed.count(words) for words in ("'Paid'", "'amont'", "'plnt'", "'nope'", "rw.a")] == [1] * 5
        assert [printed.count(words) for words in ("no unit of time", "means 500%")] == [1, 1]


def test_the_file_loads_nothing_and_takes_filters(shop, tmp_path):
    shop.open().export("weekly", tmp_path / "weekly.html", filters=[{"has": "Pay"}])
    page = lxml.html.parse(tmp_path / "weekly.html")
    assert page.xpath("//*[@class='figure']/text()") == ["2", "Salary"]
    assert page.xpath("//*[@class='name']/text()") == ["North", "<b>South", "Ledger"]
    assert page.xpath("//*[@href or @src] | //script") == []
    assert "url(" not in page.xpath("string(//style)")
    with pytest.raises(SettingsError, match=r"\.html"):
        shop.open().export("weekly", tmp_path / "weekly.csv")


def test_a_viewer_gets_no_personal_data_even_after_an_admin_has(shop, server):
    admin, viewer = server.caller("admin"), server.caller("viewer")
    for address in ("/rooms/shop/dashboards/weekly", "exports/weekly?format=html"):
        for caller in (admin, viewer):
            text = opened(caller, address).text_content()
            assert ["Salary" in text, "Ledger" in text, "North" in text] == [caller is admin, caller is admin, True]
            assert ("Hidden tile" in text) == (caller is viewer)
    assert viewer.post(f"{server.url}/rooms/shop/pin", json={"tile": {"sql": "select 1"}}).status_code == 403


def test_a_bar_filters_the_page_and_its_figure_opens_its_cases(shop, server):
    viewer = server.caller("viewer")
    page = opened(viewer, "/rooms/shop/dashboards/weekly")
    page = opened(viewer, page.xpath("//*[@class='bars']/a[@class='track']/@href")[0])
    assert page.xpath("//*[@class='figure']/text()") == ["2"]
    cases = urlsplit(page.xpath("//*[@class='figure']/@href")[0])
    assert cases.path == "/rooms/shop/process/orders/cases"
    assert list(map(json.loads, parse_qs(cases.query)["f"])) == [{"column": "plant", "values": ["North"]}]
    page = opened(viewer, "/rooms/shop/dashboards/weekly/period?first_day=&last_day=2024-01-10")
    assert page.xpath("//*[@class='figure']/text()") == ["1"]


def test_edits_keep_comments_and_notice_conflicts(shop, server):
    admin, address = server.caller("admin"), f"{server.url}/rooms/shop/dashboards/weekly"

    def edit(method, path, **body):
        revision = shop.open().settings.dashboards["weekly"].revision
        return admin.request(method, address + path, json={"revision": revision} | body).status_code

    stale = shop.open().settings.dashboards["weekly"].revision
    assert edit("POST", "/tiles/0/position", position=1) == 204
    assert edit("DELETE", "/tiles/0", revision=stale) == 409
    assert edit("PATCH", "/tiles/1", options={"width": "2"}, upper={"test": "below", "limit": "1,5"}) == 400
    assert edit("PATCH", "/tiles/1", options={"format": "percent"}, upper={"test": "below", "limit": "5"}) == 400
    timed = {"tile": {"number": "max(duration_seconds)", "log": "orders"}, "upper": {"test": "below", "limit": "30"}}
    assert "no unit of time" in admin.post(f"{server.url}/rooms/shop/pin", json=timed).text
    assert edit("PATCH", "/tiles/1", options={"width": "2"}, upper={"test": "below", "limit": "5"}) == 204
    assert edit("DELETE", "/tiles/0") == 204
    assert edit("POST", "/filters", filters=['{"has": "Pay"}']) == 204
    for filters in ([], [{"has": "Pay"}]):
        tile = {"number": "count(*)", "log": "orders", "filters": filters}
        assert admin.post(f"{server.url}/rooms/shop/pin", json={"tile": tile, "dashboard": "weekly"}).is_success
    text = (shop.folder / "tracemill.yaml").read_text()
    assert "this one.\n      - {title: Orders, number: count(*), width: 2, target: {below: 5}}" in text
    assert opened(admin, f"{address}?arrange=true").xpath("//*[@class='figure']/text()") == ["2", "Salary", "4", "2"]


def test_pinning_a_query_into_a_new_dashboard(shop, server, visit):
    with visit(server) as page:
        page.goto("tables?q=select plant, sum(amount) from orders.cases group by 1 order by 2 desc")
        page.get_by_role("link", name="Pin this").click()
        page.locator("[name=dashboard]").select_option("")
        page.get_by_label("Title of the new dashboard").fill("Orders")
        page.get_by_label("Show as").select_option("chart")
        page.get_by_role("button", name="Pin").click()
        page.wait_for_url("**/dashboards/orders_2")
        assert page.locator(".amount").all_inner_texts() == ["130", "50", "7"]


@pytest.fixture
def mails():
    class Handler:
        async def handle_DATA(self, server, session, envelope):
            controller.received.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    controller = Controller(Handler(), hostname="127.0.0.1", port=port)
    controller.received = []
    controller.settings = f"notify: {{email: {{to: ops@example.com, host: 127.0.0.1, port: {port}}}}}\n"
    controller.start()
    yield controller
    controller.stop()


def test_mail_goes_once_for_a_due_time_with_what_a_viewer_may_see(scratch, mails, monkeypatch):
    build(scratch)
    for weeks, setting, count in [(0, "", 0), (3, "", 1), (4, "    send_personal_data: true\n", 2)]:
        configure(
            scratch, WEEKLY + "    mail: {schedule: 0 7 * * mon, to: board@example.com}\n" + setting + mails.settings
        )
        monkeypatch.setattr(dashboard_messages, "now", lambda weeks=weeks: now() + timedelta(weeks=weeks))
        with scratch.open() as project:
            project.notify()
            project.notify()
        assert len(mails.received) == count
    for mail, is_personal in zip(mails.received, (False, True), strict=True):
        assert mail["To"] == "board@example.com"
        assert "Orders: 4" in mail.get_body().get_content()
        for part in mail.iter_parts():
            assert ("Salary" in part.get_content()) == is_personal


def test_a_target_alerts_again_only_after_it_was_met(scratch, mails):
    scratch.execute(EVENTS)
    steps = [(100, "Value", 1), (200, "Retitled", 1), (1, "Value", 1), (100, "Value", 2)]
    for amount, title, count in steps:
        tile = f"{{title: {title}, sql: select max(amount) from raw.events, target: {{below: 60}}}}"
        configure(scratch, f"dashboards: {{a: {{tiles: [{tile}]}}}}\n{mails.settings}")
        scratch.execute(f"update events set amount = {amount} where id = '1'")
        with scratch.open() as project:
            project.run("raw")
            project.notify()
        assert len(mails.received) == count
    assert mails.received[1].get_content().strip() == "Value on a misses its target of below 60: 100."
