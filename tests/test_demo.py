import csv
import itertools
import re
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta

import pytest

from tracemill import Project
from tracemill.cli.tour import print_tour
from tracemill.demo import SPAN, write_demo
from tracemill.demo.batch import scheduled_runs
from tracemill.demo.desktop import workdays
from tracemill.demo.erp import order_number, write_erp
from tracemill.demo.story import BACKGROUND_USERS, NET_DAYS, SLOW_PLANT, VENDORS, ZONE, Activity, simulate
from tracemill.desktop.capture.interface import EventType
from tracemill.desktop.recorder.pages import ACTIVATED_TAB
from tracemill.desktop.recorder.recording import COLUMNS
from tracemill.errors import SettingsError

# The six months before it hold a new year and a change of the clocks.
NOW = datetime(2025, 4, 16, 10, tzinfo=UTC)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    write_demo(folder, now=NOW)
    project = Project.open(folder)
    project.run()
    return project


@pytest.fixture(scope="module")
def bookings():
    return [booking for day in workdays(simulate(NOW - SPAN, NOW), NOW) for booking in day.bookings]


def rows(project, query):
    return [tuple(row.values()) for row in project.sql(query).to_pylist()]


def cases(orders):
    return {f"100/{order_number(order)}/{item.number:05}": (order, item) for order in orders for item in order.items}


def told(orders):
    def recorded(step):
        # SAP keeps only the day of a requisition.
        return step.time.replace(hour=0, minute=0, second=0) if step.activity is Activity.REQUEST else step.time

    return {
        case: [(step.activity, recorded(step)) for step in order.history(item)]
        for case, (order, item) in cases(orders).items()
    }


def mined(project):
    found = defaultdict(list)
    from_erp = "select case_id, activity, time from p2p.events where origin like 'erp.%' order by case_id, seq"
    for event in project.sql(from_erp).to_pylist():
        found[event["case_id"]].append((event["activity"], event["time"].astimezone(ZONE)))
    return found


def test_the_event_log_is_the_story(demo):
    story = told(simulate(NOW - SPAN, NOW))
    assert mined(demo) == story
    assert 2700 < len(story) < 3300
    assert {activity for steps in story.values() for activity, _ in steps} == set(Activity)


def test_cases_have_their_vendor_plant_and_amount(demo):
    assert_attributes(demo, simulate(NOW - SPAN, NOW))


def assert_attributes(project, orders):
    story = cases(orders)
    for case in project.sql("from p2p.cases").to_pylist():
        order, item = story[case["case_id"]]
        changed = {step.activity: step.value for step in item.steps}
        amount = changed.get(Activity.CHANGE_PRICE, item.price) * changed.get(Activity.CHANGE_QUANTITY, item.quantity)
        assert (case["vendor"], case["currency"], case["plant"]) == (
            order.vendor.name,
            order.vendor.currency,
            order.plant,
        )
        assert float(case["amount"]) == pytest.approx(amount, abs=0.51 if case["currency"] == "JPY" else 0.006)


def test_an_analyst_finds_the_bottlenecks(demo):
    events = "from p2p.events join p2p.cases using (case_id) where activity ="
    waits = demo.sql(f"select plant, median(wait_seconds) s {events} 'Release order' group by all order by s desc")
    slowest, second, _ = waits.to_pylist()
    assert slowest["plant"] == SLOW_PLANT and slowest["s"] > 5 * second["s"]
    blocked = demo.sql(f"select vendor {events} 'Block payment' group by all order by count(*) desc limit 3")
    assert set(blocked["vendor"].to_pylist()) == {vendor.name for vendor in VENDORS if vendor.overbills}


def controls(order, item):
    """What an auditor who knows the story would say of one item."""
    history = order.history(item)
    steps = {activity: [step for step in history if step.activity is activity] for activity in Activity}
    invoices, payments = steps[Activity.INVOICE], steps[Activity.PAY]
    is_open = not (payments or steps[Activity.DELETE])

    def verdict(applies, is_met, *, may_change=False):
        return None if not applies else "pending" if may_change else "met" if is_met else "violated"

    def users(*activities):
        return {step.user for activity in activities for step in steps[activity]}

    ordering = users(Activity.ORDER, Activity.CHANGE_PRICE, Activity.CHANGE_QUANTITY)
    by_hand = (ordering | users(Activity.INVOICE, Activity.BLOCK, Activity.UNBLOCK)) - set(BACKGROUND_USERS)
    ends = [payment.time for payment in payments] + [NOW] * (len(invoices) - len(payments))
    late = any((end.date() - invoice.time.date()).days > NET_DAYS for invoice, end in zip(invoices, ends, strict=True))
    goods_first = invoices and any(receipt.time < invoices[0].time for receipt in steps[Activity.RECEIVE])
    covered = len(invoices) <= len(steps[Activity.RECEIVE]) - len(steps[Activity.REVERSE])
    return {
        "is_open": is_open,
        "has_requisition": verdict(not steps[Activity.DELETE], steps[Activity.REQUEST]),
        "four_eyes": verdict(steps[Activity.RELEASE], not ordering & users(Activity.RELEASE)),
        "price_unchanged": verdict(True, not steps[Activity.CHANGE_PRICE]),
        "goods_before_invoice": verdict(invoices, goods_first),
        "invoiced_as_received": verdict(invoices, covered, may_change=is_open and not covered),
        "paid_in_time": verdict(invoices, not late, may_change=not late and len(payments) < len(invoices)),
        "paid_once": verdict(payments, len(payments) == 1),
        "touchless": int(not by_hand) if payments else None,
    }


def test_each_control_says_what_happened_in_the_story(demo):
    story = {case: controls(order, item) for case, (order, item) in cases(simulate(NOW - SPAN, NOW)).items()}
    columns = list(next(iter(story.values())))
    found = demo.sql(f"select case_id, {', '.join(columns)} from p2p.cases").to_pylist()
    assert {case.pop("case_id"): case for case in found} == story
    for column in columns:
        counts = Counter(case[column] for case in found)
        assert 5 < counts["violated"] + counts[1] < len(found) / 3, column


def test_the_planted_causes_explain_why_orders_are_slow(demo):
    closed = demo.log("p2p").filter({"column": "is_open", "values": [False]})

    def findings(measure, **options):
        [(limit,)] = rows(demo, f"select quantile_cont({measure}, 0.8) from p2p.cases where not is_open")
        return closed.explain({"column": measure, "low": limit}, **options)["finding"].to_pylist()

    first, second, *_ = findings("duration_seconds")
    assert "Block payment" in first and f"plant is {SLOW_PLANT}" in second
    first, second, *_ = findings("duration_seconds", known_at_start=True)
    assert f"plant is {SLOW_PLANT}" in first and any(vendor.name in second for vendor in VENDORS if vendor.overbills)
    assert findings("release_time") == findings("release_time", known_at_start=True) == [f"plant is {SLOW_PLANT}"]


def test_the_reference_model_shows_the_storys_lapses(demo):
    def deviating(kind, activity):
        query = f"select distinct case_id from p2p.deviations where kind = '{kind}' and activity = '{activity}'"
        return set(rows(demo, query))

    def where(condition):
        return set(rows(demo, f"select case_id from p2p.cases where {condition}"))

    assert 0.4 < len(where("deviation_count = 0")) / len(where("true")) < 0.7
    assert deviating("skipped", "Create requisition") == where("requisition is null")
    assert deviating("extra", "Change price") == where("price_changes > 0")
    assert deviating("extra", "Clear invoice") == where("paid_once = 'violated'")
    assert where("goods_before_invoice = 'violated' and not is_open") <= where("deviation_count > 0")


def test_the_steering_report_shows_erp_batch_and_desktop(demo, tmp_path):
    demo.export("steering", tmp_path / "report.html")
    report = (tmp_path / "report.html").read_text("utf-8")
    assert all(shown in report for shown in ("Rhine Cables", "WAREHOUSE", "SAP GUI")) and "have a problem" not in report


def test_every_attempt_to_book_an_invoice_is_found(demo, bookings):
    found = rows(demo, "select StartUTC, if(Status = 'complete', EndUTC, null) from desktop.Task_Instances")
    assert Counter(found) == Counter(
        (b.start, b.invoice.posting.time.astimezone(UTC) if b.posted else None) for b in bookings
    )
    assert 10 < sum(not booking.posted for booking in bookings) < len(bookings) / 10
    [(events, clerks)] = rows(demo, "select count(*) events, count(distinct UserId) from desktop.TM_Labeled_Data")
    assert 25_000 < events < 35_000 and clerks >= 5


def test_suggest_finds_the_two_routines_that_have_no_rule(demo):
    routines = [routine for day in workdays(simulate(NOW - SPAN, NOW), NOW) for routine in day.routines]
    seconds = [(end - start).total_seconds() for start, end in routines if end <= NOW]
    reminders, bank_details = demo.suggest("desktop").as_dicts()
    assert (reminders["rule"]["end"]["TargetElementName"], reminders["people"]) == ("Send", 9)
    assert (bank_details["rule"]["end"]["TargetElementName"], bank_details["people"]) == ("Mark as done", 9)
    assert reminders["instances"] + bank_details["instances"] == len(seconds)
    assert reminders["total_seconds"] + bank_details["total_seconds"] == sum(seconds)
    assert bank_details["automation"] > reminders["automation"]


def test_reviews_join_their_order_items(demo, bookings):
    found = rows(demo, "select case_id, time from p2p.events where origin like 'desktop.%'")
    told = [(f"100/{order_number(b.invoice.order)}/{b.invoice.item.number:05}", b.start) for b in bookings]
    assert sorted(found) == sorted(told)


def test_payments_meet_the_job_that_sent_them_to_the_bank(demo):
    jobs = (job for run in scheduled_runs(NOW) for job in run.children if job.task.name == "SEND_BANK_FILE")
    # The job runs in the small hours.
    sent = {job.start.astimezone(ZONE).date() - timedelta(days=1): (job.start, job.end) for job in jobs}
    story = told(simulate(NOW - SPAN, NOW))
    paid = [(case, time.date()) for case, steps in story.items() for step, time in steps if step is Activity.PAY]
    found = rows(demo, "select case_id, start, time from p2p.events where origin = 'batch.con'")
    assert sorted(found) == sorted((case, *sent[day]) for case, day in paid if day in sent)
    everywhere = "select case_id from p2p.events group by 1 having count(distinct split_part(origin, '.', 1)) = 3"
    assert len(rows(demo, everywhere)) > 50


def test_the_log_of_screens_shows_that_overbilled_invoices_take_longer(demo, bookings):
    windows = sum(len(list(itertools.groupby(action.window for action in b.actions))) for b in bookings)
    assert rows(demo, "select count(*) n, sum(event_count)::int from booking.cases") == [(len(bookings), windows)]
    (_, usual), (count, slow) = rows(
        demo,
        "select count(*) n, median(duration_seconds) from booking.cases join booking.variants using (variant_id) "
        "group by 'Price list' in activities::varchar order by n desc",
    )
    assert count == sum(b.posted and b.invoice.overbilled for b in bookings) and slow > 2 * usual


def test_the_recordings_hold_only_what_the_recorder_can_produce(demo):
    (file,) = (demo.folder / "recordings").iterdir()
    events = list(csv.DictReader(file.read_text(encoding="utf-8").splitlines()))
    assert events[0].keys() <= set(COLUMNS)
    assert {event["EventType"] for event in events} <= {*EventType, ACTIVATED_TAB, "Task Mining Started"}
    assert {event["KeyboardCommand"] for event in events} == {"", "CTRL+C", "CTRL+V", "F8", "PAGEDOWN"}


def test_pastes_are_traced_to_their_copies(demo, bookings, tmp_path, capsys):
    pastes = Counter(action.window.process for b in bookings for action in b.actions if action.keys == "CTRL+V")
    flows = (
        "select FromApplication, ToApplication, sum(Count)::int from desktop.Copy_Paste_Flows group by all order by 1"
    )
    from_bookings = [("Acrobat", "SAP GUI", pastes["saplogon"]), ("Excel", "Outlook", pastes["OUTLOOK"])]
    assert rows(demo, flows)[:2] == from_bookings
    print_tour(demo, tmp_path)
    assert f"from Acrobat and pasted into SAP GUI {pastes['saplogon']:,} times" in capsys.readouterr().out


def test_the_summary_names_the_controls_the_late_night_and_the_active_run(demo, tmp_path, capsys):
    print_tour(demo, tmp_path)
    summary = capsys.readouterr().out
    [(twice,)] = rows(demo, "select count(*) from p2p.cases where paid_once = 'violated'")
    assert re.search(rf"paid for through several invoices\W+{twice}\b", summary)
    assert re.search(r"\d% of the items follow the BPMN model.*Block payment +extra", summary, re.DOTALL)
    assert "WAREHOUSE missed its deadline by" in summary and "CATALOGS is running" in summary


def test_user_names_are_not_stored(demo):
    users = {step.user for order in simulate(NOW - SPAN, NOW) for item in order.items for step in order.history(item)}
    resources = set(demo.sql("select distinct resource from p2p.events")["resource"].drop_null().to_pylist())
    assert len(resources) == len(users) and not resources & users


@pytest.mark.slow
def test_a_delta_keeps_the_log_right_without_warnings(tmp_path, caplog):
    write_demo(tmp_path, now=NOW)
    project = Project.open(tmp_path)
    project.run()
    later = simulate(NOW - SPAN, NOW + timedelta(days=9))
    (tmp_path / "erp.db").unlink()
    write_erp(tmp_path / "erp.db", later)
    project.run()
    assert mined(project) == told(later)
    assert_attributes(project, later)
    assert [record.message for record in caplog.records if record.levelname == "WARNING"] == []


def test_work_happens_in_office_hours_and_some_is_still_open():
    histories = [order.history(item) for order in simulate(NOW - SPAN, NOW) for item in order.items]
    times = [step.time for steps in histories for step in steps]
    assert all(time.weekday() < 5 and 8 <= time.hour < 17 and time <= NOW for time in times)
    assert sum(steps[-1].activity not in (Activity.PAY, Activity.DELETE) for steps in histories) / len(histories) > 0.1


@pytest.mark.slow
def test_the_same_moment_gives_the_same_data(tmp_path):
    for name in "ab":
        write_demo(tmp_path / name, now=NOW)
    for file in ("erp.db", "automic.db", "recordings/clerks.csv"):
        assert (tmp_path / "a" / file).read_bytes() == (tmp_path / "b" / file).read_bytes()


def test_a_folder_in_use_is_refused(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(SettingsError, match="not empty"):
        write_demo(tmp_path)
