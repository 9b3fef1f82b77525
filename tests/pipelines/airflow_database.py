"""Small databases in the shape of Airflow 2.11 or 3.3, with the columns that matter here."""

import json
import uuid
import zlib
from datetime import UTC, datetime, timedelta

TODAY = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
BEGINNING = TODAY - timedelta(days=10)

_KEY = "dag_id text, run_id text, task_id text, map_index int"
_TRY = f"""{_KEY}, try_number int, state text, operator text, queued_dttm MOMENT, start_date MOMENT, end_date MOMENT,
    updated_at MOMENT"""
_TABLES = {
    "dag": (
        """dag_id text, is_paused boolean, has_import_errors boolean, next_dagrun MOMENT,
        next_dagrun_create_after MOMENT, next_dagrun_data_interval_end MOMENT""",
        "is_active boolean",
        "is_stale boolean",
    ),
    "dag_run": (
        """id int, dag_id text, run_id text, run_type text, state text, queued_at MOMENT, start_date MOMENT,
        end_date MOMENT, updated_at MOMENT, data_interval_end MOMENT, clear_number int""",
        "execution_date MOMENT, dag_hash text",
        "logical_date MOMENT, run_after MOMENT",
    ),
    "task_instance": (_TRY, "job_id int", "id UUID, dag_version_id UUID"),
    "task_instance_history": (_TRY, "id int", "task_instance_id UUID"),
    "task_reschedule": ("start_date MOMENT", f"{_KEY}, try_number int", "ti_id UUID"),
    "serialized_dag": (
        "dag_id text, dag_hash text, data json, data_compressed BYTES",
        "fileloc text",
        "dag_version_id UUID, created_at MOMENT",
    ),
    "xcom": (f"{_KEY}, key text", "value BYTES", "value JSONB"),
    "ASSET_event": (
        "id int, source_dag_id text, source_run_id text, source_task_id text, source_map_index int",
        "dataset_id int",
        "asset_id int",
    ),
    "dagrun_ASSET_event": ("dag_run_id int", "event_id int", "event_id int"),
}
_TYPES = {
    "sqlite": {"MOMENT": "timestamp", "UUID": "char(32)", "BYTES": "blob", "JSONB": "json"},
    "postgresql": {"MOMENT": "timestamptz", "UUID": "uuid", "BYTES": "bytea", "JSONB": "jsonb"},
}


def at(minutes):
    return None if minutes is None else BEGINNING + timedelta(minutes=minutes)


def timetable(name, **options):
    return {"__type": f"airflow.timetables.{name}Timetable", "__var": options}


def cron(expression, zone="UTC", kind="CronTrigger"):
    return timetable(kind, expression=expression, timezone=zone)


class Airflow:
    """Collects changes, which `load` applies before it runs the pipeline `batch`. Times are minutes, as in `at`."""

    def __init__(self, scratch, version, postgres=None):
        self.scratch, self.version, self.postgres = scratch, version, postgres
        self.script, self.columns, self.versions, self.ids = [], {}, {}, {}
        for table, (common, *own) in _TABLES.items():
            columns = f"{common}, {own[version - 2]}"
            for ours, theirs in _TYPES["postgresql" if postgres else "sqlite"].items():
                columns = columns.replace(ours, theirs)
            self.columns[table] = {column.split()[0] for column in columns.split(",")}
            self.execute(f"create table {table} ({columns})")
        scratch.configure(f"""
            sources: {{airflow: {{type: sql, url: "{postgres.url if postgres else "sqlite:///source.db"}"}}}}
            pipelines: {{batch: {{type: workload, source: airflow, system: airflow, forecast_hours: 72}}}}
        """)

    def load(self, **options):
        script, self.script = ";".join(self.script), []
        if script:
            (self.postgres or self.scratch).execute(script)
        return self.scratch.run(**options)

    def execute(self, statement):
        self.script.append(statement.replace("ASSET", "asset" if self.version == 3 else "dataset"))

    def dag(self, dag_id, tasks, *, schedule=None, links=(), next_due=None, compress=False, end=None, **flags):
        """`tasks` maps each name to its serialized fields. Dots nest groups, and a group called `each` is mapped."""
        number = len(self.script) + self.ids.setdefault("dag", 0)
        self.ids["dag"] = number + 1
        version = self.versions[dag_id] = _uuid(dag_id, number)
        mark = "_" if self.version == 2 else ""
        root = {"children": {}}
        for name in tasks:
            group, parts = root, name.split(".")
            for depth in range(1, len(parts)):
                child = ["taskgroup", {"children": {}, "is_mapped": parts[depth - 1] == "each"}]
                group = group["children"].setdefault(".".join(parts[:depth]), child)[1]
            group["children"][name] = ["operator", name]
        ends = {"sensor": "source", "trigger": "target"}
        dag = {
            "timetable": schedule or timetable("Null"),
            "end_date": end and end.timestamp(),
            f"{mark}task_group": root,
            "tasks": [{"__var": {"task_id": name, f"{mark}task_type": "Bash", **tasks[name]}} for name in tasks],
            "dag_dependencies": [
                {"dependency_type": kind, "dependency_id": name, ends[kind]: other} for kind, name, other in links
            ],
        }
        data = json.dumps({"dag": dag})
        self.put(
            "serialized_dag",
            {"dag_id": dag_id, "dag_version_id": version},
            dag_hash=version,
            created_at=at(number),
            **({"data_compressed": zlib.compress(data.encode())} if compress else {"data": data}),
        )
        row = {"is_paused": False, "is_stale": False, "has_import_errors": False, "next_dagrun": next_due}
        row |= {"next_dagrun_create_after": next_due, "next_dagrun_data_interval_end": next_due} | flags
        self.put("dag", {"dag_id": dag_id}, is_active=not row["is_stale"], **row)

    def run(self, dag_id, run_id, start, end, state="success", *, kind="scheduled", due=None, **others):
        due = at(start if due is None else due)
        row = {"id": self.ids.setdefault((dag_id, run_id), len(self.ids)), "run_type": kind, "state": state}
        row |= {"queued_at": at(start), "start_date": at(start), "end_date": at(end), "updated_at": at(end or start)}
        row |= {"run_after": due, "data_interval_end": due, "execution_date": due - timedelta(days=1)}
        row |= {"dag_hash": self.versions[dag_id], "clear_number": 0}
        self.put("dag_run", {"dag_id": dag_id, "run_id": run_id}, **row | others)
        return Run(self, dag_id, run_id)

    def put(self, table, key, **cells):
        """Replaces the row with that key. Columns that this version lacks are left out."""
        key = {name: self._literal(value) for name, value in key.items() if name in self.columns[table]}
        row = key | {name: self._literal(value) for name, value in cells.items() if name in self.columns[table]}
        if key:
            self.execute(f"delete from {table} where {' and '.join(f'{name} = {key[name]}' for name in key)}")
        self.execute(f"insert into {table} ({', '.join(row)}) values ({', '.join(row.values())})")

    def _literal(self, value):
        match value:
            case None:
                return "null"
            case bytes():
                return f"'\\x{value.hex()}'" if self.postgres else f"x'{value.hex()}'"
            case datetime():
                return f"'{value:%Y-%m-%d %H:%M:%S.%f}{'+00' if self.postgres else ''}'"
            case str():
                return "'" + value.replace("'", "''") + "'"
        return str(value)


class Run:
    def __init__(self, airflow, dag_id, run_id):
        self.airflow, self.dag_id, self.run_id = airflow, dag_id, run_id

    def task(self, name, start=None, end=None, state="success", *, tries=1, index=-1, table="task_instance", **others):
        key = self._key(name, index)
        row = {"state": state, "operator": "Bash", "queued_dttm": at(start), "start_date": at(start)}
        row |= {"end_date": at(end), "updated_at": at(end or start or 0), **others}
        if table == "task_instance":
            row |= {"id": _uuid(key, tries), "try_number": tries, "dag_version_id": self.airflow.versions[self.dag_id]}
        else:
            key["try_number"] = tries
        self.airflow.put(table, key, **row)

    def earlier_try(self, name, start, end, state="failed", *, tries=1):
        self.task(name, start, end, state, tries=tries, table="task_instance_history", updated_at=at(start))

    def check(self, name, minute):
        key = self._key(name, -1)
        self.airflow.put("task_reschedule", {}, **key, try_number=1, ti_id=_uuid(key, 1), start_date=at(minute))

    def xcom(self, name, key, value):
        stored = value if isinstance(value, bytes) else json.dumps(value)
        if self.airflow.version == 2 and isinstance(stored, str):
            stored = stored.encode()
        self.airflow.put("xcom", {**self._key(name, -1), "key": key}, value=stored)

    def feeds(self, name, consumer):
        event = self.airflow.ids[consumer.dag_id, consumer.run_id]
        source = {f"source_{column}": value for column, value in self._key(name, -1).items()}
        self.airflow.put("ASSET_event", {"id": event}, **source)
        self.airflow.put("dagrun_ASSET_event", {"event_id": event}, dag_run_id=event)

    def _key(self, name, index):
        return {"dag_id": self.dag_id, "run_id": self.run_id, "task_id": name, "map_index": index}


def _uuid(*parts):
    return uuid.uuid5(uuid.NAMESPACE_OID, repr(parts)).hex
