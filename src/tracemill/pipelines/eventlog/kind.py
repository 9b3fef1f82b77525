"""Registers `type: eventlog`. The code that builds a log is imported only when it is needed."""

from importlib.metadata import version

from tracemill.pipelines.eventlog import desktop_data
from tracemill.pipelines.eventlog.settings import EventLog
from tracemill.pipelines.protocol import Pipeline, PipelineKind, PipelineRunner, fingerprint
from tracemill.settings import short_hash
from tracemill.store.catalog.publications import State
from tracemill.store.runs.run import Run
from tracemill.store.snapshot import Snapshot
from tracemill.store.sql_parsing import depends_on_its_row_alone

# An upgrade can correct a result, a time zone or a holiday, which a delta would apply to the changed cases only.
_BUILT_WITH = ("tracemill", "duckdb", "holidays")


class EventLogRunner(PipelineRunner[EventLog]):
    def run(self, run: Run) -> None:
        from tracemill.pipelines.eventlog.build import build

        now = self._build_inputs(run.published) | self._delta_premises()
        if not run.full and (reason := self._reason_to_rebuild(run, now)):
            run.rebuild(reason)
        run.state = now | build(self.settings, run, self.context)

    def check(self, published: Snapshot) -> list[str]:
        from tracemill.pipelines.eventlog.checking import check

        return check(self.name, self.settings, self.context, published)

    def outdated(self, published: Snapshot) -> str | None:
        if self.name not in published.publications:
            return None
        built_from, now = published.publications[self.name].state, self._build_inputs(published)
        changed = [table for table, run in now["inputs"].items() if built_from.get("inputs", {}).get(table) != run]
        return self._redefined(built_from, now, published) or (f"{', '.join(changed)} changed" if changed else None)

    def _delta_premises(self) -> State:
        """Returns what a delta needs to be as it was, although a change in it alone does not outdate the log."""
        return {
            "versions": [version(package) for package in _BUILT_WITH],
            # `fingerprint` ignores the order of keys, and kept offences refer to their checks by position.
            "settings in order": short_hash(self.settings.model_dump_json(exclude=set(Pipeline.model_fields))),
        }

    def _reason_to_rebuild(self, run: Run, now: State) -> str | None:
        """Returns why no delta can be had, as far as that shows before the inputs are read."""
        if reason := self._redefined(run.state, now, run.published):
            return reason
        if run.state.get("versions") != now["versions"]:
            return "another version of tracemill or of its libraries built it"
        if run.state["settings in order"] != now["settings in order"]:
            return "the order of its settings changed"
        if run.erased_by != run.published.publications[self.name].erased_by:
            return "data was erased from what it reads"
        on_events = {f"the measure {name}": measure.events for name, measure in self.settings.measures.items()}
        for name, expression in (on_events | {"`automated`": self.settings.automated}).items():
            if expression and not depends_on_its_row_alone(expression):
                return f"{name} reads the clock or has a window function"
        return None

    def _redefined(self, built_from: State, now: State, published: Snapshot) -> str | None:
        if built_from.get("settings") != now["settings"]:
            return "its settings changed"
        if built_from.get("model") != now.get("model"):
            return "its model changed"
        reads_desktops = desktop_data.reads_desktops(self.settings.inputs(), self.context, published)
        if reads_desktops and desktop_data.STATE_KEY not in built_from:
            return "its last run did not record what came from desktops"
        return None

    def _build_inputs(self, published: Snapshot) -> State:
        """Returns what a build depends on: hashes of its settings and model, and the run that changed each input."""
        log = self.settings
        changed_by = {".".join(name).lower(): pin.changed_by for name, pin in published.pins.items()}
        spellings = [entry.time_spelling(log.views, self.context) for entry in log.events]
        calendars = [self.context.calendars[name] for name in log.calendars().values()]
        return {
            "settings": fingerprint(log, spellings, *calendars, *[self.context.timezone] * bool(calendars)),
            "inputs": {name: changed_by.get(name) for name in sorted(".".join(i).lower() for i in log.inputs())},
        } | ({"model": log.model.file_hash(self.context.folder)} if log.model else {})


KIND = PipelineKind(settings=EventLog, runner=EventLogRunner)
