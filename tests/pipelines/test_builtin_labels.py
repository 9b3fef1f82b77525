from urllib.parse import urlsplit

import pyarrow as pa
import pytest

from tracemill import duck
from tracemill.pipelines.taskmining.derived.labels import DistinctCombinations
from tracemill.pipelines.taskmining.rules.builtin_labels import APPLICATION, COLUMNS, DOCUMENT, SCREEN

EDGE = " - Work - Microsoft\u200b Edge"
WEBGUI = "https://erp.example/sap/bc/gui/sap/its/webgui"

# Process and title, then application, screen and document.
WINDOWS = [
    ("EXCEL", "Budget.xlsx - Excel", "Excel", None, "Budget.xlsx"),
    ("Excel.EXE", "Q1 - plan.XLS  [Compatibility Mode] - Excel", "Excel", None, "Q1 - plan.XLS"),
    ("excel", "Budget  [Read-Only]  [Compatibility Mode] - Excel", "Excel", None, "Budget"),
    ("excel", "Mappe1  -  Schreibgeschützt - Excel (Keine Rückmeldung)", "Excel", None, "Mappe1"),
    ("excel", "Budget.xlsx:2 - Excel", "Excel", None, "Budget.xlsx"),
    ("excel", "Microsoft Excel - Budget.xls", "Excel", None, "Budget.xls"),
    ("Microsoft Excel", "Budget.xlsx", "Excel", None, "Budget.xlsx"),
    *[("excel", title, "Excel", None, None) for title in ("Save As", "Microsoft Excel", "Opening - Excel", "", None)],
    ("WINWORD.EXE", "Offer - final  -  Compatibility Mode - Saved - Word", "Word", None, "Offer - final"),
    ("winword", "Offer - Group policy - Word", "Word", None, "Offer - Group policy"),
    ("winword", "Suchen und Ersetzen", "Word", None, None),
    ("POWERPNT", "PowerPoint Slide Show - [Review.pptx] - PowerPoint", "PowerPoint", None, "Review.pptx"),
    ("ONENOTE", "Minutes - OneNote", "OneNote", None, "Minutes"),
    ("OUTLOOK", "Inbox - a@example.org - Outlook", "Outlook", "Inbox", None),
    ("olk.exe", "Posteingang (12) \u2013 a@example.org \u2013 Outlook", "Outlook", "Inbox", None),
    ("Microsoft Outlook", "Calendar • a@example.org", "Outlook", "Calendar", None),
    ("outlook", "Vendors - a@example.org - Outlook", "Outlook", "Mail", None),
    ("outlook", "AW: RE: Inbox - full - Nachricht (Nur-Text) ", "Outlook", "Message", "Inbox - full"),
    ("outlook", "Weekly - Meeting  ", "Outlook", "Meeting", "Weekly"),
    ("outlook", "3 Reminder(s)", "Outlook", "Reminders", None),
    ("outlook", "Insert File", "Outlook", None, None),
    ("ms-teams.exe", "(2) Chat | Payables | Microsoft Teams", "Teams", "Chat", None),
    ("Teams", "Besprechung in Allgemein | Microsoft Teams", "Teams", "Meeting", None),
    ("saplogon", "Change Standard Order 12345: Overview", "SAP GUI", "Change Standard Order: Overview", "12345"),
    ("saplogon", "Normalbestellung 4500000123 angelegt von BUYER01", "SAP GUI", "Normalbestellung", "4500000123"),
    ("saplogon", "Display Invoice Document 5100000001 2024", "SAP GUI", "Display Invoice Document", "5100000001"),
    ("saplogon", "PRD(1)/100 SAP Easy Access  -  User Menu for BUYER01", "SAP GUI", "SAP Easy Access", None),
    ("saplogon", "4711", "SAP GUI", None, None),
    ("AcroRd32.exe", "Scan 7.pdf - Adobe Acrobat Reader (32-bit)", "Acrobat", None, "Scan 7.pdf"),
    ("msedge.exe", "News" + EDGE, "Edge", None, None),
    ("Google-chrome", "Budget.xlsx - Excel", "Chrome", None, None),
    ("postbox", "Inbox - Outlook", None, None, None),
    (None, None, None, None, None),
]
# The same, with an address in place of the process.
PAGES = [
    ("https://outlook.office.com/mail/", "Mail - BUYER01 - Outlook" + EDGE, "Outlook", "Mail", None),
    ("https://teams.microsoft.com/v2/", "Kalender | Microsoft Teams - Google Chrome", "Teams", "Calendar", None),
    ("https://acme.sharepoint.com/:x:/r/Doc.aspx", "Budget.xlsx" + EDGE, "Excel", None, "Budget.xlsx"),
    (WEBGUI, "Display Vendor 100001" + EDGE, "SAP GUI", "Display Vendor", "100001"),
    ("https://mail.google.com/mail/u/0/#inbox", "Inbox (1,204) - a@example.org - Gmail", "Gmail", "Inbox", None),
    ("https://mail.google.com/#inbox/FMfcgzGxSbmVqQwL", "Sent - a@example.org - Gmail", "Gmail", "Message", "Sent"),
    ("https://meet.google.com/abc-defg-hij?authuser=0", "Meet", "Google Meet", "Meeting", "abc-defg-hij"),
    ("https://drive.google.com/drive/u/0/my-drive", "Meine Ablage", "Google Drive", "My Drive", None),
    ("https://docs.google.com/spreadsheets/d/1", "Plan - Google Tabellen" + EDGE, "Google Sheets", None, "Plan"),
    ("https://docs.google.com/document/u/0/", "Google Docs", "Google Docs", None, None),
    ("https://www.google.com/search?q=/maps", "/maps - Google Search", "Google Search", None, None),
    (f"https://login.example/?next={WEBGUI}", "Sign in", None, None, None),
    ("about:blank", "", "Chrome", None, None),
]


@pytest.fixture(scope="module")
def labels():
    def of(**event):
        db.register("event", pa.table({name: pa.array([event.get(name)], pa.string()) for name in COLUMNS}))
        query = f"select __builtin, {SCREEN} s, {DOCUMENT} d from (select *, {APPLICATION} as __builtin from event)"
        return list(duck.rows(db, query)[0].values())

    with duck.connect() as db:
        yield of


@pytest.mark.parametrize("case", WINDOWS, ids=str)
def test_windows(labels, case):
    process, title, *expected = case
    assert labels(ProcessName=process, ActiveWindow=title) == expected


@pytest.mark.parametrize("case", PAGES, ids=str)
def test_pages(labels, case):
    url, title, *expected = case
    assert labels(ProcessName="chrome", ActiveWindow=title, URL=url, DomainName=urlsplit(url).hostname) == expected


def test_what_sap_itself_reports_comes_first(labels):
    assert labels(ProcessName="nwbc", ActiveWindow="Home", TitleSAP="Display Vendor") == [
        "SAP GUI",
        "Display Vendor",
        None,
    ]
    assert labels(TransactionSAP="MIRO") == ["SAP GUI", "MIRO", None]


def test_a_rules_result_meets_its_own_event_among_many_distinct_ones():
    titles = pa.arange(0, 500_000).cast(pa.string())
    with duck.connect() as db:
        db.execute("set threads = 4")
        combinations = DistinctCombinations(db, pa.table({"ActiveWindow": titles}), ["ActiveWindow"])
        query = "select ActiveWindow::int n, md5(ActiveWindow) in ('a', 'b', 'c', 'd', 'e', 'f', 'g') from combinations"
        assert combinations.evaluate(query)["n"].cast(pa.string()).equals(titles)
