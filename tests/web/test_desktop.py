"""The pages of desktop work, on a day's work that can be added up by hand."""

import itertools
import json
import random
from contextlib import closing
from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pytest
from fastapi import Request
from lxml import html
from playwright.sync_api import expect

from tests.scratch import Scratch
from tests.serving import PASSWORD, Server
from tests.web.conftest import HOSTILE
from tracemill import duck
from tracemill.analysis.desktop.recorder_gaps import RecorderGap, lack_for
from tracemill.analysis.desktop.totals import Scope, time_by_period
from tracemill.pipelines.taskmining.rules.settings import BusinessEvent, Label, id_of
from tracemill.project.settings_file.editing import read_document
from tracemill.server.access import RequestContext
from tracemill.server.room import Room
from tracemill.web.desktop.condition_form import as_group
from tracemill.web.desktop.drafts import label_for
from tracemill.web.desktop.frame import desktop_page
from tracemill.web.desktop.references import Renaming

SETTINGS = f"""
    timezone: Europe/Berlin
    pipelines:
      desk:
        type: taskmining
        privacy: {{min_group: 3, per_person: true}}
        productive: [ledger, mail]
        labels:
          - {{screen: Entry, when: {{ActiveWindow: {{starts_with: Invoice}}}}}}
          - {{application: {json.dumps(HOSTILE)}, when: {{ProcessName: scans}}}}
        tasks:
          Book: {{start: {{ProcessName: mail}}, end: {{TargetElementName: Post}}}}
      focus:
        type: taskmining
        productive: mail
        tasks:
          Book: {{start: {{ProcessName: mail}}, end: {{EventType: left_click, TargetElementName: Post}}}}
      edited:
        type: taskmining
        labels:
          # The old ledger.
          - {{screen: Entry, when: {{ActiveWindow: {{starts_with: [Invoice, 007]}}}}}}  # As typed.
        tasks:
          Book:
            start: {{ProcessName: mail}}  # Any mail.
            end: {{TargetElementName: Post}}
            max_gap: 90s

      # Never run.
      waiting: {{type: taskmining}}
"""
BOOK = f"tasks/{id_of('Book')}"
VIEWS = ("", "switches", "pastes", "tasks", BOOK)


def work(user, began, *steps):
    """Each step is its seconds, a process, a title, and perhaps more cells."""
    moment = datetime.fromisoformat(began).replace(tzinfo=UTC)
    for seconds, process, title, *more in steps:
        cells = {"EventType": "Active window changed", "ProcessName": process, "ActiveWindow": title}
        yield {"TimestampUTC": moment, "SystemUser": user, **cells, **dict(*more)}
        moment += timedelta(seconds=seconds)


def bookings():
    """Three clerks book an invoice in 2 minutes. On the next local day, a fourth does so by way of a game."""
    mail, scan = (30, "mail", "Inbox"), (30, "scans", "Scan", {"EventType": "Clipboard changed"})
    post = (0, "ledger", "Invoice", {"EventType": "Left click", "TargetElementName": "Post"})
    paste = (60, "ledger", "Invoice", {"EventType": "Keyboard command", "KeyboardCommand": "Ctrl+V"})
    for n in range(3):
        yield from work(f"clerk{n}", "2024-05-01T08:00", (30, "mail", f"Order {n} - Message"), scan, paste, post)
    game = (240, "solitaire", "Cards", {"EventType": "Paste from clipboard"})
    yield from work("clerk3", "2024-05-01T22:30", mail, scan, game, (30, "mail", "Inbox"), paste, post, mail)


def glances():
    """Only windows. One clerk is seen long before. Then, day by day, one more of three turns from mail to a game."""
    yield from work("clerk0", "2023-01-02T08:00", (60, "mail", "Inbox"), (0, "mail", "Inbox"))
    for day, n in itertools.product(range(4), range(3)):
        process = "solitaire" if n < day else "mail"
        yield from work(f"clerk{n}", f"2024-05-0{day + 1}T08:00", (60, process, "Window"), (0, process, "Window"))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    scratch = Scratch(tmp_path_factory.mktemp("desktop") / "acme")
    scratch.configure(SETTINGS)
    with scratch.open() as project:
        for name in ("desk", "edited"):
            project.append_events(name, list(bookings()))
        project.append_events("focus", list(glances()))
        project.run("desk", "edited", "focus")
    with Server(scratch) as server:
        server.scratch = scratch
        server.admin, server.viewer = server.caller("admin"), server.caller("viewer")
        for caller in (server.admin, server.viewer):
            caller.base_url = f"{server.url}/rooms/acme/desktop/"
        yield server


@pytest.fixture
def edited(site):
    """Gives the pipeline's settings as they are now. They are put back afterwards."""

    def now():
        with site.scratch.open() as project:
            return project.settings.task_mining("edited")

    yield now
    site.scratch.configure(SETTINGS)


def fetch(caller, view, pipeline="desk", **query):
    reply = caller.get(f"{pipeline}/{view}".rstrip("/"), params=query)
    assert reply.status_code == 200, reply.text
    return html.fromstring(reply.text)


def words(element):
    return " ".join(" ".join(element.itertext()).split())


def rows(page, card):
    return [[words(cell) for cell in row] for row in page.xpath(f"//*[@id='{card}']//tbody/tr")]


def figures(page):
    return {words(one[0]): words(one[1]) for one in page.xpath("//dl[@class='figures']/div")}


def drawn(page, kind):
    """The map's tooltips, each with the last line of its label."""
    groups = page.xpath(f"//pan-zoom//g[starts-with(@id, '{kind}-')]")
    return {one.findtext("title"): "".join(one.xpath("text[last()]/text()")).strip() for one in groups}


def by_period(scratch, pipeline, min_group):
    with scratch.open() as project, (published := project.store.snapshot()).reading() as db:
        return time_by_period(Scope(published=published, db=db, pipeline=pipeline, zone="UTC", min_group=min_group))


def shown(page):
    return html.fromstring(page.content())


@pytest.mark.slow
def test_an_admin_walks_from_time_to_a_tasks_map(site, visit):
    with visit(site) as page:
        page.goto("desktop/desk")
        assert figures(shown(page)) == {
            "Active time": "12.5 min",
            "Productive time": "6.5 min 52%",
            "People": "4",
            "Per person and day": "3.1 min",
        }
        assert rows(shown(page), "screens")[0] == ["Entry ledger", "4 min", "4"]
        page.get_by_role("link", name=HOSTILE).click()
        expect(page.locator(".narrowed")).to_contain_text(HOSTILE)
        assert rows(shown(page), "screens") == [[f"Unlabelled {HOSTILE}", "2 min", "4"]]

        page.get_by_text("All time").first.click()
        page.get_by_label("Last day").fill("2024-05-01")
        page.get_by_role("button", name="Show this period").click()
        expect(page.locator(".figures dd").first).to_have_text("1.5 min")

        page.get_by_role("link", name="Switches").click()
        expect(page.locator("#grid td[style]")).to_have_text(["3", "3"])
        assert figures(shown(page))["Per active hour"] == "60"
        page.get_by_role("link", name="Copy and paste").click()
        expect(page.locator("#flows path")).to_have_text([f"{HOSTILE} → ledger: 3 pastes"])
        assert rows(shown(page), "targets") == [[HOSTILE, "ledger", "Entry", "3", "3"]]

        page.get_by_role("link", name="Tasks").click()
        page.get_by_role("link", name="Book").click()
        page.get_by_role("group", name="Measure").get_by_text("Time").click()
        expect(page.locator("pan-zoom .timed")).to_have_count(3)
        assert sorted(drawn(shown(page), "activity").items()) == [
            (f"{HOSTILE}: 3 events in 3 cases", "30 s"),
            ("ledger: Entry: 3 events in 3 cases", "1 min"),
            ("mail: 3 events in 3 cases", "30 s"),
        ]
        assert figures(shown(page))["Median duration"] == "2 min"


def test_a_viewer_gets_no_total_over_too_few_people(site):
    pages = {view: fetch(site.viewer, view) for view in VIEWS}
    for page in pages.values():
        assert "at least 3 people. Smaller groups are left out" in words(page)
        assert b"solitaire" not in html.tostring(page) and b"/rules" not in html.tostring(page)
    assert [row[0] for row in rows(pages[""], "applications")] == ["ledger", "mail", f"{HOSTILE} other"]
    assert pages[""].xpath("//*[@id='by-period']//a/@title") == ["Wed 2024-05-01: 6 min, 4.5 min productive"]
    assert rows(pages["tasks"], "tasks")[0][:3] == ["Book", "4", "\N{EN DASH}"]
    assert rows(fetch(site.admin, "tasks"), "tasks")[0][:3] == ["Book", "4", "1"]

    common = {"Start → mail": "4", f"mail → {HOSTILE}": "4", f"{HOSTILE} → ledger: Entry": "3"}
    assert drawn(pages[BOOK], "edge") == common | {"ledger: Entry → End": "4"}
    whole = fetch(site.admin, BOOK)
    assert drawn(whole, "edge")["mail → ledger: Entry"] == "1"
    filled = "//*[@id='durations']//a[i[not(@hidden)]]/@title"
    assert pages[BOOK].xpath(filled) == ["2 min to 2.5 min: 3 instances"]
    assert whole.xpath(filled)[1:] == ["6.5 min to 7 min: 1 instance"]


def test_a_viewer_cannot_narrow_a_view_to_one_person(site):
    for view, query in [*((view, {"first_day": "2024-05-02"}) for view in VIEWS), ("", {"application": "solitaire"})]:
        page = fetch(site.viewer, view, **query)
        assert figures(page) == {} and "total over at least 3 people" in words(page), view
    assert figures(fetch(site.admin, "", first_day="2024-05-02"))["Active time"] == "6.5 min"
    for path in ("desk/people", "desk?person=a", "desk/desktops", "desk/rules", "desk/rules/labels/1"):
        assert site.viewer.get(path).status_code == 403, path
    for method, path in (("POST", ""), ("POST", "/preview"), ("PATCH", "/labels/1"), ("DELETE", "/labels/1")):
        assert site.viewer.request(method, f"desk/rules{path}", json={}).status_code == 403, path


def test_time_is_not_split_where_one_part_is_of_too_few_people(site):
    _, days = by_period(site.scratch, "focus", min_group=2)
    assert [day["productive_seconds"] for day in days] == [180, None, None, 0]


def test_people_are_listed_only_where_the_settings_allow_it_and_that_is_recorded(site):
    page = fetch(site.admin, "people")
    assert rows(page, "people")[0][1:] == ["6.5 min", "30.8%", "1", "5", "2", "1"]
    person = page.xpath("//*[@id='people']//a/@href")[0].partition("person=")[2]
    assert figures(fetch(site.admin, "pastes", person=person))["Pastes"] == "2"
    audit = site.scratch.rows("select account, detail from meta.audit where action = 'totals by person'")
    assert audit == [("admin", "people"), ("admin", "pastes")]
    assert [site.admin.get(path).status_code for path in ("focus/people", f"focus?person={person}")] == [403, 403]


def test_a_view_says_which_events_the_recorder_lacks(site):
    for view in ("pastes", "tasks", BOOK):
        text = words(fetch(site.admin, view, "focus"))
        assert "events that the recorder lacks" in text and "It has no clicks" in text
    assert "No event is of the type “Left click”. No event has a value in TargetElementName." in text
    assert "No switches yet A switch is counted" in words(fetch(site.admin, "switches", "focus"))
    for view in ("pastes", BOOK):
        assert "lacks" not in words(fetch(site.admin, view, first_day="2030-01-01"))


def test_nothing_is_lacking_while_a_condition_has_another_way_to_hold():
    def lack(**written):
        return lack_for(db, "(select 'Left click' as EventType, 'x' as URL)", [BusinessEvent(when=written).when])

    with duck.connect() as db:
        assert lack(EventType=["Right click", "left-click"], Custom1={"is_empty": True}) is None
        assert lack(any={"Custom1": "x", "URL": "y"}, **{"not": {"EventType": "Alive"}}) is None
        assert lack(any={"Custom1": "x", "EventType": "Alive"}) == RecorderGap(["Alive"], ["Custom1"], focus_only=False)


def test_a_long_period_goes_by_week(site):
    unit, weeks = by_period(site.scratch, "focus", min_group=1)
    assert (unit, len(weeks)) == ("week", 70)
    assert [(week["first_day"], week["last_day"]) for week in weeks if week["active_seconds"]] == [
        (date(2023, 1, 2), date(2023, 1, 8)),
        (date(2024, 4, 29), date(2024, 5, 5)),
    ]


def test_desktops_show_their_last_contact(site):
    assert "No desktop has checked in" in words(fetch(site.admin, "desktops"))
    uploader = site.caller("uploader")
    for machine, queued in (("PC-1", 1200), ("PC-2", 0)):
        contact = {"machine": machine, "user": "clerk0", "team": HOSTILE, "version": "1.2", "queued_events": queued}
        assert uploader.post("pipelines/desk/desktops", json=contact).status_code == 204
    assert figures(fetch(site.admin, "desktops"))["In contact within a day"] == "2"
    ((machine, _, team, _, *rest),) = rows(fetch(site.admin, "desktops", machine="pc-1"), "desktops")
    assert (team, rest) == (HOSTILE, ["another program", "1.2", "1,200"]) and machine.lower() != "pc-1"


def test_before_the_first_run_and_with_wrong_addresses(site):
    for view in VIEWS:
        assert "has not published a run yet" in words(fetch(site.viewer, view, "waiting"))
    for view in ("rules", "rules/tasks/new"):
        assert "can be previewed once" in words(fetch(site.admin, view, "waiting"))
    refused = {
        "desc": 404,
        "desk?first_day=May": 422,
        "desk?application=%00": 422,
        "desk?first_day=2024-05-02&last_day=2024-05-01": 400,
        f"desk/tasks/{10**30}": 404,
        f"desk/{BOOK}?by=size": 422,
        "desk/rules/labels/0": 404,
        "desk/rules/privacy/1": 422,
    }
    assert {path: site.admin.get(path).status_code for path in refused} == refused


@pytest.mark.slow
def test_an_unlabelled_screen_is_named_and_everything_reprocessed(site, visit, edited):
    with visit(site) as page:
        page.goto("desktop/edited/rules")
        assert rows(shown(page), "unlabelled")[2][:2] == ["Order 0 - Message mail · 3 titles like this", "1.5 min"]
        page.get_by_role("link", name="Label Order 0").click()
        expect(page.locator("#found")).to_contain_text("3 events meet the condition")
        page.get_by_label("Screen", exact=True).fill(HOSTILE)
        page.get_by_role("button", name="Remove this condition").first.click()
        page.get_by_role("button", name="Add another value").click()
        page.keyboard.type("invoice")
        expect(page.locator("#found")).to_contain_text("An earlier label names 8 of them otherwise")
        expect(page.locator("#found")).to_contain_text(f"mail · {HOSTILE}")
        expect(page.locator("#unlabelled")).not_to_contain_text("Order 0")
        page.keyboard.press("Enter")

        page.get_by_role("button", name=f"Move {HOSTILE} up").click()
        expect(page.locator("#labels td a").first).to_have_text(HOSTILE)
        assert edited().labels[0].when.written == {"ActiveWindow": {"contains": ["Message", "invoice"]}}
        page.get_by_role("button", name="Remove Book").click()
        expect(page.locator("#tasks tr")).to_have_count(0)

        page.get_by_role("button", name="Reprocess everything").click()
        expect(page.locator("#reprocessing")).to_have_count(0)
    screens = site.scratch.rows("select Screen, count(*) from edited.TM_Labeled_Data group by 1 order by 1")
    assert screens == [(HOSTILE, 11), (None, 8)]
    text = (site.scratch.folder / "tracemill.yaml").read_text()
    assert "# The old ledger.\n      - {screen: Entry" in text
    assert "007]}}}  # As typed.\n" in text and "# Never run.\n  waiting:" in text


def test_a_page_that_is_made_as_reprocessing_ends_refreshes_itself(scratch):
    scratch.configure("pipelines: {desk: {type: taskmining}}")
    with scratch.open() as project:
        project.append_events("desk", list(bookings()))
        project.run()
        project.accounts.add_user("admin", "admin", PASSWORD)
        (admin,) = project.accounts.all("user")
    scratch.configure("pipelines: {desk: {type: taskmining, labels: [{screen: Mail, when: {ProcessName: mail}}]}}")
    request = Request({"type": "http", "path": "/", "query_string": b"", "headers": []})

    def notices(visit):
        page = html.fromstring(desktop_page(request, visit, "desk", "frame", tab="Rules").body)
        return ["data-refresh-page" in notice.attrib for notice in page.xpath("//*[@id='reprocessing']")]

    with closing(Room(scratch.folder)) as room:
        begun_before, begun_after = (RequestContext(room, room.project, admin, "token") for _ in range(2))
        assert notices(begun_before) == [False]
        scratch.run(full=True)
        assert notices(begun_before) == [True]
        assert notices(begun_after) == []


def test_a_task_and_a_business_event_are_built_in_the_form(site, visit, edited):
    with visit(site, refusals=[400]) as page:
        page.goto("desktop/edited/rules/tasks/1")
        end = page.get_by_role("group", name="Ends when")
        end.get_by_label("Which must hold").select_option("any")
        end.get_by_role("button", name="+ Group").click()
        end.get_by_label("Value", exact=True).last.fill("cards")
        expect(page.locator("#found dd").first).to_have_text("5")
        page.get_by_role("button", name="Save").click()

        page.get_by_role("link", name="Add a business event").click()
        page.get_by_label("Name", exact=True).fill("Order read")
        page.get_by_label("Test").select_option("is empty")
        page.get_by_role("button", name="+ Attribute").click()
        page.keyboard.type("order")
        page.get_by_label("Pattern", exact=True).fill(r"order (\d+")
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_role("alert")).to_contain_text("is not a valid pattern")
        page.get_by_label("Pattern", exact=True).fill(r"order (\d+)")
        expect(page.locator("#attributes tbody td")).to_have_text(["0, 1, 2", "3"])
        page.get_by_role("button", name="Save").click()
        expect(page.locator("#business_events")).to_contain_text("11 events")
    assert "# Any mail." in (site.scratch.folder / "tracemill.yaml").read_text()
    written = read_document(site.scratch.folder / "tracemill.yaml")[0]["pipelines"]["edited"]
    either = {"any": [{"TargetElementName": "Post"}, {"ActiveWindow": {"contains": "cards"}}]}
    assert written["tasks"] == {"Book": {"start": {"ProcessName": "mail"}, "end": either, "max_gap": "90s"}}
    order = {"from": "ActiveWindow", "pattern": r"order (\d+)"}
    assert written["business_events"] == {
        "Order read": {"when": {"Screen": {"is_empty": True}}, "attributes": {"order": order}}
    }


def test_a_wrong_or_stale_edit_is_refused_and_changes_nothing(site, edited):
    file = site.scratch.folder / "tracemill.yaml"
    before, revision = file.read_text(), read_document(file)[1]

    def when(column="URL", operator="equals", value="x"):
        return {"parts": [{"column": column, "operator": operator, "values": [value]}]}

    label, task = {"section": "labels", "screen": "S"}, {"section": "tasks", "start": when(), "end": when()}
    deep = when()
    for _ in range(30):
        deep = {"parts": [deep]}
    for reason, rule in {
        "Give the label a name": {"section": "labels", "when": when()},
        '"Web address is" needs a value': label | {"when": when(value="")},
        "Screen is not known yet": label | {"when": when("Screen")},
        "stored as a hash": label | {"when": when("UserId")},
        "EnteredText is not stored": label | {"when": when("EnteredText")},
        "is not a number": label | {"when": when(operator="gt")},
        "NUL": label | {"when": when(value="\0")},
        "12 deep": label | {"when": deep},
        "already a task named 'Book'": task | {"name": "Book"},
        "'soon' is not a duration": task | {"name": "Other", "max_gap": "soon"},
    }.items():
        reply = site.admin.post("edited/rules", json={"revision": revision, "rule": rule})
        assert reply.status_code == 400 and reason in reply.json()["detail"], reply.text
    assert site.admin.patch("edited/rules/labels/1", json={"revision": revision, "to": 2}).status_code == 404
    assert site.admin.request("DELETE", "edited/rules/labels/1", json={"revision": "older"}).status_code == 409
    assert file.read_text() == before

    renamed = {"revision": revision, "number": 1, "rule": task | {"name": HOSTILE}}
    assert site.admin.post("edited/rules", json=renamed).status_code == 204
    assert list(edited().tasks) == [HOSTILE]


def test_any_condition_means_the_same_after_a_way_through_the_form():
    chance, texts = random.Random(7), ["a", "ab", "7", ""]

    def condition(levels):
        keys = chance.sample(["url", "Custom1", *(["any", "all", "not"] if levels else [])], chance.randint(1, 2))
        return {key: test() if key in ("url", "Custom1") else some(lambda: condition(levels - 1)) for key in keys}

    def test():
        tests = {"contains": some(lambda: chance.choice("ab")), "is_empty": chance.random() < 0.5, "gt": 5}
        value = some(lambda: chance.choice([*texts, 7, None]))
        return value if chance.random() < 0.5 else dict(chance.sample(list(tests.items()), chance.randint(1, 2)))

    def some(make):
        return make() if chance.random() < 0.5 else [make(), make()]

    with duck.connect() as db:
        db.register("events", pa.table(list(zip(*itertools.product(texts, texts), strict=True)), ["URL", "Custom1"]))
        for written in (condition(2) for _ in range(40)):
            one, other = (BusinessEvent(when=way).when.sql for way in (written, as_group(written).written()))
            assert duck.value(db, f"select bool_and({one} = {other}) from events"), written


LINKED = """
    pipelines:
      edited:
        type: taskmining
        productive: [Books]
        labels:
          - {application: Books, when: {ProcessName: ledger}}
          - {screen: Entry, when: {Application: books, ActiveWindow: {starts_with: Invoice}}}
          - {screen: Late, when: {ProcessName: ledger}}
        tasks:
          Book:  # Since May.
            description: |
              Two
              lines
            start: {not: {ActiveWindow: {contains: "a\\r\\nb"}}, ProcessName: mail}
            end: {any: [{screen: Entry}]}  # The last screen.
            restart: false  # On purpose.
        business_events:
          Seen: {when: {Screen: {starts_with: Ent}}, attributes: {number: {from: ActiveWindow}}}
      steps:
        type: eventlog
        events: [{table: edited.Task_Steps, case: InstanceId, activity: Step, time: EndUTC, where: "Task = 'Book'"}]
"""


@pytest.mark.slow
def test_a_draft_outlasts_changes_to_the_file_and_the_session(site, visit, edited):
    site.scratch.configure(LINKED)
    file = site.scratch.folder / "tracemill.yaml"
    with visit(site, refusals=[401, 409]) as page:
        page.goto("desktop/edited/rules/tasks/1")
        start = page.get_by_role("group", name="Starts when")
        start.get_by_role("button", name="+ Condition").click()
        start.get_by_label("Value", exact=True).last.fill("Inbox")
        page.get_by_label("Name", exact=True).fill("Post")
        expect(page.locator("#found")).to_contain_text("still used by the event log steps")

        first = "    tasks:\n      First: {start: {URL: a}, end: {URL: b}}\n"
        file.write_text(file.read_text().replace("    tasks:\n", first))
        cookies = page.context.cookies()
        page.context.clear_cookies()
        page.reload()
        page.context.add_cookies(cookies)
        page.goto("desktop/edited/rules/tasks/1")
        expect(page.get_by_text("This is your unsaved draft.")).to_be_visible()
        page.get_by_role("button", name="Save", exact=True).click()
        expect(page.get_by_role("alert")).to_contain_text("still used by the event log steps")

        file.write_text(file.read_text().replace("ProcessName: mail", "ProcessName: post"))
        page.get_by_role("button", name="Save anyway").click()
        expect(page.get_by_role("alert")).to_contain_text("Someone has changed the task “Book”")
        page.get_by_role("button", name="Save anyway").click()
        expect(page.locator("#tasks td a")).to_have_text(["First", "Post"])
        page.get_by_role("link", name="First").click()
        expect(page.get_by_label("Name", exact=True)).to_have_value("First")
    saved = edited().tasks["Post"]
    assert saved.description == "Two\nlines\n"
    assert saved.start.written == {
        "not": {"ActiveWindow": {"contains": "a\r\nb"}},
        "ProcessName": "mail",
        "ActiveWindow": {"contains": "Inbox"},
    }
    assert all(kept in file.read_text() for kept in ("Post:  # Since May.", "# The last screen.", "# On purpose."))


def test_labels_are_renamed_overruled_and_proposed(site, visit, edited):
    site.scratch.configure(LINKED)
    with visit(site, refusals=[409]) as page:
        page.goto("desktop/edited/rules")
        expect(page.locator("#labels .numeric")).to_have_text(["8 events", "8 events", "8 events overruled"])
        questions = [" ".join(text.split()) for text in shown(page).xpath("//main//form/@data-confirm")]
        assert [question.partition("still used by ")[2] for question in questions] == [
            "the list of productive applications, the label “Entry”.",
            "the task “Book”, the business event “Seen”.",
            "",
            "the event log steps.",
            "",
        ]
        page.get_by_role("link", name="Late").click()
        expect(page.locator("#found")).to_contain_text("this label names none of them")
        expect(page.locator("#found table")).to_have_count(0)

        page.goto("desktop/edited/rules/labels/1")
        page.get_by_label("Application", exact=True).fill("Ledger")
        page.get_by_role("button", name="Save", exact=True).click()
        page.get_by_role("link", name="Entry", exact=True).click()
        page.get_by_label("Screen", exact=True).fill("Posting")
        expect(page.locator("#found")).to_contain_text("puts the new name into the task “Book”.")
        page.get_by_role("button", name="Save", exact=True).click()
        expect(page.get_by_role("alert")).to_contain_text("still used by the business event “Seen”.")
        page.get_by_role("button", name="Save anyway").click()
        expect(page.locator("#tasks")).to_contain_text("4 instances")

        page.get_by_role("link", name="Label Order 0").click()
        page.get_by_label("Application", exact=True).fill("Post room")
        page.get_by_role("button", name="Save", exact=True).click()
        expect(page.locator("#labels tr").last).to_contain_text("3 events")
    rules = edited()
    assert (rules.productive, rules.labels[1].when.written["Application"]) == (("Ledger",), "Ledger")
    assert rules.tasks["Book"].end.written == {"any": [{"screen": "Posting"}]}


def test_a_rule_keeps_an_old_name_that_another_label_still_gives():
    pipeline = {"productive": "excel", "tasks": {"T": {"start": {"not": {"Application": {"equals": ["Excel", "B"]}}}}}}
    Renaming("Application", "Excel", "Plan", old_remains=True).follow(pipeline)
    assert pipeline["productive"] == ["excel", "Plan"]
    assert pipeline["tasks"]["T"]["start"] == {"not": {"Application": {"equals": ["Excel", "Plan", "B"]}}}


@pytest.mark.parametrize("title", [None, "12", "(1) 2.5", " ", "Order 7\nof 9"])
def test_the_label_that_is_proposed_for_a_window_is_valid_and_names_it(title):
    label = Label.model_validate(label_for("crm", title, ["crm.exe"], []).written() | {"application": "CRM"})
    with duck.connect() as db:
        query = f"select {label.when.sql} from (select 'crm.exe' as ProcessName, ?::varchar as ActiveWindow)"
        assert db.execute(query, [title]).fetchall() == [(True,)]


def test_only_admins_list_a_tasks_instances_and_see_people_only_where_allowed(site, visit):
    with visit(site) as page:
        page.goto(f"desktop/desk/{BOOK}")
        page.get_by_role("link", name="List the instances").click()
        expect(page.locator("#instances tbody tr")).to_have_count(4)
        began, person, *rest = rows(shown(page), "instances")[0]
        path = f"5 steps mail → {HOSTILE} → solitaire → mail → ledger: Entry"
        assert (began, len(person), rest) == ("2024-05-02 00:30:00", 10, ["6.5 min", "6.5 min", "6", path])
        page.get_by_text("1 incomplete").click()
        expect(page.locator("#instances tbody tr")).to_have_count(1)
    assert ("admin",) in site.scratch.rows("select account from meta.audit where action = 'task instances by person'")
    with site.scratch.open() as project:  # Another test may have reprocessed it without the task.
        project.run("edited", full=True)
    unnamed = fetch(site.admin, f"{BOOK}/instances", "edited")
    assert len(rows(unnamed, "instances")[0]) == 5 and b"person=" not in html.tostring(unnamed)
    assert site.admin.get(f"edited/{BOOK}/instances?person=a").status_code == 403
    assert site.viewer.get(f"desk/{BOOK}/instances").status_code == 403
