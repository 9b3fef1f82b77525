"""A delta of 100 events for each of 3,000 open sessions, on sessions of 200 events and on ten times as long ones."""

import json
import shutil
import time
from pathlib import Path

from benchmarks.harness import Contender, agree, answer, empty, measure, project, race, target, tracemill
from benchmarks.taskmining import SETTINGS
from tracemill import duck
from tracemill.duck import quote_literal

ADDED = 100
# The work of the benchmark `taskmining`, in sessions that have just had their last event and are still open.
EVENTS = """
    select md5(i::varchar) as Id, to_timestamp({began} + session / 50 + place * 3) as TimestampUTC,
        'user' || session as SystemUser, 'session-' || session as SessionId, {version}::varchar as ClientVersion,
        ['Left click', 'Left click', 'Left click', 'Mouse wheel', 'Entered text', 'Active window changed',
            'Clipboard changed', 'Paste from clipboard'][1 + (hash(i) % 8)::int] as EventType,
        ['EXCEL', 'OUTLOOK', 'saplogon', 'chrome', 'ledger', 'planner'][1 + (title % 6)::int] as ProcessName,
        'Topic' || title % 70 || ' report ' || title || ' - ' || ProcessName as ActiveWindow,
        'Button ' || hash(-i) % 10 as TargetElementName
    from (
        select session, place, session * 10000 + place as i, hash(i // 5) % 5000 as title
        from range({sessions}) sessions(session), range({first}, {last}) places(place))"""
CHECKSUMS = "select " + ", ".join(
    f"(select sum(hash({table})) from desk.{table})"
    for table in (
        *("TM_Labeled_Data", "Task_Instances", "Tasks_Join", "Task_Steps"),
        *("Active_Time", "Application_Switches", "Copy_Paste_Flows"),
    )
)


def run(scale: float) -> None:
    sessions = max(1, int(3000 * scale))
    # A report of idle time from tracemill's recorder reaches back ten minutes, so a delta labels those again.
    for name, version in (("another recorder", "null"), ("tracemill's recorder", "'tracemill 1'")):
        print(f" {sessions:,} sessions from {name}")
        folders = {length: _loaded(sessions, length, version) for length in (200, 2000)}
        short, long = race({f"after {length:,} events each": _delta(folder) for length, folder in folders.items()})
        for length, folder in folders.items():
            agree("events", answer(folder, "select count(*) from desk.TM_Labeled_Data"), [sessions * (length + ADDED)])
            extended = answer(folder, CHECKSUMS)
            measure(tracemill(folder, "run", "--full"))
            agree("checksums against a full run's", extended, answer(folder, CHECKSUMS))
            empty(folder)
        target("time on sessions ten times as long", long.seconds / short.seconds, at_most=1.5)
        target("megabytes", long.megabytes, at_most=2000)


def _loaded(sessions: int, length: int, version: str) -> Path:
    """A project that has stored the sessions, with a copy of that state, and whose delta waits in its source."""
    folder = project(f"open-sessions-{length}", json.dumps(SETTINGS | {"memory_limit": "2GB"}))
    given = {"sessions": sessions, "version": version, "began": int(time.time()) - 3 * (length + ADDED)}
    _write(empty(folder / "in") / "stored.parquet", EVENTS.format(first=0, last=length, **given))
    measure(tracemill(folder, "run"))
    agree("open sessions", answer(folder, "select count(*) from desk.Sessions where not Archived"), [sessions])
    shutil.copytree(folder / ".tracemill", folder / "before")
    _write(folder / "in/delta.parquet", EVENTS.format(first=length, last=length + ADDED, **given))
    return folder


def _delta(folder: Path) -> Contender:
    def restore() -> None:
        shutil.copytree(folder / "before", empty(folder / ".tracemill"), dirs_exist_ok=True)

    return Contender(tracemill(folder, "run"), restore)


def _write(file: Path, query: str) -> None:
    with duck.connect() as db:
        db.execute(f"copy ({query}) to {quote_literal(file)}")
