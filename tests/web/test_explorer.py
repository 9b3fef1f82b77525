"""The process explorer, on a log small enough to count by eye."""

import csv
import io
import json
import re
from urllib.parse import parse_qs

import pytest
from lxml import html
from playwright.sync_api import expect

from tests.scratch import Scratch
from tests.serving import Server
from tests.web.conftest import HOSTILE

# Each step takes a day, or two in the south. Case 4 starts on 1 March in Berlin, which is 29 February in UTC.
CASES = {
    "1": ("north", 10, "2024-01-01 10:00", ["Create", "Check", "Pay"]),
    "2": ("north", 20, "2024-01-15 10:00", ["Create", "Check", "Pay"]),
    "3": ("south", 300, "2024-02-01 10:00", ["Create", "Check", "Check", "Pay"]),
    "4": ("", 40, "2024-03-01 00:30", ["Create", HOSTILE]),
}
ODD = """id,step,moment
a/b ?#%,Open,2024-01-01 10:00:00Z
a/b ?#%,Close,9999-12-31 23:59:59Z
a,Open,2024-01-03 10:00:00Z
late,Hold,9999-12-31 23:30:00Z
"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    scratch, text = Scratch(tmp_path_factory.mktemp("explorer") / "shop"), io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["id", "region", "amount", "began", "days", "step", "clerk"])
    for case, (region, amount, began, steps) in CASES.items():
        for n, step in enumerate(steps):
            writer.writerow([case, region, amount, began, n * (1 + (region == "south")), step, f"c{n}"])
    scratch.write("log.csv", text.getvalue())
    scratch.write("odd.csv", ODD)
    scratch.configure("""
        timezone: Europe/Berlin
        sources: {here: {type: files, path: .}}
        pipelines:
          raw: {type: extract, source: here, tables: {log: {from: log.csv}, odd: {from: odd.csv}}}
          flow:
            type: eventlog
            events:
              - sql: select id as case_id, step as activity, began::timestamp + to_days(days::int) as time,
                     clerk as resource from raw.log
            case_attributes: [{table: raw.log, case: id, columns: [region, amount]}]
          none: {type: eventlog, events: [{table: raw.log, case: id, activity: step, time: began, where: "false"}]}
          odd:
            type: eventlog
            events:
              - sql: select id as case_id, step as activity, moment as time, 'air' as "it's a/b",
                     step as variant_id from raw.odd
            case_attributes:
              - sql: select id as case_id, 'EUR' as currency, 'at ' || id as origin from raw.odd
    """)
    scratch.run()
    with Server(scratch) as server:
        server.viewer = server.caller("viewer")
        yield server


def get(shop, view, *filters, log="flow", **query):
    query["f"] = [one if isinstance(one, str) else json.dumps(one) for one in filters]
    return shop.viewer.get(f"{shop.url}/rooms/shop/process/{log}{view}", params=query)


def downloaded(shop, table, *filters):
    reply = get(shop, "/download", *filters, format="csv", table=table)
    return list(csv.DictReader(io.StringIO(reply.content.decode("utf-8-sig"))))


def texts(reply, path):
    assert reply.status_code == 200
    return [" ".join(found.text_content().split()) for found in html.fromstring(reply.text).xpath(path)]


def figure(page, label):
    return page.locator(".figures div", has=page.get_by_text(label, exact=True)).locator("dd")


@pytest.mark.parametrize(
    ("filters", "cases"),
    [
        ([["activity", HOSTILE]], "4"),
        ([["not", "activity", "Pay"]], "4"),
        ([["repeats", "Check"]], "3"),
        ([["path", "Check", "Check"]], "3"),
        ([["path", "Create", "Pay"]], ""),
        ([["starts", "Create"], ["ends", "Pay"]], "123"),
        ([["variant", 1], ["variant", 2]], "124"),
        ([["period", "2024-03-01", None]], "4"),
        ([["period", "2024-01-15", "2024-02-29"]], "23"),
        ([["duration", 86400, 172800]], "4"),
        ([["duration", 172800, None]], "123"),
        ([["is", "region", "north"], ["is", "region", None]], "124"),
        ([["not", "is", "region", "north"]], "34"),
        ([["is", "region", "north"], ["between", "amount", 15, 300]], "2"),
        ([["is", "resource", "c3"]], "3"),
        ([["between", "amount", None, None]], "1234"),
        ([["is", "region", "' or true --"]], ""),
    ],
    ids=str,
)
def test_filters_choose_whole_cases(shop, filters, cases):
    assert "".join(sorted(row["case_id"] for row in downloaded(shop, "cases", *filters))) == cases


def test_filters_reach_every_view_and_download(shop):
    south = ["is", "region", "south"]
    paths = {(row["source"], row["target"], float(row["median_seconds"])) for row in downloaded(shop, "edges", south)}
    assert paths == {("Create", "Check", 172800), ("Check", "Check", 172800), ("Check", "Pay", 172800)}
    assert [row["case_count"] for row in downloaded(shop, "variants", south)] == ["1"]
    assert len(downloaded(shop, "events", south)) == 4
    assert get(shop, "/download", south, format="xes").text.count("<trace>") == 1
    assert "Cases: 1." in get(shop, "/download", south, format="svg").text
    for view in ("", "/variants", "/times", "/attributes", "/cases"):
        assert "25% of all" in get(shop, view, south).text
        assert "No case passes" in get(shop, view, ["activity", "Nothing"]).text
        assert "has no events" in shop.viewer.get(f"{shop.url}/rooms/shop/process/none{view}").text


@pytest.mark.parametrize(
    "written",
    ["x", "7", "[]", '["path","a"]', '["variant","one"]', '["variant",1e999]', '["activity",null]',
     '["activity","\\ud800"]', '["period","soon",null]', '["is","colour","red"]', "[" * 5000,
     '["is",null,"red"]', '["variant",1.5]'],
    ids=lambda written: written[:30],
)  # fmt: skip
def test_a_broken_filter_is_refused(shop, written):
    assert get(shop, "", written).status_code == 400


def test_the_year_9999_has_its_place_in_time(shop):
    def started(*filters):
        page = html.fromstring(get(shop, "/times", *filters, log="odd").text)
        return page.xpath("//figure[contains(@aria-label, 'Cases by when')]/a/@title")

    assert started(["starts", "Open"]) == ["2024-01-01: 1 case", "2024-01-02: 0 cases", "2024-01-03: 1 case"]
    # In Berlin, that is the year 10000.
    assert started(["period", "3000-01-01", None]) == ["9999-12-31: 1 case"]
    assert started()[-1] == "9900: 1 case"


def test_attributes_may_be_named_like_the_logs_own_columns(shop):
    def values(*filters, **query):
        return texts(get(shop, "/attributes", *filters, log="odd", **query), "//tbody//th")

    # The first attribute has one value, and so would tell nothing.
    assert values() == values(by="origin") == ["at a", "at a/b ?#%", "at late"]
    assert values(by="origin (event)") == ["raw.odd"]
    assert values(["is", "variant_id", "Close"]) == ["at a/b ?#%"]
    case = get(shop, "/case", log="odd", id="a/b ?#%")
    assert texts(case, "//section[1]/dl/div")[3:] == ["currencyEUR", "originat a/b ?#%", "it's a/bair"]
    assert texts(case, "//article//dd") == ["Open", "Close"]


def test_the_case_with_the_searched_id_comes_first(shop):
    assert texts(get(shop, "/cases", log="odd", q="A"), "//tbody//th") == ["a", "a/b ?#%", "late"]


def test_from_the_map_to_a_case(visit, shop):
    with visit(shop, "viewer") as page:
        page.get_by_role("navigation", name="Room").get_by_role("link", name="flow").click()
        expect(page.locator(".map .activity")).to_have_count(4)
        expect(page.locator("#activity-3 text").first).to_have_text(HOSTILE)
        before = page.locator("pan-zoom > svg").bounding_box()["width"]
        page.get_by_role("button", name="Zoom in").click()
        assert page.locator("pan-zoom > svg").bounding_box()["width"] == pytest.approx(before * 1.25, 0.01)

        page.get_by_role("slider", name="Activities").press("ArrowLeft")
        expect(page.locator(".map .activity")).to_have_count(3)
        expect(page.get_by_role("slider", name="Activities")).to_be_focused()
        page.get_by_text("Time", exact=True).click()
        expect(page.locator(".map .timed")).to_have_count(3)

        page.get_by_role("button", name="Check → Check").press("Enter")
        page.keyboard.press("Enter")
        expect(figure(page, "Cases")).to_have_text("1 25% of all")
        expect(figure(page, "Median case")).to_have_text("6 d all: 2 d")
        page.get_by_role("link", name="Invert Check → Check").click()
        page.reload()
        expect(figure(page, "Cases")).to_have_text("3 75% of all")

        page.goto('process/flow?f=["variant",2]')
        page.get_by_text("Time", exact=True).click()
        expect(page.locator(".map .timed")).to_have_count(2)
        page.get_by_role("link", name="Clear all").click()
        expect(page.locator(".map .timed")).to_have_count(4)
        page.go_back()
        page.go_back()
        expect(page.get_by_role("radio", name="Frequency")).to_be_checked()
        expect(page.locator(".map .timed")).to_have_count(0)
        page.go_back()
        expect(figure(page, "Cases")).to_have_text("3 75% of all")

        page.get_by_role("link", name="Variants").click()
        expect(page.locator(".steps")).to_have_text([re.compile(r"Create\s+Check\s+Pay"), re.compile("Create")])
        page.get_by_role("link", name="Cases", exact=True).click()
        expect(page.locator("tbody th")).to_have_text(["4", "2", "1"])
        page.wait_for_load_state()
        page.get_by_role("searchbox").fill("NORTH")
        expect(page.locator("tbody th")).to_have_text(["2", "1"])
        page.get_by_role("link", name="1", exact=True).click()
        expect(page.locator(".timeline h3")).to_have_text(["Create", "Check", "Pay"])
        expect(page.locator(".wait")).to_have_text(["", "+1 d", "+1 d"])


def test_times_attributes_and_the_filter_menu(visit, shop):
    with visit(shop, "viewer") as page:
        page.goto("process/flow/times")
        expect(page.get_by_role("row", name=re.compile("^Create → Check"))).to_contain_text(
            re.compile(r"3\s+1 d\s+4 d")
        )
        expect(page.get_by_role("row", name=re.compile(r"^Check 1"))).to_contain_text("33.3%")
        page.get_by_role("link", name=re.compile("2 cases")).first.click()
        expect(figure(page, "Cases")).to_have_text("2 50% of all")
        page.get_by_role("link", name="Clear all").click()

        page.get_by_text("Filter", exact=True).click()
        page.get_by_label("Cases that take from").fill("1.5")
        page.get_by_role("button", name="Filter by duration").click()
        page.get_by_role("link", name="Attributes").click()
        expect(page.locator("tbody th")).to_have_text(["north", "south"])
        page.get_by_role("link", name="south").click()
        expect(page.locator(".filters span")).to_have_text(["Takes from 1.5 d", "region is south"])


def test_a_download_has_the_pages_search_and_order(shop):
    def offered(view, label, **query):
        page = html.fromstring(get(shop, view, **query).text)
        (address,) = page.xpath(f"//a[@download][normalize-space() = '{label}']/@href")
        return list(csv.DictReader(io.StringIO(shop.viewer.get(shop.url + address).text)))

    cases = offered("/cases", "Cases, as CSV", q="th", order="longest")
    assert [row["case_id"] for row in cases] == texts(get(shop, "/cases", q="th", order="longest"), "//tbody//th")
    assert [row["case_id"] for row in cases] == ["3", "1", "2"]
    assert {row["case_id"] for row in offered("/cases", "Events, as CSV", q="south")} == {"3"}
    values = offered("/attributes", "This table, as CSV", by="region", q="nor")
    assert values == [{"value": "north", "case_count": "2", "median_seconds": "172800.0"}]
    times = offered("/between", "Time of each case, as CSV", **{"from": "Check", "to": "Pay"})
    assert [float(row["seconds"]) / 86400 for row in times] == [1, 1, 4]


def test_the_forms_of_the_first_release_still_filter(shop):
    moved = shop.viewer.get(f"{shop.url}/rooms/shop/process/flow/narrow?kind=duration&view=cases&unit=86400&is=3&is=")
    assert texts(shop.viewer.get(shop.url + moved.headers["location"]), "//tbody//th") == ["3"]
    either = 'narrow?f=["is","region","north"]&kind=is&view=cases&is=region&is=south'
    moved = shop.viewer.get(f"{shop.url}/rooms/shop/process/flow/{either}")
    assert len(texts(shop.viewer.get(shop.url + moved.headers["location"]), "//tbody//th")) == 3


def test_a_saved_filter_on_an_activity_that_is_gone_is_explained(shop):
    assert texts(get(shop, "", {"has": "Chekc"}), "//p[contains(@class, 'notice')]") == [
        "The log flow has no activity 'Chekc'. Did you mean 'Check'?"
    ]


def test_the_time_from_a_misspelt_activity_is_explained(shop):
    assert "Did you mean &#39;Check&#39;" in get(shop, "/between", **{"from": "Chekc", "to": "Pay"}).text


def test_unticking_a_few_activities_spares_those_that_are_not_listed(shop):
    moved = get(shop, "/filter", kind="keep_activities", activity=["Create", "Pay", HOSTILE])
    assert parse_qs(moved.headers["location"].partition("?")[2])["f"] == ['{"drop_events":{"activity":["Check"]}}']


@pytest.mark.slow
def test_changing_events_and_joining_filters(visit, shop):
    def change(section):
        page.get_by_text("Change events").click()
        if section:
            page.get_by_text(section).click()

    with visit(shop, "viewer") as page:
        page.goto("process/flow")
        page.locator("#activity-1").click()
        page.locator("#activity-2").click(modifiers=["Shift"])
        expect(page.locator("#time-between dd")).to_have_text(["2 d", "5.2 d", "3"])
        page.get_by_role("link", name="See the spread").click()
        page.get_by_role("link", name=re.compile(": 2 cases")).click()
        expect(figure(page, "Cases")).to_have_text("2 50% of all")

        page.goto("process/flow")
        change(None)
        activities = page.get_by_role("group", name="Activities to keep")
        activities.get_by_role("searchbox").fill("a")
        activities.get_by_role("button", name="Only those found").click()
        page.get_by_role("button", name="Keep these activities").click()
        expect(page.get_by_role("button", name="Create → Pay")).to_be_attached()
        change("Group activities")
        page.get_by_role("group", name="Activities to group").get_by_label("Pay").check()
        page.get_by_label("Name of the group").fill("Create")
        page.get_by_role("button", name="Group", exact=True).click()
        expect(figure(page, "Events")).to_have_text("4")

        page.get_by_role("link", name="Clear all").click()
        change("Trim cases")
        page.get_by_label("From the first").select_option("Check")
        page.get_by_label("to the next").select_option("Pay")
        page.get_by_role("button", name="Trim").click()
        change("Show handovers Map")
        page.get_by_role("button", name="Show handovers").click()
        expect(page.locator(".map .activity title")).to_have_text([re.compile(f"^c{n}:") for n in (1, 2, 3)])
        expect(page.locator(".connective")).to_have_text(["then"])

        page.get_by_role("link", name="Clear all").click()
        page.get_by_text("Filter", exact=True).click()
        page.get_by_label("Cases where").select_option("Create")
        page.locator("[name=later]").first.select_option("Pay")
        page.get_by_label("Time limit", exact=True).fill("48")
        page.get_by_role("button", name="Filter by succession").click()
        expect(figure(page, "Cases")).to_have_text("2 50% of all")
        page.goto(f'{page.url}&f={{"repeats":"Check"}}')
        expect(page.get_by_text("No case passes")).to_be_visible()
        page.get_by_role("link", name="Change and to or").click()
        expect(page.locator(".chip span")).to_have_text(
            "Create eventually followed by Pay, within 2 d or Repeats Check"
        )
        page.get_by_role("link", name="Attributes").click()
        page.get_by_label("Choose north").check()
        page.get_by_label("Choose south").check()
        page.get_by_role("button", name="Cases with any of these").click()
        expect(page.locator(".chip span").last).to_have_text("region is north or south")
        expect(figure(page, "Cases")).to_have_text("3 75% of all")
