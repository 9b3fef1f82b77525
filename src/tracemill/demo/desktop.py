"""The clerks' desktops while they book the story's invoices, as tracemill's recorder would see them.

An overbilled invoice takes much longer, because the clerk compares prices by hand and writes to the buyer. Between
invoices the clerks do two routines that the demo has no rule for, and that `tracemill suggest` finds.
"""

import csv
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from random import Random
from typing import NamedTuple

from tracemill.demo.erp import order_number
from tracemill.demo.story import BACKGROUND_USERS, Activity, Item, Order, Step
from tracemill.desktop.capture.interface import IDLE_SECONDS

RECORDED = timedelta(weeks=4)
_HEADER = (
    *("Id", "TimestampUTC", "SessionId", "SystemUser", "EventType"),
    *("ProcessName", "ActiveWindow", "URL", "KeyboardCommand", "TargetElementName"),
)


class Window(NamedTuple):
    process: str
    title: str
    url: str = ""


class Action(NamedTuple):
    seconds: float
    """The time until the next action."""
    event_type: str
    window: Window
    keys: str = ""
    button: str = ""


@dataclass(frozen=True)
class Invoice:
    order: Order
    item: Item
    posting: Step
    overbilled: bool


@dataclass(frozen=True)
class Booking:
    """One attempt to book an invoice, which begins when the clerk opens its mail."""

    invoice: Invoice
    start: datetime
    actions: list[Action]
    posted: bool


_NO_WINDOW = Window("", "")
_INBOX = Window("OUTLOOK", "Inbox - payables@example.com - Outlook")
_ENTRY = Window("saplogon", "Enter Incoming Invoice: Company Code 1000")
_PRICES = Window("EXCEL", "Agreed prices.xlsx  [Read-Only] - Excel")
_REGISTER = Window("EXCEL", "Invoice register.xlsx - Excel")
_LINE_ITEMS = Window("saplogon", "Vendor Line Item Display")
_BANK_DETAILS = Window("saplogon", "Change Vendor: Payment transactions")
_OTHER_WORK = {
    _INBOX: 5,
    Window("ms-teams", "Chat | Payables | Microsoft Teams"): 3,
    _LINE_ITEMS: 4,
    Window("EXCEL", "Accruals.xlsx - Excel"): 3,
    Window("WINWORD", "Month-end checklist.docx - Word"): 1,
    Window("chrome", "Statements - Google Chrome", "https://bank.example/statements"): 2,
    Window("chrome", "Headlines - Google Chrome", "https://news.example/"): 1,
}


class Workday:
    """One clerk's recording of one day. Each booking ends at the instant when the ERP system saw the posting."""

    def __init__(self, invoices: list[Invoice]) -> None:
        first = invoices[0].posting
        self.user, self.session = first.user, f"{first.document:x}"
        self.events: list[tuple[datetime, Action]] = []
        self.bookings: list[Booking] = []
        self.routines: list[tuple[datetime, datetime]] = []
        """The times of the first and last event of each routine besides booking."""
        self._window = _NO_WINDOW
        self._chance = Random(first.document)
        self._clock = first.time.astimezone(UTC) - self._minutes(30, 70)
        self._do([Action(5, "Task Mining Started", _NO_WINDOW)])
        for invoice in invoices:
            self._book(invoice)
        self._work_until(self._clock + self._minutes(5, 20))
        self._do([Action(0, "Task Mining Stopped", _NO_WINDOW)])

    def _book(self, invoice: Invoice) -> None:
        actions = [*self._review(invoice), *self._entry(invoice)]
        posted_at = invoice.posting.time.astimezone(UTC)
        start = posted_at - timedelta(seconds=sum(action.seconds for action in actions))
        if start < self._clock:
            # Still busy with the last one: this invoice was posted from somewhere else.
            return
        if start - self._clock > timedelta(minutes=50):
            self._work_until(self._clock + self._minutes(5, 18))
            self._leave(invoice, until=start - self._minutes(5, 12))
        self._work_until(start)
        self._attempt(invoice, [*actions, Action(2, "Left click", _ENTRY, button="Post")], posted=True)

    def _leave(self, upcoming: Invoice, *, until: datetime) -> None:
        if self._chance.random() < 0.1:
            self._attempt(upcoming, list(self._review(upcoming)), posted=False)
        leaves, returns, noticed_after = self._chance.choice(
            (("Session Locked", "Session Unlocked", 0), ("User Idle Started", "User Idle Ended", IDLE_SECONDS + 1))
        )
        self._clock += timedelta(seconds=noticed_after)
        self._do([Action((until - self._clock).seconds, leaves, self._window), Action(2, returns, self._window)])

    def _attempt(self, invoice: Invoice, actions: list[Action], *, posted: bool) -> None:
        self.bookings.append(Booking(invoice, self._clock, actions, posted))
        self._do(actions)

    def _review(self, invoice: Invoice) -> Iterator[Action]:
        yield from self._visit(Window("OUTLOOK", f"{_subject(invoice)} - Message (HTML)"), clicks=1, pace=5)
        yield from self._visit(_scan(invoice), clicks=2, pace=7)

    def _entry(self, invoice: Invoice) -> Iterator[Action]:
        for _ in range(self._chance.randint(2, 3)):
            yield from self._copy_to(_ENTRY, source=_scan(invoice))
            yield from self._visit(_scan(invoice), clicks=0, pace=4)
        if invoice.overbilled or self._chance.random() < 0.2:
            order = Window("saplogon", f"Display Purchase Order {order_number(invoice.order)}")
            yield from self._visit(order, clicks=3, pace=9)
        if invoice.overbilled:
            yield from self._visit(_PRICES, clicks=5, pace=14)
            query = Window("OUTLOOK", f"FW: {_subject(invoice)} - Message (HTML)")
            yield from self._copy_to(query, source=_PRICES)
            yield self._action("Entered text", query, pace=80)
            yield self._action("Left click", query, pace=3, button="Send")
        if self._chance.random() < 0.6:
            yield from self._visit(_REGISTER, clicks=2, pace=5)
        yield from self._visit(_ENTRY, clicks=2, pace=6)

    def _change_bank_details(self) -> Iterator[Action]:
        """Yields a routine that is nearly all copying, and so is easy to automate."""
        number = self._chance.randint(1000, 9999)
        request = Window("chrome", f"Bank change {number} - Google Chrome", f"https://vendors.example/bank/{number}")
        yield from self._visit(request, clicks=0, pace=6)
        for field in ("Vendor", "IBAN", "SWIFT/BIC", "Account holder"):
            yield self._action("Left click", request, pace=2, button=field)
            yield from self._copy_to(_BANK_DETAILS, source=request, field=field)
            yield from self._visit(request, clicks=0, pace=2)
        yield from self._visit(_BANK_DETAILS, clicks=0, pace=5)
        yield self._action("Left click", _BANK_DETAILS, pace=3, button="Save")
        yield from self._visit(request, clicks=0, pace=2)
        yield self._action("Left click", request, pace=2, button="Mark as done")

    def _answer_reminder(self) -> Iterator[Action]:
        """Yields a routine that is largely reading and writing, and so is hard to automate."""
        subject = f"Payment reminder {self._chance.randint(1000, 9999)} - Message (HTML)"
        reminder, reply = Window("OUTLOOK", subject), Window("OUTLOOK", f"RE: {subject}")
        yield from self._visit(reminder, clicks=0, pace=25)
        yield from self._copy_to(_LINE_ITEMS, source=reminder, field="Reference")
        yield self._action("Keyboard command", _LINE_ITEMS, pace=30, keys="F8")
        if self._chance.random() < 0.4:
            yield from self._visit(_REGISTER, clicks=2, pace=12)
        yield from self._visit(reminder, clicks=0, pace=3)
        yield self._action("Left click", reminder, pace=1, button="Reply")
        yield from self._visit(reply, clicks=0, pace=4)
        yield self._action("Entered text", reply, pace=70)
        yield self._action("Left click", reply, pace=2, button="Send")

    def _copy_to(self, target: Window, *, source: Window, field: str = "") -> Iterator[Action]:
        yield self._action("Keyboard command", source, pace=1, keys="CTRL+C")
        yield self._action("Clipboard changed", source, pace=2)
        yield from self._visit(target, clicks=0, pace=2)
        yield self._action("Left click", target, pace=2, button=field)
        yield self._action("Keyboard command", target, pace=4, keys="CTRL+V")

    def _visit(self, window: Window, *, clicks: int, pace: float) -> Iterator[Action]:
        yield self._action("Active window changed", window, pace=pace)
        for _ in range(clicks):
            keys = self._chance.choice(("", "", "PAGEDOWN"))
            yield self._action("Keyboard command" if keys else "Left click", window, pace=pace, keys=keys)

    def _action(self, event_type: str, window: Window, *, pace: float, keys: str = "", button: str = "") -> Action:
        return Action(1 + int(2 * pace * self._chance.random()), event_type, window, keys, button)

    def _work_until(self, end: datetime) -> None:
        while self._clock < end:
            if end - self._clock > timedelta(minutes=8) and self._chance.random() < 0.15:
                start = self._clock
                self._do(self._chance.choice((self._change_bank_details, self._answer_reminder))())
                self.routines.append((start, self.events[-1][0]))
                continue
            (window,) = self._chance.choices(list(_OTHER_WORK), list(_OTHER_WORK.values()))
            visit = self._visit(window, clicks=self._chance.randint(2, 8), pace=60)
            self._do(itertools.takewhile(lambda _: self._clock < end, visit))
        self._clock = end

    def _do(self, actions: Iterable[Action]) -> None:
        for action in actions:
            if action.event_type != "Active window changed" or action.window != self._window:
                self.events.append((self._clock, action))
            self._window = action.window
            self._clock += timedelta(seconds=action.seconds)

    def _minutes(self, least: int, most: int) -> timedelta:
        return timedelta(seconds=self._chance.randint(60 * least, 60 * most))


def workdays(orders: Iterable[Order], now: datetime) -> list[Workday]:
    """Returns the days of the last four weeks on which a clerk posted an invoice."""
    days: dict[tuple[date, str], list[Invoice]] = defaultdict(list)
    for order in orders:
        for item in order.items:
            steps = {step.activity: step for step in item.steps}
            posting = steps.get(Activity.INVOICE)
            if posting and posting.time > now - RECORDED and posting.user not in BACKGROUND_USERS:
                agreed = steps[Activity.CHANGE_PRICE].value if Activity.CHANGE_PRICE in steps else item.price
                days[posting.time.date(), posting.user].append(Invoice(order, item, posting, posting.value > agreed))
    return [Workday(sorted(days[day], key=lambda invoice: invoice.posting.time)) for day in sorted(days)]


def write_recordings(file: Path, days: Iterable[Workday], now: datetime) -> None:
    file.parent.mkdir(exist_ok=True)
    with file.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(_HEADER)
        for day in days:
            writer.writerows(
                (f"{day.session}-{number}", at.isoformat(), day.session, day.user, kind, *window, keys, button)
                for number, (at, (_, kind, window, keys, button)) in enumerate(day.events, 1)
                if at <= now
            )


def _subject(invoice: Invoice) -> str:
    return f"Invoice for order {order_number(invoice.order)}, item {invoice.item.number}"


def _scan(invoice: Invoice) -> Window:
    return Window("Acrobat", f"{invoice.order.vendor.name} {invoice.posting.document}.pdf - Adobe Acrobat Reader")
