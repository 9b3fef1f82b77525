"""Privacy rules on addresses fail closed."""

import json

import pyarrow as pa
import pytest

from tests.pipelines.test_taskmining import configure, event, labeled, send
from tests.sources.test_files_activitywatch import bucket
from tracemill import duck
from tracemill.pipelines.taskmining.intake.screening import MARKS, ROW, Screening
from tracemill.pipelines.taskmining.privacy_rules.settings import IntakeRules
from tracemill.sources.files.activitywatch.buckets import bucket_rows

BANK = {"DomainName": {"ends_with": "bank.example"}}
DENY = f"privacy: {{deny: {json.dumps(BANK)}}}"


def screened(privacy, *events):
    """The titles of the events that pass."""
    columns = {name: [one.get(name) for one in events] for one in events for name in one}
    with duck.connect() as db:
        screening = Screening(db, IntakeRules.model_validate({"privacy": privacy}))
        found = screening.events(pa.table(columns | {"_row": range(len(events))}), "a file")
        return screening.without_unknown_pages(screening.allowed(found))["ActiveWindow"].to_pylist()


@pytest.mark.parametrize(
    ("privacy", "expected"),
    [
        ({"deny": BANK}, [None]),
        ({"deny": {"any": [{"URL": {"contains": "bank"}}, {"ProcessName": "game"}]}}, [None]),
        ({"allow": {"not": BANK}}, [None]),
        ({"allow": {"DomainName": "crm.example"}}, []),
        ({"deny": {"not": {"DomainName": "crm.example"}}}, []),
        ({"deny": BANK | {"ProcessName": "firefox"}}, ["Balance"]),
        ({"allow": {"any": {"ProcessName": "brave", "DomainName": "crm.example"}}}, ["Balance"]),
        ({"deny": {"ProcessName": "game"}}, ["Balance"]),
    ],
)
def test_a_title_stays_only_if_no_address_could_exclude_it(privacy, expected):
    assert screened(privacy, event("a", window="Balance", ProcessName="BRAVE.EXE")) == expected


def test_each_verdict_meets_its_own_row_in_a_chunk_of_many_batches():
    def batch(number):
        rows = {"TimestampUTC": "2024-05-01 10:00:00", "SystemUser": "clerk07", "EventType": "Left click"}
        rows |= {"ProcessName": "game" if number % 3 else "ledger", "_row": number}
        return pa.table({name: pa.repeat(value, 3000) for name, value in rows.items()})

    with duck.connect() as db:
        db.execute("set threads = 4")
        screening = Screening(db, IntakeRules.model_validate({"privacy": {"deny": {"ProcessName": "game"}}}))
        kept = screening.allowed(screening.events(pa.concat_tables(map(batch, range(30))), "a file"))
    assert kept[ROW].unique().to_pylist() == list(range(0, 30, 3)) and len(kept) == 30_000


def test_browsers_are_told_by_name_title_setting_or_another_event():
    unknown = [
        {"ProcessName": r"C:\Apps\LibreWolf.exe"},
        {"ProcessName": "Google Chrome Canary"},
        {"ProcessName": "ApplicationFrameHost", "window": "Balance - Microsoft\u200b Edge"},
        {"ProcessName": None, "window": "Balance \u2014 Mozilla Firefox"},
        {"ProcessName": "kiosk.exe"},
        {"ProcessName": "surf", "window": "Loans"},
        {"ProcessName": "fin", "window": "Payments"},
        {"URL": "view-source:https://bank.example/", "ProcessName": "chrome"},
    ]
    known = [
        {"ProcessName": "surf", "URL": "https://crm.example"},
        {"ProcessName": "chrome", "URL": "about:blank"},
        {"ProcessName": "excel", "URL": "https://files.example/a.xlsx"},
        *({"ProcessName": name} for name in ("excel", "ledger", "archive", "fin", "fin")),
    ]
    rows = [*unknown, *known, {"ProcessName": "chrome", "URL": "https://bank.example./"}]
    rows.append({"ProcessName": "fin", "window": "Payments", "URL": "https://bank.example/"})
    found = screened({"deny": BANK, "browsers": "Kiosk"}, *(event("a", **row) for row in rows))
    assert found == [None] * len(unknown) + ["Home"] * len(known)


@pytest.mark.parametrize("rule", [BANK, {"URL": {"contains": "bank.example"}}])
def test_a_placeholder_is_no_address(rule):
    urls = (" ", "n/a", "N.A.", "-", "NULL", "not available")
    browser = [event("a", ProcessName="chrome.exe", URL=url) for url in urls]
    assert screened({"deny": rule}, *browser, event("b", URL="n/a")) == [None] * len(urls) + ["Home"]


@pytest.mark.parametrize(("rule", "title"), [(BANK, "Home - Brave"), ({"URL": {"contains": "/payroll"}}, None)])
def test_two_pages_of_one_site_with_one_title_are_unknown_to_a_rule_on_the_url(rule, title):
    pages = [(at, 9, {"url": f"https://hr.example/{path}", "title": "Home"}) for at, path in ((0, ""), (20, "payroll"))]
    buckets = {
        "aw-watcher-window_pc": bucket("currentwindow", "pc", [(0, 9, {"app": "brave", "title": "Home - Brave"})]),
        "aw-watcher-web-chrome_pc": bucket("web.tab.current", "pc", pages),
    }
    assert screened({"deny": rule}, *bucket_rows(buckets)[0]) == [title]


def test_an_export_leaves_no_title_of_a_denied_or_unknown_page(scratch):
    focus = [
        {"app": "brave.exe", "title": "zebra - Brave"},
        {"app": "Safari", "title": "zebra savings", "url": "https://www.bank.example/"},
        {"app": "Safari", "title": "News", "url": "https://news.example/"},
        {"app": "surf", "title": "Orders - Surf"},
        {"app": "surf", "title": "zebra loans - Surf"},
        {"app": "chrome.exe", "title": "zebra cards - Google Chrome"},
        {"app": "fin", "title": "Invoice 7"},
    ]
    pages = [(0, 10, {"url": "https://bank.example/", "title": "zebra"})]
    pages.append((30, 40, {"url": "https://crm.example/", "title": "Orders"}))
    buckets = {
        "aw-watcher-window_pc": bucket("currentwindow", "pc", [(10 * n, 10, data) for n, data in enumerate(focus)]),
        "aw-watcher-web-chrome_pc": bucket("web.tab.current", "pc", pages),
    }
    configure(scratch, DENY)
    export = scratch.write("in/export.json", json.dumps({"buckets": buckets}))
    (warning,) = scratch.run().warnings
    assert warning.startswith("2 events in a browser are kept without their title")
    assert labeled(scratch, "ActiveWindow") == ["News", "Orders - Surf", None, None, "Invoice 7"]
    assert labeled(scratch, "ActiveSeconds") == [10] * 5
    export.unlink()
    assert scratch.files_holding("zebra") == []


def test_no_other_column_keeps_the_page_even_from_a_client_that_sent_it(scratch):
    configure(scratch, DENY)
    page = dict.fromkeys(("TargetElementName", "Name_UIAA", "ApplicationTitle", "TargetLinkUrl", "Custom2"), "zebra")
    page |= {"window": "zebra - Brave", "ProcessName": "brave"}
    send(scratch, event("a", Custom1="Payables", **page), event("b", Custom1="zebra", **page), run=False)
    send(scratch, event("unusable", "never", **page), run=False)
    with scratch.open() as project:
        rules = project.settings.task_mining("desk").intake_rules(project.pipeline_context)
        upload = pa.Table.from_pylist([event("c", **page)])
        for mark, value in zip(MARKS, (rules.privacy_fingerprint, None, None), strict=True):
            upload = upload.append_column(mark, pa.array([value], mark.type))
        project.append_events("desk", upload)
    assert any(warning.startswith("3 events in a browser") for warning in scratch.run().warnings)
    assert labeled(scratch, "Custom1") == ["Payables", None, None]
    assert scratch.files_holding("zebra") == []
