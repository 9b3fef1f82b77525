"""A made-up Automic database, on SQLite or PostgreSQL."""

import re
from datetime import UTC, datetime, timedelta
from importlib.resources import files

SCHEMA = files("tracemill.demo").joinpath("automic.sql").read_text()
LONG_AGO = datetime(2024, 5, 1)
EDGES = "select from_id || '>' || to_id from batch.dep where kind = '{}' order by 1"


def this_minute():
    return datetime.now(UTC).replace(tzinfo=None, second=0, microsecond=0)


class Engine:
    """Collects changes, and makes them at the next `load`. Times are minutes after `epoch`."""

    def __init__(self, scratch, database=None, *, epoch=LONG_AGO, schema=SCHEMA):
        self.scratch, self.database, self.epoch = scratch, database, epoch
        self.script = [schema]
        self.objects = {}
        self.definitions = {}

    def at(self, minute):
        return None if minute is None else self.epoch + timedelta(minutes=minute)

    def insert(self, table, **cells):
        def literal(value):
            return "null" if value is None else f"'{value}'" if isinstance(value, str | datetime) else str(value)

        columns = ", ".join(f"{table}_{name}" for name in cells)
        self.change(f"insert into {table} ({columns}) values ({', '.join(map(literal, cells.values()))})")

    def change(self, statement):
        self.script.append(f"{statement};")

    def object(self, name, kind="JOBS", client=100, **cells):
        if (client, name) not in self.objects:
            number = self.objects[client, name] = len(self.objects) + 1
            self.insert("OH", Idnr=number, Client=client, Name=name, OType=kind, DeleteFlag=0, **cells)
        return self.objects[client, name]

    def define(self, name, lines, links, client=100):
        """`lines` reads `A B:JOBP`, numbered from 2, after START and before END. `links` reads `1>2 2>3:ANY_OK`."""
        owner = self.object(name, "JOBP", client)
        for number, line in enumerate(["START:<START>", *lines.split(), "END:<END>"], 1):
            task, _, kind = line.partition(":")
            self.insert("JPP", OH_Idnr=owner, Lnr=number, OType=kind or "JOBS", Object=task, Active=1)
        self.definitions[client, name] = re.findall(r"(\d+)>(\d+):?(\w*)", links)
        self._link("JPPA", "OH_Idnr", owner, self.definitions[client, name])

    def run(self, number, name, start, end, code=1900, *, parent=0, line=0, original=0, client=100, live=False):
        """Adds or replaces a run. `name` may end in `:TYPE`."""
        name, _, kind = name.partition(":")
        links = self.definitions.get((client, name), [])
        kind = kind or ("JOBP" if links else "JOBS")
        common = {"Client": client, "OH_Idnr": self.object(name, kind, client), "Name": name, "OType": kind}
        common |= {"ParentPrc": parent, "RefNr": original}
        start, end = self.at(start), self.at(end)
        self.purge(number)
        times = {"TimeStamp1": start or end, "TimeStamp2": start, "TimeStamp4": end}
        self.insert("AH", Idnr=number, Status=0 if live else code, AJPP_Lnr=line, **common, **times)
        if live:
            times = {"ActivationTime": start, "StartTime": start, "EndTime": end}
            self.insert("EH", AH_Idnr=number, Status=code, EJPP_Lnr=line, **common, **times)
        self._link("EJPPA" if live else "AJPPA", "AH_Idnr", number, links)

    def purge(self, *numbers):
        for column in ("AH_Idnr", "EH_AH_Idnr", "AJPPA_AH_Idnr", "EJPPA_AH_Idnr"):
            self.change(f"delete from {column.partition('_')[0]} where {column} in ({', '.join(map(str, numbers))})")

    def forecast(self, number, *entries):
        """An entry is its name and type, its parent's position from 1, its start and end, and possibly a status."""
        self.insert("FH", Idnr=number, Client=100)
        for position, (name, parent, start, end, *code) in enumerate(entries, 1):
            name, _, kind = name.partition(":")
            cells = {"Name": name, "OType": kind or "JOBS", "Status": code[0] if code else 1900}
            times = {"StartTime": self.at(start), "EndTime": self.at(end)}
            self.insert("FE", FH_Idnr=number, Idnr=position, ParentPrc=parent, **cells, **times)

    def configure(self, settings=""):
        (self.database or self.scratch).execute("\n".join([*self.script, "select 1;"]))
        self.script = []
        url = self.database.url if self.database else "sqlite:///source.db"
        self.scratch.configure(f"""
            sources: {{engine: {{type: sql, url: "{url}"}}}}
            pipelines:
              batch: {{type: workload, source: engine, system: automic, {settings}}}
        """)

    def load(self, settings="", **options):
        self.configure(settings)
        return self.scratch.run(**options)

    def _link(self, table, key, owner, links):
        for counter, (after, line, condition) in enumerate(links, 1):
            cells = {key: owner, f"{table[:-1]}_Lnr": int(line), "Lnr": counter, "PreLnr": int(after)}
            self.insert(table, **cells, When=condition or None)


def night(engine, first=1001, start=60, client=100, parent=0):
    """A diamond whose slow side fails and is restarted."""
    if (client, "NIGHT") not in engine.definitions:
        engine.define("NIGHT", "EXTRACT FAST:JOBF SLOW LOAD", "1>2 2>3 2>4 3>5 4>5:ENDED_OK 5>6", client)
    inside = {"parent": first, "client": client}
    engine.run(first, "NIGHT", start, start + 40, parent=parent, client=client)
    engine.run(first + 1, "EXTRACT", start, start + 10, line=2, **inside)
    engine.run(first + 2, "FAST:JOBF", start + 10, start + 15, line=3, **inside)
    engine.run(first + 3, "SLOW", start + 10, start + 20, 1800, line=4, **inside)
    engine.run(first + 4, "SLOW", start + 22, start + 35, line=4, original=first + 3, **inside)
    engine.run(first + 5, "LOAD", start + 35, start + 40, line=5, **inside)


def history(scratch):
    """All that a delta must leave as a full load would."""
    columns = "task_id, parent_id, act_id, workflow, workflow_run, instance, phase, status, attempt, is_latest"
    return (
        scratch.rows(f"select {columns}, started_at, ended_at from batch.con order by all"),
        scratch.rows("select from_id, to_id, kind, condition, inferred from batch.dep order by all"),
        scratch.rows("select act_id, status, ended_at from batch.act order by all"),
    )
