import json
from datetime import UTC, date, datetime, timedelta
from uuid import UUID

import pyarrow as pa
import pytest

from tracemill import Observer
from tracemill.errors import DataError, SettingsError, TracemillError
from tracemill.pipelines.taskmining.derived import derivation
from tracemill.pipelines.taskmining.intake import arrivals, screening
from tracemill.pipelines.taskmining.sessions import session_store as sessions

HEADER = "Id,TimestampUTC,SystemUser,SessionId,EventType,ProcessName,ActiveWindow\n"
TASK = "tasks: {Book: {start: {ActiveWindow: {starts_with: Invoice}}, end: {ActiveWindow: Posted}}}"
ENTRY = "{table: desk.TM_Labeled_Data, case: UserId, activity: ActiveWindow, time: TimestampUTC}"
LOG = f"screens: {{type: eventlog, events: [{ENTRY}]}}"


def configure(scratch, settings="", *, more="", top=""):
    (scratch.folder / "in").mkdir(exist_ok=True)
    scratch.configure(f"""
        {top}
        sources: {{drop: {{type: files, path: in}}}}
        pipelines:
          desk: {{type: taskmining, source: drop, {settings}}}
          {more}
    """)


def event(id, at="10:00", window="Home", **others):
    moment = f"2024-05-01T{at}:00Z" if isinstance(at, str) else at
    usual = {"SystemUser": "clerk07", "EventType": "Left click", "ProcessName": "fin"}
    return {"Id": id, "TimestampUTC": moment, "ActiveWindow": window} | usual | others


def send(scratch, *events, run=True):
    with scratch.open() as project:
        receipt = project.append_events("desk", events)
    if run:
        scratch.run()
    return receipt


def labeled(scratch, column="Id"):
    return scratch.column(f"select {column} from desk.TM_Labeled_Data order by TimestampUTC, Id")


def status(scratch):
    with scratch.open() as project:
        return project.status()[0]


def test_a_late_event_joins_two_sessions(scratch):
    configure(scratch, TASK)
    send(scratch, event("a", "10:00", "Invoice 1"), event("c", "10:50", "Posted"))
    assert scratch.column("select Status from desk.Task_Instances") == ["incomplete"]
    send(scratch, event("b", "10:25"))
    assert len(set(labeled(scratch, "SessionId"))) == 1
    assert scratch.rows("select Status, EventCount from desk.Task_Instances") == [("complete", 3)]


@pytest.mark.slow
def test_an_open_session_that_goes_on_under_new_rules_is_labelled_again_whole(scratch):
    configure(scratch)
    send(scratch, event("a", datetime.now(UTC)), event("b", datetime.now(UTC)))
    configure(scratch, "labels: [{application: Ledger, when: {ProcessName: fin}}]")
    send(scratch, event("c", datetime.now(UTC)))
    assert labeled(scratch, "Application") == ["Ledger"] * 3
    assert scratch.column("select distinct Application from desk.Active_Time") == ["Ledger"]


def test_ties_keep_their_order_when_only_one_of_their_sessions_reopens(scratch):
    configure(scratch)
    send(scratch, event("a", SessionId="pc"), event("b", SessionId="laptop"))
    send(scratch, event("c", "15:00", SessionId="laptop"))
    assert labeled(scratch, "Arrival") == [1, 2, 1]


def test_sessions_are_archived_when_stopped_or_timed_out_and_reopen(scratch):
    def places():
        tables = ("user_interaction_event_log", "user_interaction_event_log_history")
        return [scratch.column(f"select Id from desk.{table} order by Id") for table in tables]

    now = datetime.now(UTC)
    configure(scratch)
    send(scratch, event("a", now - timedelta(hours=2)), event("b", now, SessionId="s", EventType="task-mining stopped"))
    assert places() == [["a"], ["b"]]
    send(scratch, event("c", now + timedelta(seconds=1), SessionId="s"))
    assert places() == [["a", "b", "c"], []]
    before = scratch.data_files("desk.TM_Labeled_Data")
    configure(scratch, "session_timeout: 1h")
    scratch.run()
    assert places() == [["b", "c"], ["a"]]
    assert scratch.data_files("desk.TM_Labeled_Data") == before


def test_new_rules_wait_for_a_full_run_and_status_says_so(scratch):
    configure(scratch)
    send(scratch, event("a", "10:00"), event("b", "10:20"))
    configure(scratch, "session_gap: 5m, labels: [{application: Ledger, when: {ProcessName: FIN.exe}}]")
    send(scratch, event("c", "15:00"))
    assert labeled(scratch, "Application") == ["fin", "fin", "Ledger"]
    assert "--full" in status(scratch).outdated
    scratch.run(full=True)
    assert labeled(scratch, "Application") == ["Ledger"] * 3
    assert labeled(scratch, "Seq") == [1, 1, 1] and status(scratch).outdated is None


def test_a_full_run_catches_up_and_old_tables_stay_readable_meanwhile(scratch):
    class Meanwhile(Observer):
        def step(self, pipeline, step):
            if step == "catch up":
                assert labeled(scratch, "Application") == ["fin"]
                assert list(scratch.staged()[0].glob("TM_Labeled_Data_reprocessing/*.parquet"))
                send(scratch, event("b", "10:05", "Posted"), run=False)

    configure(scratch)
    send(scratch, event("a", "10:00", "Invoice 1"))
    configure(scratch, TASK + ", labels: [{application: Ledger, when: {ProcessName: fin}}]")
    scratch.run(full=True, observer=Meanwhile())
    assert labeled(scratch, "Application") == ["Ledger", "Ledger"]
    assert scratch.column("select Status from desk.Task_Instances") == ["complete"]


def test_a_failed_run_or_a_rollback_loses_no_upload(scratch, monkeypatch):
    configure(scratch)
    send(scratch, event("a"))
    send(scratch, event("b"), run=False)
    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
        patched.setattr(derivation.Batch, "__call__", lambda *_: 1 / 0)
        scratch.run(full=True)
    assert labeled(scratch) == ["a"] and scratch.staged() == []
    scratch.run()
    with scratch.open() as project:
        project.rollback("desk")
    assert labeled(scratch) == ["a"]
    assert scratch.run().rows_read == 1
    assert labeled(scratch) == ["a", "b"]


def test_a_session_larger_than_a_batch_stays_whole(scratch, monkeypatch):
    monkeypatch.setattr(sessions, "ROWS_IN_MEMORY", 2)
    configure(scratch, "batch_rows: 2")
    send(scratch, *(event(str(n), f"10:0{n}") for n in range(5)), run=False)
    assert "1 sessions have more than `batch_rows`" in scratch.run().warnings[0]
    assert labeled(scratch, "TimeDelta") == [60, 60, 60, 60, None]


def test_rows_without_ids_stay_but_never_double(scratch):
    text = "when;who;EventType;note\n01.05.2024 10:00;clerk07;Left-Click;x\n" + "01.05.2024 10:01;;scroll;x\n" * 2
    mapping = "columns: {timestamputc: when, SystemUser: who%s}, defaults: {SystemUser: CLERK07}"
    configure(scratch, mapping % "", top="timezone: Europe/Berlin")
    scratch.write("in/1.csv", text)
    scratch.run()
    scratch.write("in/copy.csv", text)
    configure(scratch, mapping % ", Custom1: note", top="timezone: Europe/Berlin")
    scratch.run()
    assert labeled(scratch, "[EventType, hour(TimestampUTC)::varchar, Seq::varchar, Custom1]") == [
        ["Left click", "8", "1", "x"], ["scroll", "8", "2", "x"], ["scroll", "8", "3", "x"],
    ]  # fmt: skip


def test_bad_rows_and_files_are_set_aside_and_block_nothing(scratch):
    configure(scratch)
    rows = (
        "a,2024-05-01 10:00,u,s,Left click,fin,Home\nb,soon,u,s,Left click,fin,Home\nc,1,2\nd,2024-05-01,,s,x,fin,y\n"
    )
    scratch.write("in/rows.csv", HEADER + rows)
    scratch.write("in/other.csv", "name,mail\nx,x@example.org\ny,y@example.org\n")
    scratch.write("in/broken.xlsx", "no workbook")
    scratch.write("in/half.jsonl", json.dumps(event("e", window="\ud83d")) + "\n" + json.dumps(event("f")))
    receipt = send(
        scratch, event("g", window="\udc00"), event("h", EventType=None), event("i", SystemUser=None), event("j")
    )
    assert (receipt.accepted, receipt.set_aside) == (1, 3)
    assert labeled(scratch) == ["a", "f", "j"]
    notes = "\n".join(status(scratch).notes)
    for expected in (
        "9 rows or files",
        'data row 2: TimestampUTC "soon"',
        "half.jsonl",
        "broken.xlsx",
        "no column TimestampUTC",
    ):
        assert expected in notes
    scratch.write("in/rows.csv", HEADER + "b,2024-05-01 11:00,u,s,Left click,fin,Home\n")
    scratch.run()
    assert "b" in labeled(scratch) and "rows.csv" not in scratch.column("select Origin from desk.Set_Aside")


def test_rows_that_an_older_reader_set_aside_are_read_once_more(scratch, monkeypatch):
    configure(scratch)
    header = "TimestampUTC,SystemUser,EventType\n"
    scratch.write("in/good.csv", header + "2024-05-01 09:00,clerk07,Alive\n")
    scratch.write("in/mixed.csv", header + "2024-05-01 10:00,clerk07,Alive\n2024-05-01 10:01,clerk07,Left click\n")
    with monkeypatch.context() as older:
        older.setattr(arrivals, "_READER_VERSION", None)
        older.setattr(screening, "MAX_CELL_BYTES", 8)
        scratch.run()
    assert labeled(scratch, "EventType") == ["Alive", "Alive"]
    assert scratch.run().rows_read == 2
    assert labeled(scratch, "EventType") == ["Alive", "Alive", "Left click"]
    assert scratch.rows("from desk.Set_Aside") == []


def test_a_newer_export_updates_an_event_that_has_grown(scratch):
    configure(scratch)
    for seconds in (60, 2400, 100):
        send(scratch, event("a", Duration=seconds))
    send(scratch, event("b", "10:45", Duration=5))
    assert labeled(scratch, "ActiveSeconds") == [2400, 5] and labeled(scratch, "Seq") == [1, 2]


def test_active_time_is_split_at_midnight_and_counted_once(scratch):
    configure(scratch, "productive: [excel]", top="timezone: Europe/Berlin")
    send(scratch, event("a", "21:55", ProcessName="EXCEL", SessionId="pc"), event("b", "22:03", SessionId="pc"))
    send(scratch, event("c", "22:01", SessionId="laptop"), event("d", "22:05", SessionId="laptop"))
    assert scratch.rows("select Day, Application, Productive, ActiveSeconds from desk.Active_Time order by all") == [
        (date(2024, 5, 1), "Excel", True, 300), (date(2024, 5, 2), "Excel", True, 180),
        (date(2024, 5, 2), "fin", False, 120),
    ]  # fmt: skip


def test_a_task_opens_as_a_log_of_screens(scratch):
    steps = "{table: desk.Task_Steps, case: InstanceId, activity: Step, start: StartUTC, time: EndUTC, order: Seq}"
    configure(scratch, TASK, more=f"book: {{type: eventlog, events: [{steps}]}}")
    notes = {"ProcessName": "notes"}
    send(
        scratch,
        event("a", "10:00", "Invoice"),
        event("b", "10:01", **notes),
        event("c", "10:02", **notes),
        event("d", "10:03", "Posted"),
    )
    assert scratch.column("select activities from book.variants") == [["fin", "notes", "fin"]]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("{ActiveWindow: 'ÄRGER 100%'}", "a"),
        ('{ActiveWindow: [x, "it\'s"]}', "b"),
        ("{ActiveWindow: {is_empty: true}}", "c"),
        ("{not: {ActiveWindow: {contains: '%'}}}", "bc"),
        ("{ActiveWindow: {matches: '(r+)+g', ends_with: '%'}}", "a"),
        ("{any: [{MousePositionX: {gt: 9}}, {all: [{DomainName: www.crm.example}, {EventType: LEFT_CLICK}]}]}", "ac"),
        ("{TimestampUTC: {gt: '2024-05-01 10:00', lt: '2024-05-01 10:02'}}", "b"),
        ("{TransactionSAP: ''}", "abc"),
    ],
)
def test_conditions(scratch, condition, expected):
    configure(scratch, f"business_events: {{Hit: {{when: {condition}}}}}")
    send(
        scratch,
        event("a", "10:00", "Ärger 100%", MousePositionX=10),
        event("b", "10:01", "it's", MousePositionX=9, URL="intranet.example/x"),
        event("c", "10:02", None, Url="https://user@WWW.crm.example:8443/a?b=c"),
    )
    assert "".join(scratch.column("select EventId from desk.Business_Event_Instances order by 1")) == expected
    assert labeled(scratch, "Application") == ["fin", "intranet.example", "www.crm.example"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            "tasks: {Book: {start: {URL: {matches: '(a'}}, end: {URL: b}}}",
            r"tasks.Book.start.URL: '\(a' is not a valid",
        ),
        ("labels: [{screen: Inbox, when: {URL: {matches: '(?=a)'}}}]", "in the label 'Inbox', .* not a valid pattern"),
        ("labels: [{screen: A, when: {ActiveWindw: a}}]", "Did you mean 'ActiveWindow'"),
        ("labels: [{screen: A, when: {URL: {contain: a}}}]", "Did you mean 'contains'"),
        ("labels: [{application: A, when: {Screen: a}}]", "Screen is not known yet"),
        ("labels: [{screen: A, when: {SystemUser: a}}]", "stored as a hash"),
        ("business_events: {A: {when: {EnteredText: a}}}", "keep_text"),
        ("privacy: {deny: {Application: a}}", "before Application is set"),
        ("columns: {Timestamp: a}", "Did you mean 'TimestampUTC'"),
    ],
)
def test_a_bad_rule_is_refused_by_name(scratch, settings, message):
    configure(scratch, settings)
    with pytest.raises(SettingsError, match=message):
        scratch.open()


def test_the_first_of_many_rules_wins(scratch):
    conditions = ["{ActiveWindow: {matches: '(?P<x>1)'}, ProcessName: other}"] * 3
    conditions += [f"{{ActiveWindow: {{matches: 'item {n}'}}}}" for n in range(20, 0, -1)]
    rules = ", ".join(f"{{screen: S{n}, when: {when}}}" for n, when in enumerate(conditions))
    configure(scratch, f"labels: [{rules}]")
    send(
        scratch,
        *(event(id, window=title) for id, title in zip("abcd", ("Item 19", "item 7", "item 1", "x"), strict=True)),
    )
    assert labeled(scratch, "Screen") == ["S4", "S16", "S22", None]


def test_a_preview_tries_a_rule_and_publishes_nothing(scratch):
    configure(scratch)
    send(scratch, event("a", "10:00", "Invoice 7"), event("b", "10:01", "Posted"))
    with scratch.open() as project:
        found = project.preview("desk", {"screen": "Bill", "when": {"ActiveWindow": {"contains": "invoice"}}})
        assert found.events["Screen"].to_pylist() == ["Bill", None]
        assert found.matched.to_pylist() == [{"MatchedWindow": "Invoice 7", "Events": 1}]
        rule = r"{when: {ProcessName: fin}, attributes: {n: {from: ActiveWindow, pattern: '\d+'}}}"
        assert project.preview("desk", rule).business_events["Example"].to_pylist() == ["n = 7"]
    shown = scratch.cli("preview", "desk", "--rule", "{start: {ProcessName: fin}, end: {ActiveWindow: posted}}").stdout
    assert shown.splitlines()[-1].split()[-3:] == ["1", "0", "60.0"]
    assert labeled(scratch, "Screen") == [None, None] and scratch.value("select count(*) from meta.runs") == 1


def test_privacy_comes_before_the_disk(scratch):
    configure(
        scratch,
        r"privacy: {deny: {DomainName: bank.example}, allow: {ProcessName: fin}, "
        r"redact: [{pattern: 'P-\d+', with: '\1'}]}",
    )
    title = "kim@example.org 4111 1111 1111 1111 078-05-1120 "
    title += r"C:\Users\Clerk07\a_clerk07 clerk077 on ws-042 p-4711 4500000001"
    who = {"SystemUser": r"CORP\clerk07", "MachineName": "WS-042"}
    receipt = send(
        scratch,
        event("a", window=title, EnteredText="hunter22", SessionId="clerk07-1", Password="hunter22", **who),
        event("b", "never", title, **who),
        event("c", window="my savings", URL="https://bank.example"),
        event("d", "never", "my savings", ProcessName="game"),
        run=False,
    )
    assert (receipt.accepted, receipt.set_aside, receipt.excluded) == (1, 1, 2)
    for _ in ("in the inbox", "in the tables"):
        for secret in (
            "kim@",
            "4111 1111",
            "078-05",
            "clerk07-",
            "clerk07\\",
            "ws-042",
            "p-4711",
            "hunter22",
            "savings",
        ):
            assert scratch.files_holding(secret) == [], secret
        scratch.run()
    assert labeled(scratch, "ActiveWindow") == [r"*** *** *** C:\Users\***\a_*** clerk077 on *** \1 4500000001"]


def test_text_is_kept_on_request_and_still_masked(scratch):
    configure(scratch, "privacy: {keep_text: true}")
    with scratch.open() as project:
        project.append_events(
            "desk", pa.Table.from_pylist([event(7, datetime(2024, 5, 1), ClipboardContent="to a@b.de")])
        )
    scratch.run()
    assert labeled(scratch, "ClipboardText") == ["to ***"]


def test_a_forgotten_person_leaves_no_trace_and_does_not_come_back(scratch):
    configure(scratch, TASK, more=LOG)
    theirs = {"SystemUser": "Leaver01", "UserId": "S-1-5-21"}
    recording = "\n".join(
        json.dumps(event(id, at, "Invoice zebra", **theirs)) for id, at in (("a", "10:00"), ("b", "bad"))
    )
    scratch.write("in/leaver01.jsonl", recording)
    scratch.write("in/leaver01.xlsx", "no workbook")
    send(scratch, event("c", window="zebra", **theirs), event("stays"))
    pseudonyms = scratch.rows("select distinct UserId, SystemUser from desk.TM_Labeled_Data where Id = 'a'")[0]
    configure(scratch, TASK, more=LOG.replace("screens", "renamed"))
    send(scratch, event("d", window="zebra", UserId="S-1-5-21", SystemUser=None))
    send(scratch, event("e", window="zebra", **theirs), event("waits"), run=False)

    assert "Erased 3 events" in scratch.cli("forget", "desk", "--user", "LEAVER01").stdout
    for _ in ("at once", "after they are sent again"):
        for trace in ("zebra", "leaver01", *pseudonyms):
            assert scratch.files_holding(trace) == [], trace
        assert labeled(scratch) == ["stays", "waits"] and scratch.value("select count(*) from renamed.events") == 2
        scratch.write("in/again.jsonl", recording)
        send(scratch, event("f", window="zebra", **theirs))
    with scratch.open() as project:
        assert "2 accounts are erased" in project.privacy()["desk"]["Can one person be erased?"]


def test_retention_erases_as_thoroughly(scratch):
    now = datetime.now(UTC)
    old, recent = now - timedelta(days=31), now - timedelta(days=29)
    configure(scratch, TASK, more=LOG)
    events = (
        event("a", old, "zebra"),
        event("b", old, "Invoice zebra", SessionId="s"),
        event("c", recent, SessionId="s"),
    )
    send(scratch, *events)
    configure(scratch, TASK + ", privacy: {retain_days: 30}", more=LOG)
    scratch.run()
    assert scratch.files_holding("zebra") == []
    with scratch.open() as project, pytest.raises(TracemillError, match="erasure"):
        project.rollback("desk")
    assert send(scratch, *events).excluded == 2
    assert labeled(scratch, "(Id, Seq)::varchar") == ["(c, 1)"]
    assert "For 30 days" in scratch.cli("privacy").stdout


def test_masks_reach_into_urls_and_file_names(scratch):
    masked = {
        "078-05-1120_4111111111111111_078-05-1121.pdf": "***_***_***.pdf",
        "4111\xa01111\xa01111\xa01111 4500000001": "*** 4500000001",
        "?a=%204111%201111%201111%201111&b=4111+1111+1111+1111": "?a=%20***&b=***",
        "?to=kim%2540example.org": "?to=***",
        "?as=CORP%5Cclerk07&at=WS-042": "?as=CORP%5C***&at=***",
    }
    who = {"SystemUser": "CORP\\clerk07\r\n", "MachineName": "ws-042.corp.example"}
    configure(scratch)
    send(
        scratch,
        *(event(n, window=text, **who) for n, text in enumerate(masked)),
        event(9, window="/Pr%C3%BCfer%2007/a", SystemUser="Prüfer 07", EventType="mail to kim@example.org"),
        event("cut", "x", TimestampUTC="accounts.payable.northern.region@example.org"),
    )
    assert labeled(scratch, "ActiveWindow") == [*masked.values(), "/***/a"]
    assert scratch.files_holding("kim@") == scratch.files_holding("accounts.payable") == []


def test_uploads_come_as_data_frames_and_scripts_make_them(scratch):
    configure(scratch)
    table = pa.Table.from_pylist([event("a"), event("b")]).drop_columns(["TimestampUTC", "ActiveWindow"])
    table = table.append_column("TimestampUTC", pa.array([1714557600_000000001] * 2, pa.timestamp("ns", "Asia/Tokyo")))
    table = table.append_column("ActiveWindow", pa.array([b"Home", b"\xed\xa0\xbd"]).view(pa.string()))
    table = table.append_column("", pa.array([0, 1]))
    nan = float("nan")
    with scratch.open() as project:
        for upload in (table, table.to_batches()[0]):
            receipt = project.append_events("desk", upload)
            assert (receipt.accepted, receipt.set_aside) == (1, 1)
        with pytest.raises(DataError, match="several columns called 'Id'"):
            project.append_events("desk", table.append_column("id", table["Id"]))
        project.append_events("desk", event(UUID(int=1), "10:01", "One", **{"odd\0": 1}))
        project.append_events("desk", [event(nan, "10:02", title, Duration=nan) for title in ("Two", "Two")])
    scratch.run()
    assert labeled(scratch, "ActiveWindow") == ["Home", "One", "Two", "Two"]
    assert labeled(scratch, "TimestampUTC")[0] == datetime(2024, 5, 1, 10, tzinfo=UTC)


def test_a_duration_is_read_as_people_write_it_and_never_costs_its_event(scratch):
    readable = {"1,5": 1.5, "0,250": 0.25, "1.25": 1.25, "1,250.5": 1250.5, "1.250,5": 1250.5, "1 250": 1250}
    readable |= {"12 s": 12, "0:01:30.5": 90.5, " ": None}
    durations = readable | dict.fromkeys(("1,250", "1.250", "n/a", "-1", "inf", "NaN", "1e9", "1:30"))
    configure(scratch)
    send(scratch, *(event(f"{n:02}", Duration=text) for n, text in enumerate(durations)), run=False)
    (warning,) = scratch.run().warnings
    assert warning.startswith("8 events have a Duration that is not clearly a number of seconds")
    assert labeled(scratch, "Duration") == list(durations.values())


def test_a_point_before_three_digits_is_a_fraction_only_where_no_duration_has_a_decimal_comma(scratch):
    configure(scratch)
    for id, other in (("a", "1.250,5"), ("b", "1,250.5")):
        rows = (f"{id}{n};2024-05-01 10:00;clerk07;Left click;{text}\n" for n, text in enumerate(("1.250", other)))
        scratch.write(f"in/{id}.csv", "Id;TimestampUTC;SystemUser;EventType;Duration\n" + "".join(rows))
    (warning,) = scratch.run().warnings
    assert warning.startswith("1 events have a Duration that is not clearly")
    assert labeled(scratch, "Duration") == [None, 1250.5, 1.25, 1250.5]


def test_a_program_is_the_same_with_or_without_its_folder(scratch):
    configure(scratch, "privacy: {deny: {ProcessName: vault}}")
    processes = [r"C:\Apps\claims.exe", "CLAIMS.EXE", "/opt/bin/claims", "C:/Office/EXCEL.EXE", "PL/SQL Developer"]
    send(scratch, *(event(n, ProcessName=name) for n, name in enumerate([*processes, r"C:\Apps\Vault.exe"])))
    assert labeled(scratch, "Application") == ["claims"] * 3 + ["Excel", "PL/SQL Developer"]


def test_a_program_is_one_application_in_any_letter_case(scratch):
    configure(scratch)
    send(scratch, event("a", "10:00", ProcessName="Claims.exe"), event("b", "10:01", ProcessName="CLAIMS.EXE"))
    send(scratch, event("c", "10:02", ProcessName="claims", SystemUser="CLERK07"))
    send(scratch, event("d", "08:00", ProcessName="CLAIMS", SystemUser="clerk08"))
    for _ in ("after the deltas", "after a full run"):
        assert labeled(scratch, "Application") == ["Claims"] * 4
        assert scratch.value("select count(distinct UserId) from desk.Sessions") == 2
        assert scratch.rows("from desk.Application_Switches") == []
        scratch.run(full=True)
    with scratch.open() as project:
        assert project.preview("desk").labels["Application"].to_pylist() == ["Claims"]


@pytest.mark.parametrize("mapping", ["", "columns: {SystemUser: userID},"])
def test_rows_with_no_user_belong_to_the_one_person_of_their_file(scratch, mapping):
    def recording(*users):
        rows = (f"2024-05-01 10:0{minute},{user},Left click\n" for minute, user in enumerate(users))
        scratch.write("in/1.csv", "TimestampUTC,userID,EventType\n" + "".join(rows))
        return scratch.run().warnings

    configure(scratch, mapping + "defaults: {SystemUser: recorder}")
    (warning,) = recording("", "clerk07", "", "CLERK07")
    assert warning.startswith("2 events name no user. They count for the one person")
    assert scratch.rows("select count(distinct UserId), sum(ActiveSeconds) from desk.Active_Time") == [(1, 180)]
    assert "a further person" in recording("", "clerk07", "", "CLERK07", "clerk08", "")[1]
    assert scratch.column("select EventCount from desk.Sessions order by SessionStartUTC") == [4, 1, 1]


def test_a_log_with_no_times_takes_the_default_and_keeps_its_order(scratch):
    configure(scratch, "defaults: {SystemUser: recorder, TimestampUTC: '1970-01-01 00:00'}")
    scratch.write("in/1.csv", "EventType\nc\na\nb\n")
    scratch.run()
    assert scratch.column("select EventType from desk.TM_Labeled_Data order by Seq") == ["c", "a", "b"]


@pytest.mark.parametrize(
    ("options", "titles", "expected"),
    [
        ("max_gap: 5m", {"10:00": "Invoice", "10:10": "Invoice posted"}, [("incomplete", 0)]),
        ("max_gap: 5m", {"10:00": "Invoice", "10:10": "Home", "10:11": "Invoice posted"}, [("incomplete", 0)]),
        ("max_gap: 5m", {"10:00": "Invoice", "11:00": "Invoice posted"}, [("incomplete", 0)]),
        ("max_gap: 5m", {"10:00": "Invoice", "10:50": "Home", "10:51": "Invoice posted"}, [("incomplete", 0)]),
        (
            "max_gap: 5m",
            {"10:00": "Invoice", "10:20": "Invoice posted", "10:21": "Invoice posted"},
            [("incomplete", 0)],
        ),
        ("restart: false", {"10:00": "Home", "10:10": "Invoice posted"}, [("complete", 0)]),
        ("restart: true", {"10:00": "Invoice", "10:01": "Invoice", "10:03": "Invoice posted"}, [("complete", 120)]),
    ],
)
def test_the_end_of_earlier_work_opens_no_instance(scratch, options, titles, expected):
    ends = "start: {ActiveWindow: {starts_with: Invoice}}, end: {ActiveWindow: {ends_with: posted}}"
    configure(scratch, f"tasks: {{Book: {{{ends}, {options}}}}}")
    send(scratch, *(event(at, at, title) for at, title in titles.items()))
    assert scratch.rows("select Status, DurationSeconds from desk.Task_Instances") == expected


def test_set_aside_rows_go_with_their_person_their_age_or_their_refused_file(scratch):
    def origins():
        return scratch.column("select Origin from desk.Set_Aside order by 1")

    configure(scratch)
    for name in ("ev.csv", "kevin.csv"):
        scratch.write(f"in/{name}", HEADER + "cut,short\n")
    scratch.write("in/notes.xlsx", "no workbook")
    unowned = event("a", window=r"C:\Users\Ev\zebra", SystemUser=None)
    send(scratch, unowned, event("b", window="okapi", EventType=None))
    scratch.cli("forget", "desk", "--user", r"CORP\ev")
    assert origins() == ["an upload", "kevin.csv", "notes.xlsx"] and scratch.files_holding("zebra") == []
    for name in ("ev.csv", "notes.xlsx"):
        (scratch.folder / "in" / name).unlink()
    configure(scratch, "privacy: {retain_days: 30}")
    scratch.run()
    assert origins() == ["kevin.csv"] and scratch.files_holding("okapi") == []
