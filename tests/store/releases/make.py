"""Stores a small project as this release does: `python -m tests.store.releases.make`.

Run it once for each release. The archives of earlier releases are never made again.
"""

import json
import shutil
import socket
import tarfile
import tempfile
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from tests.scratch import Scratch
from tracemill.demo.automic import write_automic

HERE = Path(__file__).parent
PASSWORD = "correct horse battery"
SETTINGS = """
    name: stored
    sources:
      erp: {type: sql, url: "sqlite:///source.db"}
      automic: {type: sql, url: "sqlite:///automic.db"}
    calendars: {office: {hours: {mon-fri: "08:00-17:00"}}}
    dashboards: {overview: {log: flow, tiles: [{title: Baskets, number: count(*)}]}}
    pipelines:
      raw: {type: extract, source: erp, tables: {steps: {cursor: [id], pseudonymize: [clerk]}}}
      flow:
        type: eventlog
        events:
          - {table: raw.steps, case: basket, activity: step, time: done}
          - sql: select basket as case_id, 'Ship' as activity, max(done) as time from raw.steps group by all
        calendar: office
        closed_by: Ship
        measures: {pay_time: {from: Order, to: Pay}}
        checks: {paid_soon: {activity: Order, followed_by: Pay, within: 30m}}
        model: model.bpmn
      batch: {type: workload, source: automic, system: automic, clients: [100]}
      desk:
        type: taskmining
        session_timeout: 36500d
        tasks: {Post: {start: {ActiveWindow: Open}, end: {ActiveWindow: Post}}}
"""
MODEL = """<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL"><process id="p">
<startEvent id="s"/><task id="o" name="Order"/><task id="d" name="Ship"/><endEvent id="e"/>
<sequenceFlow id="1" sourceRef="s" targetRef="o"/><sequenceFlow id="2" sourceRef="o" targetRef="d"/>
<sequenceFlow id="3" sourceRef="d" targetRef="e"/></process></definitions>"""


def add_steps(scratch, basket):
    for hour, step in enumerate(("Order", "Pay"), 10):
        scratch.execute(f"insert into steps values (null, {basket}, '{step}', 'clerk 1', '2024-05-01 {hour}:00:00')")


def clicks(day):
    common = {"SystemUser": "u01", "EventType": "Left click", "ProcessName": "ledger"}
    return [
        {**common, "TimestampUTC": f"2024-05-0{day}T10:00:0{second}Z", "ActiveWindow": window}
        for second, window in enumerate(("Open", "Check", "Post"))
    ]


def contents(project):
    """Each table's columns and rows, as text."""
    names = [f"{status.pipeline}.{table}" for status in project.status() for table in status.tables]
    return {name: sorted(json.dumps(row, default=str) for row in project.table(name).to_pylist()) for name in names}


def fill(scratch):
    scratch.configure(SETTINGS)
    scratch.write("model.bpmn", MODEL)
    scratch.execute("create table steps (id integer primary key, basket int, step text, clerk text, done datetime)")
    write_automic(scratch.folder / "automic.db", datetime(2024, 5, 1, 12, tzinfo=UTC))
    with scratch.open() as project:
        project.accounts.add_user("admin", "admin", PASSWORD)
        project.accounts.add_user("analyst", "analyst", PASSWORD)
        for number in (1, 2):
            add_steps(scratch, number)
            project.append_events("desk", clicks(number))
            project.run()
        project.append_events("desk", clicks(3))
        scratch.write("contents.json", json.dumps(contents(project)))


def remove_traces(scratch):
    """Delta notes where a table was made, and reads that nowhere."""
    for entry in scratch.folder.glob(".tracemill/tables/*/*/_delta_log/*.json"):
        entry.write_text(entry.read_text().replace(str(scratch.folder), "/stored"))
    for trace in (str(scratch.folder.parent), socket.gethostname(), str(HERE.parents[2])):
        assert scratch.files_holding(trace) == [], trace


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        scratch = Scratch(Path(folder).resolve() / "stored")
        fill(scratch)
        remove_traces(scratch)
        with tarfile.open(Path(folder) / "archive", "w:xz") as archive:
            archive.add(scratch.folder, ".", filter=anonymous)
        print(shutil.copyfile(Path(folder) / "archive", HERE / f"{version('tracemill')}.tar.xz"))
